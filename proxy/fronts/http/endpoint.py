"""One backend of one run, as an MCP endpoint.

Before an HTTP backend, requests pass as they are, and sessions are the backend's. Before a pipe,
the endpoint is the HTTP server: it keeps the sessions and checks the headers.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from lostreply.proxy.fronts.http.exchange import (
    Exchange,
    HttpSession,
    Receive,
    Scope,
    Send,
    refuse,
    respond,
)
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel
from lostreply.proxy.protocol.framing import Oversized, Partial
from lostreply.proxy.protocol.headers import SESSION, VERSION, mismatch
from lostreply.proxy.protocol.wire import Head, Message
from lostreply.proxy.router import Router
from lostreply.record.jsonio import Json

if TYPE_CHECKING:
    from lostreply.proxy.backends.url import UrlConnection

_SESSIONS_KEPT = 10_000
_ALLOW_POST = [(b"allow", b"POST")]


class Endpoint:
    def __init__(self, router: Router) -> None:
        self.was_reached = False
        self._router = router
        self._passes = router.connection.speaks_http
        self._sessions: dict[str, HttpSession] = {}
        self._exchanges: set[Exchange] = set()

    def close(self) -> None:
        for exchange in self._exchanges:
            exchange.end() if exchange is exchange.session.stream else exchange.drop()
        for session in self._sessions.values():
            self._router.detach(session)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.was_reached = True
        headers, method = scope["headers"], scope["method"]
        if credentials := wire.header(headers, b"authorization"):
            self._router.keep_out_of_record(credentials.rpartition(" ")[2])
        identifier = wire.header(headers, SESSION)
        version = wire.header(headers, VERSION)
        modern = version is not None and version not in wire.LEGACY_VERSIONS
        session = self._session(None if modern and not self._passes else identifier)
        if session is None:
            await refuse(send, 404, "Session not found")
            return
        session.protocol = session.protocol or (None if modern else version)
        exchange = Exchange(session, scope, self._router.connection.incoming, passes=self._passes)
        exchange.modern = modern
        if method == "POST":
            await self._post(exchange, receive, send)
        elif self._passes:
            await self._pass_on(method, exchange, send)
        elif modern or method not in ("GET", "DELETE") or not session.id:
            await refuse(send, 405, "Method not allowed", _ALLOW_POST)
        elif method == "GET":
            session.listen(exchange)
            await self._serve(exchange, send)
        else:
            self._forget(session)
            await respond(send, 200)

    def _session(self, identifier: str | None) -> HttpSession | None:
        if identifier is None:
            return HttpSession()
        session = self._sessions.pop(identifier, None)
        if session is not None:
            self._sessions[identifier] = session
            return None if session.closed else session
        return self._keep(HttpSession(identifier)) if self._passes else None

    def _keep(self, session: HttpSession) -> HttpSession:
        self._sessions[session.id or ""] = session
        self._router.attach(session)
        if len(self._sessions) > _SESSIONS_KEPT:
            self._forget(next(iter(self._sessions.values())))
        return session

    def _forget(self, session: HttpSession) -> None:
        session.close()
        self._sessions.pop(session.id or "", None)
        self._router.detach(session)

    async def _pass_on(self, method: str, exchange: Exchange, send: Send) -> None:
        connection, session = cast("UrlConnection", self._router.connection), exchange.session
        if method == "GET":
            session.stream = exchange
        elif method == "DELETE" and session.id:
            exchange.on_begin = lambda head: self._forget(session) if head.status < 300 else None
        connection.pass_on(method, exchange)
        if await self._serve(exchange, send):
            connection.abandon(exchange)

    async def _post(self, exchange: Exchange, receive: Receive, send: Send) -> None:
        router, session = self._router, exchange.session
        body = await self._body(receive)
        if not isinstance(body, bytes):
            if body:
                await self._refuse_too_large(body, exchange, send)
            return
        message = Message.parse(body)
        exchange.modern |= message.version is not None
        if not self._passes:
            if refusal := self._refusal(message, exchange):
                await respond(send, refusal.head.status if refusal.head else 400, refusal.raw)
                return
            if b"\n" in body or b"\r" in body:
                message.raw = wire.one_line(body)
        if message.method == "initialize" and not session.id:
            self._open_session(exchange)
        await router.connection.outgoing.wait()
        session.exchanges[exchange] = None
        try:
            with router.connection.launch.cork:
                router.receive(message, exchange)
            hung_up = await self._serve(exchange, send)
        finally:
            del session.exchanges[exchange]
        if hung_up and exchange.modern:
            with router.connection.launch.cork:
                router.hang_up(message, exchange)

    def _open_session(self, exchange: Exchange) -> None:
        session = exchange.session

        def named_by_backend(head: Head) -> None:
            session.id = wire.header(head.headers, SESSION)
            if session.id:
                self._keep(session)

        if self._passes:
            exchange.on_begin = named_by_backend
        else:
            session.id, exchange.opens_session = os.urandom(16).hex(), True
            self._keep(session)

    async def _serve(self, exchange: Exchange, send: Send) -> bool:
        self._exchanges.add(exchange)
        try:
            return await exchange.serve(send)
        finally:
            self._exchanges.discard(exchange)

    async def _body(self, receive: Receive) -> bytes | Oversized | None:
        """All of it is read, however much: most clients cannot hear a refusal while they send."""
        body = Partial(self._router.connection.launch.limit)
        while (part := await receive())["type"] != "http.disconnect":
            body.add(part["body"])
            if not part.get("more_body"):
                return body.take()
        return None

    async def _refuse_too_large(self, frame: Oversized, exchange: Exchange, send: Send) -> None:
        connection = self._router.connection
        reason = wire.too_large(connection.launch.limit)
        connection.on_problem("message_too_large", reason)
        refusal = wire.error(frame.id, wire.INVALID_REQUEST, reason)
        if frame.is_reply:  # The server waits for this one.
            aside = Channel(exchange.session)
            aside.headers, aside.passes_http = exchange.headers, self._passes
            self._router.receive(refusal, aside)
            refusal = refusal.changed(id=None)
        await respond(send, 413, refusal.raw)

    def _refusal(self, message: Message, exchange: Exchange) -> Message | None:
        """What an HTTP server must turn away, and a pipe has no way to."""
        kind = (wire.header(exchange.headers, b"content-type") or "").partition(";")[0]
        if kind.strip().lower() != "application/json":
            text = "Content-Type must be application/json"
            return wire.error(None, wire.INVALID_REQUEST, text, status=415)
        if message.data is None:
            return wire.error(None, wire.PARSE_ERROR, "Parse error")
        batch = type(message.data) is list and message.data and not exchange.modern
        well_formed = all(map(_well_formed, message.data if batch else [message.data]))
        if not well_formed or (exchange.modern and message.is_reply):
            return wire.error(message.id, wire.INVALID_REQUEST, "Not a JSON-RPC message")
        if exchange.modern and message.is_request:
            return self._modern_refusal(message, exchange)
        if not (exchange.session.id or exchange.modern or message.method == "initialize"):
            return wire.error(message.id, wire.INVALID_REQUEST, "Missing Mcp-Session-Id header")
        return None

    def _modern_refusal(self, message: Message, exchange: Exchange) -> Message | None:
        if message.method == "initialize":
            if wire.VERSION_KEY not in message.meta:
                exchange.modern = False  # It offers a newer revision, and will be told an older.
                return None
            return wire.error(message.id, wire.METHOD_NOT_FOUND, "Method not found", status=404)
        if missing := {wire.VERSION_KEY, wire.CAPABILITIES_KEY} - message.meta.keys():
            text = f"params._meta lacks {', '.join(sorted(missing))}"
            return wire.error(message.id, wire.INVALID_PARAMS, text)
        name = message.params.get("name")
        tool = self._router.backend.tools.listed.get(name) if isinstance(name, str) else None
        if header := mismatch(message, exchange.headers, tool):
            text = f"The {header} header does not match the body"
            return wire.error(message.id, wire.HEADER_MISMATCH, text)
        return None


def _well_formed(body: Json) -> bool:
    """A stdio server passes over anything else, or answers under no id, and the client waits."""
    if type(body) is not dict or body.get("jsonrpc") != "2.0":
        return False
    if "method" not in body:
        return "result" in body or "error" in body
    identifier, params = body.get("id"), body.get("params")
    return (
        type(body["method"]) is str
        and (identifier is None or type(identifier) in (int, str, float))
        and (params is None or type(params) is dict)
    )
