"""`serve` from start to exit. Clients allow 2 s between closing a server's input and SIGTERM."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable

from lostreply.proxy.fronts.stdio import StdioFront
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.logs import log
from lostreply.record.reader import RECORD_FILE
from lostreply.runs import tracing
from lostreply.runs.run import Run
from lostreply.runs.series import Series

_DRAIN = 0.9
_RECORD_DONE = 1.4
_PROCESSES_GONE = 1.7
_SLOW_START = 10.0
_GRADED_AT_EXIT = 5 * 2**20


async def serve_stdio(series: Series, backend: str, descriptors: tuple[int, int]) -> None:
    router, changes = series.run.routers[backend], series.run.changes
    connection, signalled = router.connection, asyncio.Event()
    front = StdioFront(router, descriptors)

    def stop() -> None:
        signalled.set()
        front.ended.set()
        changes.notify()

    platform.on_stop_signals(stop)
    await front.open_output()
    await start(lambda: series.run, backend)
    await front.open_input()
    await front.ended.wait()

    def hurried() -> bool:
        return signalled.is_set() or front.hung_up

    run = series.run
    if run.only_relays and not run.intercepting:
        connection.end_input()
    elif run.scenario.faults and not run.opened and not router.backend.tools.complete:
        # No client came to show whether the rules fit.
        router.relay.spawn(router.backend.learn_tools())
    # Input that was piped in ends before a slow server has even started.
    await changes.until(lambda: hurried() or not _awaits_first_word(series.run), _SLOW_START)
    began = time.monotonic()
    await changes.until(lambda: hurried() or not series.run.busy, _DRAIN)
    await wind_up(series.run, "signal" if signalled.is_set() else "eof", began, front.stop)
    await front.flush(0.1 if signalled.is_set() else 1.0)
    check_at_exit(series.run)


def _awaits_first_word(run: Run) -> bool:
    connections = [router.connection for router in run.routers.values()]
    return not any(each.has_spoken for each in connections) and (
        run.intercepting or any(each.owes_reply for each in connections)
    )


async def start(current: Callable[[], Run], only: str | None = None) -> None:
    """Start the backends. A world can say at once whether the rules name tools that it has."""
    run = current()
    await run.start(only)
    if run.scenario.faults:
        from lostreply.worlds.registry import WORLDS

        for name, backend in run.scenario.backends.items():
            if backend.world:
                tools = run.routers[name].backend.tools
                tools.learn(WORLDS.get(backend.world).definitions)
                tools.complete = True
    try:
        _check_rules(run)
    except InputError:
        await run.close()
        raise
    run.on_prepared(lambda: _warn_of_rules(current()))
    if run.store and run.scenario.may_need_no_call:
        run.open()  # No call may ever come to open it, and `finish` needs a run to grade.


def start_failure(run: Run) -> str | None:
    """Why a backend never came up, if one did not."""
    return next(
        filter(None, (each.connection.start_failure for each in run.routers.values())), None
    )


def on_start_failure(run: Run, callback: Callable[[], None]) -> None:
    for router in run.routers.values():
        router.connection.on_exit = lambda: callback() if start_failure(run) else None


def check_at_exit(run: Run) -> None:
    if failure := start_failure(run):
        raise InputError(failure)
    _check_rules(run)


def _check_rules(run: Run, *, at_first: bool = False) -> None:
    if run.scenario.faults:
        from lostreply.runs.listing import check_first_tools, listed_tools, may_add_tools

        if len(listed := listed_tools(run)) == len(run.routers):
            check_first_tools(run.scenario, listed, may_add_tools(run) if at_first else ())


def _warn_of_rules(run: Run) -> None:
    """A server may add tools later, so the traffic goes on."""
    try:
        _check_rules(run, at_first=True)
    except InputError as error:
        run.problem("unknown_tool", "environment", str(error))
        if run.store or not next(iter(run.routers.values())).connection.is_alone:
            log("unknown_tool", str(error), level="error")


async def wind_up(run: Run, reason: str, began: float, stop_traffic: Callable[[], None]) -> None:
    """End the record, unless the run is named, and then the backends."""

    def left(until: float) -> float:
        return max(0.2, began + until - time.monotonic())

    tracing.leaving(began)
    try:
        if not run.store:
            await run.conclude(reason=reason, within=left(_RECORD_DONE))
    finally:
        stop_traffic()
        await run.close(min(1.0, left(_PROCESSES_GONE)))
    scenario = run.scenario
    gradable = scenario.faults or scenario.checks or scenario.expect is not None
    if gradable and not run.store:
        with contextlib.suppress(OSError, InputError):
            if (run.folder / RECORD_FILE).stat().st_size < _GRADED_AT_EXIT:
                run.grade()
