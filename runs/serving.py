"""`serve` from start to exit. Clients allow 2 s between closing a server's input and SIGTERM."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable

from lostreply.proxy.fronts.stdio import StdioFront
from lostreply.proxy.relay import Engine
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.reader import RECORD_FILE
from lostreply.runs import phases, tracing
from lostreply.runs.run import Run

_DRAIN = 0.9
_RECORD_DONE = 1.4
_PROCESSES_GONE = 1.7
_SLOW_START = 10.0
_GRADED_AT_EXIT = 5 * 2**20


async def serve_stdio(run: Run, backend: str, descriptors: tuple[int, int]) -> None:
    engine = run.engines[backend]
    signalled = asyncio.Event()
    front = StdioFront(engine, descriptors)

    def stop() -> None:
        signalled.set()
        front.ended.set()

    platform.on_stop_signals(stop)
    await front.open_output()
    await start(run, backend)
    await front.open_input()
    await front.ended.wait()

    def unhurried() -> bool:
        return not (signalled.is_set() or front.hung_up)

    connection = engine.connection
    if not run.needs_backend_at_exit and not run.escorting:
        connection.end_input()
    elif run.scenario.faults and not run.ledger.opened and not engine.tools.complete:
        run.admission.spawn(
            phases.list_tools(engine)
        )  # No client came to show whether the rules fit.
    # Input that was piped in ends before a slow server has even started.
    await wait_while(lambda: unhurried() and run.awaits_first_word, _SLOW_START)
    began = time.monotonic()
    await wait_while(lambda: unhurried() and run.busy, _DRAIN)
    await wind_up(run, "signal" if signalled.is_set() else "eof", began, front.stop)
    await front.flush(0.1 if signalled.is_set() else 1.0)
    if connection.start_failure:
        raise InputError(connection.start_failure)
    check_rules(run)


async def start(run: Run, only: str | None = None) -> None:
    """Start the backends. A world can say at once whether the rules name tools that it has."""
    await run.start(only)
    if run.scenario.faults:
        from lostreply.worlds.registry import WORLDS

        for name, backend in run.scenario.backends.items():
            if backend.world:
                run.engines[name].tools.learn(WORLDS.get(backend.world).definitions)
                run.engines[name].tools.complete = True
    try:
        check_rules(run)
    except InputError:
        await run.close()
        raise
    run.on_prepared = lambda: _warn_of_rules(run)


def check_rules(run: Run) -> None:
    engines: list[Engine] = list(run.engines.values())
    if run.scenario.faults and all(engine.tools.complete for engine in engines):
        from lostreply.runs.listing import check_rule_tools

        check_rule_tools(run.scenario, {engine.name: engine.tools.listed for engine in engines})


def _warn_of_rules(run: Run) -> None:
    """A server may add tools later, so the traffic goes on."""
    try:
        check_rules(run)
    except InputError as error:
        run.problem("unknown_tool", "environment", str(error))
        if run.share or not run.engines[next(iter(run.engines))].connection.is_alone:
            print(f"lostreply: {error}", file=sys.stderr)


async def wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


async def wind_up(run: Run, reason: str, began: float, stop_traffic: Callable[[], None]) -> None:
    """End the record, unless the run is shared, and then the backends."""

    def left(until: float) -> float:
        return max(0.2, began + until - time.monotonic())

    tracing.leaving(began)
    try:
        if not run.share:
            await run.conclude(reason=reason, within=left(_RECORD_DONE))
    finally:
        stop_traffic()
        await run.close(min(1.0, left(_PROCESSES_GONE)))
    scenario = run.scenario
    gradable = scenario.faults or scenario.checks or scenario.expect is not None
    if gradable and not run.share:
        with contextlib.suppress(OSError, InputError):
            if (run.folder / RECORD_FILE).stat().st_size < _GRADED_AT_EXIT:
                run.grade()
