"""Routes each frame from one backend's clients: a tool call to the relay, all else straight on."""

from __future__ import annotations

import functools
from collections.abc import Callable

from lostreply.proxy.active_call import ActiveCall, Tasks
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.core.tools import REPORT_OUTCOME
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session, SplitBatch, WholeBatch
from lostreply.proxy.protocol.wire import Message, key
from lostreply.proxy.recorder import Recorder
from lostreply.proxy.relay import Relay
from lostreply.proxy.tasks import Poll, Subscription
from lostreply.record import events
from lostreply.record.clock import now
from lostreply.record.credentials import is_distinctive


class Router:
    relay: Relay
    """The current run's. A named run's successor puts its own here."""

    def __init__(self, backend: RunningBackend) -> None:
        self.backend, self.connection = backend, backend.connection
        self.tasks: Tasks = {}
        self.gave_empty_cursor = False
        self._hides = backend.tools.hides

    def attach(self, session: Session, *, sole: bool = False) -> None:
        self.backend.sessions[session] = None
        self.connection.attach(session, sole=sole)

    def detach(self, session: Session) -> None:
        session.closed = True
        self.backend.sessions.pop(session, None)
        self.connection.detach(session)

    def keep_out_of_record(self, secret: str) -> None:
        if is_distinctive(secret):
            self.relay.recorder.redactor.learn(secret)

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
            self.backend.client.follow(message, channel)
            self.relay.take(ActiveCall(self.backend, self.tasks, message, channel))
        elif message.is_request:
            self.connection.request(message, self._listener(message, channel))
        elif message.method == wire.CANCELLED:
            wanted = message.params.get("requestId")
            pass_on = functools.partial(self.connection.notify, message, channel)
            self._cancel(channel.session, wanted, pass_on, channel.end)
        else:
            self.connection.notify(message, channel)

    def hang_up(self, message: Message, channel: Channel) -> None:
        """The client of a modern HTTP request has gone, which cancels the request."""
        self._cancel(channel.session, message.id, lambda: self.connection.abandon(channel))

    def _cancel(
        self,
        session: Session,
        identifier: object,
        pass_on: Callable[[], None],
        keep_back: Callable[[], None] = lambda: None,
    ) -> None:
        for listener in list(self.backend.subscribers):
            if listener.channel.session is session and listener.id == identifier:
                del self.backend.subscribers[listener]
        if call := session.calls.get(key(identifier)):
            call.cancel(pass_on, keep_back)
        else:
            pass_on()

    def _listener(self, message: Message, channel: Channel) -> Listener:
        method, params = message.method, message.params
        if method == "tools/list":
            return _Listing(self, channel, message)
        if method in ("initialize", wire.DISCOVER):
            channel.session.client = wire.member(params, "clientInfo").get("name")
            return _Opening(self, channel, message)
        if method in ("tasks/get", "tasks/result") and key(params.get("taskId")) in self.tasks:
            return Poll(self.tasks, channel, message)
        if method != "subscriptions/listen":
            return Listener(channel, message.id)
        listener = Subscription(self.tasks, channel, message)
        if wire.member(params, "notifications").get("toolsListChanged"):
            self.backend.subscribers[listener] = None
        return listener

    def _batch(self, message: Message, channel: Channel) -> None:
        members = message.members()
        requests = [each for each in members if each.is_request]
        if self.connection.takes_whole(members, channel) and all(
            self._stays_whole(each, channel) for each in members
        ):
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
            listener = call = ActiveCall(self.backend, self.tasks, member, channel)
            call.in_batch = True
            self.relay.take(call)
        elif member.is_request:
            listener = self._listener(member, channel)
        elif member.method == wire.CANCELLED:
            self._cancel(channel.session, member.params.get("requestId"), lambda: None)
        return listener if member.is_request else None

    def _stays_whole(self, member: Message, channel: Channel) -> bool:
        """A batch is split if one of its members may need handling of its own."""
        if _is_call(member):
            continues = "requestState" in member.params or "inputResponses" in member.params
            may_be_taken = continues and self.relay.recorder.state.schedule
            plain = not (self.edits_lists or may_be_taken)
            return plain and self.relay.is_passthrough(self.backend, member, channel)
        return member.method != "tools/list" or not self.edits_lists

    @property
    def edits_lists(self) -> bool:
        changes = self.relay.recorder.state.tool_changes(now())
        edited = changes or self.backend.tools.editors
        return self._hides or self.relay.admission.reports or bool(edited)


def record_tools(backend: RunningBackend, recorder: Recorder) -> None:
    known = recorder.state.tools
    visible = backend.tools.visible()
    if new := [tool for tool in visible if known.get((backend.name, tool["name"])) != tool]:
        recorder.append(events.tools(now(), backend.name, new))


def _is_call(message: Message) -> bool:
    return message.body.get("method") == "tools/call" and type(message.params.get("name")) is str


class _Watching(Listener):
    def __init__(self, router: Router, channel: Channel, request: Message) -> None:
        super().__init__(channel, request.id)
        self._router = router
        self._request = request


class _Opening(_Watching):
    def reply(self, message: Message) -> None:
        self._router.backend.client.note_capabilities(message)
        version = wire.member(message.body, "result").get("protocolVersion")
        if isinstance(version, str) and self._request.method == "initialize":
            self.channel.session.protocol = version
            if not self.channel.passes_http:
                self._router.backend.client.follow(self._request, self.channel)
        self.channel.reply(message)


class _Listing(_Watching):
    def reply(self, message: Message) -> None:
        router, result = self._router, wire.member(message.body, "result")
        backend, recorder = router.backend, router.relay.recorder
        page, last = result.get("tools"), result.get("nextCursor") is None
        if isinstance(page, list):
            backend.tools.learn(page)
            backend.tools.complete |= last and "cursor" not in self._request.params
            backend.client.follow(self._request, self.channel)
            with recorder:
                record_tools(backend, recorder)
                changes = recorder.state.tool_changes(now()).items()
            own = {name: tool for (owner, name), tool in changes if owner == backend.name}
            shown = backend.tools.shown(page, own) if router.edits_lists else page
            if router.relay.admission.reports and self._ends_list(result.get("nextCursor")):
                shown = [*shown, REPORT_OUTCOME]
            if shown != page:
                message = message.changed(result=result | {"tools": shown})
        self.channel.reply(message)

    def _ends_list(self, following: object) -> bool:
        """Whether this is the first page at which a client may stop. Many do at an empty cursor."""
        if following == "":
            self._router.gave_empty_cursor = True
            return True
        went_on = self._router.gave_empty_cursor and self._request.params.get("cursor") == ""
        return following is None and not went_on
