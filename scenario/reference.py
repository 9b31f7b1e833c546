"""The JSON Schema and the manual's tables of keys, taken from the format's models.

`make reference` brings docs/reference/scenarios.md up to date.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

from lostreply.faults.reference import table, update_file
from lostreply.record.jsonio import JsonObject
from lostreply.scenario.parsing.assertions import Comparison
from lostreply.scenario.parsing.backends import Backend
from lostreply.scenario.parsing.section import Section
from lostreply.scenario.parsing.steps import OracleStep
from lostreply.scenario.parsing.top import ScenarioFile


def json_schema() -> JsonObject:
    schema = ScenarioFile.model_json_schema()
    for part in (schema, *schema["$defs"].values()):
        for key in part["properties"].values():
            key.pop("title", None)
            # An editor cannot follow the manual's links.
            key["description"] = re.sub(r"\[([^]]+)\]\(\S+\)", r"\1", key["description"])
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **schema, "title": "lostreply scenario"}


def _keys(section: type[Section]) -> str:
    """A table of the section's keys, ending with those that may stand in several places."""
    fields = section.model_fields
    keys = sorted(section.names().items(), key=lambda key: key[1] in Comparison.model_fields)
    return table(("Key", "Meaning"), ((f"`{k}`", fields[n].description or "") for k, n in keys))


SECTIONS = {
    "scenario": lambda: _keys(ScenarioFile),
    "backend": lambda: _keys(Backend),
    "step": lambda: _keys(OracleStep),
}

if __name__ == "__main__":
    update_file(Path(sys.argv[1]), SECTIONS)
