"""Asks a scenario's backends for their tools, and checks the rules against them."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lostreply.proxy.backends.client import BackendError
from lostreply.proxy.relay import Engine
from lostreply.record.calls import matches
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.runs.run import Run
from lostreply.scenario.model import Scenario

if TYPE_CHECKING:
    from lostreply.record.history import Record


@contextlib.asynccontextmanager
async def started(scenario: Scenario) -> AsyncIterator[Run]:
    """The backends, running, with nothing set up and no record left."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        run = Run(scenario, Path(out), traced=False)
        await run.start()
        try:
            yield run
        finally:
            await run.close()


async def tools_of(engine: Engine) -> dict[str, JsonObject]:
    try:
        return {tool["name"]: tool for tool in await engine.voice.tools()}
    except BackendError as error:
        text = engine.run.masked(engine.connection.start_failure or str(error))
        raise InputError(text, engine.run.scenario.source) from None


async def list_tools(scenario: Scenario) -> dict[str, list[JsonObject]]:
    """By backend, hidden tools included. No tool is called, and no record is left."""
    async with started(scenario) as run:
        return {name: [*(await tools_of(each)).values()] for name, each in run.engines.items()}


async def require_started(scenario: Scenario, record: Record) -> None:
    """Raise InputError if the run had no chance: a backend is down, or could not be set up."""
    if any(problem.kind == "backend_failed" for problem in record.problems):
        await list_tools(scenario)
    for problem in record.problems:
        if problem.kind == "setup_failed":
            raise InputError(problem.message, scenario.source)


def check_rule_tools(scenario: Scenario, names: Mapping[str, Collection[str]]) -> None:
    """Raise InputError if a rule names a tool that no backend has. `names` is by backend."""
    for rule in scenario.faults:
        backends = [rule["backend"]] if rule.get("backend") else list(names)
        known = {name for backend in backends for name in names.get(backend, ())}
        for key in ("tool", "after"):
            globs = rule.get(key) or []
            for glob in [globs] if isinstance(globs, str) else globs:
                if not any(matches(name, [glob]) for name in known):
                    where = f"{scenario.source or '--fault'}: the {rule['fault']} rule"
                    raise unknown("tool", glob, known, where)
