"""Shrinks a schedule that broke the agent to a minimal one, although the agent may vary."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lostreply.experiments.explore.baseline import Baseline
from lostreply.experiments.explore.observation import Observation
from lostreply.experiments.explore.runs import Runs
from lostreply.experiments.explore.schedules import Schedule, complexity, site_of
from lostreply.record.jsonio import JsonObject, canonical

MEASURING = 3
_MEASURING_IF_VARIED = 10
_MISS = 0.005
_MOST_RUNS = 40


@dataclass
class Failure:
    """A failure on its way to being confirmed. It always holds the simplest schedule so far."""

    kind: str
    schedule: Schedule
    example: Observation
    tested_with: int = 0
    """The n at which no simpler schedule failed. 0 until shrinking has got to its end."""

    @property
    def minimal(self) -> bool:
        return len(self.schedule) == 1 or self.tested_with > 0


def step_test(failures: int, runs: int) -> tuple[int, int]:
    """(k, n): accept a step on k failures in n runs.

    n is the least that passes over a schedule which fails at the measured rate once in 200 times.
    """
    rate, k = (failures + 1) / (runs + 2), 1 if failures == runs else 3

    def miss(n: int) -> float:
        return sum(math.comb(n, i) * rate**i * (1 - rate) ** (n - i) for i in range(k))

    return k, next((n for n in range(k, _MOST_RUNS) if miss(n) <= _MISS), _MOST_RUNS)


def measured(runs: Runs, suspect: Failure) -> tuple[int, int]:
    seen = [*runs.seen("shrink", suspect.schedule), *runs.seen("confirm", suspect.schedule)]
    return sum(bool(each.finding(suspect.kind)) for each in seen), len(seen)


async def shrink(runs: Runs, baseline: Baseline, suspect: Failure) -> None:
    """Simplify the schedule of `suspect` in place, so that what was gained survives `Stopped`."""
    suspect.tested_with = 0
    if len(suspect.schedule) == 1:
        return
    await runs.take("shrink", suspect.schedule, MEASURING)
    failures, count = measured(runs, suspect)
    if failures < count or runs.varies:
        await runs.take("shrink", suspect.schedule, _MEASURING_IF_VARIED)
        failures, count = measured(runs, suspect)
    if not failures:
        return
    k, n = step_test(failures, count)
    refused: set[bytes] = set()
    while len(suspect.schedule) > 1:
        for candidate in simpler(suspect.schedule, baseline):
            if canonical(candidate) in refused:
                continue
            if example := await _fails(runs, candidate, suspect.kind, k, n):
                # Rules that no longer fire go too.
                suspect.schedule = min(candidate, example.fired, key=complexity)
                suspect.example = example
                break
            refused.add(canonical(candidate))
        else:
            break
    suspect.tested_with = n


async def _fails(runs: Runs, schedule: Schedule, kind: str, k: int, n: int) -> Observation | None:
    """Stops as soon as the outcome is certain."""
    seen: list[Observation] = []
    while True:
        failed = [each for each in seen if each.fired and each.finding(kind)]
        if len(failed) >= k:
            return failed[0]
        if len(failed) + n - len(seen) < k:
            return None
        undecided = n - k + 1 - (len(seen) - len(failed))
        more = min(runs.jobs, max(k - len(failed), undecided), n - len(seen))
        seen = await runs.take("shrink", schedule, len(seen) + more)


def simpler(schedule: Schedule, baseline: Baseline) -> list[Schedule]:
    """The schedule less one rule, in each way that leaves the others something to fire at."""
    candidates = {
        canonical(rest): rest
        for gone in range(len(schedule))
        for rest in _without(schedule, gone, baseline)
    }
    return sorted(candidates.values(), key=complexity)


def _without(schedule: Schedule, gone: int, baseline: Baseline) -> Iterator[Schedule]:
    before, after = schedule[:gone], schedule[gone + 1 :]
    tool = site_of(schedule[gone])[:2]
    # The fault may have caused a retry, which the later occurrences were counted with.
    no_retry = tuple(_earlier(rule, site_of(rule)[:2] == tool) for rule in after)
    # Or it caused all the calls that a run without faults does not make.
    excess: dict[tuple[str, str], int] = {}
    for site in map(site_of, after):
        excess.setdefault(site[:2], max(0, site.nth - max(1, baseline.times_called(site))))
    no_recovery = tuple(_earlier(rule, excess[site_of(rule)[:2]]) for rule in after)
    for rest in (after, no_retry, no_recovery):
        first = site_of((before + rest)[0])
        # A rule that stayed as the user wrote it may name a glob, and no site.
        if first.nth <= max(1, baseline.times_called(first)) or not baseline.times_called(first):
            yield before + rest


def _earlier(rule: JsonObject, by: int) -> JsonObject:
    nth = rule.get("nth", 1) - by
    return rule | {"nth": nth} if nth > 1 else {k: v for k, v in rule.items() if k != "nth"}
