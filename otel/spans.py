"""A record's events, folded into spans. Live export and `export` both come through here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

from lostreply.otel import names
from lostreply.otel.calls import Calls
from lostreply.otel.ids import Ids
from lostreply.otel.model import Span, SpanEvent, content, short
from lostreply.record.changes import Edit, applied
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.reader import StoredEvent
from lostreply.record.verdict import Verdict

_LISTED = 100
_SCORES = {"pass": 1.0, "fail": 0.0}


class Trace:
    """One run. `add` returns the spans that an event ends, so whoever wrote it can send them."""

    def __init__(self, header: StoredEvent, *, with_content: bool = False) -> None:
        self.ids = Ids(header)
        self.ended: StoredEvent | None = None
        self._header = header
        self._run = short(header["run"])
        self._scenario = short(header["scenario"].get("id") or "")
        self._with_content = with_content
        self.calls = Calls(self.ids, self._run, with_content=with_content)
        self._last_at: int = header["at"]
        self._requests = 0
        self._problems: list[SpanEvent] = []
        self._state: list[Json] = []
        self._changes = 0
        self._turns = 0

    def add(self, event: StoredEvent) -> list[Span]:
        kind = event["event"]
        if self.ended:
            return []
        self._last_at = max(self._last_at, event.get("at", 0))
        if "call" in event:
            self._requests += kind == "request"
            return self.calls.add(event)
        if kind == "state":
            return self._add_state(event)
        if kind == "turn":
            return [self._turn(event)]
        if kind == "problem" and len(self._problems) < _LISTED:
            about = self._blame(event["kind"], event["owner"], event["message"])
            self._problems.append(SpanEvent(names.PROBLEM, event["at"], about))
        elif kind == "end":
            self.ended = event
            return self.close(event["reason"])
        return []

    def close(self, reason: str) -> list[Span]:
        """The run's own span, and those of whatever never finished."""
        header = self._header
        labels = header.get("labels", {})
        attributes = {
            **self._identity(),
            names.SEED: str(header.get("seed", 0)),
            names.CONTROL: header.get("control", False),
            names.CALLS: self._requests,
            names.END: short(reason),
            **{names.LABEL + key: short(each) for key, each in labels.items() if each is not None},
        }
        name = f"{names.RUN_SPAN} {self._scenario}".strip()
        root = Span(name, self.ids.root, None, header["at"], self._last_at, attributes)
        root.events = self._problems
        return [*self.calls.close(self._last_at), root]

    def verdict(self, verdict: Verdict, at: int) -> Span:
        """A span of its own, as the process that grades a run need not be the one that ended it."""
        blamed = [(each.kind, each.owner, each.message) for each in verdict.findings][:_LISTED]
        reasons = [(each.kind, each.owner, each.message) for each in verdict.reasons]
        kinds = list(dict.fromkeys(short(kind) for kind, _, _ in blamed + reasons))
        result: JsonObject = {
            names.EVALUATION_NAME: self._scenario or names.SERVICE,
            names.SCORE_LABEL: verdict.outcome,
        }
        if verdict.outcome in _SCORES:
            result[names.SCORE_VALUE] = _SCORES[verdict.outcome]
        if kinds:
            result[names.EXPLANATION] = ", ".join(kinds)
        attributes: JsonObject = {names.OUTCOME: verdict.outcome, names.CLAIM: verdict.claim}
        if verdict.state_ok is not None:
            attributes[names.STATE_OK] = verdict.state_ok
        if blamed:
            attributes[names.FINDINGS] = sorted({short(kind) for kind, _, _ in blamed})
        span = self._instant(f"{names.VERDICT_SPAN} {verdict.outcome}", "verdict", at, attributes)
        span.error = (", ".join(kinds) or "fail") if verdict.outcome == "fail" else None
        span.events = [
            SpanEvent(names.EVALUATION, at, result),
            *(SpanEvent(names.FINDING, at, self._blame(*each)) for each in blamed),
        ]
        return span

    def _identity(self) -> JsonObject:
        return {names.RUN: self._run} | ({names.SCENARIO: self._scenario} if self._scenario else {})

    def _blame(self, kind: str, owner: str, message: str) -> JsonObject:
        """A message may quote arguments, results or rows."""
        quoted = {names.MESSAGE: content(message)} if self._with_content else {}
        return {names.KIND: short(kind), names.OWNER: owner} | quoted

    def _instant(self, name: str, key: str, at: int, attributes: JsonObject) -> Span:
        return Span(name, self.ids.of(key), self.ids.root, at, at, self._identity() | attributes)

    def _turn(self, event: StoredEvent) -> Span:
        self._turns += 1
        attributes: JsonObject = {names.TURN: self._turns}
        if self._with_content:
            attributes[names.ANSWER] = content(event["answer"])
            attributes[names.REPLY] = content(event["reply"])
        return self._instant(names.TURN_SPAN, f"turn{self._turns}", event["at"], attributes)

    def _add_state(self, event: StoredEvent) -> list[Span]:
        if event["phase"] == "initial":
            self._state = [event["state"]]
            return []
        spans = []
        if event["edits"]:
            self._changes += 1
            spans.append(self._change(event))
            self._state = [applied(state, event["edits"]) for state in self._state]
        if event["phase"] == "final" and self._state:
            rows = list(islice(_row_counts(self._state[0], ()), _LISTED))
            summary = {names.ROWS: rows, names.CHANGES: self._changes}
            spans.append(self._instant(names.FINAL_SPAN, "final", event["at"], summary))
        return spans

    def _change(self, event: StoredEvent) -> Span:
        edits = event["edits"]
        attributes = _summary(edits) | ({names.EDITS: content(edits)} if self._with_content else {})
        span = self._instant(names.CHANGE_SPAN, f"change{self._changes}", event["at"], attributes)
        causes = [self.ids.of(call, number) for call, number in event.get("executions", ())]
        if len(causes) == 1:
            span.parent = causes[0]
        else:
            span.links = causes[:_LISTED]
        return span


def _summary(edits: list[Edit]) -> JsonObject:
    counts = Counter({names.ADDED: 0, names.REMOVED: 0, names.EDITED: 0})
    collections = set()
    for action, path, *rest in edits:
        keys = list(takewhile(lambda step: isinstance(step, str), path))
        if action == "splice":
            counts[names.REMOVED] += rest[1] - rest[0]
            counts[names.ADDED] += len(rest[2])
        else:
            counts[names.EDITED] += 1
        # Where no list is reached, deeper keys are more likely data than names.
        in_list = action == "splice" or len(keys) < len(path)
        collections.add(short(".".join(keys if in_list else keys[:1]) or "@"))
    return {names.COLLECTIONS: sorted(collections)[:_LISTED], **counts}


def _row_counts(value: Json, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, list):
        yield f"{short('.'.join(path) or '@')}={len(value)}"
    elif isinstance(value, dict) and len(path) < 3:
        for key, item in value.items():
            yield from _row_counts(item, (*path, key))
