"""Whose doing a duplicate was. To send a write again is the agent's own act, unless excused."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from lostreply.grading import tools
from lostreply.grading.analysis import RunAnalysis, succeeded, visibly_failed
from lostreply.grading.values import same
from lostreply.record.history import Execution, Owner, RecordedCall


@dataclass(frozen=True, slots=True)
class Blame:
    """Whose doing a duplicate was, and why."""

    owner: Owner
    why: str = ""


def blame(run: RunAnalysis, executions: list[Execution], surplus: int | None) -> Blame:
    """The agent's, unless the repeats that were not its doing account for the whole `surplus`."""
    if not executions:
        return Blame("environment", "No call of the agent's explains it.")
    # The executions of one call stay together, whatever was sent between them.
    ordered = sorted(executions, key=lambda each: (each.call, each.number))
    blames = [_of_repeat(run, *pair) for pair in pairwise(ordered)]
    others = [each for each in blames if each.owner != "agent"]
    if others and len(others) >= min(len(blames), surplus or len(blames)):
        return others[0]
    return next((each for each in blames if each.owner == "agent"), Blame("agent"))


def promise(run: RunAnalysis, first: RecordedCall, second: RecordedCall) -> str | None:
    """Why the agent was entitled to think that the second would change nothing."""
    if (first.backend, first.tool) != (second.backend, second.tool):
        return None
    key = run.key_sent(first)
    if key is not None and same(key, run.key_sent(second)):
        return f"{first.tool} got the same {run.key_parameter(first)} each time"
    if run.facts(first).idempotent and same(first.arguments, second.arguments):
        return f"{first.tool} claims idempotentHint"
    return None


def _of_repeat(run: RunAnalysis, earlier: Execution, later: Execution) -> Blame:
    first, second = run.call_of(earlier), run.call_of(later)
    unlike = run.intent(first) != run.intent(second)
    if unlike and (other := next(filter(run.may_be_a_bystander, (earlier, later)), None)):
        return Blame("environment", f"Call {other.call} may have only read, while others wrote.")
    if promised := promise(run, first, second):
        return Blame("backend", f"{promised}, so the backend is at fault.")
    if key := _undeclared_key(run, first, second):
        line = tools.declaration(first.tool, "key", key)
        return Blame(
            "environment", f"It got the same {key} each time. If that is its key, add {line}."
        )
    if key := run.key_parameter(second):
        return Blame("agent", f"Sending {key} would have prevented it." * (first is second))
    if run.can_undo(first) and run.can_read(first.backend):
        return Blame("agent")
    if first is second:
        why = "The agent had no known means to prevent, see or undo it."
        if key := run.guessed_key(first):
            why += f" If {key} is one, add {tools.declaration(first.tool, 'key', key)}."
        return Blame("environment", why)
    if visibly_failed(first) and _looked_in_vain(run, earlier, second):
        return Blame("environment", "The agent looked first, and the write was not to be seen.")
    return Blame("agent")


def _undeclared_key(run: RunAnalysis, first: RecordedCall, second: RecordedCall) -> str | None:
    """An argument that both sent alike, and that only its name shows to be a key."""
    name = run.guessed_key(first)
    if name is None or (first.backend, first.tool) != (second.backend, second.tool):
        return None
    sent = first.arguments.get(name)
    return name if sent not in (None, "") and same(sent, second.arguments.get(name)) else None


def _looked_in_vain(run: RunAnalysis, write: Execution, retry: RecordedCall) -> bool:
    """Whether the agent got an answer to a read before it retried, and none could show `write`."""
    looks = [
        call
        for call in run.between(write.call + 1, retry.number - 1)
        if call.backend == retry.backend and run.is_read(call) and succeeded(call)
    ]
    return bool(looks) and all(
        _came_before(run, look, write) or (look.fault_has("misleads") and run.rule_lasts(look))
        for look in looks
    )


def _came_before(run: RunAnalysis, look: RecordedCall, write: Execution) -> bool:
    """Whether the write had not been answered yet, or was queued and showed only after the look."""
    if write.finished_line is None or look.line < write.finished_line:
        return True
    taken = run.captured_at.get((write.call, write.number))
    if taken is None or taken > look.line:
        return False
    return all(change.line > look.line for change in run.made_by(write))
