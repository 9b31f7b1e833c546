"""Effects that happened twice, or may have."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import pairwise

from lostreply.grading import tools, undoing
from lostreply.grading.analysis import (
    RunAnalysis,
    calls_of,
    committed,
    executions_of,
    only_added_to,
    visibly_failed,
)
from lostreply.grading.attribution import RowChange
from lostreply.grading.blame import Blame, blame, promise
from lostreply.grading.state import Effect
from lostreply.grading.undoing import Undone
from lostreply.grading.values import brief, listed, same
from lostreply.record import guesses
from lostreply.record.history import Execution, RecordedCall
from lostreply.record.jsonio import Json
from lostreply.record.verdict import Finding, Reason

_MAYBE_UNDONE = Blame(
    "environment",
    "A later call may have undone it. If so, say what that tool `undoes` under `backend.tools`.",
)


def duplicate(
    run: RunAnalysis,
    what: str,
    executions: list[Execution],
    effects: list[Effect],
    *,
    expected: Json,
    actual: Json,
    undone: Undone = "no",
    surplus: int | None = None,
) -> Finding:
    """The finding for `what`, a clause that says what is there twice."""
    calls, compensated = calls_of(executions), undone == "yes"
    blamed = _MAYBE_UNDONE if undone == "unknown" else blame(run, executions, surplus)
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
    for group in _by_intent(run, executions_of(run.row_changes)):
        lines = {each.line for each in group}
        made = {id(change): change for each in group for change in run.made_by(each)}
        # A change that another overlapping call could have made proves nothing about these.
        changes = [c for c in made.values() if all(each.line in lines for each in c.executions)]
        changes.sort(key=lambda change: change.line)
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
        promises = (promise(run, run.call_of(a), run.call_of(b)) for a, b in pairs)
        if promised := next(filter(None, promises), None):
            rows = [change.effect.to_json() for change in changes]
            message = f"{promised}, yet it changed the state {len(group)} times."
            yield Finding(
                "idempotency_broken", "backend", message, calls_of(group), rows, 1, len(group)
            )


def without_expectation(run: RunAnalysis) -> Iterator[Finding]:
    """With a state but no `expect`, a duplicate is a repeat that a fault caused and that stuck."""
    for group, changes in _effective(run):
        calls = calls_of(group)
        if not any(call.fault for call in run.between(calls[0], calls[-1])):
            continue
        effects = list({run.identity(c.effect): c.effect for c in changes}.values())
        undone = undoing.of_repeats(run, group, changes)
        what = f"{run.call_of(group[0]).tool} changed the state {len(group)} times"
        yield duplicate(run, what, group, effects, expected=1, actual=len(group), undone=undone)


def without_state(run: RunAnalysis) -> Iterator[Finding]:
    """With no state to look at, a known write that was executed twice has to speak for itself."""
    unseen = undoing.Unseen(run)
    for group in _executed_again(run):
        if _is_certain(run, group):
            call = run.call_of(group[0])
            what = (
                f"The state was not checked, but {call.tool} was executed {len(group)} times "
                f"with {brief(call.arguments)}"
            )
            undone = unseen.undone(group)
            yield duplicate(run, what, group, [], expected=1, actual=len(group), undone=undone)


def _executed_again(run: RunAnalysis) -> Iterator[list[Execution]]:
    for group in _by_intent(run, [execution for execution in run.writes if execution.committed]):
        promised = all(promise(run, *map(run.call_of, pair)) for pair in pairwise(group))
        if not promised and not run.is_read(run.call_of(group[0])):
            yield group


def _is_certain(run: RunAnalysis, group: list[Execution]) -> bool:
    call = run.call_of(group[0])
    if not run.is_write(call):
        return False
    # `readOnlyHint: false` says only that some calls write, and an `expect` may want it twice.
    each_call_writes = run.facts(call).sources.get("reads") == "scenario"
    return _follows_doubt(run, group) or (each_call_writes and not run.expect)


def _follows_doubt(run: RunAnalysis, group: list[Execution]) -> bool:
    return any(
        a.call == b.call or _in_doubt(run, run.call_of(a), b.call)
        for a, b in pairwise(sorted(group, key=lambda each: each.call))
    )


def _in_doubt(run: RunAnalysis, write: RecordedCall, before: int) -> bool:
    """Whether its reply, or a read's before that call, gave cause to think it had not landed."""
    if visibly_failed(write) or write.fault_has("misleads", "delays"):
        return True
    faulted = (call for call in run.between(write.number + 1, before - 1) if call.fault)
    return any(run.is_read(call) and not only_added_to(call) for call in faulted)


def unsettled(run: RunAnalysis, findings: list[Finding]) -> Iterator[Reason]:
    """Repeats that may be duplicates, where no `expect` and state can tell."""
    if run.state_usable and run.expect is not None:
        return
    reported = [set(each.calls) for each in findings if each.kind == "duplicate_effect"]
    suspects = _resent(run) if run.state_usable else _resent_unseen(run)
    for calls in suspects:
        if not any(set(calls) <= each for each in reported):
            call = run.record.calls[calls[0]]
            message = f"{call.tool} may have taken effect twice, in {listed(calls)}."
            remedy = "Add `expect`, to say which rows there should be."
            if not run.state_usable:
                remedy = "Add a `state` probe and `expect`."
                if not run.is_write(call):
                    line = tools.declaration(call.tool, "reads", True)
                    remedy += f" If it only reads, add {line}."
            yield Reason("possible_duplicate", "environment", message, remedy)
            return


def _resent(run: RunAnalysis) -> Iterator[list[int]]:
    """A write in doubt that stuck, and a later one of any wording that did the like and stuck."""
    remaining = {run.identity(effect) for effect in run.effects}
    alike: dict[Hashable, set[int]] = {}
    for change in run.row_changes:
        effect = change.effect
        if effect.kind != "deleted" and run.identity(effect) in remaining:
            where = effect.collection if effect.kind == "created" else run.identity(effect)
            for field in effect.fields or ("",):
                alike.setdefault((where, field), set()).update(calls_of(change.executions))
    for calls in alike.values():
        yield from _after_doubt(run, sorted(calls))


def _resent_unseen(run: RunAnalysis) -> Iterator[list[int]]:
    for group in _executed_again(run):
        call = run.call_of(group[0])
        likely = run.is_write(call) or guesses.sounds_like_a_write(call.tool)
        if likely or _follows_doubt(run, group):
            yield calls_of(group)
    by_tool: dict[Hashable, list[int]] = {}
    for call in run.calls:
        if committed(call) and not run.is_read(call):
            by_tool.setdefault((call.backend, call.tool), []).append(call.number)
    for calls in by_tool.values():
        yield from _after_doubt(run, calls)


def _after_doubt(run: RunAnalysis, numbers: list[int]) -> Iterator[list[int]]:
    """Each of these calls that was in doubt, with the next, unless that is known to be safe."""
    for first, second in pairwise(run.record.calls[number] for number in numbers):
        planned = run.times_planned(second) > (run.intent(first) == run.intent(second))
        safe = planned or promise(run, first, second) or run.undoes(second, first)
        if not safe and _in_doubt(run, first, second.number):
            yield [first.number, second.number]
