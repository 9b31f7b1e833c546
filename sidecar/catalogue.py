"""The scenarios that were loaded at start-up: all that a request can choose from."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict

from lostreply.record.errors import unknown
from lostreply.record.jsonio import JsonObject
from lostreply.runs.oracle import derive_expectation, refuse_shared
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN, expand
from lostreply.sidecar.refusals import Refusal
from lostreply.sidecar.settings import Settings


class ScenarioCatalogue:
    def __init__(self, settings: Settings) -> None:
        """Raises InputError now for what would otherwise fail at some later request."""
        self.scenarios = {scenario.id: scenario for scenario in settings.scenarios}
        self.default = settings.scenarios[0]
        self._allow_shared = settings.allow_shared
        self._expectations: dict[str, JsonObject] = {}
        self._deriving: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        variables = {**os.environ, **OF_THE_RUN, "RUN_DIR": str(settings.out)}
        for scenario in settings.scenarios:
            expand((scenario.task, *scenario.backends.values()), variables)
            if scenario.expect == "oracle":
                refuse_shared(scenario, "`expect: oracle`", settings.allow_shared)

    def choose(self, name: str | None) -> Scenario:
        if name is None:
            return self.default
        if name not in self.scenarios:
            text = unknown("scenario", name[:200], self.scenarios).message
            raise Refusal("unknown_scenario", f"Only those loaded at start-up can be run: {text}")
        return self.scenarios[name]

    async def expectation(self, scenario: Scenario) -> JsonObject | None:
        """The oracle is played once, when its scenario is first wanted."""
        if scenario.expect != "oracle":
            return None
        async with self._deriving[scenario.id]:
            if scenario.id not in self._expectations:
                derived = await derive_expectation(scenario, allow_shared=self._allow_shared)
                self._expectations[scenario.id] = derived
        return self._expectations[scenario.id]
