"""One run's states: which collections they have, how rows are told apart, and what changed."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lostreply.grading import row_keys, state, tables
from lostreply.grading.row_index import RowIndex
from lostreply.grading.state import Effect, Layout
from lostreply.grading.steps import effects_of
from lostreply.grading.values import fingerprint, is_rows
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.document import from_document, parse_expect
from lostreply.scenario.model import Expect, Scenario


class StateAnalysis:
    """What can be worked out from a record without looking at its calls."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.scenario = from_document(record.scenario, folder=Path())
        self._initial_indexes: dict[str, RowIndex] = {}

    @cached_property
    def expect(self) -> Expect | None:
        if self.record.expectation is not None:
            return parse_expect(self.record.expectation)
        return self.scenario.expect if isinstance(self.scenario.expect, Expect) else None

    @cached_property
    def _ends(self) -> list[Json]:
        return [self.record.initial_state, self.record.state]

    @cached_property
    def tables(self) -> frozenset[str]:
        """The paths of the objects that are collections."""
        return tables.find(self._ends, self.scenario.keys, self.expect or Expect())

    @cached_property
    def _outer(self) -> Layout:
        return Layout(tables=self.tables)

    @cached_property
    def _collections(self) -> list[tuple[str, list[JsonObject]]]:
        return [one for each in self._ends for one in state.collections(each, self._outer).items()]

    @cached_property
    def paths(self) -> set[str]:
        """The collections and single rows that the state ever had, not counting inner lists."""
        found = {path for path, _ in self._collections} | self.single_paths
        for _, effects in effects_of(self.record.changes[:-1], self._outer):
            found.update(each.collection for each in effects)
        return found

    @cached_property
    def inner_paths(self) -> set[str]:
        return set().union(*(state.inner_lists(path, rows) for path, rows in self._collections))

    def resolve(self, name: str) -> list[str]:
        """The paths that a scenario may mean by `name`. It should be exactly one."""
        found = state.resolve(name, self.paths) or state.resolve(name, self.inner_paths)
        lone = is_rows(self.record.state) or state.ROOT in self.tables
        return found or [state.ROOT] * lone

    @cached_property
    def layout(self) -> Layout:
        return replace(self._declared, keys={**self._declared.keys, **self.observed_keys})

    @cached_property
    def observed_keys(self) -> dict[str, tuple[str, ...]]:
        """Where `expect` wants a row deleted, it may mean one that another replaces."""
        layout, expect = self._declared, self.expect or Expect()
        left = {*layout.keys, *(path for name in expect.deleted for path in self.resolve(name))}
        keyless = {p for p, rows in self._collections if rows and not layout.key(p, rows[0])}
        seeded = state.collections(self.record.initial_state, self._outer)
        rows = {path: seeded.get(path, []) for path in keyless - left}
        return row_keys.observed(rows, self.record.changes, layout)

    @cached_property
    def _declared(self) -> Layout:
        keys: dict[str, tuple[str, ...]] = {}
        ignore = self.scenario.ignore
        for prefix, probe in self.scenario.probes.items():
            if probe.files and not probe.select:
                files = f"{prefix}files"
                keys[files] = ("path",)
                ignore += (f"{files}.size",)  # It only repeats what the content says.
            if probe.redis and not probe.select:
                keys |= {prefix + name: fields for name, fields in state.REDIS_KEYS.items()}
        for name, fields in self.scenario.keys.items():
            keys.update(dict.fromkeys(self.resolve(name), fields))
        expect = self.expect or Expect()
        nested = set()
        for name in (*self.scenario.keys, *expect.collections):
            for path in self.resolve(name):
                while path and path not in self.paths:
                    nested.add(path)
                    path = path.rpartition(".")[0]
        orders = self.scenario.ordered, self.scenario.unordered
        return Layout(keys, ignore, frozenset(nested), self.tables, *orders, self._whole_lists)

    @property
    def _whole_lists(self) -> frozenset[str]:
        """The ordered lists that `expect` grades as one value, as it names no row of them."""
        if not self.scenario.ordered or self.scenario.expect is None:
            return frozenset()
        expect = self.expect or Expect()
        names = [*expect.created, *expect.deleted]
        names += [name for name, rows in expect.updated.items() if any(e.where for e in rows)]
        named = {path for name in names for path in self.resolve(name)}
        lists = {path for path, _ in self._collections} - named - self.tables
        return frozenset(path for path in lists if state.named_by(path, self.scenario.ordered))

    @cached_property
    def effects(self) -> list[Effect]:
        """What the run changed, all told."""
        return state.diff(self.record.initial_state, self.record.state, self.layout)

    def identity(self, effect: Effect) -> Hashable:
        if effect.key is not None:
            return effect.collection, "key", fingerprint(effect.key)
        visible = self.layout.visible(effect.row, effect.collection)
        return effect.collection, "row", fingerprint(visible)

    def initial_rows(self, path: str) -> list[JsonObject]:
        return self._initial_rows.get(path, [{}] if path in self.single_paths else [])

    def initial_index(self, path: str) -> RowIndex:
        if path not in self._initial_indexes:
            self._initial_indexes[path] = RowIndex(self.initial_rows(path))
        return self._initial_indexes[path]

    @cached_property
    def _initial_rows(self) -> dict[str, list[JsonObject]]:
        initial = self.record.initial_state
        singles = {path: [row] for path, row in state.single_rows(initial, self._outer).items()}
        lists = state.collections(initial, self.layout)
        for path in self.layout.whole:
            holder, _, name = path.rpartition(".")
            singles.setdefault(holder or state.ROOT, [{}])[0][name] = lists.pop(path, None)
        return singles | lists

    @cached_property
    def final_values(self) -> dict[str, JsonObject]:
        return state.single_rows(self.record.state, self._outer)

    @cached_property
    def single_paths(self) -> set[str]:
        """The paths that name one object and not a list of them."""
        singles = {path for each in self._ends for path in state.single_rows(each, self._outer)}
        return singles - {path for path, _ in self._collections}


def differs(scenario: Scenario, before: Json, after: Json) -> bool:
    """Whether two states of a run that is still open differ in a way that grading will count."""
    if before is after or before == after:
        return False
    layout = Layout()
    if scenario.ignore or scenario.ordered or scenario.unordered:
        expect = scenario.expect if isinstance(scenario.expect, Expect) else Expect()
        layout = Layout(
            ignore=scenario.ignore,
            tables=tables.find([before, after], scenario.keys, expect),
            ordered=scenario.ordered,
            unordered=scenario.unordered,
        )
        lists = filter(layout.orders, state.collections(after, layout))
        layout = replace(layout, whole=frozenset(lists) - layout.tables)
    return bool(state.diff(before, after, layout))
