"""Checks a server, for the command and the API alike. Where there is no probe, it looks for one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lostreply.authoring.discovery import discover
from lostreply.experiments.check.checker import check
from lostreply.experiments.check.sources import recorded_calls
from lostreply.report.check_results import ServerCheck
from lostreply.scenario.model import Scenario

REAL_WRITES = (
    "check calls every tool many times with made-up arguments, those that delete too, and this "
    "backend may hold real data."
)
_NO_PROBE = (
    "No probe was found: no database or folder in the command, and no tool or resource that lists "
    "rows. Without one, no effect can be seen. Give a scenario whose backend has a `state`."
)


async def check_scenario(
    scenario: Scenario, records: Iterable[Path] = (), *, seed: int = 0, skip: tuple[str, ...] = ()
) -> ServerCheck:
    """The writes are real, so the caller must have leave for a backend that is shared."""
    recorded, notes = recorded_calls(records), []
    backend = scenario.backends.get("")
    if backend and not (backend.world or backend.state):
        found = await discover(scenario, scratch=True, skip=skip, spare=backend.hide, study=False)
        notes += found.remarks
        if found.probe:
            backend = replace(found.scenario.backends[""], state=found.probe)
            scenario = replace(found.scenario, backends={"": backend})
            origins = (f"{each.name} ({each.origin})" for each in found.chosen)
            notes.append(f"The state was read from {' and '.join(origins)}.")
        else:
            notes.append(_NO_PROBE)
    result = await check(scenario, recorded, seed=seed, skip=skip)
    return replace(result, notes=notes + result.notes)
