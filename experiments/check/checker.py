"""Takes a scenario's servers through the trials, in an order that lets each tool find its data."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path

from lostreply.experiments.check import judging
from lostreply.experiments.check.sources import Recorded, Sources
from lostreply.experiments.check.subject import Pair, Stuck, Subject
from lostreply.experiments.check.trials import Trials
from lostreply.experiments.check.watching import Watch
from lostreply.grading.analysis import RunAnalysis
from lostreply.proxy.client import BackendError
from lostreply.proxy.probes import ProbeError
from lostreply.record import guesses
from lostreply.record.calls import matches
from lostreply.record.errors import InputError, unknown
from lostreply.record.history import Record
from lostreply.record.jsonio import Json
from lostreply.report.check_results import ServerCheck
from lostreply.runs.listing import tools_of
from lostreply.runs.run import Run
from lostreply.scenario.model import Limits, Scenario
from lostreply.scenario.tool_facts import facts_of, hint
from lostreply.scenario.variables import resolve_steps

QUIET = 2.0
"""For how many seconds a server is watched at the end, to learn what changes with no call."""


async def check(
    scenario: Scenario, recorded: Recorded, *, seed: int = 0, skip: tuple[str, ...] = ()
) -> ServerCheck:
    """The writes are real, so the caller must have leave for a backend that is shared."""
    notes: list[str] = []
    async with _prepared(scenario, notes) as run:
        subjects = await _subjects(run)
        for glob in skip:  # A misspelt name must not let the tool be called.
            if not any(matches(each.name, [glob]) for each in subjects):
                raise unknown("tool", glob, {each.name for each in subjects}, "--skip")
        for each in subjects:
            if matches(each.name, skip):
                each.obstacle = "it was skipped"
        await _Checker(run, subjects, Sources(run, subjects, recorded, seed)).check_all()
    return judging.judged(run, subjects, notes)


@contextlib.asynccontextmanager
async def _prepared(scenario: Scenario, problems: list[str]) -> AsyncIterator[Run]:
    """The backends, set up. `problems` gains what went wrong with them, up to their teardown."""
    backends = {name: replace(each, replica=False) for name, each in scenario.backends.items()}
    bare = replace(scenario, backends=backends, limits=Limits(), expect=None, checks=())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        run = Run(bare, Path(out), control=True, traced=False)
        await run.start()
        try:
            for name in backends:
                await tools_of(run, name)
            run.open()
            await run.prepare()
            for problem in Record.load(run.folder).problems:
                if problem.kind in ("setup_failed", "probe_failed"):
                    raise InputError(problem.message, scenario.source)
            yield run
        finally:
            try:
                await run.conclude()
            finally:
                await run.close()
        problems += dict.fromkeys(each.message for each in Record.load(run.folder).problems)


async def _subjects(run: Run) -> list[Subject]:
    layout, numbers = RunAnalysis(Record.load(run.folder)).layout, itertools.count(1)
    subjects = []
    for name, backend in run.scenario.backends.items():
        watch = Watch(run, name, layout, numbers)
        steps = [step for step in run.scenario.oracle if step.backend == name]
        for tool, definition in (await tools_of(run, name)).items():
            if not matches(tool, backend.hide):
                facts = facts_of(tool, definition, backend, steps)
                subjects.append(Subject(name, definition, facts, watch, backend.shared, facts.key))
                if not (backend.world or backend.state):
                    subjects[-1].obstacle = "there is no probe to show what it does"
    return subjects


class _Checker:
    def __init__(self, run: Run, subjects: list[Subject], sources: Sources) -> None:
        self._run, self._sources = run, sources
        self._subjects = sorted((each for each in subjects if not each.obstacle), key=_removes)
        self._watches = {each.backend: each.watch for each in self._subjects}

    @contextlib.contextmanager
    def _trying(self, subject: Subject) -> Iterator[Trials]:
        try:
            yield Trials(subject, self._sources)
        except Stuck as stuck:
            subject.obstacle = str(stuck)
        except (ProbeError, BackendError) as error:
            subject.obstacle = f"the state could not be read: {error}"

    def _active(self, *, reads: bool) -> list[Subject]:
        return [each for each in self._subjects if each.reads == reads and not each.obstacle]

    async def check_all(self) -> None:
        await self._idle(QUIET / 10)
        await self._oracle()
        await self._reads()
        done: set[Subject] = set()
        for removing in (False, False, True, True):
            for subject in sorted(self._active(reads=False), key=lambda each: not each.first):
                if subject not in done and (removing or not _removes(subject)):
                    with self._trying(subject) as trials:
                        if not subject.first:
                            await trials.find_a_call()
                        if subject.first:
                            done.add(subject)
                            await trials.go_further()
            if not removing:
                await self._reads()
        for backend in self._watches:
            await self._restart(backend)
        await self._idle(QUIET)
        await self._reproduce_reads()

    async def _idle(self, seconds: float) -> None:
        for name, watch in self._watches.items():
            if not self._run.scenario.backends[name].world:
                with contextlib.suppress(ProbeError, BackendError):
                    await watch.idle(seconds)

    async def _oracle(self) -> None:
        results: dict[str, Json] = {}
        by_name = {(each.backend, each.name): each for each in self._subjects}
        for step in self._run.scenario.oracle:
            subject = by_name.get((step.backend, step.tool))
            if subject and not subject.obstacle:
                # A step that needs the result of one that failed is left to the other sources.
                with contextlib.suppress(InputError), self._trying(subject) as trials:
                    arguments = resolve_steps(self._run.expand(step.arguments), results)
                    [reply] = (await trials.attempt("oracle", arguments)).replies
                    if step.name and reply and reply.ok:
                        results[step.name] = reply.data

    async def _reads(self) -> None:
        """A read may write only once there is something to read, so each is made several times."""
        for subject in self._active(reads=True):
            with self._trying(subject) as trials:
                if subject.first:
                    await subject.send(subject.first.arguments)
                else:
                    await trials.find_a_call()

    async def _restart(self, backend: str) -> None:
        """One restart serves every tool that has a key."""
        keyed = [s for s in self._active(reads=False) if s.backend == backend and s.key and s.first]
        reason = "the server is not a command, so it cannot be restarted"
        before = {}
        if self._run.scenario.backends[backend].command:
            reason = "no further call could be made to take effect"
            for subject in keyed:
                with self._trying(subject) as trials:
                    if sent := await trials.another():
                        before[subject] = sent
        for subject in keyed:
            subject.untried["restart"] = reason
        lost: set[str] | None = None
        for subject, sent in before.items():
            with self._trying(subject):
                if lost is None:
                    await self._run.restart(backend)
                    lost = {e.collection for e in await subject.watch.changes() if e.before}
                subject.untried["restart"] = "the state does not outlive a restart"
                if not lost & sent.collections:
                    subject.restart = Pair(sent, await subject.send(sent.arguments))
                    del subject.untried["restart"]

    async def _reproduce_reads(self) -> None:
        """A read that changed the state once may have met a change that was due anyway."""
        for subject in self._active(reads=True):
            changing = [each for each in subject.sent if each.effects]
            if not changing or subject.is_own(changing[0], changing) or self._run.scenario.shared:
                continue
            with self._trying(subject):
                async with _prepared(self._run.scenario, []) as run:
                    [twin] = (each for each in await _subjects(run) if each.label == subject.label)
                    subject.reproduced = (await twin.send(changing[0].arguments)).collections


def _removes(subject: Subject) -> bool:
    """Such a tool is tried last, as it may take away what the others need."""
    if subject.first:
        return all(each.kind == "deleted" for each in subject.first.effects)
    named = guesses.sounds_like_a_change(subject.name) and not guesses.sounds_like_a_write(
        subject.name
    )
    return bool(subject.facts.undoes or hint(subject.definition, "destructiveHint") or named)
