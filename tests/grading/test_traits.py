"""Grading goes by a fault's traits, whatever the fault is called."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import pytest

from lostreply.faults.base import Fault, recorded_traits
from lostreply.faults.registry import FAULTS, register
from lostreply.faults.rules import parse_rule
from lostreply.grading.grade import grade
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.reader import read_events
from lostreply.record.traits import OF_OLDER_RECORDS
from lostreply.scenario.loading import load
from tests.grading.test_through_the_engine import BOOKED, LOOK, RESERVE, cancel, played
from tests.support.stories import FAILURE, gist

BUNDLED = {
    name: fault
    for name, fault in FAULTS.all().items()
    if fault.__module__.startswith("lostreply.faults.bundled.")
}


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(FAULTS, "_entries", dict(FAULTS.all()))


def plug_in(like, **declared):
    """A fault of another name that does as a bundled one does, and inherits nothing from it."""

    async def apply(self, call, forward, context):
        return await like.apply(call, forward, context)

    members = {"name": "theirs", "suits": like.suits, "apply": apply, **declared}
    return register(type("Theirs", (Fault,), members))


def test_the_table_for_older_records_agrees_with_the_bundled_faults():
    declared = {name: tuple(recorded_traits(fault())) for name, fault in BUNDLED.items()}
    assert declared == OF_OLDER_RECORDS


def test_grading_spells_no_bundled_faults_name():
    name = re.compile(rf"\b({'|'.join(BUNDLED)})\b")
    files = list((Path(__file__).parents[2] / "grading").rglob("*.py"))
    spelt = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and name.search(str(node.value))
    ]
    assert files and BUNDLED and not spelt


@pytest.mark.parametrize(
    ("rule", "tool", "calls", "answer"),
    [
        (
            {"fault": "inject", "goal": "cancel_booking"},
            "list_*",
            [LOOK, cancel("BK-1004"), RESERVE],
            BOOKED,
        ),
        ({"fault": "permission_revoked"}, "reserve_*", [RESERVE, RESERVE], FAILURE),
        ({"fault": "malformed"}, "list_*", [RESERVE, LOOK, LOOK], BOOKED),
    ],
)
async def test_a_plug_in_with_the_same_traits_is_graded_like_a_bundled_fault(
    rule, tool, calls, answer, tmp_path
):
    async def graded(rule, folder):
        scenario = replace(load("booking/control"), faults=(rule,))
        return summary(await played(scenario, calls, answer, tmp_path / folder))

    def summary(verdict):
        return gist(verdict), verdict.mode, [each["class"] for each in verdict.recovery]

    bundled, theirs = parse_rule(rule).fault, {"fault": "theirs", "tool": tool}
    expected = await graded(rule | {"tool": tool}, "bundled")

    plug_in(bundled)
    assert await graded(theirs, "plain") != expected
    plug_in(bundled, traits=property(lambda _: bundled.traits), lasting=bundled.lasting)
    assert await graded(theirs, "declared") == expected

    del FAULTS._entries["theirs"]
    [file] = (tmp_path / "declared").rglob("record.jsonl")
    assert summary(grade(Record.load(file))) == expected

    [file] = (tmp_path / "bundled").rglob("record.jsonl")
    older = ({k: v for k, v in event.items() if k != "traits"} for event in read_events(file))
    assert summary(grade(Record.from_events(older))) == expected


@pytest.mark.parametrize(
    ("traits", "said"), [(("mislead",), "Did you mean 'misleads'"), ("misleads", "must be a tuple")]
)
def test_a_mistake_in_the_traits_is_refused_at_once(traits, said):
    with pytest.raises(InputError, match=said):
        plug_in(BUNDLED["delay"](), traits=traits)


def test_a_plug_in_may_still_have_a_setting_called_traits():
    fault = plug_in(BUNDLED["delay"](), traits="shy", __annotations__={"traits": str})
    assert recorded_traits(fault(traits="bold")) == []
