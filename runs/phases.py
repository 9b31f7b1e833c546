"""What a run does before the agent's first call and after its last."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from lostreply.proxy.backends.client import BackendError
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json
from lostreply.scenario.model import Step
from lostreply.scenario.variables import resolve_steps

if TYPE_CHECKING:
    from lostreply.proxy.relay import Engine
    from lostreply.runs.overlap import Presence
    from lostreply.runs.run import Run


async def prepare(run: Run) -> None:
    """List the tools; and, once for the whole run, set up and take the first state."""
    ledger = run.ledger
    for engine in run.engines.values():
        if engine.started:
            await list_tools(engine)
    async with run.keeper.turn():
        with ledger:
            joined = ledger.ready
        if joined:
            await run.keeper.check_joined()
            return
        for presence in _presences(run):
            presence.enter(named=run.share is not None)
        for engine in run.engines.values():
            await _perform(engine, engine.connection.launch.backend.setup, "setup")
        await run.keeper.begin()
        ledger.note("ready")


async def list_tools(engine: Engine) -> None:
    # A server that will not list its tools may still answer calls.
    with contextlib.suppress(BackendError):
        engine.tools.learn(await engine.voice.tools())
        engine.tools.complete = True
    engine.record_tools()


async def conclude(run: Run, within: float | None) -> None:
    """Late commits, the final state, plug-in checks and teardown."""
    try:
        async with asyncio.timeout(within):
            await run.late.commit(everything=True)
            await run.keeper.capture(None)
            _run_checks(run)
            for engine in run.engines.values():
                await _perform(engine, engine.connection.launch.backend.teardown, "teardown")
    except TimeoutError:
        if run.ledger.deferred or run.ledger.running_writes or run.ledger.uncaptured_writes:
            text = "The final state could not be read before the process had to end."
            run.problem("probe_failed", "environment", text)
        if any(backend.teardown for backend in run.scenario.backends.values()):
            text = "Teardown was not done when the process had to end."
            run.problem("teardown_failed", "environment", text)
    if any([presence.leave() for presence in _presences(run)]):  # noqa: C419 (leave them all)
        text = "Another run used the same shared backend meanwhile, so its changes are mixed in."
        run.problem("overlap", "environment", text)


def _presences(run: Run) -> list[Presence]:
    watched = [name for name in run.keeper.probed if run.scenario.backends[name].shared]
    if not watched:
        return []
    from lostreply.runs.overlap import Presence

    launches = (run.engines[name].connection.launch for name in watched)
    return [Presence(run.out, launch.backend, run.scratch.name) for launch in launches]


async def _perform(engine: Engine, steps: Iterable[Step], phase: str) -> None:
    results: dict[str, Json] = {}
    for step in steps:
        try:
            await engine.start()
            arguments = resolve_steps(step.arguments, results)
            reply = engine.apply_error_when(await engine.voice.call(step.tool, arguments))
            if not reply.ok:
                raise BackendError(reply.text)
        except (BackendError, InputError) as error:
            text = f"The {phase} call {step.tool} failed: {error}"
            engine.run.problem(f"{phase}_failed", "environment", text)
            if phase == "setup":
                return
        else:
            if step.name:
                results[step.name] = reply.data


def _run_checks(run: Run) -> None:
    """A plug-in's code may not be there when the record is graded, so its result is recorded."""
    checks = [check for check in run.scenario.checks if check.plugin]
    if not checks or not run.ledger.journal.is_open:
        return
    from lostreply.record.clock import now
    from lostreply.record.history import End, Record
    from lostreply.scenario.checks import CHECKS

    record = Record.load(run.folder)
    record.end = End(now(), "finished", run.answer, {})
    for check in checks:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                outcome = CHECKS.get(check.plugin or "")(record, check.options)
            if not isinstance(outcome, bool | str):
                raise TypeError(f"it returned {outcome!r:.40}, not True, False or a message")
            passed: bool | None = outcome is True
            message = outcome if isinstance(outcome, str) else ""
        except Exception as error:
            passed, message = None, f"{type(error).__name__}: {error}"
        run.ledger.note("check", id=check.id, passed=passed, message=message)
