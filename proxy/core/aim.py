"""Whether a call that may write is taken for a read, so that each fault meets a call that suits it.

What is declared outranks what the probe has seen, and that outranks a guess. All of this only aims
faults: grading decides anew what each call did.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.core.state import RunState
from lostreply.proxy.core.tools import Tools
from lostreply.record.events import Ground

if TYPE_CHECKING:
    from lostreply.faults.rules import Rule


def classify(call: ToolCall, tools: Tools, state: RunState) -> None:
    """Fill in the `kind` of a call that may write."""
    if tools.always_writes(call.tool):
        return
    if tools.probed and state.has_state:
        call.kind = "watched"
    elif state.schedule and state.schedule.tells_reads_apart and guessed_read(call, tools, state):
        call.kind = "guessed_read"


def may_read(call: ToolCall, tools: Tools) -> bool:
    """Whether a call that may write could prove to be a read."""
    if call.kind == "watched":
        return not tools.declared_write(call.tool, call.arguments)
    return call.kind == "guessed_read"


def is_read(call: ToolCall, tools: Tools, state: RunState) -> bool:
    """Whether a call that has been executed may be given an earlier answer."""
    if not call.write or call.kind == "guessed_read":
        return True
    if call.changed is not False or state.past.wrote(call.as_call()):
        return False
    return may_read(call, tools) and _statement_reads(call) is not False


def guessed_read(call: ToolCall, tools: Tools, state: RunState) -> bool:
    """By its arguments, by what the scenario wants stale, or else by its tool's name."""
    from lostreply.record import guesses

    if tools.declared_write(call.tool, call.arguments):
        return False
    if (reads := _statement_reads(call)) is not None:
        return reads
    return wanted_stale(call, tools, state) or guesses.sounds_like_a_read(call.tool)


def wanted_stale(call: ToolCall, tools: Tools, state: RunState) -> bool:
    """Whether the scenario names this call as one to be answered stale."""
    rules = state.schedule.rules.values() if state.schedule else ()
    return tools.is_primed(call.tool, call.arguments) or any(
        rule.fault.needs_past
        and (rule.where or any(glob.strip("*") for glob in rule.tool))
        and rule.selects(call.as_call(), may_read=True)
        for rule in rules
    )


def why_spared(call: ToolCall, rule: Rule, tools: Tools, state: RunState) -> Ground | None:
    """Why a fault that is meant for writes must leave this call alone, if it must."""
    if rule.fault.suits != "writes" or not state.aims_by_call or tools.always_writes(call.tool):
        return None
    if not call.write:
        on_purpose = rule.where or tools.facts(call.tool).reads is True
        return None if on_purpose else "declared"
    wrote = state.past.wrote(call.as_call())
    if wrote:  # A retry that a key has made harmless is still a write.
        return None
    if call.changed is not None:
        return None if call.changed else "observed"
    if wrote is False:
        return "observed"
    # What the rule itself says of the call, by `where` or by `tool`, is not second-guessed.
    if rule.where or tools.declared_write(call.tool, call.arguments):
        return None
    reads = _statement_reads(call) if rule.tool else guessed_read(call, tools, state)
    return "guessed" if reads else None


def held_by_reads(tools: Tools, state: RunState) -> list[int]:
    """The rules that wait on a call which they are likely to spare, once for each such call."""
    schedule, held = state.schedule, []
    for number, rule in schedule.reserved if schedule else ():
        request = state.open.get(number)
        if schedule and rule in schedule.rules and request:
            call = ToolCall()
            call.go_on_with(request)
            call.tool, call.backend = request["tool"], request.get("backend", "")
            own = call.backend == tools.backend
            if own and why_spared(call, schedule.rules[rule], tools, state):
                held.append(rule)
    return held


def _statement_reads(call: ToolCall) -> bool | None:
    from lostreply.record import guesses

    return guesses.statement_reads(call.tool, call.arguments)
