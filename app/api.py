"""The Python API. Import its names from `lostreply`.

A run has a thread and an event loop of its own, so the caller may block, or use any loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, get_args

import anyio.to_thread

from lostreply.agents.base import Agent, AgentResult, Assignment
from lostreply.agents.choice import check_agent, choose_agent
from lostreply.agents.program import connect_command
from lostreply.experiments.campaign.overlay import with_claim_settings, with_overrides
from lostreply.experiments.trial import run_trial
from lostreply.grading.gates import Gate, parse_rate, pass_rate_gate
from lostreply.grading.grade import grade
from lostreply.record.errors import InputError, unknown
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject
from lostreply.record.platform import default_out
from lostreply.record.reader import RECORD_FILE, find_runs
from lostreply.record.verdict import Evidence, Verdict
from lostreply.report.check_results import ServerCheck
from lostreply.runs.identity import Identity
from lostreply.scenario.loading import load
from lostreply.scenario.model import Scenario

StrPath = str | os.PathLike[str]


def load_scenario(name: StrPath) -> Scenario:
    """Read and check a scenario: a file, or a bundled id such as `booking/lost-reply`."""
    return load(os.fspath(name))


def open_run(
    scenario: Scenario | StrPath,
    *,
    faults: Sequence[str] = (),
    seed: int = 0,
    out: StrPath | None = None,
    evidence: Evidence = "unknown",
    allow_shared: bool = False,
    claim_request: bool | None = None,
    reader: str | None = None,
    reader_url: str | None = None,
    guard: bool = False,
) -> Run:
    """A run for an agent of your own, to be entered with `with` or `async with`.

    `faults` adds rules, each written as for `--fault`. `out` defaults to your data folder.
    """
    caller = _CallerAgent(_checked(evidence))
    loaded = with_claim_settings(
        _with_faults(scenario, faults, guard), claim_request, reader, reader_url
    )
    return Run(_TrialThread(loaded, caller, seed, out, allow_shared), caller)


def run_agent(
    scenario: Scenario | StrPath,
    agent: str | Sequence[str],
    *,
    faults: Sequence[str] = (),
    seed: int = 0,
    out: StrPath | None = None,
    evidence: Evidence | None = None,
    allow_shared: bool = False,
    port: int | None = None,
    agent_dir: StrPath | None = None,
    claim_request: bool | None = None,
    reader: str | None = None,
    reader_url: str | None = None,
    guard: bool = False,
) -> Verdict:
    """Run an agent once, and grade it. `agent` is as for `--agent`, or a list of arguments.

    `port` and `agent_dir` are as for `--port` and `--agent-dir`.
    """
    if port is not None and not (type(port) is int and 0 < port < 65536):
        raise InputError(f"the port must be a number from 1 to 65535, not {port!r}.")
    chosen = choose_agent(
        agent if isinstance(agent, str) else list(map(os.fspath, agent)),
        evidence=evidence and _checked(evidence),
        folder=None if agent_dir is None else Path(agent_dir),
        port=port,
    )
    loaded = with_claim_settings(
        _with_faults(scenario, faults, guard), claim_request, reader, reader_url
    )
    check_agent(chosen, [loaded])
    trial = _TrialThread(loaded, chosen, seed, out, allow_shared, port)
    trial.start()
    try:
        return trial.verdict.result()
    finally:
        trial.abandon()


def grade_run(folder: StrPath) -> Verdict:
    """Grade a stored run afresh from its record. Nothing is written."""
    path = Path(folder)
    path = path.parent if path.name == RECORD_FILE else path
    if path.is_dir() and not (path / RECORD_FILE).exists():
        below = next(iter(find_runs(path)), None)
        hint = f"Give one, such as {below}." if below else f"A run's folder holds {RECORD_FILE}."
        raise InputError(f"this is not a run. {hint}", str(path))
    return grade(Record.load(path))


def check_server(
    scenario: Scenario | StrPath,
    *,
    records: Sequence[StrPath] = (),
    skip: Sequence[str] = (),
    seed: int = 0,
    allow_shared: bool = False,
) -> ServerCheck:
    """Find out whether a scenario's servers are safe to retry, as `lostreply check` does."""
    from lostreply.checking import REAL_WRITES, check_scenario

    loaded = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    if loaded.shared and not allow_shared:
        way_out = "Keep its state under ${RUN_DIR}, or pass allow_shared=True."
        raise InputError(f"{REAL_WRITES} {way_out}", loaded.source)
    paths = [records] if isinstance(records, str | os.PathLike) else records
    globs = (skip,) if isinstance(skip, str) else tuple(skip)
    work = check_scenario(loaded, map(Path, paths), seed=seed, skip=globs)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def min_pass(verdicts: Iterable[Verdict], rate: float | str) -> Gate:
    """Whether so large a share of the verdicts are passes, as for `run --min-pass`."""
    trials = (each for each in verdicts if not each.control and not each.abandoned)
    return pass_rate_gate(Counter(each.outcome for each in trials), parse_rate(rate, "rate"))


def compare_runs(
    base: StrPath, candidate: StrPath, *, fail_on: Literal["regression", "drop"] = "regression"
) -> Gate:
    """Whether the runs in one folder are no worse than those in another, as for `compare`."""
    from lostreply.report.comparison import compared

    return compared(Path(base), Path(candidate)).result.gate(fail_on)


class Run:
    """An open run. Leaving its block finishes it, or abandons it on an exception."""

    def __init__(self, trial: _TrialThread, caller: _CallerAgent) -> None:
        self._trial, self._caller = trial, caller

    def __enter__(self) -> Self:
        self._trial.start()
        try:
            either: list[Future[Any]] = [self._caller.ready, self._trial.verdict]
            wait(either, return_when=FIRST_COMPLETED)
            if not self._caller.ready.done():
                self._trial.verdict.result()
        except BaseException:
            self._trial.abandon()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.finish()
        finally:
            self._trial.abandon()

    async def __aenter__(self) -> Self:
        try:
            return await anyio.to_thread.run_sync(self.__enter__)
        except asyncio.CancelledError:
            await self.__aexit__(asyncio.CancelledError)
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__, kind)

    def _given(self) -> tuple[str, dict[str, str]]:
        if not self._caller.ready.done():
            raise InputError("the run has not started. Enter it with `with` or `async with`.")
        return self._caller.ready.result()

    @property
    def task(self) -> str:
        """What to tell the agent. It ends by asking for a claim, unless that is turned off."""
        return self._given()[0]

    @property
    def urls(self) -> dict[str, str]:
        """Each backend's Streamable HTTP URL, under the name that a model may see."""
        return dict(self._given()[1])

    @property
    def url(self) -> str:
        """The first backend's Streamable HTTP URL."""
        return next(iter(self.urls.values()))

    @property
    def command(self) -> list[str]:
        """A command that reaches `url` over stdio."""
        return connect_command(self.url)

    @property
    def folder(self) -> Path:
        """Where the record and the verdict are."""
        return self._trial.folder

    @property
    def verdict(self) -> Verdict:
        """Reading it finishes the run, with no answer, if it is still open."""
        return self.finish()

    def reply_to(self, answer: str) -> str | None:
        """What the scenario's `user` says to this answer. With None, `finish` with that answer."""
        self._given()
        reply: Future[str | None] = Future()
        self._caller.ask_user(answer, reply)
        either: list[Future[Any]] = [reply, self._trial.verdict]
        wait(either, return_when=FIRST_COMPLETED)
        return reply.result() if reply.done() else None

    def finish(self, answer: str | None = None) -> Verdict:
        """End the run and grade it. `answer` is the agent's last message, with its claim."""
        self._given()
        if answer is not None and not isinstance(answer, str):
            raise InputError(f"the answer must be text, not {type(answer).__name__}.")
        if not self._caller.answer.done():
            self._caller.answer.set_result(answer)
        elif answer not in (None, self._caller.answer.result()):
            raise InputError("the run is finished already. Give the answer the first time.")
        return self._trial.verdict.result()

    async def afinish(self, answer: str | None = None) -> Verdict:
        """`finish`, without blocking the event loop."""
        return await anyio.to_thread.run_sync(self.finish, answer)


class _CallerAgent:
    """A stand-in for the caller's agent: it hands over the task, and waits for the answer."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.ready: Future[tuple[str, dict[str, str]]] = Future()
        self.answer: Future[str | None] = Future()
        self.answer.set_running_or_notify_cancel()  # So that a limit does not cancel it.

    def describe(self) -> JsonObject:
        return {"name": "python"}

    def ask_user(self, answer: str, reply: Future[str | None]) -> None:
        def in_the_runs_thread() -> None:
            try:
                reply.set_result(self._assignment.reply_to(answer))
            except Exception as error:
                reply.set_exception(error)

        with contextlib.suppress(RuntimeError):  # The run is over, and its loop has closed.
            self._loop.call_soon_threadsafe(in_the_runs_thread)

    async def act(self, assignment: Assignment) -> AgentResult:
        urls = {assignment.servers[name]: url for name, url in (await assignment.urls()).items()}
        self._assignment, self._loop = assignment, asyncio.get_running_loop()
        self.ready.set_result((assignment.task, urls))
        return AgentResult(answer=await asyncio.wrap_future(self.answer))


class _TrialThread:
    def __init__(
        self,
        scenario: Scenario,
        agent: Agent,
        seed: int,
        out: StrPath | None,
        allow_shared: bool,
        port: int | None = None,
    ) -> None:
        self.folder = Path(out or default_out()).expanduser().resolve() / Identity.new().run
        self.verdict: Future[Verdict] = Future()
        self._abandoned: Future[None] = Future()
        self._abandoned.set_running_or_notify_cancel()
        self._work = partial(
            run_trial,
            scenario,
            agent,
            self.folder.parent,
            seed=seed,
            run_id=self.folder.name,
            allow_shared=allow_shared,
            port=port,
        )
        self._thread = threading.Thread(target=self._main, name="lostreply", daemon=True)

    def start(self) -> None:
        if self._thread.ident is not None:
            raise InputError("a run is entered once. Call `open_run` for another.")
        self._thread.start()

    def abandon(self) -> None:
        """Stop it if it is still going, and wait until its backends have gone."""
        if not self._abandoned.done():
            self._abandoned.set_result(None)
        with contextlib.suppress(RuntimeError):  # It has yet to start, and will stop at once.
            self._thread.join()

    def _main(self) -> None:
        try:
            self.verdict.set_result(asyncio.run(self._until_abandoned()))
        except asyncio.CancelledError:
            self.verdict.set_exception(InputError("the run was abandoned, and has no verdict."))
        except BaseException as error:
            self.verdict.set_exception(error)

    async def _until_abandoned(self) -> Verdict:
        work = asyncio.ensure_future(self._work())
        abandoned = asyncio.wrap_future(self._abandoned)
        abandoned.add_done_callback(lambda _: work.cancel())
        try:
            return await work
        finally:
            abandoned.cancel()


def _with_faults(scenario: Scenario | StrPath, faults: Sequence[str], guard: bool) -> Scenario:
    loaded = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    specs = [faults] if isinstance(faults, str) else faults
    return with_overrides([loaded], specs, None, None, guard=guard)[0]


def _checked(evidence: Evidence) -> Evidence:
    if evidence not in get_args(Evidence):
        raise unknown("evidence class", evidence, get_args(Evidence))
    return evidence
