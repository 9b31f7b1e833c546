"""The first difference between a run and its replay."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from lostreply.experiments.replay.origin import HASH
from lostreply.grading import state
from lostreply.grading.analysis import RunAnalysis
from lostreply.record.calls import Reply
from lostreply.record.history import Change, Record, RecordedCall
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, loads
from lostreply.record.redaction import PREFIX, map_strings
from lostreply.record.verdict import Verdict

_ABSENT = "(nothing)"
_DIFFER_EACH_RUN = ("run", "seconds", "scenario_hash")
"""In the first release, the hash covered redacted values, whose key is new for each run."""


@dataclass(frozen=True)
class Difference:
    what: str
    path: str
    recorded: Json
    replayed: Json
    call: int | None = None
    part: Literal["run", "verdict"] = "run"


class Comparison:
    def __init__(self, first: Record, again: Record) -> None:
        self._first, self._again = first, again
        self._layout = RunAnalysis(first).layout
        self._hashes: tuple[dict[str, str], dict[str, str]] = ({}, {})

    def of_runs(self) -> Difference | None:
        first, again = self._first, self._again
        if found := self._values("the rules", first.rules, again.rules):
            return found
        if found := self._states("the seeded state", first.initial_state, again.initial_state):
            return found
        ours, theirs = _last_changes(first), _last_changes(again)
        for number in sorted(first.calls.keys() | again.calls.keys()):
            pair = (first.calls.get(number), again.calls.get(number))
            name = f"call {number} ({next(call.tool for call in pair if call)})"
            for (what, old), (_, new) in zip(*map(_views, pair), strict=True):
                if found := self._values(f"{name}, {what}", old, new, number):
                    return found
            if number in ours and number in theirs:
                states = (ours[number].after, theirs[number].after)
                if found := self._states(f"the state after {name}", *states, number):
                    return found
        return self._states("the final state", first.state, again.state)

    def of_verdicts(self, first: Verdict, again: Verdict) -> Difference | None:
        old, new = (_without(each.to_json(), _DIFFER_EACH_RUN) for each in (first, again))
        found = self._values("the verdict", old, new)
        return found and replace(found, part="verdict")

    def _values(
        self, what: str, old: Json, new: Json, call: int | None = None
    ) -> Difference | None:
        found = next(_differences(*self._renumbered(old, new), ""), None)
        return Difference(what, *found, call=call) if found else None

    def _states(
        self, what: str, old: Json, new: Json, call: int | None = None
    ) -> Difference | None:
        """As grading sees them: by key, and without what is ignored."""
        if canonical(old) == canonical(new):
            return None
        for effect in state.diff(*self._renumbered(old, new), self._layout):
            row = effect.collection + (f" {dumps(effect.key).decode()}" if effect.key else "")
            if effect.kind == "updated":
                name = effect.fields[0]
                values = ((effect.before or {}).get(name), effect.row.get(name))
                return Difference(what, f"{row}.{name}", *values, call=call)
            sides: tuple[Json, Json] = (
                (_ABSENT, effect.row) if effect.kind == "created" else (effect.row, _ABSENT)
            )
            return Difference(what, row, *sides, call=call)
        return None

    def _renumbered(self, old: Json, new: Json) -> tuple[Json, Json]:
        """Each run hashes with a key of its own, so only the pattern of equal values compares."""

        def numbered(value: Json, seen: dict[str, str]) -> Json:
            if PREFIX.encode() not in (text := canonical(value)):
                return value
            return map_strings(
                loads(text),
                lambda s: HASH.sub(lambda m: seen.setdefault(m[0], f"{PREFIX}{len(seen) + 1}"), s),
            )

        return numbered(old, self._hashes[0]), numbered(new, self._hashes[1])


def from_stored(stored: JsonObject, graded: Verdict) -> Difference | None:
    """A verdict from an earlier release lacks the fields that came later."""
    fresh = {
        name: value for name, value in loads(dumps(graded.to_json())).items() if name in stored
    }
    found = next(
        _differences(_without(stored, ("version",)), _without(fresh, ("version",)), ""), None
    )
    return Difference("the stored verdict", *found, part="verdict") if found else None


def _without(document: JsonObject, names: tuple[str, ...]) -> JsonObject:
    return {name: value for name, value in document.items() if name not in names}


def _last_changes(record: Record) -> dict[int, Change]:
    """By call, the state after it, where no other write had a share in that."""
    return {change.calls[0]: change for change in record.changes if len(change.calls) == 1}


def _views(call: RecordedCall | None) -> Iterator[tuple[str, Json]]:
    fault, got = (call.fault, call.delivery) if call else (None, None)
    yield "the request", call and {"tool": call.tool, "arguments": call.arguments}
    yield "the fault", fault and {"fault": fault.fault, "rule": fault.rule, **fault.details}
    yield (
        "what the backend did",
        call
        and [
            {**_reply(each.reply), "arguments": each.arguments, "late": each.late}
            for each in call.executions
        ],
    )
    yield (
        "what the agent got",
        got and {"kind": got.kind, **_reply(got.reply), "refused": got.refused},
    )


def _reply(reply: Reply | None) -> JsonObject:
    """`data` repeats part of `result`, and comes first as it shows a difference more closely."""
    if reply is None:
        return {}
    return {
        "data": reply.data,
        "result": reply.result,
        "error": reply.error,
        "status": reply.status,
    }


def _differences(old: Json, new: Json, path: str) -> Iterator[tuple[str, Json, Json]]:
    if canonical(old) == canonical(new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            below = f"{path}.{name}" if path else name
            yield from _differences(old.get(name, _ABSENT), new.get(name, _ABSENT), below)
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            pair = (side[index] if index < len(side) else _ABSENT for side in (old, new))
            yield from _differences(next(pair), next(pair), f"{path}[{index}]")
    else:
        yield path, old, new
