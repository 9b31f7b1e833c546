"""The proxy's own requests to a backend: listing, set-up, probes and late commits.

A server locks to the era that it was opened in, so these ride on the client's conversation where
there is one. Only where there is none does the proxy open its own.
"""

from __future__ import annotations

import asyncio

from lostreply.proxy.backends.base import Connection
from lostreply.proxy.client import PATIENCE, BackendError, Client
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.record.calls import MODERN, Reply
from lostreply.record.jsonio import Json, JsonObject

_PER_REQUEST = (b"mcp-method", b"mcp-name", b"mcp-param-", b"last-event-id", b"trace")
_SESSION = b"mcp-session-id"
_PER_SESSION = (_SESSION, b"mcp-protocol-version")
_ENVELOPE = (wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.META + "clientInfo")


class _Awaited(Listener):
    direct = False

    def __init__(self, channel: Channel, identifier: Json) -> None:
        super().__init__(channel, identifier)
        self.answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self.status = 200

    def begin(self, head: Head) -> None:
        self.status = head.status

    def reply(self, message: Message) -> None:
        if not self.answer.done():
            self.answer.set_result(message)


class BackendClient(Client):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.prefer_modern = False
        self._connection = connection
        self._channel: Channel | None = None
        self._own: Channel | None = None
        """A legacy session that the proxy has opened with a URL. The bridge keeps it alive."""
        self._followed: tuple[JsonObject | None, Channel] | None = None
        self._opening = asyncio.Lock()
        self._headers: Headers = ()

    def follow(self, message: Message, channel: Channel) -> None:
        """Speak as the client that sent `message` does. This is on every call's path."""
        self._followed = message.meta if message.version else None, channel

    @property
    def headers(self) -> Headers:
        """Those of the client that it speaks as."""
        return self._followed[1].headers if self._followed else self._headers

    def _imitate(self, meta: JsonObject, channel: Channel) -> None:
        self._channel = Channel(channel.session)
        self._channel.passes_http = channel.passes_http
        self._channel.headers = self._headers = [
            pair for pair in channel.headers if not pair[0].startswith(_PER_REQUEST)
        ]
        self._envelope = {name: meta[name] for name in _ENVELOPE if name in meta}
        self.prefer_modern = bool(self._envelope)

    async def exchange(
        self, method: str, params: JsonObject, patience: float | None = PATIENCE
    ) -> Message:
        async with self._opening:
            if followed := self._followed:
                self._followed = None
                self._imitate(followed[0] or {}, followed[1])
            gone = self._channel and self._channel.session.closed and self._connection.speaks_http
            if self._channel is None or (gone and not self._envelope):
                await self._open()
        channel = self._channel
        passes = channel and channel.passes_http and not self._envelope
        if channel and passes and wire.header(channel.headers, _SESSION):
            return await self._in_clients_session(channel, method, params, patience)
        return await self._exchange(method, params, patience)

    async def _in_clients_session(
        self, channel: Channel, method: str, params: JsonObject, patience: float | None
    ) -> Message:
        """If the server has forgotten it, the client opens its next one, and we open ours."""
        from lostreply.proxy.protocol.headers import Refusal  # Not on the start-up path.

        async def ping(where: Channel) -> Refusal | None:
            pong, status = await self._ask(where, "ping", {})
            return Refusal.of(status, pong)

        answer, status = await self._ask(channel, method, params, patience)
        refusal = Refusal.of(status, answer)
        if refusal is None or await ping(channel) != refusal:
            return answer
        async with self._opening:
            await self._open()
            own = self._own
        if own is None or await ping(own) == refusal:
            return answer
        return (await self._ask(own, method, params, patience))[0]

    async def request(
        self, method: str, params: JsonObject, patience: float | None = PATIENCE
    ) -> Reply:
        message = await self.exchange(method, params, patience)
        if message.failure:
            raise BackendError(message.failure)
        return message.reply()

    async def _send(self, method: str, params: JsonObject, patience: float | None) -> Message:
        assert self._channel is not None
        return (await self._ask(self._channel, method, params, patience))[0]

    async def _ask(
        self, channel: Channel, method: str, params: JsonObject, patience: float | None = PATIENCE
    ) -> tuple[Message, int]:
        """The answer, and its HTTP status."""
        connection, listener = self._connection, _Awaited(channel, wire.own_id())
        connection.request(wire.request(listener.id, method, params), listener)

        def is_up() -> bool:
            return listener.answer.done() or not connection.is_starting

        if not is_up():
            seconds = connection.launch.backend.start_timeout
            await connection.launch.changes.until(is_up, seconds)
            if not is_up():
                text = (
                    f"The server did not start in {seconds:g} s. Check that the command is a stdio "
                    "server, or raise the backend's `start_timeout`."
                )
                return wire.failure(listener.id, text), listener.status
        try:
            async with asyncio.timeout(patience):
                answer = await listener.answer
        except TimeoutError:
            answer = wire.failure(listener.id, f"The server gave no answer in {patience:.0f} s.")
        return answer, listener.status

    def _notify(self, message: Message) -> None:
        assert self._channel is not None
        self._connection.notify(message, self._channel)

    async def _open(self) -> None:
        self._channel = self._own or Channel(Session("pipe"))
        self._channel.headers = [pair for pair in self._headers if pair[0] not in _PER_SESSION]
        if self._own:
            self._speak(wire.LEGACY)
            return
        for version in (MODERN, wire.LEGACY) if self.prefer_modern else (wire.LEGACY, MODERN):
            answer = await self._greet(version)
            if "result" in answer.body:
                if self._connection.speaks_http and version == wire.LEGACY:
                    self._own = self._channel
                return
            if answer.failure:
                break
        self._channel = None
        raise BackendError(answer.failure or f"The server refused to open: {answer.reply().text}")
