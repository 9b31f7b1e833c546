"""The HTTP side of a client that has none: its session, headers, cookies and listening stream."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import httpx2

from lostreply.proxy.backends.upstream import Response, Unreachable, Upstream
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.headers import REFUSALS, SESSION, VERSION, Refusal
from lostreply.proxy.protocol.wire import Headers, Message

POST_HEADERS = (
    (b"accept", b"application/json, text/event-stream"),
    (b"content-type", b"application/json"),
)
_RETRY, _LONGEST_RETRY = 0.5, 30.0
_TRY_LATER = (408, 409, 425, 429)
_REFUSED_STREAMS = 3


class Bridge:
    def __init__(self, upstream: Upstream, hear: Callable[[Response], Awaitable[None]]) -> None:
        self._upstream = upstream
        self._hear = hear
        self._listening: asyncio.Task[None] | None = None
        self._reopening = asyncio.Lock()
        self._cookies = httpx2.Cookies()
        self.session_id: str | None = None
        self.protocol: str | None = None
        self.greeting: Message | None = None
        self.gate: asyncio.Future[None] | None = None
        """The step of the handshake that later messages must not overtake."""

    def headers(self) -> list[tuple[bytes, bytes]]:
        return _headers(self.session_id, self.protocol)

    async def send(self, method: str, headers: Headers, body: bytes | None = None) -> Response:
        return await self._upstream.send(method, headers, body, self._cookies)

    def forget(self) -> None:
        self.session_id = self.protocol = None

    def opened(self, response: Response) -> None:
        self.session_id = wire.header(response.head.headers, SESSION)

    def agreed(self, reply: Message) -> None:
        self.protocol = _version_in(reply)

    async def recovers(self, response: Response, used: str, extra: Headers) -> bool:
        """Whether the request was turned away unread, as its session was gone, and one is open now.

        A stdio client cannot start again, so we do.
        """
        if response.head.status not in REFUSALS:
            return False
        body = await response.peek()
        refusal = Refusal.of(response.head.status, body)
        in_doubt = response.head.status != 404 or body.id is not None
        if in_doubt and await self._ping([*_headers(used, self.protocol), *extra]) != refusal:
            return False
        async with self._reopening:
            return self.session_id != used or await self._reopen(
                extra, refusal if in_doubt else None
            )

    async def _ping(self, headers: Headers) -> Refusal | None:
        ping = wire.request(wire.own_id(), "ping", {}).raw
        async with contextlib.aclosing(await self.send("POST", headers, ping)) as response:
            return Refusal.of(response.head.status, await response.peek())

    async def _reopen(self, extra: Headers, refusal: Refusal | None) -> bool:
        if self.greeting is None:
            return False
        response = await self.send("POST", [*POST_HEADERS, *extra], self.greeting.raw)
        async with contextlib.aclosing(response):
            async for frame in response.frames():
                if isinstance(frame, Message) and "result" in frame.body:
                    protocol = _version_in(frame)
                    break
            else:
                return False
        session_id = wire.header(response.head.headers, SESSION)
        headers = [*_headers(session_id, protocol), *extra]
        await (await self.send("POST", headers, wire.notification(wire.INITIALIZED).raw)).aclose()
        if refusal and await self._ping(headers) == refusal:  # It says so in any session.
            if session_id != self.session_id:
                await (await self.send("DELETE", headers)).aclose()
            return False
        self.session_id, self.protocol = session_id, protocol
        if self._listening:
            self.listen()
        return True

    def listen(self) -> None:
        if self._listening:
            self._listening.cancel()
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        last_id: str | None = None
        delay, refused = _RETRY, 0
        while True:
            resume = [(b"last-event-id", last_id.encode("latin-1"))] if last_id else []
            headers = [(b"accept", b"text/event-stream"), *self.headers()[2:], *resume]
            with contextlib.suppress(Unreachable):
                response = await self.send("GET", headers)
                async with contextlib.aclosing(response):
                    status = response.head.status
                    if response.events and status < 300:
                        try:
                            await self._hear(response)
                        finally:
                            last_id = response.events.last_id or last_id
                            delay, refused = response.events.retry or _RETRY, 0
                    elif status < 500 and status not in _TRY_LATER:
                        # It may be the event that the server has forgotten.
                        last_id, refused = None if refused else last_id, refused + 1
                        if status == 405 or refused == _REFUSED_STREAMS:
                            return  # It offers no stream, or the session is gone.
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_RETRY)

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        if self.session_id:
            with contextlib.suppress(Unreachable):
                await (await self.send("DELETE", self.headers())).aclose()


def _headers(session_id: str | None, protocol: str | None) -> list[tuple[bytes, bytes]]:
    known = ((SESSION, session_id), (VERSION, protocol))
    return [*POST_HEADERS, *((name, value.encode("latin-1")) for name, value in known if value)]


def _version_in(reply: Message) -> str | None:
    version = wire.member(reply.body, "result").get("protocolVersion")
    return version if isinstance(version, str) and version.isascii() else None
