"""Starts a scenario's backends to see their tools and state. Nothing is set up or recorded."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field

from lostreply.proxy.client import BackendError
from lostreply.proxy.interceptors.capture import state_of
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.listing import may_add_tools, started, tools_of
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN, expand
from lostreply.worlds.registry import WORLDS


@dataclass
class Survey:
    """Each mapping is by backend."""

    tools: dict[str, dict[str, JsonObject]] = field(default_factory=dict)
    states: dict[str, Json] = field(default_factory=dict)
    probe_failures: dict[str, str] = field(default_factory=dict)
    growing: set[str] = field(default_factory=set)
    """The backends that may add tools later."""


async def survey(scenario: Scenario) -> Survey:
    found = Survey()
    if all(backend.world and not backend.state for backend in scenario.backends.values()):
        # A world can be asked directly, which makes a suite of a hundred quick.
        for name, backend in scenario.backends.items():
            world = WORLDS.get(backend.world or "")
            found.tools[name] = {tool["name"]: tool for tool in world.definitions}
            options = expand(backend.options, {**os.environ, **OF_THE_RUN})
            with contextlib.closing(world.open(options)) as instance:
                found.states[name] = instance.state()
        return found
    async with started(scenario) as run:
        for name in scenario.backends:
            found.tools[name] = await tools_of(run, name)
        found.growing = may_add_tools(run)
        for name, backend in scenario.backends.items():
            if not (backend.state or backend.world):
                continue
            if any(p.tool and p.tool not in found.tools[name] for p in backend.probes.values()):
                continue
            try:
                found.states[name] = await state_of(run.routers[name].backend)
            except BackendError as error:
                found.probe_failures[name] = run.masked(str(error))
    return found
