"""Which effects are what a demand asks for, or come nearest to it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from heapq import merge
from itertools import filterfalse

from lostreply.grading.demands import Demand
from lostreply.grading.row_index import RowIndex
from lostreply.grading.state import Effect
from lostreply.grading.values import CHANGED, holds
from lostreply.record.jsonio import JsonObject


def concerns(demand: Demand, effect: Effect) -> bool:
    if (demand.kind, demand.collection) != (effect.kind, effect.collection):
        return False
    return effect.before is None or holds(effect.before, demand.where)


def misses(demand: Demand, effect: Effect) -> list[str]:
    """The fields in which `effect` is not what was demanded."""
    return [
        name
        for name, wanted in demand.values.items()
        if not holds(effect.row.get(name), wanted)
        or (wanted == CHANGED and effect.kind == "updated" and name not in effect.fields)
    ]


class EffectIndex:
    def __init__(self, effects: Sequence[Effect]) -> None:
        self.effects = effects
        self._index = RowIndex(
            [{"of": f"{e.kind} {e.collection}", "before": e.before, "row": e.row} for e in effects]
        )
        self._fulfilling: dict[str, tuple[Demand, list[int]]] = {}

    def candidates(self, demand: Demand, values: JsonObject) -> Sequence[int]:
        """The places of those that may concern the demand and have these `values`."""
        return self._index.candidates(_pattern(demand, values))

    def fitting(self, demand: Demand) -> list[int]:
        """Those whose row holds what the demand wants, whatever had to change for that."""
        return self._index.fitting(_pattern(demand, demand.values))

    def fulfilling(self, demand: Demand) -> list[int]:
        """Equal demands get the same list."""
        if (text := repr(_pattern(demand, demand.values))) not in self._fulfilling:
            found = ((at, self.effects[at]) for at in self.candidates(demand, demand.values))
            fit = [at for at, each in found if concerns(demand, each) and not misses(demand, each)]
            self._fulfilling[text] = demand, fit
        return self._fulfilling[text][1]


def _pattern(demand: Demand, values: JsonObject) -> JsonObject:
    where = {"before": demand.where} if demand.where else {}
    return {"of": f"{demand.kind} {demand.collection}", **where, "row": values}


def nearly_met(unmet: list[Demand], spare: list[Effect]) -> dict[Demand, Effect]:
    """For each unmet demand, the effect that was most likely an attempt at it.

    The pairs with the fewest wrong fields are made first, and of equals the earliest.
    """
    index = EffectIndex(spare)
    waiting = {demand: _Attempts(index, demand) for demand in (unmet if spare else ())}
    near: dict[Demand, Effect] = {}
    taken: set[int] = set()
    for wrong in range(max((len(each.values) for each in waiting), default=0) + 1):
        searches: dict[Hashable, Iterator[int]] = {}
        for demand, attempts in list(waiting.items()):
            search = searches.setdefault(attempts.sort, attempts.with_at_most(wrong, taken))
            if (at := next(search, None)) is not None:
                near[demand] = spare[at]
                taken.add(at)
            if at is not None or wrong == len(demand.values):
                del waiting[demand]
    return near


class _Attempts:
    """The effects that may be attempts at one demand."""

    def __init__(self, index: EffectIndex, demand: Demand) -> None:
        self._index, self._demand = index, demand
        right = {name: index.candidates(demand, {name: v}) for name, v in demand.values.items()}
        self._right = sorted(right.values(), key=len)
        possible = {name: value for name, value in demand.values.items() if right[name]}
        self.sort = repr(_pattern(demand, possible)), len(right)
        """Equal for demands that each effect misses in as many fields."""

    def with_at_most(self, wrong: int, taken: set[int]) -> Iterator[int]:
        """Such an effect is right in one of any `wrong + 1` fields, so the rarest are searched."""
        demand, effects = self._demand, self._index.effects
        every = wrong >= len(self._right)
        lists = [self._index.candidates(demand, {})] if every else self._right[: wrong + 1]
        for at in merge(*(filterfalse(taken.__contains__, each) for each in lists if each)):
            effect = effects[at]
            if (
                at not in taken
                and concerns(demand, effect)
                and len(misses(demand, effect)) <= wrong
            ):
                yield at
