"""The proxy's own requests to a backend: listing, set-up, probes and late commits.

A server locks to the era that it was opened in, so these ride on the client's conversation where
there is one. Only where there is none does the proxy open its own.
"""

from __future__ import annotations

import asyncio

from lostreply.proxy.backends.base import Connection
from lostreply.proxy.core.tools import tools_in
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.wire import Headers, Message
from lostreply.record.calls import MODERN, Reply
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.release import VERSION

_PATIENCE = 60.0
_PAGES = 1000
_CLIENT = {"name": "mcp-client", "version": VERSION}
_PER_REQUEST = (b"mcp-method", b"mcp-name", b"mcp-param-", b"last-event-id", b"trace")
_PER_SESSION = (b"mcp-session-id", b"mcp-protocol-version")


class BackendError(Exception):
    """The backend did not give an answer that the proxy needs."""


class Awaited(Listener):
    direct = False

    def __init__(self, channel: Channel, identifier: Json) -> None:
        super().__init__(channel, identifier)
        self.answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()

    def reply(self, message: Message) -> None:
        if not self.answer.done():
            self.answer.set_result(message)


class BackendClient:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._channel: Channel | None = None
        self._envelope: JsonObject = {}
        self._opening = asyncio.Lock()
        self._headers: Headers = ()
        self.prefer_modern = False
        self.usual_meta: JsonObject = {}
        """What the server puts in the `_meta` of every result."""

    def follow(self, message: Message, channel: Channel) -> None:
        """Speak as the client that sent `message` does."""
        self._channel = Channel(channel.session)
        self._channel.passes_http = channel.passes_http
        self._channel.headers = self._headers = [
            pair for pair in channel.headers if not pair[0].startswith(_PER_REQUEST)
        ]
        names = (wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.META + "clientInfo")
        meta = message.meta if message.version else {}
        self._envelope = {name: meta[name] for name in names if name in meta}
        self.prefer_modern = bool(self._envelope)

    async def exchange(
        self, method: str, params: JsonObject, patience: float | None = _PATIENCE
    ) -> Message:
        async with self._opening:
            gone = self._channel and self._channel.session.closed and self._connection.speaks_http
            if self._channel is None or (gone and not self._envelope):
                await self._open()
        return await self._send(method, params, patience)

    async def call(
        self,
        tool: str,
        arguments: JsonObject,
        patience: float | None = _PATIENCE,
        meta: JsonObject | None = None,
    ) -> Reply:
        params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
        return self._reply(await self.exchange("tools/call", params, patience))

    async def tools(self) -> list[JsonObject]:
        tools: list[JsonObject] = []
        params: JsonObject = {}
        for _ in range(_PAGES):
            reply = self._reply(await self.exchange("tools/list", params))
            if reply.result is None:
                raise BackendError(f"The server did not list its tools: {reply.text}")
            tools += tools_in(reply.result.get("tools"))
            if server := wire.member(reply.result, "_meta").get(wire.SERVER_KEY):
                self.usual_meta = {wire.SERVER_KEY: server}
            if reply.result.get("nextCursor") in (None, params.get("cursor")):
                break
            params = {"cursor": reply.result["nextCursor"]}
        return tools

    @staticmethod
    def _reply(message: Message) -> Reply:
        if message.failure:
            raise BackendError(message.failure)
        return message.reply()

    async def _send(
        self, method: str, params: JsonObject, patience: float | None = _PATIENCE
    ) -> Message:
        assert self._channel is not None
        if self._envelope:
            params = params | {"_meta": self._envelope | wire.member(params, "_meta")}
        listener = Awaited(self._channel, wire.own_id())
        self._connection.request(wire.request(listener.id, method, params), listener)
        try:
            async with asyncio.timeout(patience):
                return await listener.answer
        except TimeoutError:
            return wire.failure(listener.id, f"The server gave no answer in {patience:.0f} s.")

    async def _open(self) -> None:
        self._channel = Channel(Session("pipe"))
        self._channel.headers = [pair for pair in self._headers if pair[0] not in _PER_SESSION]
        for modern in (self.prefer_modern, not self.prefer_modern):
            if modern:
                self._envelope = {wire.VERSION_KEY: MODERN, wire.CAPABILITIES_KEY: {}}
                answer = await self._send("server/discover", {})
            else:
                self._envelope = {}
                params = {"protocolVersion": wire.LEGACY, "capabilities": {}, "clientInfo": _CLIENT}
                answer = await self._send("initialize", params)
            if "result" in answer.body:
                if not modern:
                    self._connection.notify(wire.notification(wire.INITIALIZED), self._channel)
                return
            if answer.failure:
                break
        self._channel = None
        raise BackendError(answer.failure or f"The server refused to open: {answer.reply().text}")
