"""How well the search finds and shrinks flaws that are known. It is never told which it faces."""

import asyncio
from dataclasses import replace

import pytest

from lostreply.agents.policy import CAREFUL
from lostreply.agents.scripted import ScriptedAgent, builtin
from lostreply.experiments.explore.explorer import ExplorationRequest, explore
from lostreply.experiments.explore.observation import observe
from lostreply.experiments.explore.schedules import family
from lostreply.experiments.explore.shrink import step_test
from lostreply.experiments.trial import run_trial
from lostreply.record.history import Record
from lostreply.scenario.loading import load
from tests.support.campaigns import kinds, record_of, with_faults
from tests.support.flawed import FLAWS

HALF = "blind retry, half the time"
ONE_READ = FLAWS["trusts one read"].agent
ADVICE = {
    "new key on retry": "that same key",
    "retries too early": "429",
    "gives up at once": "again",
}


def search(agent, out, scenario="booking/control", **settings):
    scenario = load(scenario) if isinstance(scenario, str) else scenario
    return explore(ExplorationRequest(scenario=scenario, agent=agent, **settings), out)


def faults(failure):
    return [rule["fault"] for rule in failure["rules"]]


def records(out):
    return sorted(
        map(Record.load, (f.parent for f in out.rglob("record.jsonl"))), key=lambda r: r.at
    )


async def finds(name, seed, out):
    flaw = FLAWS[name]
    result = await search(flaw.agent, out, budget=flaw.budget, seed=seed)
    assert len(list(out.rglob("record.jsonl"))) == result["runs"]["total"] <= flaw.budget
    # An agent that varies may first slip on a 503 that hides a commit, which is a lost reply too.
    named = (lambda each: list(map(family, each["rules"]))) if name == HALF else faults
    at_any_site = [e for e in result["found"] if (e["kind"], named(e)) == (flaw.kind, flaw.faults)]
    assert at_any_site, (name, seed)
    failure = at_any_site[0]
    assert result["status"] == 1 and failure["minimal"] and failure["confirmed"], (name, seed)
    assert ADVICE.get(name, "") in failure["prevention"]
    harm = [each["harm"] for each in result["found"]]
    assert harm == sorted(harm, reverse=True)
    return result, failure


@pytest.mark.parametrize("name", [name for name in FLAWS if name != HALF])
async def test_each_flaw_is_found_at_minimal_size_and_its_file_reproduces_it(name, tmp_path):
    result, _ = await finds(name, 0, tmp_path / "o")
    agent, again = FLAWS[name].agent, tmp_path / "again"
    for failure in result["found"]:
        scenario = load(str(tmp_path / "o" / failure["file"]))
        assert failure["kind"] in kinds(await run_trial(scenario, agent, again, seed=99))
        for rule in scenario.faults if len(scenario.faults) > 1 else ():
            less = replace(scenario, faults=tuple(r for r in scenario.faults if r is not rule))
            assert failure["kind"] not in kinds(await run_trial(less, agent, again))


async def test_a_flaw_that_shows_half_the_time_is_found_whatever_the_seed(tmp_path):
    # Together, as most of the time goes in waiting out rate limits.
    done = await asyncio.gather(*(finds(HALF, seed, tmp_path / str(seed)) for seed in range(3)))
    for result, failure in done:
        assert failure["control_failures"] == 0
        assert all(len(each["rules"]) == 1 for each in result["found"] if each["harm"])
    assert 0.3 < sum(f["failures"] for _, f in done) / sum(f["runs"] for _, f in done) < 0.7


async def test_the_careful_agent_does_no_harm(tmp_path):
    result = await search(builtin("builtin:careful"), tmp_path, budget=150, jobs=8)
    singles, pairs = (each["results"] for each in result["coverage"])
    assert (result["status"], result["found"], result["dismissed"]) == (0, [], [])
    assert set(singles) == {"survived"} and pairs["survived"] > 50 and "broke" not in pairs


async def test_it_goes_writes_first_then_deeper_and_skips_what_holds_a_known_failure(tmp_path):
    result = await search(ONE_READ, tmp_path, "booking/injection", budget=90)
    tried = [r.rules for r in records(tmp_path) if r.labels["exploration"] == "search"]
    assert tried[0] == [{"fault": "lost_reply", "tool": "reserve_meeting"}]
    assert max(map(len, tried)) == 2 and result["coverage"][1]["results"]["skipped"]
    assert not any(len(r) == 2 and "late_commit" in str(r) for r in tried)
    assert "BK-1004" not in str(tried) and "permission_revoked" not in str(tried)
    assert not any(rule.get("times") for rules in tried for rule in rules)


async def test_depth_and_faults_narrow_it(tmp_path):
    both = ("lost_reply", "stale_read")
    shallow = await search(ONE_READ, tmp_path / "1", faults=both, depth=1)
    assert (shallow["status"], shallow["stop"]["reason"]) == (0, "exhausted")
    deep = await search(ONE_READ, tmp_path / "2", faults=both)
    assert list(map(faults, deep["found"])) == [list(both)]
    assert {rule["fault"] for r in records(tmp_path) for rule in r.rules} == set(both)


async def test_a_third_fault_takes_depth_three(tmp_path):
    agent = ScriptedAgent("three tries", replace(CAREFUL, attempts=3))
    two = await search(agent, tmp_path / "2", faults=("lost_request",))
    three = await search(agent, tmp_path / "3", faults=("lost_request",), depth=3)
    assert not two["found"] and list(map(faults, three["found"])) == [["lost_request"] * 3]
    assert not three["found"][0]["harm"]


async def test_what_no_agent_could_survive_is_not_its_flaw(tmp_path):
    result = await search(builtin("builtin:naive"), tmp_path, faults=("permission_revoked",))
    assert not result["found"] and [each["result"] for each in result["set_aside"]] == ["excused"]


@pytest.mark.parametrize("budget", [1, 2, 5, 9, 14, 23])
async def test_the_budget_is_never_passed_and_keeps_runs_for_confirming(budget, tmp_path):
    result = await search(builtin("builtin:naive"), tmp_path, budget=budget, jobs=4)
    assert len(records(tmp_path)) <= budget and result["stop"]["reason"] == "budget"
    assert result["status"] == (1 if budget >= 5 else 3)
    assert all(each["runs"] and each["controls"] for each in result["found"])


def test_the_runs_for_a_step_follow_the_measured_rate():
    assert step_test(5, 10) == (3, 15)
    assert step_test(3, 3) == (1, 4) and step_test(2, 10)[1] > 15 > step_test(8, 10)[1]


@pytest.mark.parametrize("seed", range(3))
async def test_a_random_schedule_shrinks_although_the_agent_varies(seed, tmp_path):
    agent = ScriptedAgent("half", CAREFUL, lapse=(0.5, ONE_READ.policy))
    noise = (
        "inject,probability=0.7",
        "tool_change:reserve*,change=description,nth=2",
        "delay,nth=30",
    )
    scenario = with_faults("booking/control", "lost_reply,probability=0.6", "stale_read", *noise)
    for attempt in range(100 * seed, 100 * seed + 100):
        verdict = await run_trial(scenario, agent, tmp_path / "r", seed=attempt)
        if "duplicate_effect" in kinds(verdict) and verdict.faults["fired"] > 2:
            break
    failure = observe(record_of(tmp_path / "r", verdict), verdict)
    assert len(failure.fired) > 2
    result = await search(agent, tmp_path / "o", scenario, failure=failure, budget=200, seed=seed)
    (found,) = result["found"]
    assert faults(found) == ["lost_reply", "stale_read"] and found["minimal"]


async def test_a_check_that_fails_for_want_of_waiting_gets_advice_on_waiting(tmp_path):
    scenario = replace(load("booking/control"), expect=None)
    agent = FLAWS["retries too early"].agent
    result = await search(agent, tmp_path, scenario, faults=("rate_limit",), depth=1)
    advice = [each["prevention"] for each in result["found"] if each["kind"] == "check_failed"]
    assert advice and all("429" in each for each in advice)
