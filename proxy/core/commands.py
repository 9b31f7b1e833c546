"""What a call's state machine asks the relay to do. The relay carries them out in order."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, NamedTuple

from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import Reply
from lostreply.record.events import Event


class Append(tuple[Event, ...]):
    """Add these events to the record. They reach the file before anything later is sent."""

    __slots__ = ()


class Send(NamedTuple):
    """Send a message to the backend."""

    message: Message
    execution: int
    awaited: bool
    """Whether an interceptor waits for the reply."""


class Deliver(NamedTuple):
    """Give the agent a reply."""

    message: Message
    after: int | None = None
    """The execution whose progress, if it was held back, is to go first."""
    ends: bool = False
    """Whether the response ends here, and not when the backend's does."""


class Drop(NamedTuple):
    """Give the agent no reply."""

    how: Literal["silence", "disconnect", "session_lost", "cancelled"]


class PassOnCancellation(NamedTuple):
    """Send the agent's cancellation to the backend."""


class Resume(NamedTuple):
    """Wake the interceptor that waits for an execution."""

    execution: int
    reply: Reply | None
    """None if the agent has cancelled."""
    final: bool = False
    """Whether it is the call's result, which a fault could work on."""


class FollowTask(NamedTuple):
    """The backend runs the call as a task: the poll that brings the result finishes the call."""

    execution: int
    task: Hashable


Command = Append | Send | Deliver | Drop | PassOnCancellation | Resume | FollowTask
