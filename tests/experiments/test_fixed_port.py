"""`--port`: run after run at one URL, for the official client holding one session."""

import asyncio
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from mcp import Client, MCPError
from mcp.server.mcpserver import MCPServer

from lostreply.experiments.endpoint import Endpoint
from lostreply.proxy.fronts.http import fixed
from lostreply.proxy.fronts.http.server import listening
from lostreply.record.campaign import verdicts
from lostreply.record.history import Record
from lostreply.runs.run import Run
from lostreply.scenario.loading import load
from lostreply.scenario.model import Backend, Scenario
from tests.support.campaigns import with_faults
from tests.support.services import SLOT, Service, free_port

ERAS = ["legacy", "2026-07-28"]
CONTROL = load("booking/control")


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(fixed, "QUIET_SECONDS", 0.05)


@pytest.fixture
async def endpoint():
    async with Endpoint(free_port()) as endpoint:
        endpoint.url = f"http://127.0.0.1:{endpoint.port}/mcp"
        yield endpoint


@asynccontextmanager
async def serving(endpoint, scenario, out):
    run = Run(scenario, out)
    await run.start()
    run.open()
    assert await endpoint.add(run) == {"": endpoint.url}
    try:
        yield run
    finally:
        endpoint.remove(run)
        await run.finish()


async def booked(client):
    return (await client.call_tool("reserve_meeting", SLOT)).structured_content["id"]


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("wrapped", [False, True])
async def test_each_run_is_fresh_and_a_call_between_them_is_in_no_record(
    endpoint, tmp_path, mode, wrapped
):
    server = Backend(command=(sys.executable, "-m", "lostreply.worlds", "booking"))
    scenario = replace(CONTROL, backends={"": server}) if wrapped else CONTROL
    opened = serving(endpoint, scenario, tmp_path)
    first = await opened.__aenter__()
    async with Client(endpoint.url, mode=mode) as client:
        identifier = await booked(client)
        await opened.__aexit__(None, None, None)
        with pytest.raises(MCPError, match="is over"):
            await client.call_tool("reserve_meeting", SLOT | {"title": "stray"})
        listing = asyncio.create_task(client.list_tools())
        async with serving(endpoint, scenario, tmp_path) as second:
            assert (await listing).tools
            assert await booked(client) == identifier
    for run in (first, second):
        assert [call.arguments for call in Record.load(run.folder).calls.values()] == [SLOT]


@pytest.mark.parametrize("mode", ERAS)
async def test_a_call_left_hanging_does_not_cost_the_client_its_session(endpoint, tmp_path, mode):
    silent = with_faults("booking/control", "lost_reply:as=silence")
    opened = serving(endpoint, silent, tmp_path)
    run = await opened.__aenter__()
    async with Client(endpoint.url, mode=mode) as client:
        hanging = asyncio.create_task(booked(client))
        await run.changes.until(lambda: run.calls and not run.busy)
        await opened.__aexit__(None, None, None)
        with pytest.raises(MCPError, match="is over"):
            await hanging
        async with serving(endpoint, CONTROL, tmp_path):
            assert await booked(client)


async def test_a_session_lost_in_one_run_is_back_in_the_next(endpoint, tmp_path):
    opened = serving(endpoint, with_faults("booking/control", "session_loss"), tmp_path)
    await opened.__aenter__()
    async with Client(endpoint.url, mode="legacy") as client:
        for _ in range(2):
            with pytest.raises(MCPError):
                await booked(client)
        await opened.__aexit__(None, None, None)
        async with serving(endpoint, CONTROL, tmp_path):
            assert await booked(client)


async def test_the_stream_of_notices_lasts_and_tells_of_each_new_run(endpoint, tmp_path):
    heard = asyncio.Queue()
    opened = serving(endpoint, CONTROL, tmp_path)
    run = await opened.__aenter__()
    async with Client(endpoint.url, mode="legacy", message_handler=heard.put) as client:
        await booked(client)
        run.routers[""].backend.announce_tool_change()
        await heard.get()
        await opened.__aexit__(None, None, None)
        for _ in range(4):  # More often than the client would connect again.
            async with serving(endpoint, CONTROL, tmp_path):
                assert "list_changed" in (await heard.get()).method


async def test_an_agent_that_never_stops_calling_spoils_the_next_run(
    endpoint, tmp_path, monkeypatch
):
    monkeypatch.setattr(fixed, "_MOST_SECONDS", -1)
    endpoint.expect_strays()
    async with serving(endpoint, CONTROL, tmp_path) as run:
        pass
    assert [each.kind for each in Record.load(run.folder).problems] == ["stray_calls"]


@pytest.mark.parametrize("mode", ERAS)
def test_run_compare_and_explore_share_one_session(cli, tmp_path, mode):
    with Service("chat", mode) as service:
        agent = ("--agent", service.agent, "--port", str(service.port))
        for name in ("base", "candidate"):
            options = ("--trials", "2", "--jobs", "2", "--out", str(tmp_path / name))
            assert cli("run", "booking/lost-reply", *agent, *options).status == 1
            found = sorted((v.control, v.outcome, v.calls) for v in verdicts(tmp_path / name))
            assert found == [(False, "fail", 2), (False, "fail", 2), (True, "pass", 1)]
        assert cli("compare", str(tmp_path / "base"), str(tmp_path / "candidate")).status == 0
        options = ("--faults", "lost_reply", "--depth", "1", "--out", str(tmp_path / "explored"))
        assert cli("explore", "booking/control", *agent, *options).status == 1
    (found,) = (tmp_path / "explored" / "found").glob("*.yaml")
    assert [rule["fault"] for rule in load(str(found)).faults] == ["lost_reply"]


def test_a_port_in_use_is_bad_input(cli, tmp_path):
    with Service("chat") as service:
        taken = service.agent.rpartition(":")[2].removesuffix("/v1")
        options = ("--agent", service.agent, "--port", taken, "--out", str(tmp_path / "out"))
        done = cli("run", "booking/control", *options)
    assert done.status == 2 and "cannot listen" in done.err
    assert not (tmp_path / "out").exists()


@asynccontextmanager
async def notes_at_a_url(notes):
    server = MCPServer("notes")

    @server.tool()
    def add(text: str) -> int:
        notes.append(text)
        return len(notes)

    app = server.streamable_http_app()
    async with server.session_manager.run(), listening(app) as url:
        yield Scenario(id="notes", task="Add.", backends={"": Backend(url=f"{url}/mcp")})


async def test_a_session_with_a_backend_at_a_url_is_opened_again_for_each_run(endpoint, tmp_path):
    notes = []
    async with notes_at_a_url(notes) as scenario:
        opened = serving(endpoint, scenario, tmp_path)
        await opened.__aenter__()
        async with Client(endpoint.url, mode="legacy") as client:
            await client.call_tool("add", {"text": "first"})
            await opened.__aexit__(None, None, None)
            async with serving(endpoint, scenario, tmp_path) as run:
                await client.call_tool("add", {"text": "second"})
    assert notes == ["first", "second"]
    assert len(Record.load(run.folder).calls) == 1


async def test_a_modern_subscription_lasts_from_run_to_run(endpoint, tmp_path):
    async with notes_at_a_url([]) as scenario:
        opened = serving(endpoint, scenario, tmp_path)
        await opened.__aenter__()
        async with Client(endpoint.url) as client, client.listen(tools_list_changed=True) as heard:
            await opened.__aexit__(None, None, None)
            async with serving(endpoint, scenario, tmp_path) as run:
                await client.call_tool("add", {"text": "second"})
                run.routers[""].backend.announce_tool_change()
                assert type(await anext(aiter(heard))).__name__ == "ToolsListChanged"
