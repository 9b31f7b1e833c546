"""`serve --http` from start to exit."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.guard import Guard, is_loopback
from lostreply.proxy.fronts.http.server import listening
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.logs import log
from lostreply.runs.run import Run
from lostreply.runs.serving import check_rules, start, wind_up


async def serve_http(
    run: Run, host: str, port: int, allowed: Iterable[str] = (), token: str | None = None
) -> None:
    stop = asyncio.Event()
    platform.on_stop_signals(stop.set)
    connections = [engine.connection for engine in run.engines.values()]

    def backend_exited() -> None:
        if any(connection.start_failure for connection in connections):
            stop.set()

    for connection in connections:
        connection.on_exit = backend_exited
    gateway = Gateway(Guard([host, *allowed], any_address=not is_loopback(host)), token)
    await start(run)
    finisher = None
    try:
        async with listening(gateway, host, port) as base:
            for path in gateway.add(run, "/mcp").values():
                log("listening", f"listening on {base}{path}", url=base + path)
            if run.share:
                from lostreply.runs.finishing import finish_when_asked

                finisher = asyncio.create_task(finish_when_asked(run))
            await stop.wait()
            if finisher:
                finisher.cancel()
            await wind_up(run, "signal", time.monotonic(), lambda: gateway.remove(run))
    except InputError:
        await run.close()
        raise
    if failure := next(filter(None, (each.start_failure for each in connections)), None):
        raise InputError(failure)
    check_rules(run)
