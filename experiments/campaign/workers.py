"""Where a campaign's trials run. This machine is the default; `cluster` has the other."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, Self

from lostreply.experiments.campaign.plan import Plan, Slot
from lostreply.experiments.campaign.store import Store
from lostreply.experiments.endpoint import Endpoint
from lostreply.experiments.trial import run_trial
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Verdict
from lostreply.runs.listing import check_first_tools, may_add_tools, started, tools_of
from lostreply.runs.oracle import derive_expectation
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN, expand


class Workers(Protocol):
    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    @property
    def jobs(self) -> int:
        """How many runs to have going at once, unless the user says."""

    async def check(self, plan: Plan) -> None:
        """Raise `InputError` now, and not days into the campaign, for what cannot be run."""

    async def run(
        self, plan: Plan, slot: Slot, store: Store, run: str, labels: JsonObject
    ) -> Verdict:
        """Leave the graded run in `store.folder / run`."""


async def check_scenarios(scenarios: Iterable[Scenario]) -> None:
    """Each backend starts, each variable is set, and each rule names a tool that exists."""
    variables = {**os.environ, **OF_THE_RUN}
    listed: dict[str, tuple[dict[str, list[str]], set[str]]] = {}
    for scenario in scenarios:
        try:
            expand((scenario.task, scenario.user, scenario.backends, scenario.oracle), variables)
        except InputError as error:
            raise InputError(error.message, scenario.source) from None
        if scenario.faults or not all(each.world for each in scenario.backends.values()):
            key = repr((scenario.backends, scenario.folder))
            if key not in listed:
                async with started(scenario) as run:
                    names = {name: [*await tools_of(run, name)] for name in scenario.backends}
                    listed[key] = names, may_add_tools(run)
            check_first_tools(scenario, *listed[key])


class LocalWorkers:
    jobs = 1

    def __init__(self, port: int | None = None) -> None:
        self._endpoint = Endpoint(port)
        self._expectations: dict[str, JsonObject] = {}
        self._deriving: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __aenter__(self) -> Self:
        await self._endpoint.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._endpoint.__aexit__()

    async def check(self, plan: Plan) -> None:
        await check_scenarios(plan.scenarios)

    async def run(
        self, plan: Plan, slot: Slot, store: Store, run: str, labels: JsonObject
    ) -> Verdict:
        scenario = slot.scenario
        if scenario.expect == "oracle":
            async with self._deriving[scenario.id]:
                if scenario.id not in self._expectations:
                    derived = await derive_expectation(scenario, allow_shared=plan.allow_shared)
                    self._expectations[scenario.id] = derived
        return await run_trial(
            scenario,
            plan.agent,
            store.folder,
            seed=slot.seed,
            control=slot.trial is None,
            run_id=run,
            labels=labels,
            expectation=self._expectations.get(scenario.id),
            endpoint=self._endpoint,
        )
