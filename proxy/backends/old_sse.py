"""The HTTP+SSE transport of 2024-11-05, made to look like Streamable HTTP to the rest of us.

There a session is one GET stream. Its first event says where to POST, and every reply comes on it.
Here each stream gets a session id, and each reply goes back to the POST that asked for it.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import AsyncIterator

import anyio
import httpx2

from lostreply.proxy.backends.upstream import Response, Unreachable, Upstream, is_within
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.framing import Oversized
from lostreply.proxy.protocol.headers import SESSION
from lostreply.proxy.protocol.wire import Headers, Message, key, retyped

Frame = Message | Oversized

_NO_SUCH_POST = (400, 404, 405)
_NO_POST_HERE = (*_NO_SUCH_POST, 403, 406, 415, 501)
"""The specification's three, and what a gateway or a framework says where it expects a GET."""
_OPENINGS = ("initialize", "server/discover")
_MODERN_ERRORS = (
    wire.METHOD_NOT_FOUND,
    wire.HEADER_MISMATCH,
    wire.MISSING_CAPABILITY,
    wire.UNSUPPORTED_VERSION,
)
_FIRST_EVENT = 10.0
_BACKLOG = 256
_SPEAKS = "The server speaks the old HTTP+SSE transport, but"


class EitherTransport(Upstream):
    """Streamable HTTP, unless the server turns `initialize` away and offers the old transport."""

    def __init__(self, url: str, headers: dict[str, str], limit: int) -> None:
        super().__init__(url, headers, limit)
        self._is_old: bool | None = None
        self._streams: dict[str, _Stream] = {}

    async def send(
        self,
        method: str,
        headers: Headers,
        body: bytes | None = None,
        cookies: httpx2.Cookies | None = None,
    ) -> Response:
        if self._is_old is False:
            return await super().send(method, headers, body, cookies)
        if self._is_old and (session := wire.header(headers, SESSION)):
            stream = self._streams.get(session)
            return await stream.send(method, headers, body) if stream else _empty(404)
        response = await super().send(method, headers, body, cookies)
        if body is None:
            return response
        if await _is_stream_in_place_of_reply(response, body):
            await response.aclose()
            response = _empty(405)
        if response.head.status < 300:
            self._is_old = self._is_old or False
        elif await _asks_for_fallback(response, body):
            async with contextlib.AsyncExitStack() as refusal:
                refusal.push_async_callback(response.aclose)
                if stream := await self._open(headers, cookies or httpx2.Cookies()):
                    return await stream.greet(headers, body)
                refusal.pop_all()
        return response

    async def _open(self, headers: Headers, cookies: httpx2.Cookies) -> _Stream | None:
        others = [pair for pair in headers if pair[0] not in (b"accept", b"content-type", SESSION)]
        fields = [(b"accept", b"text/event-stream"), *others]
        async with contextlib.AsyncExitStack() as unused:
            with contextlib.suppress(TimeoutError, Unreachable):
                async with asyncio.timeout(_FIRST_EVENT):
                    response = await super().send("GET", fields, None, cookies)
                    unused.push_async_callback(response.aclose)
                    frames = response.frames()
                    if (endpoint := await _endpoint(response, frames)) is not None:
                        unused.pop_all()
                        self._is_old = True
                        stream = _Stream(self, response, frames, endpoint, cookies)
                        self._streams[stream.id] = stream
                        stream.reading.add_done_callback(lambda _: self._streams.pop(stream.id))
                        return stream
        return None

    async def aclose(self) -> None:
        await asyncio.gather(*(stream.close() for stream in self._streams.values()))
        await super().aclose()


async def _is_stream_in_place_of_reply(response: Response, body: bytes) -> bool:
    """Some old servers open a session whatever the HTTP method, and never read the body."""
    opens = response.events is not None and Message.parse(body).method in _OPENINGS
    return opens and await response.names_endpoint()


async def _asks_for_fallback(response: Response, body: bytes) -> bool:
    if response.head.status not in _NO_POST_HERE or Message.parse(body).method != "initialize":
        return False
    return wire.member((await response.peek()).body, "error").get("code") not in _MODERN_ERRORS


async def _endpoint(response: Response, frames: AsyncIterator[Frame]) -> str | None:
    if response.events and response.head.status == 200:
        async for frame in frames:
            if response.events.endpoint is not None or isinstance(frame, Oversized) or frame.raw:
                return response.events.endpoint
    return None


def _made(status: int, headers: Headers = ()) -> httpx2.Response:
    return httpx2.Response(status, headers=list(headers), request=httpx2.Request("GET", ""))


def _empty(status: int) -> Response:
    return Response(_made(status), 0)


class _Share(Response):
    """One request's share of the stream. It has no event ids, as nothing can be resumed."""

    def __init__(self, session: str, requests: list[Message]) -> None:
        fields = [(b"content-type", b"text/event-stream"), (SESSION, session.encode())]
        super().__init__(_made(200, fields), 0)
        self.ids = {key(each.id) for each in requests}
        self.tokens = {key(each.meta.get("progressToken")) for each in requests}
        self.is_open = True
        self.inlet, self._outlet = anyio.create_memory_object_stream[Frame](_BACKLOG)

    async def put(self, frame: Frame) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self.inlet.send(frame)

    def end(self) -> None:
        self.is_open = False
        self.inlet.close()

    async def frames(self) -> AsyncIterator[Frame]:
        async for frame in self._outlet:
            yield frame

    async def aclose(self) -> None:
        self.end()
        self._outlet.close()


class _Stream:
    """One session. When it ends, open requests fail, and later ones get a 404."""

    def __init__(
        self,
        upstream: Upstream,
        response: Response,
        frames: AsyncIterator[Frame],
        endpoint: str,
        cookies: httpx2.Cookies,
    ) -> None:
        self.id = os.urandom(16).hex()
        self._upstream, self._response = upstream, response
        self._endpoint, self._cookies = endpoint, cookies
        self._posts: list[_Share] = []
        self._listener: _Share | None = None
        self._backlog: deque[Frame] = deque(maxlen=_BACKLOG)
        self.reading = asyncio.create_task(self._read(frames))

    async def greet(self, headers: Headers, body: bytes) -> Response:
        try:
            response = await self.send("POST", headers, body)
        except BaseException:
            await self.close()
            raise
        if (status := response.head.status) >= 300:
            await self.close()
            if status in _NO_SUCH_POST:
                await response.aclose()
                raise Unreachable(f"{_SPEAKS} answered HTTP {status} where it said to POST.")
        return response

    async def send(self, method: str, headers: Headers, body: bytes | None) -> Response:
        if body is not None:
            return await self._post([pair for pair in headers if pair[0] != SESSION], body)
        if method == "DELETE":
            await self.close()
            return _empty(200)
        if method != "GET":
            return _empty(405)
        if self._listener:
            self._listener.end()
        listener = self._listener = _Share(self.id, [])
        while self._backlog:
            listener.inlet.send_nowait(self._backlog.popleft())
        return listener

    def _address(self) -> httpx2.URL:
        """Headers may hold secrets, so they go to no other origin."""
        with contextlib.suppress(httpx2.InvalidURL):
            if is_within(self._response.url, url := self._response.url.join(self._endpoint)):
                return url
        raise Unreachable(f"{_SPEAKS} asks for messages at another origin than its URL's.")

    async def _post(self, headers: Headers, body: bytes) -> Response:
        if self.reading.done():
            return _empty(404)
        url = self._address()
        requests = [each for each in _members(Message.parse(body)) if each.is_request]
        if not requests:
            return await self._upstream.send_to(url, "POST", headers, body, self._cookies)
        share = _Share(self.id, requests)  # The reply may overtake the POST's own response.
        self._posts = [*(each for each in self._posts if each.is_open), share]
        async with contextlib.AsyncExitStack() as unused:
            unused.push_async_callback(share.aclose)
            response = await self._upstream.send_to(url, "POST", headers, body, self._cookies)
            if response.head.status >= 300:
                if share.ids:
                    return response
            else:
                await response.peek()  # So that the connection can be used again.
            await response.aclose()
            unused.pop_all()
        return share

    async def _read(self, frames: AsyncIterator[Frame]) -> None:
        try:
            with contextlib.suppress(Unreachable):
                async for frame in frames:
                    if isinstance(frame, Oversized):
                        await self._route(frame)
                    elif frame.raw:
                        await self._route(Message(frame.raw, frame.data))
        finally:
            self._end()
            await self._response.aclose()

    async def _route(self, frame: Frame) -> None:
        posts = [each for each in self._posts if each.is_open]
        parts = _members(frame) if isinstance(frame, Message) else [frame]
        if answered := [each.id for each in parts if each.is_reply]:
            # A reply that nobody waits for is dropped: it may be one that a fault has lost.
            for ids in ({*map(key, answered)}, {*map(retyped, answered)}):
                if post := next((each for each in posts if each.ids & ids), None):
                    post.ids -= ids
                    await post.put(frame)
                    if not post.ids:
                        post.end()
                    return
        elif isinstance(frame, Message) and frame.method == "notifications/progress":
            token = key(frame.params.get("progressToken"))
            if post := next((each for each in posts if token in each.tokens), None):
                await post.put(frame)
        elif self._listener and self._listener.is_open:
            await self._listener.put(frame)
        elif posts:
            await posts[-1].put(frame)
        else:
            self._backlog.append(frame)

    def _end(self) -> None:
        for share in filter(None, (*self._posts, self._listener)):
            share.end()

    async def close(self) -> None:
        self.reading.cancel()
        await asyncio.wait([self.reading])
        self._end()
        await self._response.aclose()


def _members(message: Message) -> list[Message]:
    return message.members() if type(message.data) is list else [message]
