"""Looks at a running server for `init`: its tools, a probe, and on a scratch one what tools do."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from lostreply.authoring import candidates
from lostreply.authoring.candidates import Candidate
from lostreply.authoring.learning import Learner
from lostreply.experiments.observing import Observer
from lostreply.grading.state import collections, diff
from lostreply.proxy.client import BackendError
from lostreply.proxy.probes import ProbeError
from lostreply.record import guesses
from lostreply.record.calls import matches
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.listing import started, tools_of
from lostreply.runs.run import Run
from lostreply.scenario.model import Scenario, StateProbe
from lostreply.scenario.tool_facts import hint


@dataclass
class Discovery:
    """What was found out about a server."""

    scenario: Scenario
    tools: dict[str, JsonObject]
    scratch: bool
    chosen: list[Candidate] = field(default_factory=list)
    others: list[Candidate] = field(default_factory=list)
    """Probes that were not chosen, or not tried."""
    state: Json = None
    writers: list[str] = field(default_factory=list)
    """The tools that the probe saw change the state."""
    facts: dict[str, JsonObject] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def probe(self) -> StateProbe | None:
        if len(self.chosen) < 2:
            return self.chosen[0].probe if self.chosen else None
        probes: dict[str, StateProbe] = {}
        for each in self.chosen:
            for name, probe in (each.probe.probes or {each.name: each.probe}).items():
                name = re.sub(r"[^\w-]", "_", name) or "state"
                probes[f"{name}_{len(probes) + 1}" if name in probes else name] = probe
        return StateProbe(probes=probes)


async def discover(
    scenario: Scenario,
    *,
    scratch: bool,
    skip: tuple[str, ...] = (),
    spare: tuple[str, ...] = (),
    study: bool = True,
) -> Discovery:
    """Unless the backend is `scratch`, only tools that say they are read-only are called.

    `spare` is as `skip`, but need match no tool. Without `study`, it stops once it has a probe.
    """
    if scratch:
        scenario = candidates.with_own_copies(scenario)
    async with started(scenario) as run:
        found = Discovery(scenario, await tools_of(run), scratch)
        if not found.tools:
            raise InputError("this server lists no tools, so there is no call to make fail.")
        for glob in skip:  # A misspelt name must not let the tool be called.
            if not any(matches(name, [glob]) for name in found.tools):
                raise unknown("tool", glob, found.tools, "--skip")
        await _Search(run, found, skip + spare).run(study)
    return found


class _Search:
    def __init__(self, run: Run, found: Discovery, skip: tuple[str, ...]) -> None:
        self._run, self._found = run, found
        self._allowed = {
            name: tool
            for name, tool in found.tools.items()
            if not matches(name, skip)
            and (hint(tool, "readOnlyHint") or (found.scratch and not hint(tool, "openWorldHint")))
        }
        self._silent: set[str] = set()
        self._watched: list[Learner] = []

    async def run(self, study: bool) -> None:
        found, run = self._found, self._run
        reads = {name: tool for name, tool in self._allowed.items() if hint(tool, "readOnlyHint")}
        unmarked = {
            name: tool
            for name, tool in found.tools.items()
            if hint(tool, "readOnlyHint") is None and not guesses.sounds_like_a_change(name)
        }
        stores = await self._readable([*candidates.stores(found.scenario, run)])
        resources = [each async for each in candidates.resources(run)]
        offered = await self._readable([*candidates.list_tools(reads), *resources])
        folders = [] if stores else await self._readable([*candidates.folders(found.scenario, run)])
        ranked = [*stores, *offered, *folders]
        if found.scratch:
            tried = {name: tool for name, tool in unmarked.items() if name in self._allowed}
            for group in (stores, offered, None, folders):
                group = (
                    await self._readable(candidates.list_tools(tried)) if group is None else group
                )
                if await self._choose_by_watching(group):
                    break
        found.chosen = found.chosen or ranked[:1]
        found.others = [each for each in ranked if each not in found.chosen]
        if not stores:
            for each in candidates.inherited(found.scenario.backends[""]):
                found.remarks.append(
                    f"{each.origin} names a database, which was not opened as it may be another "
                    f"program's. If it is this server's, run init again with --env {each.origin}."
                )
        if not found.probe:
            found.others = candidates.list_tools(unmarked)
        elif study:
            await self._study(found.probe)

    async def _readable(self, tried: list[Candidate]) -> list[Candidate]:
        """Of a server's own answers, only those with rows that hold still, the fullest first."""
        sizes = []
        for each in tried:
            is_answer = bool(each.probe.tool or each.probe.resource)
            observer = Observer(self._run, each.probe)
            try:
                state = await observer.state()
                if is_answer and not collections(state):
                    continue
                if is_answer and diff(state, await observer.state()):
                    continue
            except (ProbeError, BackendError) as error:
                if not is_answer:
                    why = self._run.masked(str(error))
                    self._found.remarks.append(f"Could not read {each.origin}: {why}")
                continue
            if is_answer and isinstance(state, dict) and list(state) == ["result"]:
                # SDKs wrap a list so, and the word would name every collection.
                each = replace(each, probe=replace(each.probe, select="result"))
            sizes.append((len(collections(state)) * is_answer, each))
        return [each for _, each in sorted(sizes, key=lambda pair: -pair[0])]

    async def _choose_by_watching(self, group: list[Candidate]) -> bool:
        """Choose the probes that show writes. Two that show one write would count it twice."""
        watched = []
        for each in group:
            learner = Learner(Observer(self._run, each.probe), self._allowed, self._silent)
            try:
                await learner.call_each()
                tables = collections(await learner.observer.state()).values()
            except (ProbeError, BackendError):
                continue
            self._watched.append(learner)
            if learner.adders and not (learner.observer.drifted and each.probe.tool):
                fields = sum(len({name for row in rows for name in row}) for rows in tables)
                watched.append((learner.adders, fields, each))
        covered: set[str] = set()
        for adders, _, each in sorted(watched, key=lambda seen: (-len(seen[0]), -seen[1])):
            if not adders & covered:
                covered |= adders
                self._found.chosen.append(each)
        return bool(covered)

    async def _study(self, probe: StateProbe) -> None:
        found = self._found
        earlier = (each for each in self._watched[-1:] if each.observer.probe == probe)
        fresh = Learner(Observer(self._run, probe), self._allowed, self._silent)
        learner = next(earlier, fresh)
        try:
            if found.scratch:
                if learner is fresh:
                    await learner.call_each()
                await learner.follow_up()
            found.state = await learner.observer.state()
        except (ProbeError, BackendError) as error:
            found.remarks.append(f"The probe then failed: {self._run.masked(str(error))}")
            return
        if learner.observer.drifted:
            found.remarks.append(
                "The state changed between calls, so nothing was learned about the tools. Add "
                "`settle` if writes are queued, or `ignore` for what changes by itself."
            )
        else:
            found.writers = [name for name in found.tools if name in learner.changes]
            found.facts = learner.facts()
