"""An MCP client in this process. Its calls go through the whole engine, without a socket."""

from __future__ import annotations

import asyncio
import itertools
from typing import Self

from lostreply.proxy.core.tools import tools_in
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Session
from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import MODERN, Reply, is_modern
from lostreply.record.jsonio import JsonObject
from lostreply.record.release import VERSION
from lostreply.runs.run import Run


class NoReply(Exception):
    """What a real client would report as a timeout or a lost connection."""


class _Answer(Channel):
    def __init__(self, session: Session, client: LocalClient) -> None:
        super().__init__(session)
        self._client = client
        self.message: asyncio.Future[Message | str] = asyncio.get_running_loop().create_future()

    @property
    def open(self) -> bool:
        return not self.message.done()

    def _settle(self, message: Message | str) -> None:
        if self.open:
            self.message.set_result(message)

    def relay(self, message: Message) -> None:
        self._client.decline(message)

    def reply(self, message: Message) -> None:
        self._settle("broken frame" if message.data is None else message)

    def drop(self, *, session_too: bool = False) -> None:
        self._settle("connection lost")

    def stay_silent(self) -> None:
        self._settle("timeout")  # There is no point in waiting it out.


class LocalClient:
    def __init__(self, run: Run, backend: str = "", protocol: str = wire.LEGACY) -> None:
        self._engine = run.engines[backend]
        self._protocol = protocol
        self._session = Session("pipe")
        self._ids = itertools.count(1)

    async def __aenter__(self) -> Self:
        await self._engine.start()
        self._engine.attach(self._session)
        if not is_modern(self._protocol):
            client = {"name": "mcp-client", "version": VERSION}
            params = {"protocolVersion": self._protocol, "capabilities": {}, "clientInfo": client}
            reply = await self.request("initialize", params)
            if reply.result is not None:
                self._engine.receive(wire.notification(wire.INITIALIZED), Channel(self._session))
            elif (reply.error or {}).get("code") != wire.INTERNAL_ERROR:
                self._protocol = MODERN
        return self

    async def __aexit__(self, *_: object) -> None:
        self._engine.detach(self._session)

    def decline(self, message: Message) -> None:
        if message.is_request:
            refusal = wire.error(message.id, wire.METHOD_NOT_FOUND, "Method not found")
            answer = wire.result(message.id, {}) if message.method == "ping" else refusal
            self._engine.receive(answer, Channel(self._session))

    async def request(self, method: str, params: JsonObject) -> Reply:
        if is_modern(self._protocol):
            envelope = {wire.VERSION_KEY: self._protocol, wire.CAPABILITIES_KEY: {}}
            params = params | {"_meta": envelope | params.get("_meta", {})}
        channel = _Answer(self._session, self)
        with self._engine.run.cork:
            request = wire.request(next(self._ids), method, params)
            self._engine.receive(Message.parse(request.raw), channel)
        answer = await channel.message
        if isinstance(answer, str):
            raise NoReply(answer)
        # Parsed afresh, so that the caller shares nothing with the engine.
        reply = Message.parse(answer.raw).reply()
        if answer.head is None:
            return reply
        headers = {name.decode(): value.decode() for name, value in answer.head.headers}
        return Reply(reply.result, reply.error, status=answer.head.status, headers=headers)

    async def list_tools(self) -> list[JsonObject]:
        tools: list[JsonObject] = []
        params: JsonObject = {}
        while True:
            page = (await self.request("tools/list", params)).result or {}
            tools += tools_in(page.get("tools"))
            if page.get("nextCursor") in (None, params.get("cursor")):
                return tools
            params = {"cursor": page["nextCursor"]}

    async def call(self, tool: str, arguments: JsonObject | None = None) -> Reply:
        return await self.request("tools/call", {"name": tool, "arguments": arguments or {}})
