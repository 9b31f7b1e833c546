"""The one decision of what a tool call needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.core.state import RunState
from lostreply.proxy.core.tools import REPORT_OUTCOME, Tools

Refusal = Literal["limit", "hidden", "vanished"]
Handling = Literal["send", "intercept", "report"] | Refusal


class Admission:
    def __init__(
        self,
        state: RunState,
        due: Sequence[Callable[[ToolCall], bool]] = (),
        *,
        limit: int | None = None,
        reports: bool = False,
    ) -> None:
        self.limit = limit
        """How many calls the run takes."""
        self.reports = reports
        """Whether the agent is offered `report_outcome`."""
        self.due = due
        """For each interceptor, whether it wants a call."""
        self._state = state

    def decide(self, call: ToolCall, tools: Tools, at: int, notification: bool) -> Handling:
        """Fills in what `call` is to the run. The run's state is left as it is."""
        state, tool = self._state, call.tool
        if self.reports and tool == REPORT_OUTCOME["name"]:
            return "report"
        schedule = None if notification else state.schedule
        if not call.continues:
            call.number, call.write = state.calls + 1, tools.is_write(tool)
            if self.limit is not None and call.number > self.limit:
                return "limit"
            if tools.hides and tools.forbidden(tool):
                return "hidden"
            if state.rules and state.tool_changes(at).get((call.backend, tool), {}) is None:
                return "vanished"
            if schedule and schedule.may_match(call.backend, tool, call.write):
                call.matched = schedule.matching(call.as_call(), at)
        if schedule and call.matched:
            call.turn = schedule.turn(call.matched, at, counted=call.continues)
        if not notification:  # With no reply, there is nothing to intercept.
            for is_due in self.due:
                if is_due(call):
                    return "intercept"
        return "send"

    def is_passthrough(self, call: ToolCall, tools: Tools, at: int) -> bool:
        """Whether the call is sure to be sent as it is, whatever calls are admitted before it."""
        handling = self.decide(call, tools, at, notification=False)
        return handling == "send" and not call.matched and self.limit is None
