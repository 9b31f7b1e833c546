"""A record as two lanes: what the agent saw, and what really happened."""

from __future__ import annotations

from dataclasses import dataclass, field

from lostreply.faults.registry import FAULTS
from lostreply.grading.state import Effect, Layout
from lostreply.grading.steps import effects_of
from lostreply.grading.values import brief
from lostreply.record.history import Change, Execution, Record, RecordedCall, Turn
from lostreply.record.verdict import Verdict
from lostreply.report.values import Line, Value, lines_of, reply_lines, shown

MOST_CALLS = 200
_MOST_EFFECTS = 8

_NO_REPLY = {
    "silence": "No reply ever came",
    "disconnect": "The connection dropped",
    "session_lost": "Its session was lost",
    "broken_frame": "A broken message",
}
_GUARDED = {
    "repeat": "It repeated another call, and got that one's result.",
    "conflict": "Its key had been used with other arguments.",
    "unknown": "It repeated a call whose outcome is unknown.",
}
_REFUSED = {
    "hidden": "The tool is hidden from the agent",
    "vanished": "The tool had vanished",
    "limit": "The run was at its limit on calls",
    "backend_failed": "The backend was down",
}


@dataclass
class Box:
    """One thing in a lane."""

    tone: str
    """`ok`, `error`, `none` where nothing happened, or `same` where the lanes agree."""
    label: str
    value: Value | None = None
    effects: list[Effect] = field(default_factory=list)
    more_effects: int = 0
    remark: str = ""


@dataclass
class Step:
    kind: str
    """`call`, `late` (a late commit lands), `outside` (a change that no call made), `turn` (the
    user replies) or `gap`."""
    line: int
    call: RecordedCall | None = None
    seconds: float = 0
    arguments: Value | None = None
    seen: Box | None = None
    real: list[Box] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    skipped: int = 0
    turn: Turn | None = None

    @property
    def lands_later(self) -> bool:
        return bool(self.call and any(each.late for each in self.call.executions))


def fault_meaning(name: str) -> str:
    fault = FAULTS.find(name)
    return (fault.__doc__ or "").strip().partition("\n")[0] if fault else ""


def timeline(record: Record, verdict: Verdict | None, layout: Layout) -> list[Step]:
    findings: dict[int, dict[str, None]] = {}
    for finding in verdict.findings if verdict else ():
        for number in finding.calls:
            findings.setdefault(number, {})[finding.kind] = None
    lanes, chosen = _Lanes(record, layout), _chosen(record, list(findings))
    steps: list[Step] = []
    between = [lanes.outside(c) for c in record.changes if c.changed and not c.executions]
    between = between[-MOST_CALLS:]
    between += [Step("turn", turn.line, turn=turn) for turn in record.turns]
    for call in record.calls.values():
        if call.number in chosen:
            steps.append(lanes.call(call, list(findings.get(call.number, ()))))
            between += [lanes.late(call, each) for each in call.executions if each.late]
        elif steps and steps[-1].kind == "gap":
            steps[-1].skipped += 1
        else:
            steps.append(Step("gap", call.line, skipped=1))
    for step in sorted(between, key=lambda each: each.line):
        later = (index for index, each in enumerate(steps) if each.line > step.line)
        steps.insert(next(later, len(steps)), step)
    return steps


def _chosen(record: Record, with_findings: list[int]) -> set[int]:
    """Of a very long run: calls with findings or faults, and then both of its ends."""
    numbers = list(record.calls)
    if len(numbers) <= MOST_CALLS:
        return set(numbers)
    faulted = [number for number, call in record.calls.items() if call.fault]
    part = MOST_CALLS // 4
    return {*with_findings[:part], *faulted[:part], *numbers[:part], *numbers[-part:]}


def _is_stale(call: RecordedCall) -> bool:
    """Whether the answer came from an earlier version of the state."""
    return call.fault is not None and call.fault_has("misleads") and "version" in call.fault.details


class _Lanes:
    def __init__(self, record: Record, layout: Layout) -> None:
        self._record = record
        self._effects = {each.line: found for each, found in effects_of(record.changes, layout)}
        self._changes = {pair: change for change in record.changes for pair in change.executions}

    def call(self, call: RecordedCall, findings: list[str]) -> Step:
        prompt = [each for each in call.executions if not each.late]
        reply = call.delivery and call.delivery.reply
        seen = reply_lines(reply) if reply else None
        # Lines are set against each other only where both sides look like an answer.
        answered = seen if reply and reply.ok else None
        real = [self._executed(call, each, seen, answered) for each in prompt[:_MOST_EFFECTS]]
        first = prompt[0].reply if prompt else None
        truth = reply_lines(first) if call.fault and answered and first and first.ok else None
        return Step(
            "call",
            prompt[0].line if prompt else call.line,
            call,
            self._seconds(call.at),
            shown(lines_of(call.arguments)) if call.arguments else None,
            self._seen(call, seen, truth),
            real or [self._not_run(call)],
            findings,
        )

    def late(self, call: RecordedCall, execution: Execution) -> Step:
        real = [self._executed(call, execution, None, None)]
        return Step("late", execution.line, call, self._seconds(execution.at), real=real)

    def outside(self, change: Change) -> Step:
        box = self._with_effects(Box("none", "The state changed, and no call explains it"), change)
        return Step("outside", change.line, seconds=self._seconds(change.at), real=[box])

    def _seconds(self, at: int) -> float:
        """Since the first call."""
        first = next(iter(self._record.calls.values()), self._record)
        return max(0, at - first.at) / 1e6

    def _seen(self, call: RecordedCall, seen: list[Line] | None, truth: list[Line] | None) -> Box:
        delivery = call.delivery
        remark = "The agent cancelled the call." if call.cancelled_at else ""
        if delivery is None:
            return Box("none", "No reply" if self._record.end else "Waiting", remark=remark)
        payload = call.fault.details.get("payload") if call.fault else None
        planted = payload if isinstance(payload, str) else ""
        value = shown(seen, against=None if planted else truth, payload=planted) if seen else None
        if delivery.kind != "reply" or delivery.reply is None:
            return Box("error", _NO_REPLY.get(delivery.kind, "No reply"), value, remark=remark)
        if not delivery.reply.ok:
            return Box("error", "An error", value, remark=remark)
        stale = _is_stale(call)
        label = "A stale answer" if stale else "Success" if call.write else "An answer"
        return Box(
            "ok", f"{label}, with a planted payload" if planted else label, value, [], 0, remark
        )

    def _not_run(self, call: RecordedCall) -> Box:
        if call.guarded and not call.executions:
            return Box(
                "none",
                "The guard kept it from the backend",
                remark=_GUARDED.get(call.guarded[0], ""),
            )
        if call.executions or call.deferred:
            return Box("none", "Held back: the backend has not run it yet")
        if call.delivery is None and self._record.end is None:
            return Box("none", "Not sent yet")
        refused = _REFUSED.get((call.delivery and call.delivery.refused) or "")
        return Box("none", "The backend never ran it", remark=f"{refused}." if refused else "")

    def _executed(
        self,
        call: RecordedCall,
        execution: Execution,
        seen: list[Line] | None,
        answered: list[Line] | None,
    ) -> Box:
        count = len(call.executions)
        ran = f"Execution {execution.number} of {count}" if count > 1 else "It ran and"
        if execution.reply is None:
            box = Box("none", "Sent, and what it did is unknown", remark=execution.failure or "")
        elif (lines := reply_lines(execution.reply)) == seen and count == 1:
            box = Box("same", "The same")
        elif not execution.reply.ok:
            box = Box("error", f"{ran} failed", shown(lines))
        else:
            stale = _is_stale(call)
            label = "The fresh answer" if stale else f"{ran} succeeded"
            if not call.write and not stale:
                label = "The real answer"
            planted = call.fault and "payload" in call.fault.details
            box = Box("ok", label, shown(lines, against=None if planted else answered))
        if execution.arguments != call.arguments:
            box.remark = f"It was sent other arguments: {brief(execution.arguments)}"
        if change := self._changes.get((call.number, execution.number)):
            if len(change.executions) > 1:
                calls = ", ".join(map(str, change.calls))
                box.remark += f" Overlapping writes (call {calls}) share this change."
            elif not change.changed and box.tone != "error":
                box.remark += " The state did not change."
            if (call.number, execution.number) == max(change.executions):
                self._with_effects(box, change)
        return box

    def _with_effects(self, box: Box, change: Change) -> Box:
        effects = self._effects[change.line]
        box.effects = effects[:_MOST_EFFECTS]
        box.more_effects = len(effects) - len(box.effects)
        return box
