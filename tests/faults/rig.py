"""A run behind real pipes or a real socket, and a client that shows the bytes it was sent."""

import asyncio
import contextlib
import itertools
import json
import os
import sqlite3
import sys
from dataclasses import dataclass

import httpx2

from lostreply.faults.rules import parse_spec
from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.server import listening
from lostreply.proxy.fronts.stdio import StdioFront
from lostreply.record.calls import is_modern
from lostreply.record.history import Record
from lostreply.scenario.model import Backend, Scenario
from lostreply.worlds.server import _build
from tests.faults import notes_world
from tests.support.runs import new_run, relay_of, world_state

META = "io.modelcontextprotocol/"


@dataclass(frozen=True)
class Seen:
    """All that reached the client for one request, with only the request's id blanked."""

    raw: bytes = b""
    status: int | None = None
    headers: tuple = ()
    ending: str = "reply"

    @property
    def message(self):
        return json.loads(self.raw.strip().splitlines()[-1].removeprefix(b"data:"))

    @property
    def result(self):
        return self.message["result"]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Stdio:
    """After a disconnection it opens new pipes, as a client starts a new `serve --run` process."""

    def __init__(self, run):
        self.engine = relay_of(run)

    async def open(self):
        (source, self.sink), (ours, theirs) = os.pipe(), os.pipe()
        self.front = StdioFront(self.engine, (source, theirs))
        await self.front.open_output()
        await self.front.open_input()
        self.closer = asyncio.create_task(self._close_when_ended())
        self.lines = asyncio.StreamReader(limit=2**24)
        self.pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self.lines),
            open(ours, "rb", buffering=0),  # noqa: SIM115 (the transport closes it)
        )

    async def _close_when_ended(self):
        await self.front.ended.wait()
        self.front.stop()
        await self.front.flush(5)

    async def send(self, message, headers):
        os.write(self.sink, json.dumps(message).encode() + b"\n")
        raw = b""
        while "id" in message:
            line = await self.lines.readline()
            if not line:
                return Seen(raw, ending="closed")
            raw += line
            if message["id"].encode() in line:
                break
        return Seen(raw)

    async def close(self):
        os.close(self.sink)
        await self.closer
        self.pipe.close()


class Http:
    def __init__(self, url):
        self.url = url

    async def open(self):
        self.session = {}
        self.client = httpx2.AsyncClient(trust_env=False, verify=False, timeout=60)

    async def send(self, message, headers):
        headers = {"accept": "application/json, text/event-stream", **self.session, **headers}
        try:
            response = await self.client.post(self.url, json=message, headers=headers)
        except httpx2.TransportError:
            return Seen(ending="closed")
        if "mcp-session-id" in response.headers:
            self.session = {"mcp-session-id": response.headers["mcp-session-id"]}
        return Seen(response.content, response.status_code, tuple(response.headers.raw))

    async def close(self):
        await self.client.aclose()


class Rig:
    def __init__(self, run, wire, protocol, database):
        self.run, self.wire, self.protocol, self.database = run, wire, protocol, database
        self.modern, self.http = is_modern(protocol), isinstance(wire, Http)
        self._ids = itertools.count()

    async def connect(self):
        await self.wire.open()
        if not self.modern:
            client = {"name": "test", "version": "1"}
            params = {"protocolVersion": self.protocol, "capabilities": {}, "clientInfo": client}
            assert (await self.request("initialize", params)).result
            await self.wire.send({"jsonrpc": "2.0", "method": "notifications/initialized"}, {})

    async def reconnect(self):
        await self.wire.close()
        await self.connect()

    async def request(self, method, params):
        headers = {"mcp-protocol-version": self.protocol}
        if self.modern:
            meta = {f"{META}protocolVersion": self.protocol, f"{META}clientCapabilities": {}}
            params = {**params, "_meta": meta}
            headers |= {"mcp-method": method, "mcp-name": params.get("name", "")}
        id = f"request-{next(self._ids):05}"
        message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        seen = await self.wire.send(message, headers)
        raw = seen.raw.replace(id.encode(), b"request-.....")
        assert b"request-0" not in raw, "a reply came that should have been lost"
        return Seen(raw, seen.status, seen.headers, seen.ending)

    async def tools(self):
        return {
            tool["name"]: tool for tool in (await self.request("tools/list", {})).result["tools"]
        }

    async def call(self, tool, **arguments):
        seen = await self.request("tools/call", {"name": tool, "arguments": arguments})
        if seen.ending == "closed":
            await self.reconnect()
        return seen

    async def call_unanswered(self, tool, **arguments):
        """Waits until the proxy is done with the call, and then for one more round trip."""
        known = len(self.record().calls)
        waiting = asyncio.create_task(self.call(tool, **arguments))
        await until(lambda: (call := self.record().calls.get(known + 1)) and call.delivery)
        if not self.http:  # There is one pipe: a stray reply would fail the next request.
            await asyncio.sleep(0)
            assert waiting.cancel()
            await asyncio.wait([waiting])
        await self.tools()
        assert waiting.cancelled() or waiting.cancel()
        await asyncio.wait([waiting])
        return Seen(ending="silence")

    def arm(self, *specs):
        self.run.set_rules([rule for spec in specs for rule in parse_spec(spec)])

    def record(self):
        return Record.load(self.run.folder)

    def notes(self):
        """Straight from the backend's own database."""
        if self.database is None:
            return world_state(self.run)["notes"]
        with contextlib.closing(sqlite3.connect(self.database)) as db:
            rows = db.execute("SELECT id, text FROM notes ORDER BY rowid")
            return [{"id": id, "text": text} for id, text in rows]

    def count(self, text):
        return sum(note["text"] == text for note in self.notes())


@contextlib.asynccontextmanager
async def hosted(database):
    """The world behind the SDK's own HTTP server, which streams its legacy replies."""
    with contextlib.closing(notes_world.world.open({}, path=database)) as instance:
        app = _build(instance).streamable_http_app()
        started, stop = asyncio.Event(), asyncio.Event()

        async def live():  # The SDK's task group must be left by the task that entered it.
            async with app.router.lifespan_context(app):
                started.set()
                await stop.wait()

        life = asyncio.create_task(live())
        await started.wait()
        try:
            async with listening(app) as url:
                yield f"{url}/mcp"
        finally:
            stop.set()
            await life


@contextlib.asynccontextmanager
async def rigged(folder, backend, transport, protocol, seed=0, **fields):
    database = None if backend == "world" else folder / "notes.sqlite"
    async with contextlib.AsyncExitStack() as stack:
        if backend == "url":
            chosen = Backend(url=await stack.enter_async_context(hosted(database)), isolated=True)
        elif backend == "wrapped":
            command = (sys.executable, notes_world.__file__, "contract", "--db", str(database))
            chosen = Backend(command=command, isolated=True)
        else:
            chosen = Backend(world="contract")
        scenario = Scenario(id="contract", backends={"": chosen}, task="Add notes.", **fields)
        run = new_run(scenario, folder, seed=seed)
        await run.start()
        stack.push_async_callback(run.finish)
        if transport == "http":
            gateway = Gateway()
            wire = Http(
                await stack.enter_async_context(listening(gateway)) + gateway.add(run.routers)[""]
            )
        else:
            wire = Stdio(run)
        rig = Rig(run, wire, protocol, database)
        await rig.connect()
        stack.push_async_callback(wire.close)
        yield rig
