"""Asks a scenario's backends for their tools, and checks the rules against them."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lostreply.proxy.client import BackendError
from lostreply.record.calls import matches
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.record.logs import log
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


async def tools_of(run: Run, name: str = "") -> dict[str, JsonObject]:
    backend = run.routers[name].backend
    try:
        return {tool["name"]: tool for tool in await backend.client.list_tools()}
    except BackendError as error:
        text = run.masked(backend.connection.start_failure or str(error))
        raise InputError(text, run.scenario.source) from None


def listed_tools(run: Run) -> dict[str, Collection[str]]:
    """By backend, the names of its tools, if it has listed them all."""
    every = {name: router.backend.tools for name, router in run.routers.items()}
    return {name: tools.listed for name, tools in every.items() if tools.complete}


def may_add_tools(run: Run) -> set[str]:
    """The wrapped servers that have said that their list of tools can change."""
    wrapped = (name for name, backend in run.scenario.backends.items() if not backend.world)
    return {name for name in wrapped if run.routers[name].backend.client.may_add_tools}


async def list_tools(scenario: Scenario) -> dict[str, list[JsonObject]]:
    """By backend, hidden tools included. No tool is called, and no record is left."""
    async with started(scenario) as run:
        return {name: [*(await tools_of(run, name)).values()] for name in scenario.backends}


async def require_started(scenario: Scenario, record: Record) -> None:
    """Raise InputError if the run had no chance: a backend is down, or could not be set up."""
    if any(problem.kind == "backend_failed" for problem in record.problems):
        await list_tools(scenario)
    for problem in record.problems:
        if problem.kind == "setup_failed":
            raise InputError(problem.message, scenario.source)


def check_first_tools(
    scenario: Scenario, names: Mapping[str, Collection[str]], growing: Collection[str]
) -> None:
    """As `check_rule_tools`, but only a warning where a `growing` backend may yet add the tool."""
    for rule in scenario.faults:
        try:
            check_rule_tools(replace(scenario, faults=(rule,)), names)
        except InputError as error:
            if not growing or rule.get("backend") not in (None, *growing):
                raise
            text = f"{error}\nGoing on, as the server may add tools."
            log("unknown_tool", text, level="warning")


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
