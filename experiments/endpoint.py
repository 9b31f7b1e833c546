"""The one HTTP server through which the agents of a campaign reach their runs."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from lostreply.proxy.fronts.http.gateway import Gateway
    from lostreply.runs.run import Run


class Endpoint:
    """An async context manager. It listens only once a run is added: scripts need no socket."""

    def __init__(self) -> None:
        self._listening: asyncio.Future[tuple[Gateway, str]] | None = None
        self._server: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._paths: dict[Run, dict[str, str]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        if self._server:
            await self._server

    async def add(self, run: Run) -> dict[str, str]:
        """The run's URLs, by backend."""
        if self._listening is None:
            self._listening = asyncio.get_running_loop().create_future()
            self._server = asyncio.create_task(self._serve(self._listening))
        gateway, base = await asyncio.shield(self._listening)
        paths = self._paths[run] = gateway.add(run.routers)
        return {backend: base + path for backend, path in paths.items()}

    def remove(self, run: Run) -> None:
        assert self._listening is not None
        self._listening.result()[0].remove(self._paths.pop(run))

    async def _serve(self, listening: asyncio.Future[tuple[Gateway, str]]) -> None:
        from lostreply.proxy.fronts.http import gateway, server

        app = gateway.Gateway()
        try:
            async with server.listening(app) as base:
                listening.set_result((app, base))
                await self._closing.wait()
        except Exception as error:
            if listening.done():
                raise
            listening.set_exception(error)
