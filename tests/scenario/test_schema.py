from dataclasses import fields
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from lostreply.faults.reference import updated
from lostreply.faults.settings import RULE_SCHEMA
from lostreply.scenario import loading, model, reference, syntax
from lostreply.scenario.document import TESTS, to_document
from lostreply.scenario.parsing import assertions, backends, steps, top
from lostreply.worlds.registry import WORLDS
from tests.scenario.test_loading import BACKEND, FULL

SCHEMA = reference.json_schema()
VALIDATOR = Draft202012Validator(SCHEMA)
ROOT = Path(__file__).parents[2]


def test_the_manuals_tables_are_in_step_with_the_models():
    page = (ROOT / "docs/reference/scenarios.md").read_text(encoding="utf-8")
    assert page.count("<!-- generated") == len(reference.SECTIONS)
    assert updated(page, reference.SECTIONS) == page, "run: make reference"


@pytest.mark.parametrize(
    ("section", "runtime", "read_while_parsing"),
    [
        (top.ScenarioFile, model.Scenario, {"$schema", "version", "backend"}),
        (top.Limits, model.Limits, set()),
        (backends.Backend, model.Backend, {"keys", "ignore", "ordered", "unordered", "redact"}),
        (backends.Probe, model.StateProbe, {"keys", "ignore", "ordered", "unordered", "tables"}),
        (steps.OracleStep, model.Step, set()),
        (steps.Verify, model.Verify, set()),
        (steps.Prohibited, model.Prohibited, set()),
        (assertions.Expect, model.Expect, {"keys", "ignore", "ordered", "unordered"}),
        (assertions.Check, model.Check, set(TESTS)),
    ],
)
def test_no_key_is_dropped_on_its_way_to_the_scenario(section, runtime, read_while_parsing):
    assert set(section.names()) - {each.name for each in fields(runtime)} == read_while_parsing


def test_bundled_scenarios_and_examples_fit():
    Draft202012Validator.check_schema(SCHEMA)
    VALIDATOR.validate(syntax.parse(FULL, "full").json())
    suites = [world.name for world in WORLDS.all().values() if world.scenarios()]
    for name in [*suites, str(ROOT / "examples")]:
        for found in loading.find(name):
            VALIDATOR.validate(loading.nodes(found).json())
    VALIDATOR.validate(to_document(loading.load("booking/injection")))


@pytest.mark.parametrize(
    "text",
    [
        "task: no backend",
        BACKEND + "fualts: []",
        BACKEND + "faults: [{tool: a}]",
        BACKEND + "claim: maybe",
        "backend: {command: x, url: y}",
        "backend: {command: x, state: {select: a}}",
    ],
)
def test_mistakes_do_not_fit(text):
    assert not VALIDATOR.is_valid(syntax.parse(text, "s").json())


def test_the_manual_names_every_key():
    pages = ("reference/scenarios", "how-to/own-server", "reference/expect", "reference/faults")
    pages += ("how-to/oauth", "reference/probes")
    manual = "".join((ROOT / f"docs/{page}.md").read_text(encoding="utf-8") for page in pages)
    parts = [SCHEMA, RULE_SCHEMA, *SCHEMA["$defs"].values()]
    keys = {key for part in parts for key in part["properties"]}
    assert not [key for key in keys if f"`{key}`" not in manual]
