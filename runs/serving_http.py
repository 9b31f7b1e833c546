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
from lostreply.runs.series import Series
from lostreply.runs.serving import check_at_exit, on_start_failure, start, wind_up


async def serve_http(
    series: Series, host: str, port: int, allowed: Iterable[str] = (), token: str | None = None
) -> None:
    stop = asyncio.Event()
    platform.on_stop_signals(stop.set)
    on_start_failure(series.run, stop.set)
    gateway = Gateway(Guard([host, *allowed], any_address=not is_loopback(host)), token)
    await start(lambda: series.run)
    finisher = None
    try:
        async with listening(gateway, host, port) as base:
            paths = gateway.add(series.run.routers, "/mcp")
            for path in paths.values():
                log("listening", f"listening on {base}{path}", url=base + path)
            if series.run.store:
                from lostreply.runs.finishing import finish_when_asked

                finisher = asyncio.create_task(finish_when_asked(series))
            await stop.wait()
            if finisher:
                finisher.cancel()
            await wind_up(series.run, "signal", time.monotonic(), lambda: gateway.remove(paths))
    except InputError:
        await series.run.close()
        raise
    check_at_exit(series.run)
