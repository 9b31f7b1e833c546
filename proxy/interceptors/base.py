"""What an interceptor is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.core.tools import Tools
from lostreply.record.calls import Reply
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome


class Unfinished(Exception):
    """Raised by `forward`: the execution gave no result that could be worked on."""

    def __init__(self, reply: Reply | None) -> None:
        self.reply = reply
        """What the agent is to get, such as a request for input. None if it has cancelled."""


class Forward(Protocol):
    @property
    def arguments(self) -> JsonObject:
        """The call's, as the interceptors before this one have left them."""

    async def __call__(self, arguments: JsonObject | None = None) -> Outcome:
        """Run the rest of the chain once more, with other `arguments` if given."""


class Interceptor(Protocol):
    def is_due(self, call: ToolCall) -> bool:
        """Whether it wants this call. It is asked of every call, so it must be quick."""

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        """If any is due, the call goes through them all, as the run may change meanwhile."""


@runtime_checkable
class ToolEditor(Protocol):
    """An interceptor that also has a say in `tools/list`."""

    def offered(self, tool: JsonObject, tools: Tools) -> JsonObject:
        """One of the backend's `tools`, as the agent is to see it."""
