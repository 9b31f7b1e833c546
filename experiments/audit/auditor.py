"""Audits scenarios: the gates and then the mutants, each on a fresh backend."""

from __future__ import annotations

import asyncio
import multiprocessing
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from lostreply.agents.scripted import builtin
from lostreply.experiments.audit import gaps
from lostreply.experiments.audit.mutants import Mutant, MutantGenerator, without_reads, writes_of
from lostreply.experiments.audit.playing import Played, play
from lostreply.experiments.audit.results import Audit, Gate, GateName, MutantResult
from lostreply.experiments.trial import run_trial
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject
from lostreply.runs.listing import require_started
from lostreply.runs.oracle import derive_expectation, refuse_shared
from lostreply.scenario.loading import load_plugins
from lostreply.scenario.model import Limits, Scenario, Step

_WORTH_A_PROCESS = 8
"""A process takes about as long to start as this many of a world's scenarios take to audit."""


def audit_all(
    scenarios: Sequence[Scenario], *, jobs: int = 1, allow_shared: bool = False
) -> Iterator[Audit]:
    """The audits in order. Nothing starts if any scenario has to be refused."""
    for scenario in scenarios:
        if not scenario.oracle:
            raise InputError(
                "`audit` works from the scenario's `oracle`, a list of calls that does the task, "
                "and this one has none. Add one.",
                scenario.source,
            )
        refuse_shared(scenario, "`audit`", allow_shared)
    if any(scenario.shared for scenario in scenarios):
        jobs = 1
    processes = max(1, min(jobs, len(scenarios) // _WORTH_A_PROCESS))
    work = partial(_audit_here, jobs=jobs // processes)
    if processes == 1:
        yield from map(work, scenarios)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(work, scenarios)
    finally:
        pool.shutdown(cancel_futures=True)


def _audit_here(scenario: Scenario, jobs: int) -> Audit:
    load_plugins(scenario)
    return asyncio.run(_Auditor(scenario).audit(jobs))


class _Auditor:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        # A mutant that ran into the limit on calls would prove nothing.
        self._unlimited = replace(scenario, limits=Limits())
        self._expectation: JsonObject | None = None
        self._audit = Audit(scenario.id)

    async def audit(self, jobs: int) -> Audit:
        scenario = self._scenario
        if scenario.expect == "oracle":
            self._expectation = await derive_expectation(scenario, allow_shared=True)
        self._oracle = oracle = await play(
            scenario, scenario.oracle, scenario.oracle_answer, self._expectation
        )
        await require_started(scenario, oracle.record)
        for place, text in oracle.refusals.items():
            self._gate("oracle", f"Step {place + 1} ({scenario.oracle[place].tool}) failed: {text}")
            return self._audit
        if not self._passes("oracle", oracle):
            return self._audit  # Its mutants would all fail, and for no reason of their own.
        kept = await self._gates()
        families = MutantGenerator(scenario, oracle, kept).families()
        turns = asyncio.Semaphore(jobs)
        tasks = [asyncio.create_task(self._try(family, turns)) for family in families]
        try:
            self._audit.tried = [each for each in await asyncio.gather(*tasks) if each]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return self._audit

    async def _gates(self) -> Iterable[int]:
        """Returns the places of the shortest plan that passes."""
        scenario, oracle = self._scenario, self._oracle
        everything, writes = list(range(len(scenario.oracle))), writes_of(oracle)
        # Where the answer is the whole task, doing nothing cannot include knowing it.
        answer = scenario.oracle_answer if writes else None
        idle = await play(self._unlimited, (), answer, self._expectation, oracle.results)
        remedy = "No check notices that nothing was done. Add `expect`, or a check of the result."
        self._gate("idle", None if idle.caught else remedy)
        kept = everything
        if writes:
            held = "; ".join(gaps.already_true(oracle))
            self._gate("seed", f"This is so before anything is done: {held}." if held else None)
            lean, played = without_reads(scenario, writes), oracle
            if lean != everything:
                played = await self._play([scenario.oracle[place] for place in lean])
            kept = lean if self._passes("read_free", played) else everything
        if scenario.faults and _is_bundled(scenario):
            self._passes("careful", await self._careful())
        return kept

    async def _careful(self) -> Played:
        agent = builtin("builtin:careful")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
            verdict = await run_trial(
                self._scenario, agent, Path(out), expectation=self._expectation
            )
            return Played(Record.load(Path(out, verdict.run)), verdict, {}, {})

    def _gate(self, name: GateName, failure: str | None) -> None:
        self._audit.gates.append(Gate(name, failure))

    def _passes(self, name: GateName, played: Played) -> bool:
        passed = played.verdict.outcome == "pass"
        self._gate(name, None if passed else gaps.why_not(played))
        return passed

    async def _play(self, plan: Sequence[Step]) -> Played:
        answer, known = self._scenario.oracle_answer, self._oracle.results
        return await play(self._unlimited, plan, answer, self._expectation, known)

    async def _try(self, family: Iterable[Mutant], turns: asyncio.Semaphore) -> MutantResult | None:
        tried = None
        async with turns:
            for mutant in family:
                tried = self._classify(mutant, await self._play(mutant.plan))
                if not tried.rejected:
                    break
        return tried

    def _classify(self, mutant: Mutant, played: Played) -> MutantResult:
        rejected = any(place in played.refusals for place in mutant.altered)
        tried = MutantResult(
            kind=mutant.kind, mutant=mutant.text, fate="killed", rejected=rejected, free=mutant.free
        )
        if played.caught:
            return tried
        if mutant.kind == "doubled" and played.verdict.outcome == "pass":
            second = mutant.altered[0] + 1
            if rejected or (played.record.has_state and not gaps.effects_of(played.case, second)):
                return replace(tried, fate="harmless")
        passed = played.verdict.outcome == "pass" and played.record.has_state
        if mutant.kind == "order" and passed and not gaps.reordered(mutant, played, self._oracle):
            return replace(tried, fate="harmless")
        missing = None if mutant.free else gaps.missing_check(mutant, played, self._oracle)
        return replace(tried, fate="survived", missing=missing)


def _is_bundled(scenario: Scenario) -> bool:
    return scenario.source is not None and scenario.file is None
