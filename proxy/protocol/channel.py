"""The way back to a client, whatever its transport."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Protocol

from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.record.jsonio import Json


class Cancellable(Protocol):
    def cancel(self, pass_on: Callable[[], None], keep_back: Callable[[], None]) -> None:
        """One of the two is called, by whether the backend is to hear of it."""


class Session:
    """One client's conversation. A modern HTTP request is a session of its own."""

    client: object = None
    """The name that it gave in `initialize`."""

    def __init__(self, transport: str, identifier: str | None = None) -> None:
        self.transport = transport
        self.id = identifier
        self.protocol: str | None = None
        self.closed = False
        self.calls: dict[Hashable, Cancellable] = {}
        """Its open tool calls, by request id."""

    @property
    def listening(self) -> bool:
        """Whether `push` reaches the client now."""
        return False

    def push(self, message: Message) -> None:
        """Send a message that belongs to no request."""


class Channel:
    """Where all that comes of one frame goes. This base class discards it."""

    headers: Headers = ()
    """The HTTP request's headers."""
    passes_http = False
    """Whether an HTTP backend's status, headers and events reach the client as they are."""
    gone = False
    """Whether it is certain that a reply would no longer reach the client."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @property
    def open(self) -> bool:
        """Whether `relay` reaches the client."""
        return False

    def begin(self, head: Head) -> None:
        """An HTTP backend has started its response."""

    def relay(self, message: Message) -> None:
        """Anything on the way to the reply: progress, or a request of the server's own."""

    def reply(self, message: Message) -> None: ...

    def end(self) -> None:
        """Nothing more will come."""

    def drop(self, *, session_too: bool = False) -> None:
        """Break the connection."""

    def stay_silent(self) -> None:
        """No reply will come, and the client is not to learn that."""

    def give_up(self) -> None:
        """The client has cancelled the request, so a reply may never come."""

    def continue_on(self, other: Channel) -> None:
        """The client has resumed this stream on `other`."""

    async def drained(self) -> None:
        """Wait until the client has taken most of what was sent."""


class Listener:
    """Hears a backend's response to one request. This base class passes all of it on."""

    __slots__ = ("channel", "id")

    direct = True
    """Whether the client sees the response as it arrives, and so can resume it by itself."""

    def __init__(self, channel: Channel, identifier: Json) -> None:
        self.channel = channel
        self.id = identifier

    def begin(self, head: Head) -> None:
        self.channel.begin(head)

    def relay(self, message: Message) -> None:
        self.channel.relay(message)

    def reply(self, message: Message) -> None:
        self.channel.reply(message)

    def end(self) -> None:
        self.channel.end()


class _Part(Channel):
    """Stands before a client's channel for the members of a batch."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel.session)
        self.headers = channel.headers
        self.passes_http = channel.passes_http
        self._channel = channel
        self._given_up = False

    @property
    def gone(self) -> bool:  # type: ignore[override]
        return self._given_up or self._channel.gone

    @property
    def open(self) -> bool:
        return self._channel.open

    def relay(self, message: Message) -> None:
        self._channel.relay(message)

    def drop(self, *, session_too: bool = False) -> None:
        self._channel.drop(session_too=session_too)


class WholeBatch(_Part):
    """For a batch that went on untouched: each frame of replies is passed on once."""

    def __init__(self, channel: Channel, requests: int) -> None:
        super().__init__(channel)
        self._waiting = requests
        self._failures: list[Message] = []

    def begin(self, head: Head) -> None:
        self._channel.begin(head)

    def reply(self, message: Message) -> None:
        self._waiting -= 1
        if message.failure and message.head and self.passes_http:  # One response holds them all.
            self._failures.append(message)
            if not self._waiting:
                together = _array(self._failures)
                together.head = message.head
                self._channel.reply(together)
        elif message.whole is None:
            self._channel.reply(message)

    def end(self) -> None:
        self._channel.end()


class SplitBatch:
    """For a batch whose members go on one by one: their replies are put together again."""

    def __init__(self, channel: Channel, requests: int) -> None:
        self._channel = channel
        self._waiting = requests
        self._replies: list[Message] = []
        if not requests:
            channel.end()

    def channel_for(self, member: Message) -> Channel:
        return _Member(self._channel, self._settle if member.is_request else None)

    def _settle(self, reply: Message | None) -> None:
        self._waiting -= 1
        if reply:
            self._replies.append(reply)
        if not self._waiting and self._replies:
            self._channel.reply(_array(self._replies))
            self._channel.end()


class _Member(_Part):
    def __init__(self, channel: Channel, settle: Callable[[Message | None], None] | None) -> None:
        super().__init__(channel)
        self._settle = settle

    def reply(self, message: Message | None) -> None:
        settle, self._settle = self._settle, None
        if settle:
            settle(message)

    def stay_silent(self) -> None:
        self.reply(None)

    def give_up(self) -> None:
        self._given_up = True
        self.reply(None)


def _array(replies: list[Message]) -> Message:
    return Message.parse(b"[%s]" % b",".join(each.raw for each in replies))
