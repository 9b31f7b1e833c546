"""A failure as a scenario file that runs from any folder, and that holds no secret."""

from __future__ import annotations

import io
import re
import textwrap
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML

from lostreply.experiments.explore.schedules import Schedule, site_of
from lostreply.experiments.secret_variables import SecretVariables
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import JsonObject
from lostreply.record.redaction import map_strings
from lostreply.report.text_safety import one_line
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario


def name_for(kind: str, schedule: Schedule) -> str:
    words = [kind, *(f"{rule['fault']}-{site_of(rule).tool}" for rule in schedule)]
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower())[:100].strip("-")


def write_found(file: Path, scenario: Scenario, remarks: list[str]) -> list[str]:
    """Write the scenario. Returns the variables that stand for secrets, and must be set."""
    document, variables = _portable(scenario)
    if variables:
        remarks = [*remarks, f"Set {', '.join(variables)} to run this."]
    text = io.StringIO()
    for remark in remarks:
        text.writelines(f"# {line}\n" for line in textwrap.wrap(one_line(remark, 2000), 98))
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = None, 1 << 30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(document, text)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, text.getvalue().encode("utf-8"))
    return variables


def _portable(scenario: Scenario) -> tuple[JsonObject, list[str]]:
    secrets = SecretVariables()
    backends = {name: secrets.out_of(backend) for name, backend in scenario.backends.items()}
    document = map_strings(to_document(replace(scenario, backends=backends)), secrets.in_text)
    if scenario.plugins or not all(backend.world for backend in backends.values()):
        document["folder"] = str(scenario.folder.resolve())
    first = {key: document[key] for key in ("version", "id", "task", "faults") if key in document}
    return first | document, sorted(secrets.used)
