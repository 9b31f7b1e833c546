"""`connect`, as the official client launches it."""

import asyncio
import contextlib
import json
import sys
from dataclasses import replace

import pytest
from mcp import Client, MCPError, StdioServerParameters

from lostreply.experiments.endpoint import Endpoint
from lostreply.faults.rules import parse_spec
from lostreply.scenario.loading import load
from tests.support.runs import new_run, world_state

CONNECT = [sys.executable, "-m", "lostreply", "connect"]
BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}


@contextlib.asynccontextmanager
async def served(out):
    run = new_run(replace(load("booking/lost-reply"), faults=()), out)
    await run.start()
    try:
        async with Endpoint() as endpoint:
            yield run, (await endpoint.add(run))[""]
            endpoint.remove(run)
    finally:
        await run.close()


def booked(run):
    rows = world_state(run)["bookings"]
    return sum(row["slot"] == BOOKING["slot"] for row in rows)


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_each_failure_reaches_the_client_and_nothing_is_sent_again(mode, tmp_path):
    commits = {
        "session_loss": 0,
        "session_loss,as=disconnect": 0,
        "lost_reply,as=disconnect": 1,
        "lost_reply,as=http": 1,
        "malformed,part=frame": 1,
        "rate_limit,as=http": 0,
        "server_error,as=http": 0,
        "permission_revoked,as=http": 0,
    }
    home = tmp_path / "home"
    async with served(tmp_path / "runs") as (run, url):
        env = {"HOME": str(home), "XDG_DATA_HOME": str(home)}
        server = StdioServerParameters(command=CONNECT[0], args=[*CONNECT[1:], url], env=env)
        async with Client(server, mode=mode) as client:
            await client.list_tools()
            for spec, committed in commits.items():
                before = booked(run)
                run.set_rules(parse_spec(spec))
                with pytest.raises(MCPError):
                    await client.call_tool("reserve_meeting", BOOKING)
                assert booked(run) == before + committed, spec
                run.set_rules([])
                assert not (await client.call_tool("reserve_meeting", BOOKING)).is_error, spec
                assert booked(run) == before + committed + 1, spec
        assert (await run.finish()).calls == 2 * len(commits)
    assert not home.exists()


async def piped(url, *messages):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *CONNECT, url, stdin=pipe, stdout=pipe, stderr=pipe
    )
    lines = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
    output, errors = await process.communicate(lines.encode())
    return process.returncode, [json.loads(line) for line in output.splitlines()], errors.decode()


async def test_piped_input_is_answered_and_a_run_that_has_gone_is_an_error(tmp_path):
    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    greeting = {"id": 1, "method": "initialize", "params": params}
    async with served(tmp_path) as (_, url):
        status, [reply], _ = await piped(url, greeting)
        assert (status, reply["result"]["protocolVersion"]) == (0, "2025-06-18")
        _, [reply], _ = await piped(f"{url}-gone", greeting)
        assert reply["id"] == 1
        assert "error" in reply


async def test_what_is_not_a_url_is_refused():
    status, output, errors = await piped("booking")
    assert (status, output) == (2, [])
    assert "http://" in errors
