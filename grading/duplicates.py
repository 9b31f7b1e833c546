"""Effects that happened twice, and whose doing that was."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from lostreply.grading import tools
from lostreply.grading.analysis import (
    RowChange,
    RunAnalysis,
    calls_of,
    executions_of,
    visibly_failed,
)
from lostreply.grading.state import Effect
from lostreply.grading.values import brief, listed, same, scalars
from lostreply.record import guesses
from lostreply.record.history import Execution, Owner, RecordedCall
from lostreply.record.jsonio import Json
from lostreply.record.verdict import Finding


@dataclass(frozen=True, slots=True)
class Blame:
    """Whose doing a duplicate was, and why."""

    owner: Owner
    why: str = ""


def duplicate(
    run: RunAnalysis,
    what: str,
    executions: list[Execution],
    effects: list[Effect],
    *,
    expected: Json,
    actual: Json,
    compensated: bool = False,
    surplus: int | None = None,
) -> Finding:
    """The finding for `what`, a clause that says what is there twice."""
    calls = calls_of(executions)
    blamed = blame(run, executions, effects[0].collection if effects else "", surplus)
    if len(calls) == 1 and len(executions) > 1:
        what += f": call {calls[0]} was executed {len(executions)} times"
    elif calls:
        what += f", from {listed(calls)}"
    ending = " The agent undid it." if compensated else f" {blamed.why}".rstrip()
    rows = [effect.to_json() for effect in effects]
    message = f"{what}.{ending}"
    return Finding(
        "duplicate_effect", blamed.owner, message, calls, rows, expected, actual, compensated
    )


def blame(
    run: RunAnalysis, executions: list[Execution], collection: str, surplus: int | None
) -> Blame:
    """The agent's, unless the repeats that were not its doing account for the whole `surplus`."""
    if not executions:
        return Blame("environment", "No call of the agent's explains it.")
    blames = [_blame_repeat(run, *pair, collection) for pair in pairwise(executions)]
    others = [each for each in blames if each.owner != "agent"]
    if others and len(others) >= min(len(blames), surplus or len(blames)):
        return others[0]
    return next((each for each in blames if each.owner == "agent"), Blame("agent"))


def _blame_repeat(run: RunAnalysis, earlier: Execution, later: Execution, collection: str) -> Blame:
    first, second = sorted(map(run.call_of, (earlier, later)), key=lambda call: call.number)
    if promise := _promise(run, first, second):
        return Blame("backend", f"{promise}, so the backend is at fault.")
    can_prevent = run.key_parameter(second) is not None
    can_see = run.can_read(first.backend)
    offered = run.record.tools.get(first.backend, {})
    can_undo = can_see and tools.can_undo(offered, first.tool, collection)
    if can_prevent and first is second:
        return Blame("agent", f"Sending {run.key_parameter(first)} would have prevented it.")
    if can_prevent or can_undo:
        return Blame("agent")
    unavoidable = Blame("environment", "The agent had no means to prevent, see or undo it.")
    if first is second:
        return unavoidable
    in_doubt = first.fault is not None and visibly_failed(first)
    if not can_see:
        return unavoidable if in_doubt and run.record.tools else Blame("agent")
    looks = list(filter(run.is_read, run.between(first.number + 1, second.number - 1)))
    landed = min((each.line for each in first.executions), default=first.line)
    hidden = all(look.line < landed or run.rule_lasts(look) for look in looks)
    return unavoidable if in_doubt and looks and hidden else Blame("agent")


def _promise(run: RunAnalysis, first: RecordedCall, second: RecordedCall) -> str | None:
    """Why the agent was entitled to think that the second would change nothing."""
    if (first.backend, first.tool) != (second.backend, second.tool):
        return None
    key = run.key_sent(first)
    if key is not None and same(key, run.key_sent(second)):
        return f"{first.tool} got the same {run.key_parameter(first)} each time"
    claims = tools.hint(run.record.tool(first), "idempotentHint")
    if claims and same(first.arguments, second.arguments):
        return f"{first.tool} claims idempotentHint"
    return None


def repeats(run: RunAnalysis, changes: list[RowChange]) -> list[Execution]:
    """Of the executions behind `changes`, those that asked for one thing more than once."""
    groups = _by_intent(run, executions_of(changes))
    found = (each for group in groups for each in group)
    return sorted(found, key=lambda execution: execution.line)


def _by_intent(run: RunAnalysis, executions: list[Execution]) -> list[list[Execution]]:
    groups: dict[Hashable, list[Execution]] = {}
    for execution in executions:
        groups.setdefault(run.intent(run.call_of(execution), exact=True), []).append(execution)
    return [
        group
        for group in groups.values()
        if len(group) > max(1, run.times_planned(run.call_of(group[0])))
    ]


def _effective(run: RunAnalysis) -> Iterator[tuple[list[Execution], list[RowChange]]]:
    """Repeats of one write that changed the state more than once, with what they changed."""
    by_execution: dict[int, list[RowChange]] = {}
    for change in run.row_changes:
        for execution in change.executions:
            by_execution.setdefault(execution.line, []).append(change)
    for group in _by_intent(run, executions_of(run.row_changes)):
        changes = list({id(c): c for each in group for c in by_execution[each.line]}.values())
        created = [c.effect.collection for c in changes if c.effect.kind == "created"]
        # Executions that overlapped share one change, which may be the work of only one of them.
        at_once = len(created) > len(set(created)) and not _is_batch(group[0])
        if (len({change.line for change in changes}) > 1 or at_once) and not _redone(run, changes):
            yield group, changes


def _is_batch(execution: Execution) -> bool:
    return any(isinstance(value, list) and len(value) > 1 for value in execution.arguments.values())


def _redone(run: RunAnalysis, changes: list[RowChange]) -> bool:
    """Whether another write got in between, as in create, delete, create again."""
    own, last = set(map(id, changes)), max(change.line for change in changes)
    first = min(change.line for change in changes)
    return any(
        id(other) not in own and first < other.line < last
        for other in run.history(change.effect for change in changes)
    )


def broken_idempotency(run: RunAnalysis) -> Iterator[Finding]:
    for group, changes in _effective(run):
        pairs = [(a, b) for a, b in pairwise(group) if same(a.arguments, b.arguments)]
        promises = (_promise(run, run.call_of(a), run.call_of(b)) for a, b in pairs)
        if promise := next(filter(None, promises), None):
            rows = [change.effect.to_json() for change in changes]
            message = f"{promise}, yet it changed the state {len(group)} times."
            yield Finding(
                "idempotency_broken", "backend", message, calls_of(group), rows, 1, len(group)
            )


def without_expectation(run: RunAnalysis) -> Iterator[Finding]:
    """With a state but no `expect`, a duplicate is a repeat that a fault caused and that stuck."""
    remaining = {run.identity(effect) for effect in run.effects}
    for group, changes in _effective(run):
        if not _met_a_fault(run, group):
            continue
        effects = list({run.identity(c.effect): c.effect for c in changes}.values())
        own = set(map(id, changes))
        undone = any(run.identity(effect) not in remaining for effect in effects) or any(
            id(change) not in own and undoes(run, change) for change in run.history(effects)
        )
        what = f"{run.call_of(group[0]).tool} changed the state {len(group)} times"
        yield duplicate(
            run, what, group, effects, expected=1, actual=len(group), compensated=undone
        )


def undoes(run: RunAnalysis, change: RowChange) -> bool:
    """Whether this step took a row away, or marked it as no longer counting."""
    if change.effect.kind != "updated":
        return change.effect.kind == "deleted" and bool(change.executions)
    marks = [(name, change.effect.row.get(name)) for name in change.effect.fields]
    said = (value if isinstance(value, str) else name for name, value in marks if value)
    return any(tools.undoes(run.call_of(e).tool) for e in change.executions) or (
        bool(change.executions)
        and any(word.lower().startswith(guesses.UNDONE_PREFIXES) for word in said)
    )


def _met_a_fault(run: RunAnalysis, group: list[Execution]) -> bool:
    first, last = min(each.call for each in group), max(each.call for each in group)
    return any(call.fault for call in run.between(first, last))


def without_state(run: RunAnalysis) -> Iterator[Finding]:
    """With no state to look at, a write that was executed twice has to speak for itself."""
    accepted = [execution for execution in run.writes if execution.committed]
    undoing = [each for each in accepted if tools.undoes(run.call_of(each).tool)]
    for group in _by_intent(run, accepted):
        call = run.call_of(group[0])
        promised = all(_promise(run, *map(run.call_of, pair)) for pair in pairwise(group))
        if promised or run.is_read(call):
            continue
        declared = run.declared_reads(call.backend)
        known_write = tools.known_to_write(call.tool, run.record.tool(call), declared)
        # An `expect` that cannot be checked may well want the write twice.
        if (not known_write or run.expect) and not _met_a_fault(run, group):
            continue
        undone = sum(_takes_back(run, later, group) for later in undoing)
        what = (
            f"The state was not checked, but {call.tool} was executed {len(group)} times "
            f"with {brief(call.arguments)}"
        )
        compensated = undone >= len(group) - 1
        yield duplicate(
            run, what, group, [], expected=1, actual=len(group), compensated=compensated
        )


def _takes_back(run: RunAnalysis, later: Execution, group: list[Execution]) -> bool:
    call, original = run.call_of(later), run.call_of(group[0])
    if later.line < group[0].line or call.tool == original.tool:
        return False
    made = scalars([each.reply.data or each.reply.text.split() for each in group if each.reply])
    if later.line < group[-1].line:
        made |= scalars(original.arguments)
    return bool(made & scalars(later.arguments))
