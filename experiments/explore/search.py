"""Which schedule to try next: the likeliest harm first, and deeper where the agent recovered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from lostreply.experiments.explore.baseline import Baseline
from lostreply.experiments.explore.observation import Observation
from lostreply.experiments.explore.schedules import (
    Schedule,
    describe_schedule,
    signature,
    site_of,
    variant,
)
from lostreply.experiments.explore.space import FaultSpace
from lostreply.record.jsonio import JsonObject, canonical

_TRIES = 6
_TRIES_OF_SEVERAL = 3
_PRECEDENCE = ("broke", "unclear", "excused", "survived", "did not fire", "not tried")


@dataclass
class Candidate:
    schedule: Schedule
    tier: int
    """Its faults' tiers, and one for each rule after the first."""
    order: tuple[object, ...]
    seen: list[Observation] = field(default_factory=list)
    skipped: bool = False

    @property
    def result(self) -> str:
        return min(map(self._result, self.seen), key=_PRECEDENCE.index, default="not tried")

    def _result(self, seen: Observation) -> str:
        """A rule that finds nothing to change stays due, and may then fire somewhere else."""
        here = list(map(site_of, seen.fired)) == list(map(site_of, self.schedule))
        return seen.result if here or seen.result == "unclear" else "did not fire"

    @property
    def open(self) -> bool:
        tries = _TRIES if len(self.schedule) == 1 else _TRIES_OF_SEVERAL
        futile = self.result in ("broke", "excused") or (
            self.result != "survived" and len(self.seen) > 1
        )
        return not (self.skipped or futile) and len(self.seen) < tries

    def priority(self, varies: bool) -> tuple[object, ...]:
        """One run survived proves little, so each is tried again: soon, if the agent varies."""
        tries = len(self.seen)
        wait = tries and 1.5 + (tries - 1) * (0.1 if varies else 1)
        return self.tier + wait, len(self.schedule), self.order


class Frontier:
    def __init__(self, baseline: Baseline, space: FaultSpace, depth: int) -> None:
        self._baseline, self._space, self._depth = baseline, space, depth
        self._candidates: dict[bytes, Candidate] = {}
        self._failures: list[Counter[tuple[str, str, str]]] = []
        for place, visit in enumerate(baseline.visits.values()):
            for placement in space.placements(visit):
                self._add(Candidate((placement.rule,), placement.tier, (*placement.order, place)))

    def waiting(self, varies: bool) -> list[Candidate]:
        open_ = (each for each in self._candidates.values() if each.open)
        return sorted(open_, key=lambda each: each.priority(varies))

    def learn(self, candidate: Candidate, seen: Observation) -> None:
        candidate.seen.append(seen)
        if candidate.result == seen.result == "survived" and len(candidate.schedule) < self._depth:
            for place, visit in enumerate(self._space.recovery(seen)):
                for placement in self._space.placements(visit):
                    tier = candidate.tier + placement.tier + 1
                    order = (*candidate.order, place, *placement.order)
                    self._add(Candidate((*candidate.schedule, placement.rule), tier, order))

    def rule_out(self, failure: Schedule) -> None:
        """Skip every schedule of several rules that contains this one."""
        self._failures.append(signature(failure))
        for candidate in self._candidates.values():
            self._screen(candidate)

    def _add(self, candidate: Candidate) -> None:
        self._screen(self._candidates.setdefault(canonical(candidate.schedule), candidate))

    def _screen(self, candidate: Candidate) -> None:
        if len(candidate.schedule) > 1 and not candidate.skipped:
            whole = signature(candidate.schedule)
            candidate.skipped = any(each <= whole for each in self._failures)

    def coverage(self) -> list[JsonObject]:
        """For each number of rules, what became of the schedules that came up."""
        counts: dict[int, Counter[str]] = {}
        for each in self._candidates.values():
            result = "skipped" if each.skipped and not each.seen else each.result
            counts.setdefault(len(each.schedule), Counter())[result] += 1
        return [{"rules": size, "results": dict(counts[size])} for size in sorted(counts)]

    def set_aside(self) -> Iterator[JsonObject]:
        """The schedules that say nothing about the agent, and why."""
        for each in self._candidates.values():
            if each.result in ("excused", "unclear"):
                seen = next(seen for seen in each.seen if seen.result == each.result)
                told = {"result": each.result, "why": seen.why, "run": seen.verdict.run}
                yield {"schedule": describe_schedule(each.schedule), **told}

    def map(self, also_seen: Callable[[Schedule], list[Observation]]) -> JsonObject:
        """Sites by faults. A row's `after` is the schedule that led the agent to its site."""
        rows: dict[tuple[str, str], dict[str, JsonObject]] = {
            ("", str(site)): {} for site in self._baseline.visits
        }
        for each in self._candidates.values():
            *before, rule = each.schedule
            whole = Candidate(each.schedule, 0, (), also_seen(each.schedule))
            row = rows.setdefault(
                (describe_schedule(tuple(before)) * bool(before), str(site_of(rule))), {}
            )
            cell = row.setdefault(variant(rule), {"result": "not tried", "runs": 0, "run": None})
            cell["runs"] += len(whole.seen)
            if _PRECEDENCE.index(whole.result) < _PRECEDENCE.index(cell["result"]):
                example = next((s for s in whole.seen if s.result == whole.result), whole.seen[0])
                cell.update(result=whole.result, run=example.verdict.run)
        used = {name for cells in rows.values() for name in cells}
        return {
            "faults": [name for _, rule in self._space.faults if (name := variant(rule)) in used],
            "rows": [
                {"after": after or None, "site": site, "cells": cells}
                for (after, site), cells in rows.items()
                if not after or any(cell["runs"] for cell in cells.values())
            ],
        }
