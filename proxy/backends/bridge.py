"""The HTTP side of a client that has none: its session, its headers and its listening stream."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from lostreply.proxy.backends.upstream import Response, Unreachable, Upstream
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.headers import SESSION, VERSION
from lostreply.proxy.protocol.wire import Headers, Message

POST_HEADERS = (
    (b"accept", b"application/json, text/event-stream"),
    (b"content-type", b"application/json"),
)
_RETRY, _LONGEST_RETRY = 0.5, 30.0


class Bridge:
    def __init__(self, upstream: Upstream, hear: Callable[[Response], Awaitable[None]]) -> None:
        self._upstream = upstream
        self._hear = hear
        self._listening: asyncio.Task[None] | None = None
        self._reopening = asyncio.Lock()
        self.session_id: str | None = None
        self.protocol: str | None = None
        self.greeting: Message | None = None
        self.gate: asyncio.Future[None] | None = None
        """The step of the handshake that later messages must not overtake."""

    def headers(self) -> list[tuple[bytes, bytes]]:
        known = ((SESSION, self.session_id), (VERSION, self.protocol))
        return [
            *POST_HEADERS,
            *((name, value.encode("latin-1")) for name, value in known if value),
        ]

    def forget(self) -> None:
        self.session_id = self.protocol = None

    def opened(self, response: Response) -> None:
        self.session_id = wire.header(response.head.headers, SESSION)

    def agreed(self, reply: Message) -> None:
        version = wire.member(reply.body, "result").get("protocolVersion")
        self.protocol = version if isinstance(version, str) and version.isascii() else None

    async def reopen(self, dead: str | None, extra: Headers) -> None:
        """The server has forgotten the session. A stdio client cannot start again, so we do."""
        async with self._reopening:
            if self.session_id != dead or self.greeting is None:
                return
            fresh = [*POST_HEADERS, *extra]
            response = await self._upstream.send("POST", fresh, self.greeting.raw)
            async with contextlib.aclosing(response):
                async for frame in response.frames():
                    if isinstance(frame, Message) and "result" in frame.body:
                        self.opened(response)
                        self.agreed(frame)
                        break
                else:
                    return
            confirmation = wire.notification(wire.INITIALIZED).raw
            await (
                await self._upstream.send("POST", [*self.headers(), *extra], confirmation)
            ).aclose()
            if self._listening:
                self.listen()

    def listen(self) -> None:
        if self._listening:
            self._listening.cancel()
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        last_id: str | None = None
        delay = _RETRY
        while True:
            resume = [(b"last-event-id", last_id.encode("latin-1"))] if last_id else []
            headers = [(b"accept", b"text/event-stream"), *self.headers()[2:], *resume]
            with contextlib.suppress(Unreachable):
                response = await self._upstream.send("GET", headers)
                async with contextlib.aclosing(response):
                    if response.events is None:
                        return  # It offers no stream, or the session is gone.
                    try:
                        await self._hear(response)
                    finally:
                        last_id = response.events.last_id or last_id
                        delay = response.events.retry or _RETRY
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_RETRY)

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        if self.session_id:
            with contextlib.suppress(Unreachable):
                await (await self._upstream.send("DELETE", self.headers())).aclose()
