"""An exploration's runs: each is paid for once, stored, and counted against every ceiling."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from lostreply.agents.base import Agent
from lostreply.experiments.campaign.ceilings import Ceilings
from lostreply.experiments.campaign.scheduling import run_within_ceilings
from lostreply.experiments.campaign.store import Store
from lostreply.experiments.endpoint import Endpoint
from lostreply.experiments.explore.observation import Observation, observe
from lostreply.experiments.explore.schedules import Schedule
from lostreply.experiments.trial import derived_seed, run_trial
from lostreply.record.campaign import digest
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject
from lostreply.record.ledger import Stop, entries
from lostreply.record.verdict import Verdict
from lostreply.scenario.model import Scenario

Phase = Literal["baseline", "search", "shrink", "confirm", "control"]
Series = tuple[str, str]

_KEPT_BACK = Stop("budget", "The runs that are left are kept for confirming.")


class Stopped(Exception):
    """No further run may start."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop


def _series(phase: str, key: str) -> Series:
    """Searching and shrinking share their runs. Confirming must not see those."""
    return "search" if phase == "shrink" else phase, key


def _key(schedule: Schedule) -> str:
    return digest(schedule)[:16]


class Runs:
    """An exploration's runs: a numbered series for each schedule, made as they are asked for."""

    def __init__(
        self,
        scenario: Scenario,
        agent: Agent,
        store: Store,
        endpoint: Endpoint,
        *,
        seed: int,
        jobs: int,
        budget: int,
        seconds: float | None,
        ceilings: Ceilings,
        watch: Callable[[Phase], None],
    ) -> None:
        self.scenario = scenario
        self.expectation: JsonObject | None = None
        """What `expect: oracle` came to."""
        self.store, self.jobs, self.budget = store, jobs, budget
        self.by_phase: Counter[str] = Counter()
        self.varies = False
        """Whether the agent was seen to fare differently under one schedule."""
        self._agent, self._endpoint, self._seed, self._watch = agent, endpoint, seed, watch
        self._ceilings = ceilings.starting_from(store.totals, agent)
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._durations: list[float] = []
        self._stored: defaultdict[Series, dict[int, str]] = defaultdict(dict)
        self._observed: dict[str, Observation] = {}
        self._first: dict[str, object] = {}
        self._kept_back = 0
        self.reload()

    def reload(self) -> None:
        """Take in what the ledger has."""
        self.by_phase.clear()
        begun = {}
        for entry in entries(self.store.folder):
            if entry["event"] == "start":
                begun[entry["run"]] = entry
            elif entry["event"] == "finish" and entry["run"] in begun:
                self._keep(begun[entry["run"]])

    @property
    def used(self) -> int:
        """An attempt that was interrupted was paid for too."""
        return self.by_phase.total() + self.store.totals.abandoned

    def stored(self, phase: Phase, schedule: Schedule) -> int:
        """How many runs of this series cost nothing more."""
        held, count = self._stored.get(_series(phase, _key(schedule)), {}), 0
        while count in held:
            count += 1
        return count

    def room(self) -> tuple[float, str]:
        """About how many more runs there can be, and the ceiling that says so."""
        totals, rooms = self.store.totals, [(float(self.budget - self.used), "budget")]
        if self._ceilings.spend is not None and totals.dearest_usd:
            left = self._ceilings.spend - totals.spent_usd
            rooms.append((left / totals.dearest_usd + 1e-9, "max_spend"))
        if self._durations:
            usual = sorted(self._durations)[len(self._durations) // 2] or 1e-3
            rooms.append(((self._deadline - time.monotonic()) / usual, "max_time"))
        return min(rooms)

    @contextlib.contextmanager
    def keeping(self, runs: int) -> Iterator[None]:
        """End the block early, and quietly, where it would eat into the last so many runs."""
        self._kept_back = runs
        try:
            yield
        except Stopped as stopped:
            if stopped.stop is not _KEPT_BACK:
                raise
        finally:
            self._kept_back = 0

    async def take(self, phase: Phase, schedule: Schedule, count: int) -> list[Observation]:
        """The first `count` runs of the schedule. Raises `Stopped` if a ceiling comes first."""
        await self.ensure(phase, [(schedule, number) for number in range(count)])
        return self.seen(phase, schedule)[:count]

    def seen(self, phase: Phase, schedule: Schedule) -> list[Observation]:
        held = self._stored.get(_series(phase, _key(schedule)), {})
        return [self._observation(held[n], schedule) for n in range(self.stored(phase, schedule))]

    def record(self, seen: Observation) -> Record:
        return Record.load(self.store.folder / seen.verdict.run)

    async def ensure(self, phase: Phase, wanted: Iterable[tuple[Schedule, int]]) -> None:
        """Make those of the runs that are not stored, several at once."""
        starts = (
            partial(self._run, phase, schedule, number)
            for schedule, number in wanted
            if number not in self._stored.get(_series(phase, _key(schedule)), ())
        )
        if stop := await run_within_ceilings(starts, self.jobs, self._reached):
            raise Stopped(stop)

    def _reached(self, going: int) -> Stop | None:
        if self._kept_back and self.room()[0] - going < self._kept_back + 1:
            return _KEPT_BACK
        if self.used + going >= self.budget:
            return Stop("budget", f"The budget of {self.budget} runs is spent.")
        if time.monotonic() >= self._deadline:
            return Stop("max_time", "The time is up.")
        return self._ceilings.reached(self.store.totals, going)

    async def _run(self, phase: Phase, schedule: Schedule, number: int) -> None:
        key, began = _key(schedule), time.monotonic()
        start = {
            "run": f"{phase}-{key[:8]}-{number + 1}-{os.urandom(2).hex()}",
            "phase": phase,
            "schedule": key,
            "number": number,
        }
        self.store.note("start", **start)
        verdict = await run_trial(
            replace(self.scenario, faults=schedule),
            self._agent,
            self.store.folder,
            seed=derived_seed(self._seed, *_series(phase, key), number),
            control=not schedule,
            run_id=str(start["run"]),
            labels={"exploration": phase},
            expectation=self.expectation,
            endpoint=self._endpoint,
        )
        self.store.finish(verdict)
        self._keep(start)
        self._durations.append(time.monotonic() - began)
        self._watch(phase)

    def _keep(self, start: JsonObject) -> None:
        self._stored[_series(start["phase"], start["schedule"])][start["number"]] = start["run"]
        self.by_phase[start["phase"]] += 1

    def _observation(self, run: str, schedule: Schedule) -> Observation:
        if run not in self._observed:
            folder = self.store.folder / run
            seen = self._observed[run] = observe(Record.load(folder), Verdict.load(folder))
            fate = (seen.result, seen.path)
            self.varies |= self._first.setdefault(_key(schedule), fate) != fate
        return self._observed[run]
