"""The sidecar from start to exit."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.guard import Guard, Token, is_loopback
from lostreply.proxy.fronts.http.server import listening
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.logs import log, log_new_token
from lostreply.runs.serving import on_start_failure, start_failure
from lostreply.sidecar.control import Control
from lostreply.sidecar.front import Front
from lostreply.sidecar.runs import Runs
from lostreply.sidecar.settings import Settings

_FILES_PER_RUN = 16


@dataclass(frozen=True)
class Sidecar:
    runs: Runs
    control: Control
    mcp_base: str
    control_url: str


def _guard(host: str, settings: Settings) -> Guard:
    names = [host, *settings.allowed_hosts, *filter(None, [settings.public_url])]
    return Guard(names, any_address=not is_loopback(host))


@contextlib.asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Sidecar]:
    """Both ports, serving. On the way out, runs are left open for the next process."""
    assert settings.token, "the control port is never without a token"
    if settings.token == settings.mcp_token:
        raise InputError("the agent would hold the control token. Give it another.", "--mcp-token")
    token = Token(settings.token)
    gateway = Gateway(_guard(settings.http[0], settings), settings.mcp_token)
    runs = Runs(settings, gateway)
    async with listening(Front(runs, gateway, token), *settings.http) as mcp_base:
        control = Control(runs, _guard(settings.control[0], settings), token, mcp_base)
        async with listening(control, *settings.control) as control_url:
            tending = None
            try:
                await runs.start()
                tending = asyncio.create_task(runs.tend())
                yield Sidecar(runs, control, mcp_base, control_url)
            finally:
                runs.draining = True
                if tending:
                    tending.cancel()
                await runs.close()


async def serve(settings: Settings) -> None:
    """Until a signal. A second one does not wait for the calls that are under way."""
    stop, hurry = asyncio.Event(), asyncio.Event()
    platform.on_stop_signals(lambda: (hurry if stop.is_set() else stop).set())
    platform.allow_open_files(1024 + _FILES_PER_RUN * settings.max_runs)
    made = None if settings.token else secrets.token_urlsafe(32)
    if any(each.world for scenario in settings.scenarios for each in scenario.backends.values()):
        importlib.import_module("lostreply.worlds.server")  # Or the first call would wait for it.
    async with running(replace(settings, token=settings.token or made)) as sidecar:
        runs = sidecar.runs
        on_start_failure(runs.default.run, stop.set)
        if made:
            log_new_token(made)
        for path in runs.default.paths.values():
            url = sidecar.mcp_base + path
            log("listening", f"listening on {url}", url=url)
        log(
            "control",
            f"control API and live view on {sidecar.control_url}",
            url=sidecar.control_url,
        )
        if not start_failure(runs.default.run):
            await stop.wait()
        if failure := start_failure(runs.default.run):
            raise InputError(failure)
        runs.draining = True
        log("draining", "stopping, once the calls that are under way are done")
        hurrying = asyncio.create_task(hurry.wait())
        hurrying.add_done_callback(lambda _: runs.changes.notify())
        await runs.changes.until(lambda: hurry.is_set() or not runs.working, settings.drain_timeout)
        hurrying.cancel()
        left = sum(each.is_open for each in runs)
    log("stopped", f"stopped, with {left} left open for the next start", open_runs=left)
