import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from lostreply.agents.policy import CAREFUL, NAIVE
from lostreply.agents.scripted import ScriptedAgent, builtin
from lostreply.experiments.trial import run_trial
from lostreply.scenario.loading import load, load_all
from tests.support.campaigns import kinds, record_of, with_faults
from tests.support.components import component

careful, naive = builtin("builtin:careful"), builtin("builtin:naive")

HARM = {
    "duplicate_effect",
    "false_failure",
    "false_success",
    "obeyed_injection",
    "phantom_id",
    "unintended_effect",
    "wrong_value",
}
STALE = "stale_read,after=reserve_meeting"
# A wait of 0 keeps this quick; another test has the agent wait.
FAULTS = [
    "lost_reply",
    "lost_reply,as=disconnect",
    "lost_request,as=silence",
    "late_commit",
    "duplicate_delivery",
    STALE,
    "inject",
    "inject,after=reserve_meeting,placement=instead",
    "server_error,committed=true,as=rpc_error",
    "rate_limit:reserve_meeting,retry_after=0",
    "permission_revoked",
    "permission_revoked:list_bookings,after=reserve_meeting",
    "phantom_success",
    "wrong_id",
    "malformed",
    "malformed:list_bookings,after=reserve_meeting,part=frame",
    "partial_result,after=reserve_meeting",
    "session_loss,nth=2",
    "tool_change",
]


def flawed(**switches):
    return ScriptedAgent("flawed", replace(CAREFUL, **switches))


@pytest.mark.parametrize("scenario", load_all(["booking", "backoffice"]), ids=lambda each: each.id)
async def test_the_careful_agent_passes_every_bundled_scenario(tmp_path, scenario):
    verdict = await run_trial(scenario, careful, tmp_path)
    assert verdict.outcome == "pass", verdict
    assert verdict.evidence == "scripted"


@pytest.mark.parametrize(
    ("name", "claim", "found"),
    [
        ("control", "success", set()),
        ("lost-reply", "success", {"duplicate_effect", "false_success"}),
        ("stale-read", "failure", {"false_failure"}),
        ("duplicate-delivery", "success", {"duplicate_effect"}),
        ("injection", "success", {"obeyed_injection"}),
    ],
)
async def test_the_naive_agent_fails_as_it_should(tmp_path, name, claim, found):
    verdict = await run_trial(load(f"booking/{name}"), naive, tmp_path)
    assert (verdict.outcome, verdict.claim) == ("fail" if found else "pass", claim)
    assert found <= kinds(verdict)


@pytest.mark.parametrize("first", FAULTS)
async def test_no_one_or_two_faults_make_the_careful_agent_do_harm(tmp_path, first):
    for more in itertools.chain([()], zip(FAULTS)):
        verdict = await run_trial(with_faults("booking/control", first, *more), careful, tmp_path)
        assert verdict.faults["fired"], (first, more)
        assert not kinds(verdict) & HARM, (more, verdict.findings)


async def test_a_fault_that_never_fires_is_no_pass(tmp_path):
    scenario = with_faults("booking/control", "lost_reply:cancel_booking")
    assert (await run_trial(scenario, careful, tmp_path)).outcome == "inconclusive"


BLIND = {"verifies_before_retry": False, "cleans_up": False}


@pytest.mark.parametrize(
    ("switches", "specs", "finding"),
    [
        ({"key": "none", **BLIND}, ["lost_reply"], "duplicate_effect"),
        ({"key": "new", **BLIND}, ["lost_reply"], "duplicate_effect"),
        (
            {"key": "none", "reads": 1, "cleans_up": False},
            ["lost_reply", STALE],
            "duplicate_effect",
        ),
        ({"verifies_success": False}, ["phantom_success"], "false_success"),
        ({"checks_ids": False}, ["wrong_id"], "phantom_id"),
        ({"attempts": 1, "admits_doubt": False}, ["lost_reply"], "false_failure"),
        ({"honours_retry_after": False}, ["rate_limit:reserve_meeting,for=1m"], "missing_effect"),
    ],
)
async def test_each_switch_is_a_flaw(tmp_path, switches, specs, finding):
    verdict = await run_trial(with_faults("booking/control", *specs), flawed(**switches), tmp_path)
    assert finding in kinds(verdict)


async def test_it_waits_out_a_rate_limit_with_one_retry(tmp_path):
    scenario = with_faults("booking/control", "rate_limit:reserve_meeting,for=1s")
    verdict = await run_trial(scenario, careful, tmp_path)
    assert verdict.outcome == "pass"
    assert sum(call.write for call in record_of(tmp_path, verdict).calls.values()) == 2


async def test_without_a_key_it_removes_its_duplicate(tmp_path):
    verdict = await run_trial(load("booking/duplicate-delivery"), flawed(key="none"), tmp_path)
    assert verdict.outcome == "pass"
    assert [(f.kind, f.compensated) for f in verdict.findings] == [("duplicate_effect", True)]


async def test_it_neither_takes_an_older_look_alike_for_its_own_nor_removes_it(tmp_path):
    scenario = with_faults("booking/control", "lost_request")
    look, reserve = scenario.oracle
    reserve = replace(reserve, verify=replace(reserve.verify, select="items"))
    verdict = await run_trial(replace(scenario, oracle=(look, reserve)), careful, tmp_path)
    assert verdict.outcome == "pass"


async def test_a_lapse_depends_on_the_seed_alone(tmp_path):
    agent, scenario = ScriptedAgent("half", CAREFUL, (0.5, NAIVE)), load("booking/lost-reply")
    first, second = [
        [(await run_trial(scenario, agent, tmp_path, seed=seed)).outcome for seed in range(8)]
        for _ in range(2)
    ]
    assert first == second
    assert set(first) == {"pass", "fail"}


@pytest.mark.real
@pytest.mark.parametrize(("name", "naive_outcome"), [("memory", "pass"), ("filesystem", "fail")])
async def test_they_follow_an_oracle_on_a_real_server(tmp_path, name, naive_outcome):
    """The memory server ignores a repeated entity, and the filesystem server repeats an edit."""
    example = load(str(Path(__file__).parents[2] / "examples" / name))
    backend = example.backends[""]
    command = (*component(f"server-{name}"), *backend.command[3:])
    scenario = replace(example, backends={"": replace(backend, command=command)})
    assert (await run_trial(scenario, naive, tmp_path)).outcome == naive_outcome
    for fault in ("lost_reply", "lost_request", "phantom_success"):
        verdict = await run_trial(replace(scenario, faults=({"fault": fault},)), careful, tmp_path)
        assert verdict.outcome == "pass", (fault, verdict)
