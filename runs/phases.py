"""What a run does before the agent's first call and after its last."""

from __future__ import annotations

import asyncio
import contextlib
import math
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lostreply.proxy.backends.base import Launch
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.client import BackendError
from lostreply.proxy.interceptors.capture import CaptureInterceptor
from lostreply.proxy.interceptors.late_commit import LateCommitInterceptor
from lostreply.proxy.protocol.wire import Message
from lostreply.proxy.recorder import Recorder
from lostreply.proxy.router import record_tools
from lostreply.record import events
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, dumps, loads
from lostreply.runs.backends import Backends
from lostreply.scenario.model import Check, Scenario, Step
from lostreply.scenario.variables import referenced, resolve_steps

if TYPE_CHECKING:
    from lostreply.proxy.backends.replica import Replica
    from lostreply.record.history import Record
    from lostreply.runs.overlap import Presence

T = TypeVar("T")

_REDIRECTING = threading.Lock()
_WATCH = 3.0
"""For how many seconds a run in doubt looks for further changes."""


class Phases:
    def __init__(
        self,
        scenario: Scenario,
        out: Path,
        backends: Backends,
        recorder: Recorder,
        capture: CaptureInterceptor,
    ) -> None:
        self._scenario, self._out, self._backends = scenario, out, backends
        self._recorder, self._capture = recorder, capture
        self._replicas: list[Replica] = []

    async def prepare(self, first: Message | None) -> None:
        """What must be done before the `first` call goes to a backend."""
        for backend in self._backends.values() if first else ():
            backend.client.prefer_modern = first is not None and first.version is not None
        await self._set_up()
        for name, declared in () if self._replicas else self._scenario.backends.items():
            if declared.replica:
                from lostreply.proxy.backends.replica import Replica

                self._replicas.append(Replica(self._backends[name], declared, self._recorder))
                self._backends[name].replica = self._replicas[-1]

    async def _set_up(self) -> None:
        """List the tools; and, once for the whole run, set up and take the first state."""
        recorder = self._recorder
        for backend in self._backends.values():
            if backend.started:
                await backend.learn_tools()
                record_tools(backend, recorder)
        async with self._capture.turn():
            with recorder:
                joined = recorder.state.ready
            if joined:
                if self._may_keep_state_in_memory():
                    await self._capture.check_joined()
                return
            for presence in self._presences():
                presence.enter(named=recorder.sharing is not None)
            for backend in self._backends.values():
                await self._perform(backend, backend.launch.backend.setup, "setup")
            await self._capture.begin()
            recorder.append(events.ready(now()))

    def _may_keep_state_in_memory(self) -> bool:
        backends = self._scenario.backends.values()
        return any(
            probe.tool or probe.resource
            for b in backends
            if b.command and not b.uses_run_dir
            for probe in b.probes.values()
        )

    async def conclude(
        self, late: LateCommitInterceptor, answer: str | None, within: float | None
    ) -> None:
        """Late commits, the final state, plug-in checks and teardown."""
        problem, state = self._recorder.problem, self._recorder.state
        try:
            async with asyncio.timeout(within):
                await late.commit(everything=True)
                # A third each for the two waits leaves time for the readings and for teardown.
                patience = math.inf if within is None else within / 3
                await self._capture.capture_final(patience)
                await self._watch(answer, min(_WATCH, patience))
                await self._run_checks(answer)
                for backend in self._backends.values():
                    await self._perform(backend, backend.launch.backend.teardown, "teardown")
        except TimeoutError:
            if state.deferred or not state.captured:
                text = "The final state could not be read before the process had to end."
                problem("probe_cut_short", text)
            if any(backend.teardown for backend in self._scenario.backends.values()):
                problem("teardown_failed", "Teardown was not done when the process had to end.")
        overlapped = [each.leave() for each in self._presences()]
        if any(overlapped) and not self._sees_only_its_own():
            text = (
                "Another run used the same shared backend meanwhile, so its changes are mixed in."
            )
            problem("overlap", text)

    async def _watch(self, answer: str | None, seconds: float) -> None:
        """Where the verdict could turn on it, see whether the state is still changing."""
        state = self._recorder.state
        if not (self._scenario.probes and state.has_state and self._recorder.journal.is_open):
            return
        from lostreply.grading import movement

        if await self._ask(movement.is_worth_watching, answer):
            await self._capture.watch(seconds)
            if seen := await self._ask(movement.still_moving, answer):
                self._recorder.problem("state_moving", seen)

    async def _ask(self, question: Callable[[Record], T], answer: str | None) -> T:
        """Put `question` to the record as if it ended now."""
        from lostreply.record.history import End, Record

        def asked() -> T:
            record = Record.load(self._recorder.journal.folder)
            record.end = End(now(), "finished", answer, {})
            return question(record)

        self._recorder.journal.flush()
        # A named run is finished by a request, which other runs' calls must not wait for.
        return await asyncio.to_thread(asked) if self._recorder.sharing else asked()

    def _sees_only_its_own(self) -> bool:
        shared = (backend for backend in self._scenario.backends.values() if backend.shared)
        return all("RUN_ID" in referenced(p) for backend in shared for p in backend.probes.values())

    async def close(self) -> None:
        while self._replicas:
            await self._replicas.pop().close()

    def _presences(self) -> list[Presence]:
        probed = self._capture.probed.items()
        watched = [each.launch for name, each in probed if self._scenario.backends[name].shared]
        if not watched:
            return []
        from lostreply.runs.overlap import Presence

        return [Presence(self._out, launch.backend, launch.scratch.name) for launch in watched]

    async def _perform(self, backend: RunningBackend, steps: Iterable[Step], phase: str) -> None:
        results: dict[str, Json] = {}
        for step in steps:
            try:
                if step.command:
                    data = await _run_command(backend.launch, step, results, phase)
                else:
                    reply = await backend.call(step.tool, resolve_steps(step.arguments, results))
                    if not reply.ok:
                        raise BackendError(reply.text)
                    data = reply.data
            except (BackendError, InputError) as error:
                what = f"call {step.tool}" if step.tool else "step"
                text = f"The {phase} {what} failed: {error}"
                self._recorder.problem(f"{phase}_failed", text)
                if phase == "setup":
                    return
            else:
                if step.name:
                    results[step.name] = data

    async def _run_checks(self, answer: str | None) -> None:
        """A plug-in may be absent when the record is graded, so its result is recorded."""
        checks = [check for check in self._scenario.checks if check.plugin]
        if not checks or not self._recorder.journal.is_open:
            return
        for event in await self._ask(lambda record: [_checked(e, record) for e in checks], answer):
            self._recorder.append(event)


def _checked(check: Check, record: Record) -> events.Check:
    from lostreply.scenario.checks import CHECKS

    try:
        with _REDIRECTING, contextlib.redirect_stdout(sys.stderr):
            outcome = CHECKS.get(check.plugin or "")(record, check.options)
        if not isinstance(outcome, bool | str):
            raise TypeError(f"it returned {outcome!r:.40}, not True, False or a message")
    except Exception as error:
        return events.check(now(), check.id, None, f"{type(error).__name__}: {error}")
    return events.check(
        now(), check.id, outcome is True, outcome if isinstance(outcome, str) else ""
    )


def differs(scenario: Scenario, before: Json, after: Json) -> bool:
    from lostreply.grading import state_analysis  # Not on the relay's start-up path.

    return state_analysis.differs(scenario, before, after)


async def _run_command(launch: Launch, step: Step, results: dict[str, Json], phase: str) -> Json:
    """What it printed: JSON, or else the text. Raises BackendError."""
    from lostreply.proxy.probes import ProbeError, command

    words = resolve_steps(step.command, results)
    argv = tuple(word if isinstance(word, str) else dumps(word).decode() for word in words)
    env = command.environment(launch.variables | launch.backend.env)
    try:
        printed = await command.run(argv, launch.folder, env, step.timeout, phase)
    except ProbeError as error:
        raise BackendError(str(error.shown(env, argv))) from None
    try:
        return loads(printed)
    except ValueError:
        return printed.decode("utf-8", "replace").strip()
