"""An exploration from start to end. `shrink` is one that starts from a failure."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from lostreply.agents.base import Agent
from lostreply.experiments.campaign.ceilings import Ceilings
from lostreply.experiments.campaign.scheduling import INTERRUPTED, until_interrupted
from lostreply.experiments.endpoint import Endpoint
from lostreply.experiments.explore import folder
from lostreply.experiments.explore.baseline import (
    NO_FAULTS,
    Baseline,
    UnusableBaseline,
    run_baseline,
)
from lostreply.experiments.explore.confirm import ENOUGH, confirm, evidence, first_look
from lostreply.experiments.explore.defaults import BUDGET, DEPTH
from lostreply.experiments.explore.observation import Observation, is_harm, prevention, severity
from lostreply.experiments.explore.runs import Phase, Runs, Stopped
from lostreply.experiments.explore.scenario_file import name_for, write_found
from lostreply.experiments.explore.schedules import describe_schedule, signature
from lostreply.experiments.explore.search import Candidate, Frontier
from lostreply.experiments.explore.shrink import MEASURING, Failure, measured, shrink, step_test
from lostreply.experiments.explore.space import FaultSpace, chosen_faults
from lostreply.record.campaign import digest
from lostreply.record.errors import InputError
from lostreply.record.exploration import FOUND_FOLDER
from lostreply.record.jsonio import JsonObject
from lostreply.record.ledger import Stop
from lostreply.report.wording import counted
from lostreply.runs.oracle import derive_expectation, refuse_shared
from lostreply.scenario.document import parse_expect, to_document
from lostreply.scenario.model import Scenario

_KEPT_BACK = {
    "budget": "The budget has too few runs left to try a schedule and then confirm it.",
    "max_spend": "Too little of --max-spend is left to try a schedule and then confirm it.",
    "max_time": "Too little time is left to try a schedule and then confirm it.",
}
_NORMAL_STOPS = ("exhausted", "shrunk", "budget", "max_time", "max_spend", "max_requests")


@dataclass(frozen=True, kw_only=True)
class ExplorationRequest:
    scenario: Scenario
    """Its own faults are left out."""
    agent: Agent
    faults: tuple[str, ...] | None = None
    depth: int = DEPTH
    budget: int = BUDGET
    seed: int = 0
    jobs: int = 1
    port: int | None = None
    seconds: float | None = None
    ceilings: Ceilings = field(default_factory=Ceilings)
    allow_shared: bool = False
    failure: Observation | None = None
    """A run to shrink, in place of a search."""


async def explore(
    question: ExplorationRequest,
    out: Path,
    *,
    resume: bool = False,
    interrupt: asyncio.Event | None = None,
    watch: Callable[[int, str], None] = lambda used, phase: None,
    announce: Callable[[str], None] = lambda text: None,
) -> JsonObject:
    """What is stored as exploration.json. `watch` hears of each run, `announce` of each step."""
    scenario = replace(question.scenario, faults=())
    if not scenario.task.strip():
        raise InputError("there is no task to give the agent. Add `task:`.", scenario.source)
    refuse_shared(scenario, "`shrink`" if question.failure else "`explore`", question.allow_shared)
    faults, left_out = chosen_faults(question.faults)
    asked: JsonObject = {
        "scenario": scenario.id,
        "scenario_hash": digest(to_document(scenario)),
        "claim_request": scenario.claim_request,
        "guard": scenario.guard,
        "agent": question.agent.describe(),
        "evidence": question.agent.evidence,
        "seed": question.seed,
        "shrinks": question.failure and question.failure.verdict.run,
        "faults": question.faults,
        "depth": question.depth,
        "budget": question.budget,
    }
    if "command" in asked["agent"]:
        asked["started_in"] = str(Path.cwd())
    with folder.claimed(out, asked, resume=resume) as store:
        async with Endpoint(question.port) as endpoint:

            def ran(phase: Phase) -> None:
                watch(runs.used, phase)

            runs = Runs(
                scenario,
                question.agent,
                store,
                endpoint,
                seed=question.seed,
                jobs=1 if scenario.shared else question.jobs,
                budget=question.budget,
                seconds=question.seconds,
                ceilings=question.ceilings,
                watch=ran,
            )
            if runs.used:
                announce(f"Resuming: {runs.by_phase.total()} runs are kept.")
            explorer = _Explorer(question, runs, faults, out, announce)
            await until_interrupted(interrupt or asyncio.Event(), explorer.work())
        store.settle("interrupted")
        runs.reload()
        document = asked | explorer.results() | {"left_out": {} if question.failure else left_out}
        folder.conclude(out, document)
        return document


class _Explorer:
    def __init__(
        self,
        question: ExplorationRequest,
        runs: Runs,
        faults: list[str],
        out: Path,
        announce: Callable[[str], None],
    ) -> None:
        self._question, self._runs, self._faults = question, runs, faults
        self._out, self._announce = out, announce
        self._stop = INTERRUPTED
        self._unusable_run: str | None = None
        self._failure_without_faults: Observation | None = None
        self._baseline: Baseline | None = None
        self._frontier: Frontier | None = None
        self._suspects: list[Failure] = []

    async def work(self) -> None:
        runs, question = self._runs, self._question
        try:
            if runs.scenario.expect == "oracle":
                runs.expectation = await derive_expectation(runs.scenario, allow_shared=True)
            baseline = self._baseline = await run_baseline(runs)
            if question.failure:
                await self._investigate(question.failure, baseline)
                stop = Stop("shrunk", "Shrinking is done.")
                if any(not e.minimal and evidence(runs, e).worse for e in self._suspects):
                    stop = Stop(runs.room()[1], "Too few runs were left to finish shrinking.")
            else:
                calls = counted(len(baseline.visits), "call")
                self._announce(f"The agent's runs without faults show {calls} to try faults on.")
                stop = await self._search(baseline)
            with contextlib.suppress(Stopped):
                await self._narrow_intervals(baseline)
            self._stop = stop
        except Stopped as stopped:
            self._stop = stopped.stop
            self._unusable_run = stopped.run if isinstance(stopped, UnusableBaseline) else None

    async def _search(self, baseline: Baseline) -> Stop:
        runs, space = self._runs, FaultSpace(baseline, self._faults)
        frontier = self._frontier = Frontier(baseline, space, self._question.depth)
        while waiting := frontier.waiting(runs.varies):
            batch = self._next_batch(waiting)
            if not batch:
                reason = runs.room()[1]
                return Stop(reason, _KEPT_BACK[reason])
            await runs.ensure("search", [(each.schedule, len(each.seen)) for each in batch])
            results = [runs.seen("search", each.schedule)[len(each.seen)] for each in batch]
            for candidate, seen in zip(batch, results, strict=True):
                frontier.learn(candidate, seen)
            for seen in results:
                if seen.findings:
                    await self._investigate(seen, baseline)
        return Stop("exhausted", "Every schedule that came up was tried.")

    def _next_batch(self, waiting: list[Candidate]) -> list[Candidate]:
        """What to run next, keeping runs back to shrink and confirm whatever it may find."""
        runs = self._runs
        for each in waiting:  # After a resume, or where shrinking has been here first.
            if runs.stored("search", each.schedule) > len(each.seen):
                return [each]
        count, controls = first_look(runs.budget)
        if runs.varies and runs.budget >= 6 * ENOUGH:
            count = controls = ENOUGH
        room = runs.room()[0] - max(0, controls - runs.stored("control", NO_FAULTS))
        batch: list[Candidate] = []
        for each in waiting:
            rules = len(each.schedule)
            shrinking = MEASURING + rules * step_test(MEASURING, MEASURING)[1] if rules > 1 else 0
            if len(batch) < runs.jobs and 1 + count + shrinking <= room:
                batch.append(each)
                room -= 1 + count + shrinking
        return batch

    async def _investigate(self, seen: Observation, baseline: Baseline) -> None:
        suspect = Failure(seen.findings[0].kind, seen.fired, seen)
        if not seen.fired:
            self._failure_without_faults = seen
            return
        if self._is_known(suspect):
            return
        self._suspects.append(suspect)
        await self._shrink_and_confirm(suspect, baseline)
        if suspect in self._suspects and evidence(self._runs, suspect).worse:
            self._announce(f"Found {suspect.kind} with {describe_schedule(suspect.schedule)}.")
            if self._frontier:
                self._frontier.rule_out(suspect.schedule)

    async def _shrink_and_confirm(self, suspect: Failure, baseline: Baseline) -> None:
        runs = self._runs
        while True:
            count, controls = first_look(runs.budget)
            with runs.keeping(count + max(0, controls - runs.stored("control", NO_FAULTS))):
                await shrink(runs, baseline, suspect)
            if self._is_known(suspect):
                self._suspects.remove(suspect)
                return
            await confirm(runs, suspect)
            if not self._tested_too_lightly(suspect):
                return

    def _tested_too_lightly(self, suspect: Failure) -> bool:
        """Whether fresh runs showed the failure to be rarer than shrinking took it to be."""
        if len(suspect.schedule) == 1 or not suspect.tested_with:
            return False
        return step_test(*measured(self._runs, suspect))[1] > suspect.tested_with

    def _is_known(self, suspect: Failure) -> bool:
        return any(
            each is not suspect
            and each.kind == suspect.kind
            and signature(each.schedule) <= signature(suspect.schedule)
            and evidence(self._runs, each).worse
            for each in self._suspects
        )

    async def _narrow_intervals(self, baseline: Baseline) -> None:
        """Runs that are left over narrow the intervals, the worst failure's first."""
        for count in range(1, ENOUGH + 1):
            for suspect in self._ranked():
                await self._runs.take("confirm", suspect.schedule, count)
        for suspect in self._ranked():
            await self._shrink_and_confirm(suspect, baseline)  # Those runs may call for more care.

    def _ranked(self) -> list[Failure]:
        def rank(suspect: Failure) -> tuple[object, ...]:
            finding = suspect.example.finding(suspect.kind)
            assert finding is not None
            return severity(finding, suspect.example.verdict), len(suspect.schedule)

        return sorted(self._suspects, key=rank)

    def results(self) -> JsonObject:
        runs, frontier = self._runs, self._frontier
        found: list[JsonObject] = []
        dismissed = []
        for suspect in self._ranked():
            if self._is_known(suspect):  # A simpler one turned up after it.
                self._suspects.remove(suspect)
                continue
            told, weighed = self._describe(suspect), evidence(runs, suspect)
            # Where a ceiling cut the check short, what was seen stands, as unconfirmed.
            if weighed.worse or (weighed.runs < ENOUGH and not weighed.control_failures):
                found.append(self._write_scenario(suspect, told, {each["file"] for each in found}))
            else:
                dismissed.append(told)
        controls = runs.seen("control", NO_FAULTS)
        failed = next((each for each in controls if each.findings), self._failure_without_faults)
        notes = list(self._baseline.notes if self._baseline else ())
        if failed:
            notes.append(f"The agent sometimes fails without faults: {failed.findings[0].message}")
        coverage = frontier.coverage() if frontier else []
        learned = any({"survived", "broke"} & set(each["results"]) for each in coverage)
        searched = learned and not failed and self._stop.reason in _NORMAL_STOPS
        return {
            "status": 1 if found else 0 if searched else 3,
            "stop": {**self._stop._asdict(), "run": self._unusable_run},
            "runs": {"total": runs.used, **runs.by_phase, "abandoned": runs.store.totals.abandoned},
            "cost_usd": runs.store.totals.spent_usd,
            "found": found,
            "dismissed": dismissed,
            "coverage": coverage,
            "set_aside": list(frontier.set_aside()) if frontier else [],
            "map": frontier and frontier.map(lambda schedule: runs.seen("search", schedule)),
            "notes": notes,
        }

    def _describe(self, suspect: Failure) -> JsonObject:
        seen = suspect.example
        finding = seen.finding(suspect.kind)
        assert finding is not None
        return {
            "kind": suspect.kind,
            "harm": is_harm(finding, seen.verdict),
            "rules": list(suspect.schedule),
            "schedule": describe_schedule(suspect.schedule),
            "minimal": suspect.minimal and not self._tested_too_lightly(suspect),
            "what": finding.message,
            "prevention": prevention(suspect.kind, seen),
            "run": None if seen is self._question.failure else seen.verdict.run,
            **evidence(self._runs, suspect).to_json(),
        }

    def _write_scenario(self, suspect: Failure, told: JsonObject, taken: set[str]) -> JsonObject:
        scenario, name = self._runs.scenario, name_for(suspect.kind, suspect.schedule)
        while (file := f"{FOUND_FOLDER}/{name}.yaml") in taken:
            name += "-2"
        # What the oracle did to a redacted field is known in the clear, and must not be stored so.
        if self._runs.expectation is not None and not scenario.redact:
            scenario = replace(scenario, expect=parse_expect(self._runs.expectation))
        scenario = replace(scenario, id=f"{FOUND_FOLDER}/{name}", faults=suspect.schedule)
        remarks = [
            f"With {told['schedule']}: {told['what']}",
            f"To prevent it: {told['prevention']}",
        ]
        return told | {"file": file, "needs": write_found(self._out / file, scenario, remarks)}
