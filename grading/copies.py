"""Which new rows are copies of one that `expect` wants."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from lostreply.grading.analysis import RunAnalysis, executions_of
from lostreply.grading.attribution import RowChange
from lostreply.grading.demands import Demand
from lostreply.grading.duplicates import repeats
from lostreply.grading.matching import EffectIndex, concerns, misses
from lostreply.grading.state import Effect
from lostreply.grading.values import same


class PossibleCopies:
    def __init__(self, run: RunAnalysis, created: list[Effect]) -> None:
        self.settled: set[Effect] = set()
        """Those that are of no more interest."""
        self._run, self._index = run, EffectIndex(created)
        self._open: dict[int, list[int]] = {}
        self._by_intent: dict[Hashable, list[int]] = {}
        self._repeated: list[int] = []
        for at, effect in enumerate(created):
            born = self._births(effect)
            for intent in self._intents(born):
                self._by_intent.setdefault(intent, []).append(at)
            if repeats(run, born):
                self._repeated.append(at)

    def copies(self, demand: Demand, original: Effect) -> Iterator[Effect]:
        """In order. `original` is the row that met the demand."""
        run, effects = self._run, self._index.effects
        if not effects:
            return
        # A demand that names the id fits only one of two copies, as does a wrong row made twice.
        key = run.layout.key_fields(original.collection)
        rest = {name: original.row.get(name) for name in demand.values if name not in key}
        places = set(self._unsettled(self._index.fulfilling(demand)))
        born = self._births(original)
        akin = [self._repeated, *(self._by_intent.get(each, []) for each in self._intents(born))]
        akin = list(map(self._unsettled, filter(None, akin)))
        if repeats(run, born) or sum(map(len, akin)) > 8:
            places.update(self._index.candidates(demand, rest))
        else:
            places.update(*akin)
        for effect in (effects[at] for at in sorted(places)):
            if effect in self.settled or not concerns(demand, effect):
                continue
            if not misses(demand, effect) or (
                all(same(effect.row.get(name), value) for name, value in rest.items())
                and repeats(run, self._births(original, effect))
            ):
                yield effect

    def _unsettled(self, places: list[int]) -> list[int]:
        effects, left = self._index.effects, self._open.get(id(places), places)
        self._open[id(places)] = [at for at in left if effects[at] not in self.settled]
        return self._open[id(places)]

    def _births(self, *rows: Effect) -> list[RowChange]:
        return [change for change in self._run.history(rows) if change.effect.kind == "created"]

    def _intents(self, born: list[RowChange]) -> set[Hashable]:
        calls = map(self._run.call_of, executions_of(born))
        return {self._run.intent(call, exact=True) for call in calls}
