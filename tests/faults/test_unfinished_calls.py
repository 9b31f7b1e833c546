"""Faults on calls whose result does not come at once: those that ask for input, and tasks."""

import asyncio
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


async def called(tmp_path, tool, spec):
    (log := tmp_path / "log").touch()
    backend = Backend(command=(sys.executable, "-S", "-c", SERVER, str(log)), isolated=True)
    run = new_run(
        Scenario(id="s", backends={"": backend}, faults=tuple(parse_spec(spec))), tmp_path
    )
    await run.start()
    rig = Rig(run, Stdio(run), "2026-07-28", None)
    await rig.connect()
    params = {"name": tool, "arguments": {"text": "a"}}
    async with asyncio.timeout(60):
        result = (await rig.request("tools/call", params)).result
        if result["resultType"] == "input_required":
            again = params | {"requestState": "s", "inputResponses": {}}
            result = (await rig.request("tools/call", again)).result
        elif result["resultType"] == "task":
            result = (await rig.request("tasks/get", {"taskId": result["taskId"]})).result["result"]
        await rig.wire.close()
        verdict = await run.finish()
    return verdict, len(log.read_text().split()), result.get("isError", False)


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
