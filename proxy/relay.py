"""One backend's side of a run: decides what each frame from a client needs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from lostreply.proxy.backends.base import Launch, connect
from lostreply.proxy.backends.client import BackendClient
from lostreply.proxy.core.call import Attempt, Flight
from lostreply.proxy.core.state import of_backend
from lostreply.proxy.core.tools import REPORT_OUTCOME, Tools
from lostreply.proxy.express import Express
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session, SplitBatch, WholeBatch
from lostreply.proxy.protocol.wire import Message, key
from lostreply.record.calls import Reply, Snapshots
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.runs.run import Run


class Engine:
    def __init__(self, run: Run, name: str, launch: Launch, reads: tuple[str, ...]) -> None:
        self.run = run
        self.name = name
        self.connection = connect(launch)
        self.tools = Tools(launch.backend, reads)
        self.voice = BackendClient(self.connection)
        self.replica: Snapshots | None = None
        self.tasks: dict[Hashable, Attempt] = {}
        """Calls that the backend runs as tasks, until a poll brings their result."""
        self.sessions: dict[Session, None] = {}
        self.subscribers: dict[Listener, None] = {}
        self.started = False
        self._starting = asyncio.Lock()
        self._hides = bool(launch.backend.hide)
        self._error_when = launch.backend.error_when
        self.connection.tool = self.tools.listed.get
        self.connection.on_problem = lambda kind, text: run.problem(kind, "environment", text)

    async def start(self) -> None:
        async with self._starting:
            if not self.started:
                await self.connection.start()
                self.started = True

    def attach(self, session: Session, *, sole: bool = False) -> None:
        self.sessions[session] = None
        self.connection.attach(session, sole=sole)

    def detach(self, session: Session) -> None:
        session.closed = True
        self.sessions.pop(session, None)
        self.connection.detach(session)

    def receive(self, message: Message, channel: Channel) -> None:
        if self._hides:
            from lostreply.proxy.protocol.ambiguity import ambiguity

            if reason := ambiguity(message, channel.headers):
                code = wire.PARSE_ERROR if message.data is None else wire.INVALID_REQUEST
                channel.reply(wire.error(message.id, code, reason, status=400))
                return
            if b"\r" in message.raw.rstrip() and not channel.passes_http:
                message.raw = wire.one_line(message.raw)  # Some servers end a line there.
        if type(message.data) is list:
            self._batch(message, channel)
        else:
            self._single(message, channel)

    def _single(self, message: Message, channel: Channel) -> None:
        if _is_call(message):
            params = message.params
            continues = "requestState" in params or "inputResponses" in params
            simple = type(message.id) in (int, str) and not continues and not self._error_when
            if simple and self.run.admission.only_relays:
                self.connection.request(message, Express(self, message, channel))
            else:
                self.run.admission.take(Flight(self, message, channel))
        elif message.is_request:
            self.connection.request(message, self._listener(message, channel))
        elif message.method == wire.CANCELLED:
            wanted = message.params.get("requestId")
            self._cancel(channel.session, wanted, lambda: self.connection.notify(message, channel))
        else:
            self.connection.notify(message, channel)

    def hang_up(self, message: Message, channel: Channel) -> None:
        """The client of a modern HTTP request has gone, which cancels the request."""
        self._cancel(channel.session, message.id, lambda: self.connection.abandon(channel))

    def _cancel(self, session: Session, identifier: object, pass_on: Callable[[], None]) -> None:
        for listener in list(self.subscribers):
            if listener.channel.session is session and listener.id == identifier:
                del self.subscribers[listener]
        if flight := session.calls.get(key(identifier)):
            flight.cancel(pass_on)
        else:
            pass_on()

    def _listener(self, message: Message, channel: Channel) -> Listener:
        method, params = message.method, message.params
        if method == "tools/list":
            return _Listing(self, channel, message)
        if method == "initialize":
            return _Opening(self, channel, message)
        if method in ("tasks/get", "tasks/result") and key(params.get("taskId")) in self.tasks:
            return _Poll(self, channel, message)
        listener = Listener(channel, message.id)
        wanted = wire.member(params, "notifications")
        if method == "subscriptions/listen" and wanted.get("toolsListChanged"):
            self.subscribers[listener] = None
        return listener

    def _batch(self, message: Message, channel: Channel) -> None:
        members = message.members()
        requests = [each for each in members if each.is_request]
        if self.connection.takes_whole(members, channel) and not self._must_split(members):
            part = WholeBatch(channel, len(requests))
            listeners = [self._listener_in_batch(each, part) for each in members]
            self.connection.batch(message, list(filter(None, listeners)), channel)
            return
        split = SplitBatch(channel, len(requests))
        for each in members:
            each.whole = None
            self._single(each, split.channel_for(each))

    def _listener_in_batch(self, member: Message, channel: Channel) -> Listener | None:
        listener: Listener | None = None
        if _is_call(member):
            listener = self.run.admission.board(Flight(self, member, channel))
        elif member.is_request:
            listener = self._listener(member, channel)
        elif member.method == wire.CANCELLED:
            self._cancel(channel.session, member.params.get("requestId"), lambda: None)
        return listener if member.is_request else None

    def _must_split(self, members: list[Message]) -> bool:
        """A batch stays whole unless one of its members may need handling of its own."""
        for each in members:
            if each.method == "tools/list" and self.edits_lists:
                return True
            if _is_call(each) and not self.run.admission.leaves_alone(self, each):
                return True
        return False

    @property
    def edits_lists(self) -> bool:
        return self._hides or self.run.scenario.report_outcome or bool(self.run.ledger.tool_changes)

    def apply_error_when(self, reply: Reply) -> Reply:
        """`reply`, marked if the backend's `error_when` sees a failure in it."""
        if self._error_when and reply.ok and not reply.interim:
            import jmespath

            data = reply.data
            try:
                failed = jmespath.search(self._error_when, reply.text if data is None else data)
            except jmespath.exceptions.JMESPathError:
                failed = False  # An expression for one tool's results may not fit another's.
            if failed:
                return replace(reply, rejected=True)
        return reply

    def for_protocol(self, result: JsonObject, *, modern: bool) -> JsonObject:
        """A result of our making, as this server would send it in the client's era."""
        if not modern:
            return {name: value for name, value in result.items() if name != "resultType"}
        meta = self.voice.usual_meta | wire.member(result, "_meta")
        return result | {"resultType": "complete"} | ({"_meta": meta} if meta else {})

    def record_tools(self) -> None:
        ledger = self.run.ledger
        known = ledger.tools
        new = [
            tool for tool in self.tools.visible() if known.get((self.name, tool["name"])) != tool
        ]
        if new:
            ledger.note("tools", tools=new, **of_backend(self.name))

    def announce_tool_change(self) -> None:
        method = "notifications/tools/list_changed"
        for session in self.sessions:
            if session.protocol:
                session.push(wire.notification(method))
        for listener in self.subscribers:
            listener.relay(
                wire.notification(method, {"_meta": {wire.SUBSCRIPTION_KEY: listener.id}})
            )


def _is_call(message: Message) -> bool:
    return message.body.get("method") == "tools/call" and type(message.params.get("name")) is str


class _Watching(Listener):
    def __init__(self, engine: Engine, channel: Channel, request: Message) -> None:
        super().__init__(channel, request.id)
        self._engine = engine
        self._request = request


class _Opening(_Watching):
    def reply(self, message: Message) -> None:
        version = wire.member(message.body, "result").get("protocolVersion")
        if isinstance(version, str):
            self.channel.session.protocol = version
            if not self.channel.passes_http:
                self._engine.voice.follow(self._request, self.channel)
        self.channel.reply(message)


class _Listing(_Watching):
    def reply(self, message: Message) -> None:
        engine, result = self._engine, wire.member(message.body, "result")
        page, last = result.get("tools"), result.get("nextCursor") is None
        if isinstance(page, list):
            engine.tools.learn(page)
            engine.tools.complete |= last and "cursor" not in self._request.params
            engine.voice.follow(self._request, self.channel)
            with engine.run.ledger:
                engine.record_tools()
                changes = engine.run.ledger.tool_changes.items()
            own = {name: tool for (backend, name), tool in changes if backend == engine.name}
            shown = engine.tools.shown(page, own) if engine.edits_lists else page
            if last and engine.run.scenario.report_outcome:
                shown = [*shown, REPORT_OUTCOME]
            if shown != page:
                message = message.changed(result=result | {"tools": shown})
        self.channel.reply(message)


class _Poll(_Watching):
    """A question about a task. The answer that holds its result finishes the call."""

    def __init__(self, engine: Engine, channel: Channel, request: Message) -> None:
        super().__init__(engine, channel, request)
        self._taken_over = False

    def reply(self, message: Message) -> None:
        status = wire.member(message.body, "result")
        nested = self._request.method == "tasks/get"
        done = not message.failure and (not nested or "result" in status or "error" in status)
        task = key(self._request.params.get("taskId"))
        if done and (attempt := self._engine.tasks.pop(task, None)):
            self._taken_over = True
            attempt.finish_task(message, self.channel, nested=nested)
        else:
            self.channel.reply(message)

    def end(self) -> None:
        if not self._taken_over:
            self.channel.end()
