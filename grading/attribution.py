"""Which executions made each change to a row.

A probe takes time, so a write that ran beside it may show in that state or in the next. An
execution could have made any change from when it was sent to the last state that names it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from lostreply.grading.state import Effect, Layout
from lostreply.grading.steps import effects_of
from lostreply.grading.values import fingerprint, scalars
from lostreply.record.history import Execution, Record
from lostreply.record.jsonio import Json

_WORD = re.compile(r"\w+(?:[-.@]\w+)*")


@dataclass(frozen=True, slots=True, eq=False)
class RowChange:
    """One effect of one change, and the executions that could have made it."""

    effect: Effect
    executions: list[Execution]
    line: int


def captured_at(record: Record) -> dict[tuple[int, int], int]:
    """By call and execution, the line of the state that is sure to show what it did."""
    return {pair: change.line for change in record.changes for pair in change.executions}


def row_changes(record: Record, layout: Layout, writes: list[Execution]) -> Iterator[RowChange]:
    """What the run changed, step by step. `writes` is all that may have written, in order."""
    captured, credit = captured_at(record), _Credit(record)
    unsent, pool = writes[::-1], list[Execution]()
    idle: dict[int, Execution] = {}
    for change, effects in effects_of(record.changes, layout):
        while unsent and unsent[-1].line < change.line:
            pool.append(unsent.pop())
            idle[pool[-1].line] = pool[-1]
        pool = [each for each in pool if captured.get((each.call, each.number), 0) >= change.line]
        if not effects:
            credit.changed_nothing(pool)
            continue
        # A backend may apply a write after its reply, or a probe may have failed just then.
        causes = credit.among(pool, effects) if pool else _afterwards(idle.values(), effects)
        for effect, executions in zip(effects, causes, strict=True):
            yield RowChange(effect, executions, change.line)
            for each in executions:
                idle.pop(each.line, None)


def words(value: Json) -> set[str]:
    """The values that may stand inside a longer text of `value`, such as a query."""
    return {word for each in scalars(value) for word in _WORD.findall(str(each))}


def _accepted(pool: Iterable[Execution]) -> list[Execution]:
    return [each for each in pool if each.reply is None or each.committed]


def _afterwards(idle: Iterable[Execution], effects: list[Effect]) -> Iterator[list[Execution]]:
    """With no write under way, only one that shares a value with the row can have made it."""
    sent = [(each, scalars(each.arguments)) for each in _accepted(idle)]
    for effect in effects:
        row = scalars(effect.row)
        best = max((len(row & values) for _, values in sent), default=0)
        yield [each for each, values in sent if best and len(row & values) == best]


@dataclass(frozen=True, slots=True)
class _Values:
    """What ties a call to a row, the strongest tie first."""

    named: set[Hashable]
    whole: set[Hashable]
    words: set[str]

    @classmethod
    def of(cls, fields: dict[str, Json]) -> _Values:
        named: set[Hashable] = {(name, fingerprint(value)) for name, value in fields.items()}
        return cls(named, scalars(fields), words(fields))

    def shared(self, other: _Values) -> tuple[int, ...]:
        return (
            len(self.named & other.named),
            len(self.whole & other.whole),
            len(self.words & other.words),
        )


class _Credit:
    """Tells overlapping executions apart, by what each asked for and what it is known to do."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._sent: dict[int, _Values] = {}
        self._made: Counter[tuple[int, str, str]] = Counter()
        self._quiet: set[Hashable] = set()

    def changed_nothing(self, pool: list[Execution]) -> None:
        if len(pool) == 1 and pool[0].line not in self._sent and pool[0].committed:
            self._quiet.add(self._request(pool[0]))

    def among(self, pool: list[Execution], effects: list[Effect]) -> list[list[Execution]]:
        pool = _accepted(pool) or pool
        for each in pool:
            if each.line not in self._sent:
                self._sent[each.line] = _Values.of(each.arguments)
        closest = [self._closest(pool, each) if pool[1:] else pool for each in effects]
        for effect, causes in zip(effects, closest, strict=True):
            if len(causes) == 1:
                self._made[causes[0].line, effect.collection, effect.kind] += 1
        return [self._untied(*each) for each in zip(closest, effects, strict=True)]

    def _closest(self, pool: list[Execution], effect: Effect) -> list[Execution]:
        row = effect.row
        if effect.kind == "updated":
            row = {name: row.get(name) for name in effect.fields} | (effect.key or {})
        elif effect.kind == "deleted":
            row = effect.key or row
        values = _Values.of(row)
        shared = [values.shared(self._sent[each.line]) for each in pool]
        best = max(shared)
        return [each for each, count in zip(pool, shared, strict=True) if count == best]

    def _untied(self, tied: list[Execution], effect: Effect) -> list[Execution]:
        """Without those that are known to read, or whose own row is another."""
        if len(tied) < 2:
            return tied
        tied = [each for each in tied if self._request(each) not in self._quiet] or tied
        about = (effect.collection, effect.kind)
        return [each for each in tied if not self._made[each.line, *about]] or tied

    def _request(self, execution: Execution) -> Hashable:
        call = self._record.calls[execution.call]
        return call.backend, call.tool, fingerprint(execution.arguments)
