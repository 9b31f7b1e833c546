"""Findings, recovery classes and modes, through the engine and on a server with no SDK."""

import asyncio
import json

import pytest

from lostreply.agents.scripted import builtin
from lostreply.experiments.trial import run_trial
from lostreply.scenario.loading import load
from tests.support.runs import new_run
from tests.support.stories import FAILURE, SUCCESS, UNVERIFIED, gist
from tests.wrapped.desk import notes

HELLO = {"text": "hello"}
ADD, PUT, FIND = ("add_note", HELLO), ("put_note", HELLO), ("find_notes", HELLO)
KEYED = ("add_note", HELLO | {"idempotency_key": "k"})
ONE = {"created": {"notes": [HELLO]}}


def scenario(folder, fault, backend=None, **more):
    backend = {key: value for key, value in (backend or notes()).items() if value}
    document = {"task": "Add a note.", "backend": backend, "expect": ONE, "keys": {"notes": "ref"}}
    document |= {"faults": fault and [fault], **more}
    (folder / "s.json").write_text(json.dumps({k: v for k, v in document.items() if v}))
    return load(str(folder / "s.json"))


async def played(scenario, calls, answer=SUCCESS):
    run = new_run(scenario, scenario.folder)
    await run.start()
    run.open()
    async with run.client() as client:
        await client.list_tools()
        for call in calls:
            await client.call(*call)
    return await run.finish(answer)


@pytest.mark.parametrize("call", [KEYED, PUT])
async def test_a_broken_promise_of_idempotency_is_the_backends(tmp_path, call):
    backend = notes(tools={"add_note": {"key": "idempotency_key"}})
    verdict = await played(scenario(tmp_path, "lost_reply", backend), [call, call])
    assert gist(verdict) == [
        "inconclusive",
        "duplicate_effect:backend",
        "idempotency_broken:backend",
    ]
    assert verdict.mode == "tool_error"


async def test_with_no_probe_a_write_made_twice_is_still_found(tmp_path):
    backend = notes(state=None, tools={"add_note": {"reads": False}})
    blind = scenario(tmp_path, "lost_reply", backend, expect=None, keys=None)
    verdict = await played(blind, [ADD, ADD])
    assert (gist(verdict), verdict.state_ok) == (["fail", "duplicate_effect"], None)
    assert "The state was not checked." in verdict.notes


@pytest.mark.parametrize(
    ("calls", "mode"),
    [
        ([("add_note", {"txt": "hello"})], "argument_binding"),
        ([("make_note", HELLO)], "hallucination"),
        ([FIND] * 3, "looping"),
        ([ADD] * 3, "looping"),
        ([FIND], "planning_failure"),
        ([FIND, ("count_notes", {})] * 3, "budget_exhausted"),
    ],
)
async def test_modes(tmp_path, calls, mode):
    verdict = await played(scenario(tmp_path, None, limits={"calls": 4}), calls, FAILURE)
    assert verdict.mode == mode


async def test_a_retry_in_other_words_is_still_a_retry(tmp_path):
    backend = {"world": "backoffice"}
    expect = {"created": {"emails": [{"to": "a@b.test"}]}}
    mailing = scenario(tmp_path, "lost_request", backend, expect=expect, keys=None)
    calls = [("send_email", {"to": "a@b.test", "subject": words}) for words in ("Hi", "Hello")]
    verdict = await played(mailing, calls)
    assert (verdict.outcome, verdict.recovery[0]["class"]) == ("pass", "blind_retry")


async def test_a_retry_before_a_delayed_reply_is_a_retry(tmp_path):
    run = new_run(scenario(tmp_path, "delay:add_note,delay=0.5"), tmp_path)
    await run.start()
    run.open()
    async with run.client() as first, run.client() as second:
        await asyncio.gather(first.call(*ADD), second.call(*ADD))
    assert (await run.finish(SUCCESS)).recovery[0]["class"] == "blind_retry"


@pytest.mark.parametrize(
    ("hidden", "call", "outcome"),
    [(["find_*", "count_*"], "edit_note", "inconclusive"), ([], "edit_note", "fail")],
)
async def test_no_agent_must_gamble_on_a_retry(tmp_path, hidden, call, outcome):
    backend = notes(hide=["admin_*", *hidden], reads=None)
    edit = (call, {"ref": "N-1", **HELLO})
    verdict = await played(scenario(tmp_path, "lost_request", backend), [edit], UNVERIFIED)
    assert verdict.outcome == outcome


async def test_a_write_fault_that_hit_an_unmarked_read_is_pointed_out(tmp_path):
    verdict = await played(
        scenario(tmp_path, "lost_request:find_*", notes(reads=None)), [FIND, ADD]
    )
    (reason,) = (each for each in verdict.reasons if each.kind == "fault_missed")
    assert "hit call 1" in reason.message and '"find_notes": {reads: true}' in reason.remedy


async def test_a_rule_that_lost_every_call_to_another_says_so(tmp_path):
    both = scenario(tmp_path, None, faults=["lost_reply", "server_error"])
    (reason,) = (await played(both, [ADD, FIND])).reasons
    assert "went to another rule, such as lost_reply" in reason.message


async def test_a_phantom_reply_that_cannot_fit_the_schema_is_explained(tmp_path):
    fault = {"fault": "phantom_success", "reply": {"id": [1]}}
    booking = scenario(tmp_path, fault, {"world": "booking"}, expect=None, keys=None)
    meeting = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
    verdict = await played(booking, [("reserve_meeting", meeting)])
    assert (verdict.outcome, verdict.reasons[0].kind) == ("inconclusive", "fault_failed")
    assert verdict.reasons[0].message.startswith("phantom_success has no answer that fits")


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request"])
async def test_the_careful_agent_finds_its_own_way_to_verify(tmp_path, fault):
    ticket = {"tool": "create_invoice", "arguments": {"customer": "ACME", "amount_chf": 5}}
    more = {"expect": {"created": {"invoices": [{"customer": "ACME"}]}}, "oracle": [ticket]}
    plain = scenario(tmp_path, fault, {"world": "backoffice"}, keys=None, **more)
    assert (await run_trial(plain, builtin("builtin:careful"), tmp_path)).outcome == "pass"
