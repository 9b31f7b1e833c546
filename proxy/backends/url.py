"""An HTTP server. An HTTP client's requests pass as they are; any other is bridged."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine, Hashable
from typing import Any

from lostreply.proxy.backends.base import Connection, Launch
from lostreply.proxy.backends.bridge import POST_HEADERS, Bridge
from lostreply.proxy.backends.old_sse import EitherTransport
from lostreply.proxy.backends.refusals import HOW_TO_GET_IN, explained, warn_once
from lostreply.proxy.backends.schemas import Schemas
from lostreply.proxy.backends.upstream import Denied, Response, Unreachable
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.framing import Oversized
from lostreply.proxy.protocol.headers import made_for
from lostreply.proxy.protocol.wire import Head, Headers, Message, key, retyped

_KEPT = 10_000
_RESUMES = 5
_MIRRORS = (b"mcp-method", b"mcp-name", b"mcp-param-", b"mcp-protocol-version")


class _Post:
    """One request to the server, and those who wait for replies to it."""

    def __init__(
        self, message: Message | None, listeners: list[Listener], channel: Channel
    ) -> None:
        self.message = message
        self.channel = channel
        self.waiting = {key(listener.id): listener for listener in listeners}
        single = message is not None and type(message.data) is not list and listeners
        self.sink: Listener | Channel = listeners[0] if single else channel
        self.direct = all(listener.direct for listener in listeners)
        self.cancelled = False
        self.streams = False
        self.unsent = False
        self.told: str | None = None

    def take(self, reply: Message) -> Listener | None:
        """Whoever waited for this."""
        if not reply.is_reply:
            return None
        return self.waiting.pop(key(reply.id), None) or self.waiting.pop(retyped(reply.id), None)


class UrlConnection(Connection):
    speaks_http = True
    resends = True
    """Whether a bridged request that finds its session gone is sent again in a new one."""
    advice = HOW_TO_GET_IN
    """What to do about a 401."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._posts: dict[asyncio.Task[None], _Post] = {}
        self._bridges: dict[Session, Bridge] = {}
        self._schemas = Schemas(self)
        self._resumable: dict[tuple[str | None, Hashable], Listener] = {}
        """Requests whose stream ended early. The client may fetch the reply with a GET."""
        self._withheld: dict[tuple[str | None, Hashable], None] = {}
        """Replies that were not the client's to see, and must not reach it in a replay."""

    @property
    def busy(self) -> bool:
        return any(
            post.message and post.message.method != "subscriptions/listen" and not post.cancelled
            for post in self._posts.values()
        )

    async def start(self) -> None:
        backend = self.launch.backend
        where = backend.url or "", backend.headers, self.launch.limit
        if self.launch.credentials is None:
            self._upstream = EitherTransport(*where)
            return
        from lostreply.proxy.backends.authorized import AuthorizedTransport

        self._upstream = authorized = AuthorizedTransport(
            *where, self.launch.credentials, is_fallback=backend.oauth == "fallback"
        )
        await authorized.start()

    def attach(self, session: Session, *, sole: bool = False) -> None:
        self.is_alone |= sole

    def detach(self, session: Session) -> None:
        if bridge := self._bridges.pop(session, None):
            self._spawn(bridge.close(), _Post(None, [], Channel(session)))

    def takes_whole(self, members: list[Message], channel: Channel) -> bool:
        ids = [key(each.id) for each in members if each.is_request]
        return len(set(ids)) == len(ids)

    def request(self, message: Message, listener: Listener) -> None:
        self._start(_Post(message, [listener], listener.channel))

    def batch(self, message: Message, listeners: list[Listener], channel: Channel) -> None:
        self._start(_Post(message, listeners, channel))

    def notify(self, message: Message, channel: Channel) -> None:
        if message.method == wire.CANCELLED:
            wanted = key(message.params.get("requestId"))
            for task, post in self._posts.items():
                if post.channel.session is channel.session and wanted in post.waiting:
                    post.cancelled = True
                    self._changes.notify()
                    post.channel.give_up()
                    if post.message and post.message.version:  # Hanging up is how it is said.
                        task.cancel()
                        channel.end()
                        return
        if message.raw.strip() or channel.passes_http:
            self._start(_Post(message, [], channel))

    def pass_on(self, method: str, channel: Channel) -> None:
        """An HTTP client's request other than a POST."""
        post = _Post(None, [], channel)
        self._spawn(self._exchange(post, method, None), post)

    def abandon(self, channel: Channel) -> None:
        for task, post in self._posts.items():
            if post.channel is channel:
                task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None], post: _Post) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._posts[task] = post
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._posts[task]
        self._changes.notify()

    def _start(self, post: _Post) -> None:
        if post.channel.passes_http:
            self._spawn(self._exchange(post, "POST", None), post)
            return
        session = post.channel.session
        if session not in self._bridges:
            unasked = _Post(None, [], _Pushed(session))
            self._bridges[session] = Bridge(self._upstream, lambda got: self._hear(got, unasked))
        bridge = self._bridges[session]
        task = self._spawn(self._exchange(post, "POST", bridge, bridge.gate), post)
        if post.message and post.message.method in ("initialize", wire.INITIALIZED):
            bridge.gate = task

    def _headers(self, post: _Post, bridge: Bridge | None) -> Headers:
        message, headers = post.message, list(post.channel.headers)
        if bridge:
            own = bridge.headers()
            headers = [*own, *(pair for pair in headers if pair[0] not in dict(own))]
        if message is None or message.version is None:
            return headers
        if not bridge and wire.header(headers, b"mcp-method") == message.method:
            return headers
        if not bridge and post.direct:
            return headers  # A client's own mistake is the server's to answer.
        mirrors = made_for(message, self._schemas.of(message))
        return [*(pair for pair in headers if not pair[0].startswith(_MIRRORS)), *mirrors]

    async def _exchange(
        self,
        post: _Post,
        method: str,
        bridge: Bridge | None,
        gate: asyncio.Future[None] | None = None,
    ) -> None:
        if gate and not gate.done():
            await asyncio.wait([gate])
        if not post.direct and post.channel.passes_http:
            _keep(self._withheld, {(post.channel.session.id, each): None for each in post.waiting})
        try:
            response = await self._send(post, method, bridge)
            async with contextlib.aclosing(response):
                post.streams = response.events is not None
                post.sink.begin(response.head)
                try:
                    await self._hear(response, post, bridge)
                except Unreachable:  # A gateway may cut a stream that can be resumed.
                    if not (post.waiting and response.events and response.events.last_id):
                        raise
            await self._follow_up(response, post, bridge)
        except Unreachable as error:
            post.unsent = error.unconnected and not post.streams  # Else it failed to resume.
            post.told = error.told
            if error.told:
                warn_once(str(error))
            self._fail(post, str(error))
        post.sink.end()

    async def _request(
        self, post: _Post, method: str, bridge: Bridge | None, *more: tuple[bytes, bytes]
    ) -> Response:
        body = post.message.raw if post.message and method == "POST" else None
        headers = [*self._headers(post, bridge), *more]
        return await (bridge or self._upstream).send(method, headers, body)

    async def _bridged(self, post: _Post, message: Message, bridge: Bridge) -> Response:
        """It is sent again only if the server turned it away unread, for a fault of ours."""
        if message.method == "initialize":
            bridge.forget()
            bridge.greeting = message
        await self._schemas.ensure(message, post.channel)
        used, tool = bridge.session_id, self._schemas.of(message)
        response = await self._request(post, "POST", bridge)
        try:
            again = await self._schemas.mended(response, message, tool, post.channel)
            if used and not again:
                again = await bridge.recovers(response, used, post.channel.headers) and self.resends
        except BaseException:
            await response.aclose()
            raise
        if again:
            await response.aclose()
            response = await self._request(post, "POST", bridge)
        if message.method == "initialize":
            bridge.opened(response)
        elif message.method == wire.INITIALIZED and post.channel.open:
            bridge.listen()
        return response

    async def _send(self, post: _Post, method: str, bridge: Bridge | None) -> Response:
        if bridge and post.message:
            response = await self._bridged(post, post.message, bridge)
        else:
            response = await self._request(post, method, None)
        self.has_spoken = True
        self._changes.notify()
        if response.head.status == 401:
            await self._unauthorized(response, post)
        return response

    async def _unauthorized(self, response: Response, post: _Post) -> None:
        """The challenge is relayed, but not to an agent with a task and no token of its own."""
        passes, text = post.channel.passes_http, f"The server answered HTTP 401. {self.advice}"
        ours = "authorization" in map(str.lower, self.launch.backend.headers)
        if passes and not ours and wire.header(post.channel.headers, b"authorization"):
            return
        if self.launch.task:
            await response.aclose()
            raise Denied(text, may_have_run=True)
        if passes:
            warn_once(text)

    async def _hear(self, response: Response, post: _Post, bridge: Bridge | None = None) -> None:
        passes = post.channel.passes_http
        async for frame in response.frames():
            if isinstance(frame, Oversized):
                reason = wire.too_large(self.launch.limit)
                self.on_problem("message_too_large", reason)
                if frame.is_reply:
                    self._answer_all(post, reason)
                elif frame.id is not None:  # The server waits for an answer.
                    aside = Channel(post.channel.session)
                    aside.headers, aside.passes_http = _for_post(post.channel.headers), passes
                    self.notify(wire.error(frame.id, wire.INVALID_REQUEST, reason), aside)
                continue
            if not passes and response.head.status < 300:
                frame.raw = wire.one_line(frame.raw)
            if bridge and post.message is bridge.greeting and frame.is_reply:
                bridge.agreed(frame)
            awaited = bool(post.waiting)
            with self.launch.cork:
                self._take(frame, response, post)
            if awaited and not post.waiting and not (passes and post.direct) and response.events:
                return  # The rest is of no use to anyone, and a server may never end it.
            await post.channel.drained()
            if not passes:  # Each HTTP client holds back its own response, and no other.
                await self.incoming.wait()

    def _take(self, frame: Message, response: Response, post: _Post) -> None:
        passes, session = post.channel.passes_http, post.channel.session.id
        ids = ((session, key(frame.id)), (session, retyped(frame.id))) if frame.is_reply else ()
        if type(frame.data) is list and post.waiting:
            for part in frame.members():
                if listener := post.take(part):
                    listener.reply(part)
            post.channel.reply(frame)
        elif listener := post.take(frame):
            if not passes and response.head.status >= 300:
                frame = explained(frame, response.head, frame.id, self.advice)
            if not passes and frame.id != listener.id:
                frame = frame.changed(id=listener.id)
            listener.reply(frame)
        elif response.events is None:
            self._turned_away(frame, response.head, post)
        elif resumed := next((each for each in ids if each in self._resumable), None):
            listener = self._resumable.pop(resumed)
            listener.channel.continue_on(post.channel)
            listener.reply(frame)
            listener.end()
        elif any(each in self._withheld for each in ids):
            return
        elif passes or frame.raw:
            post.sink.relay(frame)

    def _turned_away(self, body: Message, head: Head, post: _Post) -> None:
        """A response that answers no request by its id: a 401, a 404, a gateway's error page."""
        passes = post.channel.passes_http
        if passes and not isinstance(post.sink, Listener):
            post.channel.reply(body)
        elif body.is_reply and post.message and post.message.data is None:
            post.channel.reply(Message(wire.one_line(body.raw), body.data))  # Its parse error.
        while post.waiting:
            listener = post.waiting.popitem()[1]
            stand_in = explained(body, head, listener.id, self.advice)
            if not 400 <= head.status < 500:
                stand_in.failure = f"The server answered HTTP {head.status} and no reply."
                self.on_problem("backend_failed", stand_in.failure)
            if passes:
                stand_in.raw = body.raw
            listener.reply(stand_in)

    async def _follow_up(self, response: Response, post: _Post, bridge: Bridge | None) -> None:
        """The response has ended. If replies are still owed, resume it or say so."""
        if response.events is None:
            if post.waiting:
                self._turned_away(Message(b"", None), response.head, post)
            return
        last_id, pause, fruitless = response.events.last_id, response.events.retry, 0
        if last_id and post.channel.passes_http and post.direct:
            session = post.channel.session.id
            _keep(self._resumable, {(session, each): it for each, it in post.waiting.items()})
            return
        while post.waiting and last_id and fruitless < _RESUMES and not post.cancelled:
            await asyncio.sleep(pause or 0.1 * 2**fruitless)
            since, fruitless = (b"last-event-id", last_id.encode("latin-1")), fruitless + 1
            with contextlib.suppress(Unreachable):
                resumed = await self._request(post, "GET", bridge, since)
                async with contextlib.aclosing(resumed):
                    if resumed.events is None:
                        if resumed.head.status < 500:
                            break
                        continue
                    try:
                        await self._hear(resumed, post, bridge)
                    finally:
                        if resumed.events.last_id:
                            last_id, fruitless = resumed.events.last_id, 0
        if post.waiting and not post.cancelled:
            raise Unreachable("The server ended its response without a reply.")

    def _fail(self, post: _Post, reason: str) -> None:
        if post.waiting and not post.cancelled:
            self.on_problem("backend_failed", reason)
            self._answer_all(post, reason)
        elif post.channel.passes_http and not isinstance(post.sink, Listener):
            resumes = wire.header(post.channel.headers, b"last-event-id")
            if resumes and any(owner == post.channel.session.id for owner, _ in self._resumable):
                self.on_problem("backend_failed", reason)
            if post.streams:
                post.channel.drop()
            else:
                text = post.told or reason
                post.channel.reply(wire.error(None, wire.INTERNAL_ERROR, text, status=502))

    def _answer_all(self, post: _Post, reason: str) -> None:
        with self.launch.cork:
            while post.waiting:
                listener = post.waiting.popitem()[1]
                failure = wire.failure(listener.id, post.told or reason)
                failure.failure = reason
                failure.head = Head(200)  # Whatever head the server began with is void.
                failure.unsent = post.unsent
                listener.reply(failure)

    async def close(self, patience: float = 1.0) -> None:
        tasks = list(self._posts)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        bridges, self._bridges = self._bridges.values(), {}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await asyncio.gather(*(bridge.close() for bridge in bridges))
        await self._upstream.aclose()


class _Pushed(Channel):
    def relay(self, message: Message) -> None:
        self.session.push(message)


def _for_post(headers: Headers) -> Headers:
    """A client's headers, whatever its request was, for a POST of ours in its session."""
    others = (b"accept", b"content-type", b"last-event-id")
    return [*POST_HEADERS, *(pair for pair in headers if pair[0] not in others)]


def _keep(table: dict[Any, Any], entries: dict[Any, Any]) -> None:
    table.update(entries)
    while len(table) > _KEPT:
        del table[next(iter(table))]
