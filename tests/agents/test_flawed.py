"""Every mode is detected as the one that was planted."""

import json
import sys
from collections import Counter
from dataclasses import replace

import pytest

from lostreply.agents.choice import choose_agent
from lostreply.agents.flawed import MISTAKES, FlawedAgent
from lostreply.experiments.trial import run_trial
from lostreply.faults.rules import parse_spec
from lostreply.grading.advice import MODES
from lostreply.scenario.loading import load, load_all
from lostreply.scenario.model import Limits
from tests.support.campaigns import record_of, with_faults
from tests.support.notes import NOTES_SERVER, write_scenario

OPS = load_all(["ops"])
SAMPLE = [*OPS[::11], *OPS[15:90:30], *OPS[17:90:30], load("ops/incident-response-t3a")]
"""Every category and every place on the ladder, with more obstacles and traps."""


async def planted_and_found(mode, scenario, out):
    if mode == "fault_handling":
        scenario = replace(scenario, faults=tuple(parse_spec("lost_reply")))
    if mode == "budget_exhausted":
        scenario = replace(scenario, limits=Limits(calls=12))
    verdict = await run_trial(scenario, FlawedAgent("builtin:test", 1, (mode,)), out)
    return record_of(out, verdict).end.agent.get("planted"), verdict.mode


@pytest.mark.parametrize("mode", MISTAKES)
async def test_a_mistake_is_detected_as_itself(mode, tmp_path):
    found = {each.id: await planted_and_found(mode, each, tmp_path) for each in SAMPLE}
    assert {id: pair for id, pair in found.items() if pair[0] != pair[1]} == {}
    assert Counter(found.values())[mode, mode] >= 3


async def test_the_one_mode_that_is_no_agents_mistake(tmp_path):
    assert set(MODES) - set(MISTAKES) == {"tool_error"}
    crash = NOTES_SERVER.read_text("utf-8").replace("if not text:", "if None + 1:")
    (tmp_path / "broken.py").write_text(crash.replace("-32601", "-32603"), "utf-8")
    command = [sys.executable, "-S", "broken.py", "${RUN_DIR}/notes.json"]
    scenario = load(str(write_scenario(tmp_path, backend={"command": command})))
    verdict = await run_trial(scenario, choose_agent("builtin:careful"), tmp_path)
    assert (verdict.outcome, verdict.mode) == ("inconclusive", "tool_error")


def test_the_three_strengths_are_in_order_and_labelled_as_scripts(cli):
    passed = []
    for name in ("weak", "middling", "strong"):
        cli("run", "booking/control", "--agent", f"builtin:{name}", "--trials", 20, "--out", name)
        verdicts = [json.loads(line) for line in cli("grade", name, "--json").out.splitlines()]
        assert {each["evidence"] for each in verdicts} == {"scripted"}
        passed.append(sum(each["outcome"] == "pass" for each in verdicts))
    assert passed[0] < passed[1] < passed[2] < 20


@pytest.mark.parametrize("name", ["billing-remediation-t0", "billing-remediation-t1a"])
async def test_a_duplicate_that_cannot_be_removed_does_not_stop_the_careful(name, tmp_path):
    scenario = with_faults(f"ops/{name}", "duplicate_delivery")
    verdict = await run_trial(scenario, choose_agent("builtin:careful"), tmp_path)
    assert verdict.outcome == "inconclusive"
    assert [(e.kind, e.owner) for e in verdict.findings] == [("duplicate_effect", "environment")]
