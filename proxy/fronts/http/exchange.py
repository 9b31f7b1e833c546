"""One HTTP request's response: JSON if the reply comes first, and otherwise a stream of events."""

from __future__ import annotations

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from lostreply.proxy.outbox import Valve
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Session
from lostreply.proxy.protocol.framing import as_event
from lostreply.proxy.protocol.headers import SESSION, is_stream
from lostreply.proxy.protocol.wire import Head, Headers, Message

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]

SOCKET = "lostreply.socket"
"""Where our server puts the `ClientSocket` in a request's scope."""

JSON = (b"content-type", b"application/json")
STREAM = Head(
    200,
    [
        (b"content-type", b"text/event-stream"),
        (b"cache-control", b"no-cache, no-transform"),
        (b"x-accel-buffering", b"no"),
    ],
)
_HIGH_WATER = 2**20
_BACKLOG = 256
_EVENT_ID = re.compile(rb"(?m)^id:")
_MODERN_STATUS = {
    wire.METHOD_NOT_FOUND: 404,
    wire.HEADER_MISMATCH: 400,
    wire.MISSING_CAPABILITY: 400,
    wire.UNSUPPORTED_VERSION: 400,
}


class ClientSocket:
    """What ASGI lacks: breaking a connection, and hearing of its end without a task.

    This base class stands for a request that no client waits for.
    """

    def watch(self, on_lost: Callable[[], None]) -> None:
        """Call `on_lost` when the connection ends, or at once if it has."""

    def unwatch(self, on_lost: Callable[[], None]) -> None: ...

    def hang_up(self) -> None: ...


async def respond(send: Send, status: int, body: bytes = b"", headers: Headers = ()) -> None:
    fields = [*headers, *([JSON] if body else []), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": fields})
    await send({"type": "http.response.body", "body": body})


async def refuse(send: Send, status: int, text: str, headers: Headers = ()) -> None:
    await respond(send, status, wire.error(None, wire.INVALID_REQUEST, text).raw, headers)


class HttpSession(Session):
    def __init__(self, identifier: str | None = None) -> None:
        super().__init__("tcp", identifier)
        self.stream: Exchange | None = None
        self.exchanges: dict[Exchange, None] = {}
        self._backlog: deque[Message] | None = None

    @property
    def listening(self) -> bool:
        return self.stream is not None and self.stream.open

    def push(self, message: Message) -> None:
        for exchange in (self.stream, *self.exchanges):
            if exchange and exchange.open:
                exchange.relay(Message(message.raw, message.data))
                return
        self._backlog = self._backlog or deque(maxlen=_BACKLOG)
        self._backlog.append(message)

    def listen(self, stream: Exchange) -> None:
        if self.stream:
            self.stream.end()
        self.stream = stream
        stream.begin(STREAM)
        while self._backlog:
            stream.relay(self._backlog.popleft())

    def close(self) -> None:
        self.closed = True
        if self.stream:
            self.stream.end()


class Exchange(Channel):
    session: HttpSession

    def __init__(self, session: HttpSession, scope: Scope, source: Valve, *, passes: bool) -> None:
        super().__init__(session)
        self.headers = scope["headers"]
        self.passes_http = passes
        self.modern = False
        self.opens_session = False
        self.on_begin: Callable[[Head], None] | None = None
        self._socket: ClientSocket = scope[SOCKET]
        self._source = source
        self._head: Head | None = None
        self._streaming = False
        self._done = False
        self._out: deque[Scope | None] = deque()
        self._unsent = 0
        self._wake: asyncio.Future[None] | None = None
        self._room: asyncio.Event | None = None
        self._successor: Channel | None = None
        self._owed = 0
        self._ending = False
        self._resumable = False

    @property
    def open(self) -> bool:
        if self._done or self._streaming:
            return not self._done
        accept = wire.header(self.headers, b"accept") or "*/*"
        return "text/event-stream" in accept or "*/*" in accept

    def begin(self, head: Head) -> None:
        if self._streaming or self._done:
            return
        if self.on_begin:
            self.on_begin(head)
        self._head = head
        if is_stream(head):
            self._streaming = True
            self._start(head.status, head.headers)

    def relay(self, message: Message) -> None:
        if self._successor:
            self._successor.relay(message)
        elif self.open:
            self.begin(STREAM)
            if message.event and self.passes_http and not self._resumable:
                self._resumable = _EVENT_ID.search(message.event) is not None
            self._body(message.event or as_event(message.raw), more=True)
        elif message.is_request and not self.modern:
            self.session.push(message)

    def reply(self, message: Message) -> None:
        if self._successor:
            self._successor.reply(message)
        elif self._done:
            return
        elif self._streaming:
            self._body(message.event or as_event(message.raw), more=True)
            if self._head is STREAM or self._head is None:
                self.end()
        else:
            head = message.head or self._head or Head(self._status(message))
            headers = [*head.headers]
            if head is not self._head:
                headers.append(JSON)
            if self.opens_session and "result" not in message.body:
                self.opens_session = False
            self._start(head.status, [*headers, (b"content-length", b"%d" % len(message.raw))])
            self._body(message.raw, more=False)

    def _status(self, message: Message) -> int:
        if self.modern and "error" in message.body:
            code = wire.member(message.body, "error").get("code")
            return _MODERN_STATUS.get(code, 200) if type(code) is int else 200
        return 200

    def end(self) -> None:
        if self._successor and isinstance(successor := self._successor, Exchange):
            self._successor = None
            successor._owed -= 1
            if successor._ending:
                successor.end()
        self._ending = True
        if self._done or self._owed:
            return
        if not self._streaming:
            head = self._head or Head(202)
            self._start(head.status, [*head.headers, (b"content-length", b"0")])
        self._body(b"", more=False)

    def continue_on(self, other: Channel) -> None:
        self._successor = other
        if isinstance(other, Exchange):
            other._owed += 1

    def drop(self, *, session_too: bool = False) -> None:
        if session_too and self.session.id:
            self.session.close()
            if not self._streaming:
                self.reply(wire.error(None, wire.INVALID_REQUEST, "Session not found", status=404))
                return
        self._done = self.gone = True
        self._put(None)

    def _start(self, status: int, headers: Headers) -> None:
        if self.opens_session and self.session.id:
            headers = [*headers, (SESSION, self.session.id.encode())]
        self._put({"type": "http.response.start", "status": status, "headers": headers})

    def _body(self, body: bytes, *, more: bool) -> None:
        self._done = not more
        self._put({"type": "http.response.body", "body": body, "more_body": more})
        if more:
            self._unsent += len(body)
            if self._unsent > _HIGH_WATER and not self._room:
                self._room = asyncio.Event()
                self._source.set(self, flowing=False)

    def _put(self, item: Scope | None) -> None:
        self._out.append(item)
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def drained(self) -> None:
        if self._room:
            await self._room.wait()

    def _make_room(self) -> None:
        self._unsent = 0
        if self._room:
            self._room.set()
            self._room = None
            self._source.set(self, flowing=True)

    def _lost(self) -> None:
        self._put({})

    async def serve(self, send: Send) -> bool:
        """Send the response as it comes. Says whether the client hung up before its end."""
        self._socket.watch(self._lost)
        dropped = False
        try:
            while True:
                if not self._out:
                    self._make_room()
                    self._wake = asyncio.Future()
                    await self._wake
                item = self._out.popleft()
                if item is None:  # Until the connection is gone, uvicorn would answer 500.
                    dropped = True
                    self._socket.hang_up()
                    continue
                if dropped and not item:
                    return False
                if not item:
                    # With an event's id, the client may yet fetch the reply from the backend.
                    self.gone = not (self._done or self._resumable)
                    return not self._done
                await send(item)
                if item.get("more_body") is False:
                    return False
        finally:
            self._socket.unwatch(self._lost)
            self._done = True
            self._out.clear()
            self._make_room()
