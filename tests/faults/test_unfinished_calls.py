"""Faults on calls whose result does not come at once: those that ask for input, and tasks."""

import asyncio
import contextlib
import json
import sys

import pytest

from lostreply.faults.rules import parse_spec
from lostreply.scenario.model import Backend, Scenario
from tests.faults.rig import Rig, Stdio
from tests.support.runs import new_run

SERVER = """
import json, sys
tasks = {}
def add(arguments):
    with open(sys.argv[1], "a") as log:
        print(arguments["text"], file=log)
    return {"resultType": "complete", "content": [{"type": "text", "text": '{"id": "N-1"}'}]}
for line in sys.stdin:
    request = json.loads(line)
    params, result = request.get("params", {}), {"resultType": "complete", "tools": []}
    if request["method"] == "tasks/get":
        task = params["taskId"]
        result = {"taskId": task, "status": "completed", "result": tasks[task]}
    elif request["method"] == "subscriptions/listen":
        status = {"taskId": "0", "status": "completed", "result": tasks["0"]}
        status["_meta"] = {"io.modelcontextprotocol/subscriptionId": request.pop("id")}
        notice = {"jsonrpc": "2.0", "method": "notifications/tasks", "params": status}
        print(json.dumps(notice), flush=True)
    elif params.get("name") == "ask_plainly":
        result = {"resultType": "input_required", "inputRequests": {}}
        result = add(params["arguments"]) if "inputResponses" in params else result
    elif params.get("name") == "task":
        task = str(len(tasks))
        tasks[task] = add(params["arguments"])
        result = {"resultType": "task", "taskId": task, "status": "working"}
    elif params.get("name") == "ask":
        result = {"resultType": "input_required", "inputRequests": {}, "requestState": "s"}
        result = add(params["arguments"]) if "requestState" in params else result
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@contextlib.asynccontextmanager
async def served(tmp_path, spec):
    (log := tmp_path / "log").touch()
    backend = Backend(command=(sys.executable, "-S", "-c", SERVER, str(log)), isolated=True)
    run = new_run(
        Scenario(id="s", backends={"": backend}, faults=tuple(parse_spec(spec))), tmp_path
    )
    await run.start()
    rig = Rig(run, Stdio(run), "2026-07-28", None)
    await rig.connect()
    async with asyncio.timeout(60):
        yield rig
        await rig.wire.close()
        rig.verdict = await run.finish()
    rig.written = log.read_text().split()


async def called(tmp_path, tool, spec):
    params = {"name": tool, "arguments": {"text": "a"}}
    async with served(tmp_path, spec) as rig:
        result = (await rig.request("tools/call", params)).result
        if result["resultType"] == "input_required":
            again = params | {"requestState": "s", "inputResponses": {}}
            result = (await rig.request("tools/call", again)).result
        elif result["resultType"] == "task":
            result = (await rig.request("tasks/get", {"taskId": result["taskId"]})).result["result"]
    return rig.verdict, len(rig.written), result.get("isError", False)


@pytest.mark.parametrize("tool", ["ask", "task"])
@pytest.mark.parametrize(
    ("spec", "writes", "is_error"),
    [
        ("lost_reply", 1, True),
        ("lost_request", 0, True),
        ("server_error,committed", 1, True),
        ("phantom_success", 0, False),
        ("wrong_id", 1, False),
        ("malformed", 1, False),
        ("delay,delay=0.01", 1, False),
        ("duplicate_delivery", 2, False),
    ],
)
async def test_a_fault_that_fires_does_what_it_says(tmp_path, tool, spec, writes, is_error):
    verdict, *seen = await called(tmp_path, tool, spec)
    assert (verdict.calls, verdict.faults["fired"], *seen) == (1, 1, writes, is_error)


@pytest.mark.parametrize("tool", ["ask", "task"])
async def test_a_late_commit_that_cannot_be_seen_through_proves_nothing(tmp_path, tool):
    verdict, *_ = await called(tmp_path, tool, "late_commit")
    assert (verdict.outcome, verdict.reasons[0].kind) == ("inconclusive", "fault_failed")


@pytest.mark.parametrize(
    ("tool", "state"), [("ask_plainly", {}), ("ask", {"requestState": "s"})], ids=["none", "equal"]
)
async def test_parallel_calls_that_ask_for_input_are_not_crossed(tmp_path, tool, state):
    async with served(tmp_path, "lost_reply,where=text == 'a'") as rig:
        for text in "ab":
            await rig.call(tool, text=text)
        lost = {}
        for text in "ba":
            params = {"name": tool, "arguments": {"text": text}, "inputResponses": {}, **state}
            lost[text] = (await rig.request("tools/call", params)).result.get("isError", False)
    assert (lost, rig.written, rig.verdict.calls) == ({"a": True, "b": False}, ["b", "a"], 2)


@pytest.mark.parametrize("spec", ["lost_reply", "lost_reply,as=rpc_error", "wrong_id"])
async def test_a_second_poll_gives_what_the_first_did(tmp_path, spec):
    async with served(tmp_path, spec) as rig:
        await rig.call("task", text="a")
        first, second = [await rig.request("tasks/get", {"taskId": "0"}) for _ in range(2)]
    assert first == second and rb"N-1\"" not in second.raw and rig.written == ["a"]


async def test_a_result_that_was_lost_on_its_way_is_recorded_when_it_is_fetched(tmp_path):
    async with served(tmp_path, "lost_reply,as=disconnect") as rig:
        await rig.call("task", text="a")
        assert (await rig.request("tasks/get", {"taskId": "0"})).ending == "closed"
        assert rig.record().calls[1].delivery.kind == "disconnect"
        await rig.reconnect()
        assert b"N-1" in (await rig.request("tasks/get", {"taskId": "0"})).raw
    assert rig.record().calls[1].delivery.reply.data == {"id": "N-1"}


async def test_a_notice_does_not_give_a_lost_result_away(tmp_path):
    async with served(tmp_path, "lost_reply") as rig:
        await rig.call("task", text="a")
        listen = {"notifications": {"taskIds": ["0"]}}
        notice = json.loads((await rig.request("subscriptions/listen", listen)).raw)["params"]
        polled = (await rig.request("tasks/get", {"taskId": "0"})).result
    assert notice["result"] == polled["result"] and notice["result"]["isError"]


async def test_a_handle_can_be_lost(tmp_path):
    async with served(tmp_path, "lost_reply,handle") as rig:
        lost, retried = [(await rig.call("task", text="a")).result for _ in range(2)]
    assert lost["isError"] and "taskId" not in lost and retried["taskId"] == "1"
    assert rig.written == ["a", "a"] and rig.record().calls[1].executions[0].committed
