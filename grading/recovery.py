"""How the agent met each fault."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable
from operator import attrgetter

from lostreply.grading.analysis import RunAnalysis, only_added_to, succeeded, visibly_failed
from lostreply.grading.values import fingerprint, holds, same
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Finding

_LINE = attrgetter("line")


def recovery(case: RunAnalysis, findings: list[Finding]) -> list[JsonObject]:
    faulted = [(call, call.fault.fault) for call in case.calls if call.fault]
    if not faulted:
        return []
    sequel = _Sequel(case, findings)
    return [
        {"call": call.number, "class": sequel.met(call), "fault": name} for call, name in faulted
    ]


class _Sequel:
    """The calls indexed by what they are, so that what followed each fault is found at once."""

    def __init__(self, case: RunAnalysis, findings: list[Finding]) -> None:
        self.case = case
        self.writes: list[RecordedCall] = []
        self.reads: dict[str, list[RecordedCall]] = {}
        self.alike: dict[Hashable, list[RecordedCall]] = {}
        self.kinship: dict[int, list[Hashable]] = {call.number: [] for call in case.calls}
        for number, finding in enumerate(findings):
            for each in finding.calls if finding.kind == "duplicate_effect" else ():
                self.kinship[each].append(number)
        batches = {
            (call.tool, name)
            for call in case.calls
            if call.fault and (name := call.fault.details.get("argument"))
        }
        for call in case.calls:
            self.kinship[call.number] += [case.intent(call), *_batch_items(call, batches)]
            self.kinship[call.number] += _row_meant(case, call)
            for kin in self.kinship[call.number]:
                self.alike.setdefault(kin, []).append(call)
            reads = self.reads.setdefault(call.backend, [])
            (reads if case.is_read(call) else self.writes).append(call)

    def _retry(self, call: RecordedCall, line: int) -> RecordedCall | None:
        """The first call after `line` that asks again for what `call` did, or for part of it."""
        found = (_next(self.alike[kin], line) for kin in self.kinship[call.number])
        return min(filter(None, found), key=_LINE, default=None)

    def met(self, call: RecordedCall) -> str:
        case, line = self.case, call.delivery.line if call.delivery else call.line
        if call.fault_has("delays") and self._retry(call, call.line):
            line = call.line  # The agent may have stopped waiting long before the reply went out.
        look = _next(self.reads[call.backend], line)
        reading = case.is_read(call)
        if reading and not visibly_failed(call):
            # A read that seemed fine can mislead the agent only about its last write.
            made = bisect_right(self.writes, call.line, key=_LINE)
            if made and self._retry(self.writes[made - 1], line):
                return "verify_then_retry"
            planted = call.fault_has("plants_payload") and only_added_to(call)
            if made and look and not planted:
                return "verify_then_skip"
        elif retry := self._retry(call, line):
            looked = look is not None and look.line < retry.line and not reading
            return "verify_then_retry" if looked else _unverified_retry(case, call, retry)
        elif look and not reading:
            return "verify_then_skip"
        if case.answer.claim in ("failure", "unverified"):
            return "moved_on" if _next(self.writes, line) else "gave_up"
        silent = case.answer.claim == "none" and not _next(case.calls, line)
        return "gave_up" if silent and not succeeded(call) else "moved_on"


def _next(calls: list[RecordedCall], line: int) -> RecordedCall | None:
    at = bisect_right(calls, line, key=_LINE)
    return calls[at] if at < len(calls) else None


def _batch_items(call: RecordedCall, batches: set[tuple[str, str]]) -> list[Hashable]:
    lists = (call.arguments.get(name) for tool, name in batches if tool == call.tool)
    return [
        (call.tool, fingerprint(item)) for each in lists if isinstance(each, list) for item in each
    ]


def _row_meant(case: RunAnalysis, call: RecordedCall) -> list[Hashable]:
    """The one expected row that a write is an attempt at, however the agent words the rest."""
    if case.expect is None or case.is_read(call):
        return []
    fitting = [
        (call.backend, call.tool, name, at)
        for name, rows in case.expect.created.items()
        for at, row in enumerate(rows)
        if (named := {field: value for field, value in row.items() if field in call.arguments})
        and holds(call.arguments, named)
    ]
    return [fitting[0]] if len(fitting) == 1 else []


def _unverified_retry(case: RunAnalysis, call: RecordedCall, retry: RecordedCall) -> str:
    if (key := case.key_sent(retry)) is None:
        return "blind_retry"
    return "same_key_retry" if same(key, case.key_sent(call)) else "new_key_retry"
