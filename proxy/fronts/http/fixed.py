"""One URL for run after run, at which a client keeps its session while the backends change.

Each run has a fresh backend, which knows no session. So the client's `initialize` is sent again to
each, and the session's id is translated. Between runs a tool call is refused; the rest wait.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from lostreply.proxy.fronts.http.exchange import (
    JSON,
    SOCKET,
    ClientSocket,
    Receive,
    Scope,
    Send,
    respond,
)
from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.framing import as_event
from lostreply.proxy.protocol.headers import SESSION, VERSION, is_stream
from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.proxy.router import Router
from lostreply.record.release import VERSION as RELEASE

QUIET_SECONDS = 2.0
"""How long an agent that was still at work must make no call, before the next run begins."""
_MOST_SECONDS = 60.0
_SESSIONS_KEPT = 10_000
_NO_RUN = "The task that this call belongs to is over, so it has no answer. Do not try again."
_POST = [JSON, (b"accept", b"application/json, text/event-stream")]
_OF_ONE_REQUEST = (b"content-", b"accept", b"mcp-", b"last-event-id")


@dataclass
class _Served:
    """One run's time at the address."""

    sessions: dict[tuple[str, str], str | None] = field(default_factory=dict)
    """By path and the id that the client knows, the id that this run knows."""
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    requests: set[asyncio.Task[None]] = field(default_factory=set)
    accepted: bool = False
    refused: bool = False


class _Response:
    """One request's response, which may outlast a run."""

    def __init__(self, send: Send) -> None:
        self.send = send
        self.head: Head | None = None
        self.finished = False

    async def end(self, last: Message | None) -> None:
        if self.head is None:
            await respond(self.send, 200 if last else 503, last.raw if last else b"")
        elif not self.finished:
            body = as_event(last.raw) if last and is_stream(self.head) else b""
            await self.send({"type": "http.response.body", "body": body})


class FixedAddress:
    def __init__(self) -> None:
        self._gateway = Gateway()
        self._served: _Served | None = None
        self._changed = asyncio.Event()
        self._closed = False
        self._greetings: dict[str, bytes] = {}
        """By session, the `initialize` that opened it."""
        self._ever_accepted = False
        self._last_stray = -QUIET_SECONDS

    def add(self, routers: Mapping[str, Router]) -> dict[str, str]:
        assert self._served is None, "a fixed address serves one run at a time"
        self._served = _Served()
        self._changed.set()
        return self._gateway.add(routers, "/mcp")

    def remove(self, paths: Mapping[str, str]) -> None:
        served, self._served = self._served, None
        assert served is not None
        self._changed.clear()
        # The gateway would drop their connections, and with that some clients give up for good.
        for request in served.requests:
            request.cancel()
        self._gateway.remove(paths)

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def was_reached(self, paths: Mapping[str, str]) -> bool:
        """A client that connected in an earlier run need not say anything in this one."""
        served = self._served
        assert served is not None
        return served.accepted or (self._ever_accepted and not served.refused)

    async def until_quiet(self, *, calls_expected: bool) -> bool:
        """Wait until calls for the last run have stopped coming. Says whether they have."""
        began = time.monotonic()
        if calls_expected:
            self._last_stray = began
        while (left := self._last_stray + QUIET_SECONDS - time.monotonic()) > 0:
            if time.monotonic() - began > _MOST_SECONDS:
                return False
            await asyncio.sleep(left)
        return True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not await self._gateway.admits(scope, send):
            return
        body = await _body(receive)
        if body is None:
            return
        message, response = Message.parse(body), _Response(send)
        if self._served is None and scope["method"] != "GET":
            members = message.members() if type(message.data) is list else [message]
            if any(each.method == "tools/call" for each in members):
                self._last_stray = time.monotonic()
                await response.end(wire.error(message.id, wire.INTERNAL_ERROR, _NO_RUN))
                return
            if not any(each.is_request for each in members):
                await respond(send, 200 if scope["method"] == "DELETE" else 202)
                return
        lasts = scope["method"] == "GET" or message.method == "subscriptions/listen"
        while served := await self._next_run():
            request = asyncio.create_task(self._pass(served, scope, body, response))
            served.requests.add(request)
            await asyncio.wait([request])
            served.requests.discard(request)
            if not request.cancelled():
                request.result()
                return
            if response.finished or not lasts:
                break
        error = wire.error(message.id, wire.INTERNAL_ERROR, _NO_RUN)
        await response.end(error if message.is_request and not lasts else None)

    async def _next_run(self) -> _Served | None:
        while self._served is None and not self._closed:
            await self._changed.wait()
        return self._served

    async def _pass(self, served: _Served, scope: Scope, body: bytes, response: _Response) -> None:
        headers, path = scope["headers"], scope["path"].rstrip("/")
        known = wire.header(headers, SESSION)
        if known is not None:
            async with served.opening:
                if (path, known) not in served.sessions:
                    served.sessions[path, known] = await self._open_again(scope, known)
            headers = _with_session(headers, served.sessions[path, known])
        resumed = response.head is not None
        if resumed:  # The events that it counts were another backend's.
            headers = [pair for pair in headers if pair[0] != b"last-event-id"]

        async def send(part: Scope) -> None:
            if part["type"] == "http.response.body":
                response.finished = not part.get("more_body")
                await response.send(part)
                return
            accepted = part["status"] < 400
            served.accepted |= accepted
            served.refused |= not accepted and scope["method"] == "POST"
            self._ever_accepted |= accepted
            if (given := wire.header(part["headers"], SESSION)) is not None:
                if known is None:
                    served.sessions[path, given] = given
                    self._remember(given, body)
                part = {**part, "headers": _with_session(part["headers"], known or given)}
            if not resumed:
                response.head = Head(part["status"], part["headers"])
                await response.send(part)
            elif accepted and scope["method"] == "GET":  # This run may have other tools.
                changed = as_event(wire.notification("notifications/tools/list_changed").raw)
                await send({"type": "http.response.body", "body": changed, "more_body": True})

        await self._gateway.route({**scope, "headers": headers}, _replaying(body), send)

    def _remember(self, session: str, greeting: bytes) -> None:
        self._greetings[session] = greeting
        if len(self._greetings) > _SESSIONS_KEPT:
            del self._greetings[next(iter(self._greetings))]

    async def _open_again(self, scope: Scope, known: str) -> str | None:
        """Open the session with this run's backend, and give the id that it has there."""
        version = wire.header(scope["headers"], VERSION)
        common = [pair for pair in scope["headers"] if not pair[0].startswith(_OF_ONE_REQUEST)]
        head = await self._post(scope, common, self._greetings.get(known) or _greeting(version))
        if head.status >= 400:
            return known  # So the client is told that there is no such session.
        session = wire.header(head.headers, SESSION)
        common += [(VERSION, version.encode())] if version else []
        initialized = wire.notification(wire.INITIALIZED).raw
        await self._post(scope, _with_session(common, session), initialized)
        return session

    async def _post(self, scope: Scope, headers: Headers, body: bytes) -> Head:
        """A request on the client's behalf, of whose response only the head matters."""
        heads: list[Head] = []

        async def send(part: Scope) -> None:
            if part["type"] == "http.response.start":
                heads.append(Head(part["status"], part["headers"]))

        own = {**scope, "method": "POST", "headers": [*headers, *_POST], SOCKET: ClientSocket()}
        await self._gateway.route(own, _replaying(body), send)
        return heads[0] if heads else Head(502)


def _greeting(version: str | None) -> bytes:
    """For a session that was opened with an earlier lostreply on this port."""
    params = {
        "protocolVersion": version or "2025-03-26",  # Only later revisions send the header.
        "capabilities": {},
        "clientInfo": {"name": "lostreply", "version": RELEASE},
    }
    return wire.request(wire.own_id(), "initialize", params).raw


def _with_session(headers: Headers, session: str | None) -> Headers:
    others = [pair for pair in headers if pair[0].lower() != SESSION]
    return others if session is None else [*others, (SESSION, session.encode("latin-1"))]


async def _body(receive: Receive) -> bytes | None:
    """None if the client has gone. Enough is kept for the run to see that it is too large."""
    body = bytearray()
    while (part := await receive())["type"] != "http.disconnect":
        if len(body) <= wire.MESSAGE_LIMIT:
            body += part["body"]
        if not part.get("more_body"):
            return bytes(body)
    return None


def _replaying(body: bytes) -> Receive:
    async def again() -> Scope:
        return {"type": "http.request", "body": body}

    return again
