"""What a call's state machine asks the relay to do. The relay carries them out in order.

They are plain tuples, named by their first item, as a call's path has no time to build objects.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal

from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import Reply
from lostreply.record.events import Event
from lostreply.record.jsonio import JsonObject

Append = tuple[Literal["append"], tuple[Event, ...]]
"""Add these events to the record. They reach the file before anything later is sent."""

Send = tuple[Literal["send"], Message, int, bool]
"""Send the backend a message: with its execution, and whether an interceptor awaits the reply."""

Deliver = tuple[Literal["deliver"], Message, int | None, bool]
"""Give the agent a reply: with the execution whose progress, if it was held back, is to go first,
and whether the response ends here and not when the backend's does."""

Drop = tuple[Literal["drop"], Literal["silence", "disconnect", "session_lost", "cancelled"]]
"""Give the agent no reply."""

PassOnCancellation = tuple[Literal["pass_on_cancellation"]]
"""Send the agent's cancellation to the backend."""

KeepBackCancellation = tuple[Literal["keep_back_cancellation"]]
"""The backend is to finish the call, and so is not told."""

Resume = tuple[Literal["resume"], int, Reply | None, bool]
"""Wake the interceptor that awaits an execution: with its reply, or None if the agent has
cancelled, and whether that is the call's result, which a fault could work on."""

FollowTask = tuple[Literal["follow_task"], int, Hashable, JsonObject]
"""The backend runs an execution as this task, with this handle. The poll that brings its result
finishes the call."""

Command = (
    Append | Send | Deliver | Drop | PassOnCancellation | KeepBackCancellation | Resume | FollowTask
)
