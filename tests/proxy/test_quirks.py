"""What the SDK's client gets from a quirky server directly, it gets through each front."""

import asyncio
import contextlib
import json
import socket
import sys

import anyio
import mcp
import pytest
from mcp.client.sse import sse_client
from mcp.server.mcpserver import MCPServer
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from lostreply.experiments.campaign.workers import check_scenarios
from lostreply.faults.rules import parse_spec
from lostreply.proxy.backends import child
from lostreply.proxy.client import BackendError
from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.server import listening
from lostreply.proxy.fronts.local import _Answer
from lostreply.proxy.fronts.stdio import StdioFront
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Session
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.runs import serving
from lostreply.runs.run import Run
from lostreply.scenario.model import Backend, Scenario, StateProbe
from tests.support import quirky
from tests.support.relay import MODERN, PATIENCE

pytestmark = pytest.mark.timeout(PATIENCE)

ANYWHERE = ["integer_ids", "retyped_ids", "empty_cursor", "late_tool"]
ON_HTTP = ["user_agent", "cookies", "gzip", "other_events", "header_params"]
ON_HTTP += ["cuts_streams", "old_sse", "old_sse_any_method", "old_sse_gateway"]
FRONTS = ["stdio", "http"]
FAULTS = ["duplicate_delivery:rename", "lost_reply:add"]
PROBE = StateProbe(tool="notes")


def command(quirk):
    return (sys.executable, "-S", "-P", quirky.__file__, quirk)


@contextlib.asynccontextmanager
async def web(quirk):
    app = quirky.Web(quirk)
    async with listening(app) as base:
        app.url = f"{base}/mcp"
        yield app


def scenario(folder, faults=(), report_outcome=False, **backend):
    rules = tuple(rule for spec in faults for rule in parse_spec(spec))
    backends = {"": Backend(**backend, isolated=True, state=PROBE if faults else None)}
    return Scenario(
        id="quirks", backends=backends, faults=rules, folder=folder, report_outcome=report_outcome
    )


@contextlib.asynccontextmanager
async def running(folder, faults=(), **keys):
    """The run, which must end with nothing put down to the environment but what is `expected`."""
    run = Run(scenario(folder, faults, **keys), folder / "out", traced=False)
    run.expected = []
    await serving.start(lambda: run)
    try:
        yield run
        await run.conclude()
    finally:
        await run.close()
    if run.opened:
        assert [each.kind for each in Record.load(run.folder).problems] == run.expected


@contextlib.asynccontextmanager
async def over_stdio(router):
    """The SDK's transport to the stdio front, on sockets in this process."""
    (ours_out, its_in), (ours_in, its_out) = socket.socketpair(), socket.socketpair()
    front = StdioFront(router, (its_in.detach(), its_out.detach()))
    await front.open_output()
    await front.open_input()
    lines, closer = await asyncio.open_connection(sock=ours_in)
    heard, incoming = anyio.create_memory_object_stream(100)
    outgoing, said = anyio.create_memory_object_stream(100)

    async def read():
        async for line in lines:
            await heard.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))

    async def write():
        async for each in said:
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            ours_out.sendall(text.encode() + b"\n")

    with ours_out, heard, incoming, outgoing, said, contextlib.closing(closer):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
        await front.flush(0.1)
    await front.ended.wait()


@contextlib.asynccontextmanager
async def through(front, run, **options):
    gateway = Gateway()
    (path,) = gateway.add(run.routers, "/mcp").values()
    async with listening(gateway) as base:
        target = over_stdio(run.routers[""]) if front == "stdio" else base + path
        async with mcp.Client(target, **options) as client:
            yield client


async def names(client):
    page = await client.list_tools()
    found = [tool.name for tool in page.tools]
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        found += [tool.name for tool in page.tools]
    return found


async def ask(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return "failed" if result.is_error else json.loads(result.content[0].text)


async def conversation(client):
    return {
        "version": client.protocol_version,
        "tools": await names(client),
        "renamed": await ask(client, "rename", title="Plans"),
        "later tools": await names(client),
        "added": await ask(client, "add", text="milk"),
        "state": await ask(client, "notes"),
    }


@pytest.mark.parametrize(
    ("transport", "quirk"),
    [*(("stdio", each) for each in ANYWHERE), *(("http", each) for each in ANYWHERE + ON_HTTP)],
)
async def test_the_sdk_gets_the_same_through_each_front(tmp_path, transport, quirk):
    program, *arguments = command(quirk)
    async with web(quirk) as app:
        if transport == "stdio":
            target = mcp.StdioServerParameters(command=program, args=arguments)
        else:
            target = sse_client(app.url) if quirk.startswith("old_sse") else app.url
        async with mcp.Client(target) as client:
            direct = await conversation(client)
    assert direct["state"] == {"title": "Plans", "notes": [{"id": 1, "text": "milk"}]}
    for front in FRONTS:
        for faults in ([], FAULTS):
            async with web(quirk) as app:
                backend = {"url": app.url} if transport == "http" else {"command": command(quirk)}
                async with running(tmp_path, faults, **backend) as run, through(front, run) as sdk:
                    got = await conversation(sdk)
            assert got == direct | ({"added": "failed"} if faults else {}), (front, faults)
            sends = [len(call.executions) for call in Record.load(run.folder).calls.values()]
            assert sends == [2 if faults else 1, 1, 1]


@pytest.mark.parametrize("front", FRONTS)
async def test_the_sdks_own_old_server_is_reached_with_progress_and_a_fault(tmp_path, front):
    server, notes, progress = MCPServer("old"), [], []

    @server.tool()
    async def add(text: str, context: mcp.server.mcpserver.Context) -> int:
        await context.report_progress(1)
        notes.append(text)
        return len(notes)

    async def note(done, *_):
        progress.append(done)

    server.tool(name="notes")(lambda: json.dumps({"notes": notes}))
    async with (
        listening(server.sse_app()) as base,
        running(tmp_path, ["lost_reply:add"], url=f"{base}/sse") as run,
        through(front, run) as client,
    ):
        assert await ask(client, "add", text="a") == "failed"
        assert not (await client.call_tool("add", {"text": "b"}, progress_callback=note)).is_error
    assert (notes, progress) == (["a", "b"], [1])


async def test_a_write_whose_old_stream_breaks_fails_once_and_the_next_call_works(tmp_path):
    async with web("old_sse_breaks") as app, running(tmp_path, url=app.url) as run:
        run.expected = ["backend_failed"]
        async with through("stdio", run) as client:
            with pytest.raises(MCPError, match="without a reply"):
                await ask(client, "add", text="a")
            assert (await ask(client, "notes"))["notes"] == [{"id": 1, "text": "a"}]


async def test_an_old_server_cannot_have_messages_sent_to_another_origin(tmp_path):
    async with web("old_sse_elsewhere") as app, running(tmp_path, url=app.url) as run:
        run.expected = ["backend_failed"]
        with pytest.raises(BackendError, match=r"HTTP\+SSE.*another origin"):
            await run.routers[""].backend.client.list_tools()


async def test_a_stream_that_a_gateway_refuses_once_is_opened_again(tmp_path):
    heard = asyncio.Queue()
    async with (
        web("refuses_stream_once") as app,
        running(tmp_path, url=app.url) as run,
        through("stdio", run, message_handler=heard.put),
    ):
        assert (await heard.get()).method == "notifications/tools/list_changed"
    assert app.gets == 3


@pytest.mark.parametrize("quirk", ["forgets_404", "cookies", "old_sse"])
@pytest.mark.parametrize("faults", [[], ["lost_reply:rename"]])
async def test_a_forgotten_session_is_opened_again_for_a_stdio_client(tmp_path, quirk, faults):
    async with (
        web(quirk) as app,
        running(tmp_path, faults, url=app.url) as run,
        through("stdio", run) as client,
    ):
        await ask(client, "notes")
        app.forget()
        await asyncio.gather(*(ask(client, "add", text=text) for text in "ab"))
    assert sorted(note["text"] for note in app.server.notes) == ["a", "b"]


@pytest.mark.parametrize("quirk", ["forgets_404", "forgets_400"])
async def test_a_probe_outlives_the_session_of_an_http_client_who_is_told(tmp_path, quirk):
    async with (
        web(quirk) as app,
        running(tmp_path, ["lost_reply:rename"], url=app.url) as run,
        through("http", run) as client,
    ):
        await ask(client, "add", text="a")
        app.forget()
        with pytest.raises(MCPError):
            await ask(client, "add", text="b")
        assert (await run.routers[""].backend.call("notes", {})).data["notes"] == app.server.notes
    assert app.server.notes == [{"id": 1, "text": "a"}]


@pytest.mark.parametrize("front", FRONTS)
async def test_a_write_that_ran_and_got_a_400_is_not_sent_again(tmp_path, front):
    async with (
        web("fails_with_400") as app,
        running(tmp_path, url=app.url) as run,
        through(front, run) as client,
    ):
        with pytest.raises(MCPError):
            await ask(client, "add", text="a")
        assert not (await run.routers[""].backend.call("add", {"text": "ours"})).ok
    assert [note["text"] for note in app.server.notes] == ["a", "ours"]


async def test_param_headers_are_made_from_a_list_that_we_never_saw_or_that_changed(tmp_path):
    async with (
        web("header_params") as app,
        running(tmp_path, url=app.url) as run,
        run.client(protocol=MODERN) as client,
    ):
        assert (await client.call("add", {"text": "a"})).ok
        app.server.add["inputSchema"]["properties"]["text"]["x-mcp-header"] = "Other"
        assert (await client.call("add", {"text": "b"})).ok
    assert [note["text"] for note in app.server.notes] == ["a", "b"]
    assert sum(message.get("method") == "tools/call" for _, _, message in app.seen) == 3


@pytest.mark.parametrize("faults", [[], FAULTS])
async def test_a_server_that_exits_on_discover_is_started_again(tmp_path, faults):
    async with (
        running(tmp_path, faults, command=command("exits_on_discover")) as run,
        through("http", run) as client,
    ):
        assert (await conversation(client))["state"]["notes"] == [{"id": 1, "text": "milk"}]
    assert serving.start_failure(run) is None


async def test_an_initialize_right_behind_the_fatal_discover_is_answered(tmp_path):
    async with running(tmp_path, command=command("exits_on_discover")) as run:
        probe = run.client(protocol=MODERN)._greet(MODERN)
        refusal, tools = await asyncio.gather(probe, run.routers[""].backend.client.list_tools())
    assert (refusal.body["error"]["code"], len(tools)) == (-32601, 3)


async def test_ids_that_differ_only_in_type_are_kept_apart_on_a_shared_pipe(tmp_path):
    async with running(tmp_path, command=command("retyped_ids")) as run:
        router, answers = run.routers[""], []
        for identifier, params in ((1, {}), ("1", {"cursor": "2"})):
            answers.append(_Answer(Session("pipe"), router))
            router.receive(wire.request(identifier, "tools/list", params), answers[-1])
        pages = [(await each.message).body["result"]["tools"] for each in answers]
    assert [page[0]["name"] for page in pages] == ["notes", "rename"]


async def test_a_slow_start_is_shown_and_is_no_part_of_a_requests_time(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(child, "_FIRST_NOTICE", 0.05)
    async with running(tmp_path, command=command("slow_start")) as run:
        backend = run.routers[""].backend
        backend.client._speak(MODERN)
        backend.client._channel = Channel(Session("pipe"))
        asking = asyncio.create_task(backend.client.request("ping", {}, patience=0.01))
        await run.changes.until(lambda: backend.connection.has_spoken)
        await run.changes.until(lambda: "waiting for" in capsys.readouterr().err, look_every=0.05)
        (tmp_path / "installed").touch()
        assert (await asking).ok


async def test_a_start_that_takes_too_long_names_the_setting(tmp_path):
    slow = scenario(tmp_path, command=command("slow_start"), start_timeout=0.05)
    with pytest.raises(InputError, match=r"did not start in 0.05 s.*`start_timeout`"):
        await check_scenarios([slow])


async def test_a_rule_may_name_an_unlisted_tool_only_if_the_list_can_change(tmp_path, capsys):
    await check_scenarios([scenario(tmp_path, ["lost_reply:add"], command=command("late_tool"))])
    assert "unknown tool 'add'" in capsys.readouterr().err
    with pytest.raises(InputError, match="unknown tool 'ad'"):
        await check_scenarios([scenario(tmp_path, ["lost_reply:ad"], command=command("none"))])


async def test_an_empty_cursor_ends_the_list_for_us_and_for_report_outcome(tmp_path):
    async with (
        web("empty_cursor") as app,
        running(tmp_path, url=app.url, report_outcome=True) as run,
        through("stdio", run) as client,
    ):
        assert await names(client) == ["notes", "rename", "add", "report_outcome"]
        app.seen.clear()
        assert len(await run.routers[""].backend.client.list_tools()) == 3
        assert len(app.seen) == 3
