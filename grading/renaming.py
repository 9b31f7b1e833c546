"""Which new row each entry of `expect` stands for, so that references to them can be checked.

The ids of new rows differ from run to run. A run is right if some one renaming of them makes every
reference fit.
"""

from __future__ import annotations

from dataclasses import dataclass

from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.patterns import CREATED, ENTRY, Binder, Entry, uses
from lostreply.grading.row_index import RowIndex
from lostreply.grading.state import Effect
from lostreply.grading.values import holds, paired
from lostreply.record.jsonio import JsonObject
from lostreply.scenario.model import Expect

_MOST_TRIES = 500


@dataclass(frozen=True, eq=False)
class _Wanted:
    """An entry of `expect`, and the entries that it refers to."""

    path: str
    values: JsonObject
    entry: Entry | None
    targets: frozenset[Entry]


_Options = dict[_Wanted, list[Effect]]


def rename(run: RunAnalysis, expect: Expect, binder: Binder) -> bool:
    """Sets `binder.candidates`. False if there are too many ways to try them all."""
    options: _Options = {}

    def add(path: str, values: JsonObject, entry: Entry | None, effects: list[Effect]) -> None:
        numbered = [each for _, each in uses(values, CREATED) if isinstance(each.get(ENTRY), int)]
        options[_Wanted(path, values, entry, frozenset(map(binder.entry, numbered)))] = effects

    for name, rows in expect.created.items():
        path = binder.path(name)
        for number, row in enumerate(rows, 1):
            add(path, row, (path, number), binder.created(path))
    for name, updates in expect.updated.items():
        path = binder.path(name)
        changed = [e for e in run.effects if (e.kind, e.collection) == ("updated", path)]
        index = RowIndex([each.before for each in changed])
        for update in updates:
            if effects := [changed[at] for at in index.fitting(update.where)]:
                add(path, update.set, None, effects)
    targets = {target for each in options for target in each.targets}
    for path, number in sorted(targets - {each.entry for each in options}):
        binder.mistakes.append(f"`expect` has no entry {number} under `created.{path}`.")
    if not targets or binder.mistakes:
        return True
    search = _Search(binder, targets)
    loose = search.fitting(options)
    exact = search.solved(loose)
    search.settle(loose, exact)
    return exact is not None or search.tries < _MOST_TRIES


class _Search:
    def __init__(self, binder: Binder, targets: set[Entry]) -> None:
        self._binder, self._targets = binder, targets
        self.tries = 0
        # Entries that are alike share one list of rows, and these go by a list's address.
        self._indexes: dict[int, tuple[list[Effect], RowIndex]] = {}
        self._found: dict[int, list[Effect]] = {}

    def _allow(self, options: _Options) -> None:
        self._binder.candidates = {each.entry: rows for each, rows in options.items() if each.entry}

    def _fits(self, wanted: _Wanted, effects: list[Effect]) -> list[Effect]:
        pattern = self._binder.row(wanted.values, wanted.path)
        if len(effects) < 2:
            return [effect for effect in effects if holds(effect.row, pattern)]
        if id(effects) not in self._indexes:
            self._indexes[id(effects)] = effects, RowIndex([each.row for each in effects])
        places = self._indexes[id(effects)][1].fitting(pattern)
        if id(places) not in self._found:
            self._found[id(places)] = [effects[at] for at in places]
        return self._found[id(places)]

    def fitting(self, options: _Options) -> _Options:
        self._allow(options)
        self._indexes, self._found = {}, {}
        return {each: self._fits(each, effects) for each, effects in options.items()}

    def _referred_to(self, options: _Options) -> _Options:
        """Without the rows that an entry cannot stand for, as nothing fitting refers to them."""
        kept = dict(options)
        referrers: dict[Entry, list[_Wanted]] = {}
        for each in options:
            for entry in each.targets:
                referrers.setdefault(entry, []).append(each)
        self._allow(options)
        for target, effects in options.items():
            if target.entry and target.entry in referrers and len(effects) > 1:
                kept[target] = []
                for effect in effects:
                    self._binder.candidates[target.entry] = [effect]
                    if all(self._fits(each, options[each]) for each in referrers[target.entry]):
                        kept[target].append(effect)
                self._binder.candidates[target.entry] = effects
        return kept

    def solved(self, options: _Options) -> _Options | None:
        """A row for each entry that is referred to, such that every entry is met."""
        self.tries += 1
        options = self.fitting(self._referred_to(options) if self.tries == 1 else options)
        if len(_matched(options)) < len(options):
            return None
        undecided = [e for e, rows in options.items() if e.entry in self._targets and len(rows) > 1]
        if not undecided:
            narrowed = self.fitting(options)
            return narrowed if len(_matched(narrowed)) == len(narrowed) else None
        target = undecided[0]
        for effect in options[target]:
            rest = {
                each: [e for e in rows if e is not effect or each.entry is None]
                for each, rows in options.items()
            }
            if self.tries < _MOST_TRIES and (found := self.solved(rest | {target: [effect]})):
                return found
        return None

    def settle(self, loose: _Options, exact: _Options | None) -> None:
        """Where nothing fits exactly, the best pairing, from which the findings are made."""
        chosen = _matched(exact or loose)
        taken = set(chosen.values())
        settled: _Options = {}
        spare: dict[int, list[Effect]] = {}
        for each, effects in loose.items():
            # To refer to a spare copy, or to a bad attempt at the row, is no second mistake.
            others = effects if each in chosen else self._binder.created(each.path)
            if id(others) not in spare:
                spare[id(others)] = [e for e in others if e not in taken]
            settled[each] = spare[id(others)]
            if each in chosen:
                settled[each] = [chosen[each], *settled[each]]
        self._allow(settled)


def _matched(options: _Options) -> dict[_Wanted, Effect]:
    wanted = list(options)
    lists = {id(rows): rows for rows in options.values()}
    effects = list(dict.fromkeys(effect for rows in lists.values() for effect in rows))
    place = {effect: at for at, effect in enumerate(effects)}
    places = {which: sorted(map(place.__getitem__, rows)) for which, rows in lists.items()}
    pairs = paired([places[id(rows)] for rows in options.values()])
    return {wanted[i]: effects[j] for i, j in pairs.items()}
