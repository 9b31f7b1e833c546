"""Many client sessions over one two-way pipe, with their ids and progress tokens kept apart."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Hashable

from lostreply.proxy.backends.base import Connection, Launch
from lostreply.proxy.backends.handshake import Handshake
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.framing import Oversized
from lostreply.proxy.protocol.wire import Message, key
from lostreply.record.jsonio import Json

_CANCELLED_KEPT = 1000
"""A cancelled request may still be answered, so its id stays taken for a while."""


class _Open:
    __slots__ = ("cancelled", "listener", "method", "sent_id", "sent_token", "token")

    def __init__(self, listener: Listener, method: Json, token: Json) -> None:
        self.listener = listener
        self.method = method
        self.sent_id = listener.id
        self.token = self.sent_token = token
        self.cancelled = False


class PipeConnection(Connection):
    one_era = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._open: dict[Hashable, _Open] = {}
        self._tokens: dict[Hashable, _Open] = {}
        self._cancelled: deque[_Open] = deque()
        self._sessions: dict[Session, None] = {}
        self._sole: Session | None = None
        self._handshake = Handshake(self._send_request, one_era=self.one_era)
        self._held: list[Message] | None = None
        """While the backend starts again, what is to be sent once it has."""

    @abstractmethod
    def _write(self, message: Message) -> None: ...

    @property
    def busy(self) -> bool:
        return self.owes_reply

    @property
    def owes_reply(self) -> bool:
        return any(
            not entry.cancelled and entry.method != "subscriptions/listen"
            for entry in self._open.values()
        )

    def attach(self, session: Session, *, sole: bool = False) -> None:
        self._sessions[session] = None
        if sole:
            self._sole, self.is_alone = session, True

    def detach(self, session: Session) -> None:
        self._sessions.pop(session, None)

    def request(self, message: Message, listener: Listener) -> None:
        alone = listener.channel.session is self._sole
        if alone and self._held is None and message.body["method"] != "initialize":
            self._write(self._register(message, listener))
        else:
            self._handshake.request(message, listener, alone=alone)

    def _send_request(self, message: Message, listener: Listener) -> None:
        clashes = wire.retyped(listener.id) in self._open
        self._send(self._register(message, listener, clashes))

    def _register(self, message: Message, listener: Listener, clashes: bool = False) -> Message:
        entry = _Open(listener, message.body["method"], message.meta.get("progressToken"))
        if (sent := key(listener.id)) in self._open or clashes:
            sent = entry.sent_id = wire.own_id()
            message = message.changed(id=entry.sent_id)
        self._open[sent] = entry
        if entry.token is not None:
            if key(entry.token) in self._tokens:
                entry.sent_token = wire.own_id()
                meta = message.meta | {"progressToken": entry.sent_token}
                message = message.with_params(_meta=meta)
            self._tokens[key(entry.sent_token)] = entry
        return message

    def _send(self, message: Message) -> None:
        if self._held is None:
            self._write(message)
        else:
            self._held.append(message)

    def takes_whole(self, members: list[Message], channel: Channel) -> bool:
        requests = [each for each in members if each.is_request]
        ids = {key(each.id) for each in requests}
        tokens = [key(t) for each in requests if (t := each.meta.get("progressToken")) is not None]
        return (
            channel.session is self._sole
            and len(ids) == len(requests)
            and len(set(tokens)) == len(tokens)
            and ids.isdisjoint(self._open)
            and self._tokens.keys().isdisjoint(tokens)
        )

    def batch(self, message: Message, listeners: list[Listener], channel: Channel) -> None:
        requests = (each for each in message.members() if each.is_request)
        for part, listener in zip(requests, listeners, strict=True):
            self._register(part, listener)
        self._send(message)

    def notify(self, message: Message, channel: Channel) -> None:
        alone = channel.session is self._sole
        if message.method == wire.CANCELLED:
            self._cancel(message, channel.session, alone)
        elif message.method != wire.INITIALIZED or self._handshake.confirm() or alone:
            self._send(message)
        channel.end()

    def _cancel(self, message: Message, session: Session, alone: bool) -> None:
        wanted = key(message.params.get("requestId"))
        for entry in reversed(self._open.values()):
            if entry.listener.channel.session is session and key(entry.listener.id) == wanted:
                same = entry.sent_id is entry.listener.id
                self._send(message if same else message.with_params(requestId=entry.sent_id))
                self._give_up(entry)
                return
        if alone:  # From one of several, it could hit another's request.
            self._send(message)

    def abandon(self, channel: Channel) -> None:
        for entry in list(self._open.values()):
            if entry.listener.channel is channel and not entry.cancelled:
                self._send(wire.notification(wire.CANCELLED, {"requestId": entry.sent_id}))
                self._give_up(entry)

    def _give_up(self, entry: _Open) -> None:
        entry.cancelled = True
        self._changes.notify()
        entry.listener.channel.give_up()
        self._cancelled.append(entry)
        if len(self._cancelled) > _CANCELLED_KEPT:
            oldest = self._cancelled.popleft()
            if self._open.get(key(oldest.sent_id)) is oldest:
                self._take(oldest.sent_id)

    def _take(self, sent_id: Json) -> _Open | None:
        entry = self._open.pop(sent_id if type(sent_id) is int else key(sent_id), None)
        if entry is not None and entry.token is not None:
            del self._tokens[key(entry.sent_token)]
        return entry

    def _take_retyped(self, identifier: Json) -> _Open | None:
        entry = self._open.get(wire.retyped(identifier))
        return entry and self._take(entry.sent_id)

    def _heard(self, message: Message | Oversized) -> None:
        """A frame from the backend."""
        self.has_spoken = True
        if self._changes.waiting:
            self._changes.notify()
        if isinstance(message, Oversized):
            self._heard_too_much(message)
        elif message.is_reply and self._answer(message):
            pass
        elif type(message.data) is list:
            self._heard_batch(message)
        elif not self._route_to_request(message):
            self._route_to_session(message)

    def _answer(self, message: Message) -> bool:
        entry = self._take(message.id) or self._take_retyped(message.id)
        if entry is None:
            return False
        listener = entry.listener
        listener.reply(message if entry.sent_id is listener.id else message.changed(id=listener.id))
        return True

    def _heard_batch(self, message: Message) -> None:
        for part in message.members():
            if self._sole is None:
                part.whole = None
                self._heard(part)
            elif part.is_reply:
                self._answer(part)
        if self._sole:
            self._sole.push(message)

    def _heard_too_much(self, frame: Oversized) -> None:
        reason = wire.too_large(self.launch.limit)
        self.on_problem("message_too_large", reason)
        if not frame.is_reply:
            if frame.id is not None:
                self._send(wire.error(frame.id, wire.INVALID_REQUEST, reason))
        elif frame.id is None:
            self._fail_all(reason)
        else:
            self._answer(wire.failure(frame.id, reason))

    def _route_to_request(self, message: Message) -> bool:
        """Progress and subscription notices name the request that they belong to."""
        if message.method == "notifications/progress":
            if entry := self._tokens.get(key(message.params.get("progressToken"))):
                same = entry.sent_token is entry.token
                relayed = message if same else message.with_params(progressToken=entry.token)
                entry.listener.relay(relayed)
                return True
            return self._sole is None
        subscription = message.meta.get(wire.SUBSCRIPTION_KEY)
        if subscription is not None and (entry := self._open.get(key(subscription))):
            if entry.sent_id is not entry.listener.id:
                meta = message.meta | {wire.SUBSCRIPTION_KEY: entry.listener.id}
                message = message.with_params(_meta=meta)
            entry.listener.relay(message)
            return True
        return False

    def _route_to_session(self, message: Message) -> None:
        if self._sole:
            self._sole.push(message)
        elif (method := message.method) is None:
            return  # Not a message, and HTTP has no way to carry it.
        elif method.endswith(("/list_changed", "/updated")):
            for session in list(self._sessions):
                session.push(message)
        elif channel := self._oldest_call():
            channel.relay(message)
        elif self._sessions:
            newest_first = sorted(self._sessions, key=lambda each: each.listening)[::-1]
            for session in newest_first[: 1 if message.is_request else None]:
                session.push(message)
        elif message.is_request:
            self._send(wire.error(message.id, wire.INTERNAL_ERROR, "No client is connected."))

    def _oldest_call(self) -> Channel | None:
        waiting = [
            entry
            for entry in self._open.values()
            if not entry.cancelled
            and entry.method not in ("subscriptions/listen", "initialize")
            and entry.listener.channel.open
        ]
        waiting.sort(key=lambda entry: entry.method != "tools/call")
        return waiting[0].listener.channel if waiting else None

    def _fail_all(self, reason: str) -> None:
        self._changes.notify()
        for entry in list(self._open.values()):
            if entry.cancelled:
                self._take(entry.sent_id)
            else:
                self._answer(wire.failure(entry.sent_id, reason))

    def _greet_again(self) -> None:
        """Open the conversation with a new process as the client did with the old one."""
        first = self._handshake.first_request
        if first is None or self._handshake.result is None:
            self._release_held()
            return
        greeting = first.changed(id=wire.own_id())
        self._write(self._register(greeting, _Greeted(self, greeting.id)))

    def _release_held(self) -> None:
        held, self._held = self._held or [], None
        for message in held:
            self._write(message)


class _Greeted(Listener):
    def __init__(self, connection: PipeConnection, identifier: Json) -> None:
        super().__init__(Channel(Session("pipe")), identifier)
        self._connection = connection

    def reply(self, message: Message) -> None:
        if not message.failure:
            self._connection._write(wire.notification(wire.INITIALIZED))
            self._connection._release_held()
