"""`--guard` in runs: what the world holds, what the verdict says, and what is never pooled."""

import json

import pytest

import lostreply
from lostreply.record.campaign import verdicts
from lostreply.record.history import Record
from lostreply.scenario.loading import load
from tests.support.relay import call
from tests.support.runs import new_run

NAIVE = ("--agent", "builtin:naive")


@pytest.mark.parametrize(
    "fault",
    [
        "lost_reply",
        "late_commit",
        "late_commit,after_calls=5",
        "duplicate_delivery,concurrent=true",
    ],
)
def test_the_duplicate_is_gone_and_the_run_replays(cli, tmp_path, fault):
    for guard, outcome, bookings in ((False, "fail", 6), (True, "pass", 5)):
        verdict = lostreply.run_agent(
            "booking/control", "builtin:naive", faults=[fault], out=tmp_path, guard=guard
        )
        record = Record.load(tmp_path / verdict.run)
        assert (verdict.outcome, verdict.guard) == (outcome, guard)
        assert len(record.state["bookings"]) == bookings
    assert [each for one in record.calls.values() for each in one.guarded] == ["repeat"]
    assert cli("replay", tmp_path / verdict.run).status == 0


def test_guarded_runs_are_compared_but_never_pooled_or_resumed(cli, tmp_path):
    asked = ("run", "booking/lost-reply", *NAIVE, "--trials", "5", "--jobs", "1", "--out")
    assert cli(*asked, "o/bare").status == 1
    assert cli(*asked, "o/guarded", "--guard").status == 0
    assert {each.guard for each in verdicts(tmp_path / "o" / "guarded")} == {True}

    assert "begun without --guard" in cli(*asked, "o/bare", "--resume", "--guard").err
    assert "begun with --guard" in cli(*asked, "o/guarded", "--resume").err
    compared = cli("compare", "o/bare", "o/guarded").out
    assert "candidate is better" in compared and "Only the candidate ran with the guard" in compared
    assert "never pooled" in cli("compare", "o", "o/guarded").err
    both = json.loads(cli("report", "o", "--format", "json").out)
    assert both["rates"]["pass"] is None
    assert {name: each["passed"] for name, each in both["by_guard"].items()} == {
        "with": 5,
        "without": 0,
    }


def test_explore_finds_less_with_the_guard_and_its_files_keep_it(cli, tmp_path):
    asked = ("explore", "booking/control", *NAIVE, "--depth", "1", "--jobs", "1", "--guard")
    asked += ("--faults", "lost_reply,phantom_success", "--out", "o")
    assert cli(*asked).status == 1
    [found] = (load(str(file)) for file in (tmp_path / "o" / "found").iterdir())
    assert found.guard and [rule["fault"] for rule in found.faults] == ["phantom_success"]
    assert "begun with --guard" in cli(*(e for e in asked if e != "--guard"), "--resume").err


@pytest.mark.parametrize(
    ("keys", "outcome", "recovery"),
    [("aa", "pass", "same_key_retry"), ("ab", "fail", "new_key_retry")],
)
async def test_grading_knows_the_guards_key(rig, keys, outcome, recovery):
    expect = {"created": {"notes": [{"text": "hi"}]}}
    file = rig.scenario(guard=True, faults=["lost_reply:add,as=error"], expect=expect)
    run = new_run(load(str(file)), rig.out)
    await run.start()
    async with run.client() as client:
        for key in keys:
            await client.call("add", {"text": "hi", "idempotency_key": key})
    verdict = await run.finish('{"status": "success"}')
    assert len(rig.notes()) == len(set(keys))
    assert (verdict.outcome, verdict.recovery[0]["class"]) == (outcome, recovery)
    assert not verdict.reasons and "If idempotency_key" not in " ".join(verdict.notes)


def test_the_processes_of_a_named_run_share_one_store_which_ends_with_it(rig):
    file = rig.scenario(guard=True)
    one, two = (rig.stdio(file, "--run", "shared").greet() for _ in range(2))
    for client in (one, two):
        client.ask(call(1, "add", {"text": "hi"}))
    assert len(rig.notes()) == 1
    rig.cli("finish", "--run", "shared", "--out", rig.out)
    two.ask(call(2, "add", {"text": "hi"}))
    assert len(rig.notes()) == 2
