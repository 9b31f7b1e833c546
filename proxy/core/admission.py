"""The one decision of what a tool call needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from lostreply.proxy.core import aim
from lostreply.proxy.core.call import CallMachine, ToolCall
from lostreply.proxy.core.state import RunState
from lostreply.proxy.core.tools import REPORT_OUTCOME, Tools
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel
from lostreply.record.calls import matches

if TYPE_CHECKING:
    from lostreply.faults.schedule import Schedule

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
        stand_in: Callable[[str], str] = str,
    ) -> None:
        self.limit = limit
        """How many calls the run takes."""
        self.reports = reports
        """Whether the agent is offered `report_outcome`."""
        self.due = due
        """For each interceptor, whether it wants a call."""
        self.replayed: Sequence[int] | None = None
        """The rules that the next call matched on record. A replay has no caller to go by."""
        self._state, self._stand_in = state, stand_in

    def decide(
        self,
        call: CallMachine,
        tools: Tools,
        at: int,
        notification: bool,
        channel: Channel | None = None,
    ) -> Handling:
        """Fills in what `call` is to the run. The run's state is left as it is."""
        state, tool = self._state, call.tool
        if self.reports and tool == REPORT_OUTCOME["name"]:
            return "report"
        schedule = None if notification else state.schedule
        if not call.continues:
            call.number, call.write = state.calls + 1, tools.may_write(tool, call.arguments)
            if self.limit is not None and call.number > self.limit:
                return "limit"
            if tools.hides and tools.forbidden(tool):
                return "hidden"
            if state.rules and state.tool_changes(at).get((call.backend, tool), {}) is None:
                return "vanished"
            if schedule:
                self._match(call, tools, schedule, at)
                if call.matched and schedule.confined:
                    call.matched = self._for_its_caller(call, channel, schedule)
        if schedule and call.matched:
            rules = rules_in_turn(call, schedule) if call.kind else call.matched
            idle = aim.held_by_reads(tools, state) if schedule.reserved else ()
            call.turn = schedule.turn(rules, at, call.continues, idle)
        if not notification:  # With no reply, there is nothing to intercept.
            for is_due in self.due:
                if is_due(call):
                    return "intercept"
        return "send"

    def _match(self, call: ToolCall, tools: Tools, schedule: Schedule, at: int) -> None:
        state = self._state
        if call.write and (state.has_state or schedule.tells_reads_apart):
            if state.aims_by_call:
                aim.classify(call, tools, state)
            elif tools.facts(call.tool).reads is None:
                call.write = not _named_by_stale_rule(call.tool, schedule)
        if schedule.may_match(call.backend, call.tool, call.write):
            may_read = call.kind is not None and aim.may_read(call, tools)
            may_write = call.kind != "guessed_read"
            call.matched = schedule.matching(call.as_call(), at, may_read, may_write)

    def _for_its_caller(
        self, call: CallMachine, channel: Channel | None, schedule: Schedule
    ) -> list[int]:
        from lostreply.faults.callers import Caller

        confined = schedule.confined
        if self.replayed is not None:
            return [n for n in call.matched if n not in confined or n in self.replayed]
        name = wire.member(call.message.meta, wire.CLIENT_KEY).get("name")
        name, headers = (name or channel.session.client, channel.headers) if channel else (name, ())
        caller = Caller(name if isinstance(name, str) else None, headers, self._stand_in)
        return [n for n in call.matched if n not in confined or confined[n].selects_caller(caller)]

    def is_passthrough(
        self, call: CallMachine, tools: Tools, at: int, channel: Channel | None = None
    ) -> bool:
        """Whether the call is sure to be sent as it is, whatever calls are admitted before it."""
        handling = self.decide(call, tools, at, False, channel)
        return handling == "send" and not call.matched and self.limit is None


def rules_in_turn(call: ToolCall, schedule: Schedule) -> list[int]:
    """Rules that need a read come last, as they execute a call to find out if it is one."""
    rules = [number for number in call.matched if number in schedule.rules]
    if call.kind == "watched":
        rules.sort(key=lambda number: schedule.rules[number].only_reads)
    return rules


def _named_by_stale_rule(tool: str, schedule: Schedule) -> bool:
    """In a record without `aim`, that made all of the tool's calls reads."""
    stale = (rule for rule in schedule.rules.values() if rule.fault.needs_past)
    return matches(tool, (glob for rule in stale for glob in rule.tool if glob.strip("*")))
