"""Finds the rows that fit a pattern without trying each.

The index only narrows the search: it may offer a row that does not fit, and never leaves out one
that does. What fits is for `values.holds` to say.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from lostreply.grading.values import ANY, CHANGED, WORD, Test, as_number, holds, tolerance
from lostreply.record.jsonio import Json

_FEW = 8
_Path = tuple[str | None, ...]
"""The names that lead to a value. None stands for any item of a list."""


class RowIndex:
    def __init__(self, rows: Sequence[Json]) -> None:
        self.rows = rows
        self._columns: dict[_Path, _Column] = {}
        self._sets: dict[int, tuple[Sequence[int], frozenset[int]]] = {}
        self._fitting: dict[str, tuple[Json, list[int]]] = {}

    def fitting(self, pattern: Json) -> list[int]:
        """The places of the rows that fit, in order. Equal patterns get the same list."""
        # The pattern is kept, as its text holds the addresses of its tests.
        if (text := repr(pattern)) not in self._fitting:
            found = [at for at in self.candidates(pattern) if holds(self.rows[at], pattern)]
            self._fitting[text] = pattern, found
        return self._fitting[text][1]

    def fitting_rows(self, pattern: Json) -> Iterator[Json]:
        return map(self.rows.__getitem__, self.fitting(pattern))

    def tally(self, patterns: Iterable[Json]) -> Iterator[tuple[list[int], int]]:
        """What fits each distinct pattern, and how often that pattern comes."""
        found = list(map(self.fitting, patterns))
        lists = {id(places): places for places in found}
        return ((lists[which], times) for which, times in Counter(map(id, found)).items())

    def candidates(self, pattern: Json) -> Sequence[int]:
        """The places of those that may fit it, or be the `same` as it, in order."""
        limits: list[Sequence[int]] = []
        for limit in self._limits(pattern, ()) if len(self.rows) > _FEW else ():
            if len(limit) <= _FEW:
                return limit
            if len(limit) < len(self.rows):
                limits.append(limit)
        if len(limits) < 2:
            return limits[0] if limits else range(len(self.rows))
        return sorted(frozenset.intersection(*map(self._as_set, sorted(limits, key=len))))

    def _as_set(self, places: Sequence[int]) -> frozenset[int]:
        if id(places) not in self._sets:
            self._sets[id(places)] = places, frozenset(places)
        return self._sets[id(places)][1]

    def _limits(self, pattern: Json, path: _Path) -> Iterator[Sequence[int]]:
        """For each value that the pattern asks for, the rows that have it."""
        if isinstance(pattern, dict):
            for name, item in () if pattern in (ANY, CHANGED) else pattern.items():
                yield from self._limits(item, (*path, name))
        elif isinstance(pattern, list):
            for item in pattern[:_FEW]:
                yield from self._limits(item, (*path, None))
        elif not isinstance(pattern, Test):
            yield self._column(path).having(pattern)
        else:
            if pattern.among is not None and len(pattern.among) <= _FEW:
                yield _union(map(self._column(path).having, pattern.among))
            yield from (self._column(path).by_word.get(word, ()) for word in pattern.words)

    def _column(self, path: _Path) -> _Column:
        if path not in self._columns:
            cells: Iterable[tuple[int, Json]] = enumerate(self.rows)
            for step in path:
                if step is None:
                    cells = [(at, e) for at, v in cells if isinstance(v, list) for e in v]
                else:
                    cells = [(at, v.get(step)) for at, v in cells if isinstance(v, dict)]
            self._columns[path] = _Column(cells)
        return self._columns[path]


class _Column:
    def __init__(self, cells: Iterable[tuple[int, Json]]) -> None:
        self._by_value: dict[Hashable, list[int]] = {}
        self._near: dict[float, Sequence[int]] = {}
        for at, value in cells:
            if not isinstance(value, dict | list):
                places = self._by_value.setdefault(value, [])
                if not places or places[-1] != at:
                    places.append(at)

    def having(self, value: Json) -> Sequence[int]:
        if not isinstance(value, int | float):
            return self._by_value.get(value, ())
        if value != value:
            return _union(at for each, at in self._by_value.items() if each != each)
        if value not in self._near:
            (numbers, places), off = self._numbers, tolerance(value)
            low, high = bisect_left(numbers, value - off), bisect_right(numbers, value + off)
            self._near[value] = _union(places[low:high])
        return self._near[value]

    @cached_property
    def _numbers(self) -> tuple[list[float], list[list[int]]]:
        """In order, each with its rows."""
        found = ((as_number(value), places) for value, places in self._by_value.items())
        pairs = sorted((n, places) for n, places in found if n is not None and n == n)
        return [number for number, _ in pairs], [places for _, places in pairs]

    @cached_property
    def by_word(self) -> dict[str, Sequence[int]]:
        found: dict[str, list[list[int]]] = {}
        for value, places in self._by_value.items():
            for word in set(WORD.findall(value)) if isinstance(value, str) else ():
                found.setdefault(word, []).append(places)
        return {word: _union(places) for word, places in found.items()}


def _union(parts: Iterable[Sequence[int]]) -> Sequence[int]:
    some = [part for part in parts if part]
    return some[0] if len(some) == 1 else sorted(set().union(*some))
