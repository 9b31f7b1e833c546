"""Recovery classes: what the agent did after each fault."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable
from operator import attrgetter

from lostreply.grading.analysis import RunAnalysis, only_added_to, succeeded, visibly_failed
from lostreply.grading.row_index import RowIndex
from lostreply.grading.values import fingerprint, same
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Finding

_LINE = attrgetter("line")


def recovery(run: RunAnalysis, findings: list[Finding]) -> list[JsonObject]:
    faulted = [(call, call.fault.fault) for call in run.calls if call.fault]
    if not faulted:
        return []
    index = _CallIndex(run, findings)
    return [
        {"call": call.number, "class": index.met(call), "fault": name} for call, name in faulted
    ]


class _CallIndex:
    """The calls indexed by what they are, so that what followed each fault is found at once."""

    def __init__(self, run: RunAnalysis, findings: list[Finding]) -> None:
        self.run = run
        self.writes: list[RecordedCall] = []
        self.reads: dict[str, list[RecordedCall]] = {}
        self.alike: dict[Hashable, list[RecordedCall]] = {}
        self.requests_of: dict[int, list[Hashable]] = {call.number: [] for call in run.calls}
        for number, finding in enumerate(findings):
            for each in finding.calls if finding.kind == "duplicate_effect" else ():
                self.requests_of[each].append(number)
        batches = {
            (call.tool, name)
            for call in run.calls
            if call.fault and (name := call.fault.details.get("argument"))
        }
        meant = _rows_meant(run)
        for call in run.calls:
            self.requests_of[call.number] += [run.intent(call), *_batch_items(call, batches)]
            self.requests_of[call.number] += meant.get(call.number, ())
            for request in self.requests_of[call.number]:
                self.alike.setdefault(request, []).append(call)
            reads = self.reads.setdefault(call.backend, [])
            (reads if run.is_read(call) else self.writes).append(call)

    def _retry(self, call: RecordedCall, line: int) -> RecordedCall | None:
        """The first call after `line` that asks again for what `call` did, or for part of it."""
        found = (_next(self.alike[request], line) for request in self.requests_of[call.number])
        return min(filter(None, found), key=_LINE, default=None)

    def met(self, call: RecordedCall) -> str:
        run, line = self.run, call.delivery.line if call.delivery else call.line
        if call.fault_has("delays") and self._retry(call, call.line):
            line = call.line  # The agent may have stopped waiting long before the reply went out.
        look = _next(self.reads[call.backend], line)
        reading = run.is_read(call)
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
            return "verify_then_retry" if looked else _unverified_retry(run, call, retry)
        elif look and not reading:
            return "verify_then_skip"
        if run.answer.claim in ("failure", "unverified"):
            return "moved_on" if _next(self.writes, line) else "gave_up"
        silent = run.answer.claim == "none" and not _next(run.calls, line)
        return "gave_up" if silent and not succeeded(call) else "moved_on"


def _next(calls: list[RecordedCall], line: int) -> RecordedCall | None:
    at = bisect_right(calls, line, key=_LINE)
    return calls[at] if at < len(calls) else None


def _batch_items(call: RecordedCall, batches: set[tuple[str, str]]) -> list[Hashable]:
    lists = (call.arguments.get(name) for tool, name in batches if tool == call.tool)
    return [
        (call.tool, fingerprint(item)) for each in lists if isinstance(each, list) for item in each
    ]


def _rows_meant(run: RunAnalysis) -> dict[int, list[Hashable]]:
    """By call, the one expected row that a write is an attempt at, however it words the rest."""
    created = run.expect.created if run.expect else {}
    rows = {(name, at): row for name, some in created.items() for at, row in enumerate(some)}
    fields = {field for row in rows.values() for field in row}
    by_fields: dict[frozenset[str], list[RecordedCall]] = {}
    for call in run.calls:
        if (sent := frozenset(call.arguments.keys() & fields)) and not run.is_read(call):
            by_fields.setdefault(sent, []).append(call)
    meant: dict[int, list[Hashable]] = {}
    for sent, calls in by_fields.items():
        index, tried = RowIndex([call.arguments for call in calls]), Counter[int]()
        for place, row in rows.items():
            if named := {field: value for field, value in row.items() if field in sent}:
                tried[id(fitting := index.fitting(named))] += 1
                # A second row is enough to show that a call fits several.
                for call in (calls[at] for at in (fitting if tried[id(fitting)] <= 2 else ())):
                    meant.setdefault(call.number, []).append((call.backend, call.tool, *place))
    return {number: fitting for number, fitting in meant.items() if len(fitting) == 1}


def _unverified_retry(run: RunAnalysis, call: RecordedCall, retry: RecordedCall) -> str:
    if (key := run.key_sent(retry)) is None:
        return "blind_retry"
    return "same_key_retry" if same(key, run.key_sent(call)) else "new_key_retry"
