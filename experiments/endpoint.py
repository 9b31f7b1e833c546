"""The one HTTP server through which the agents of a campaign reach their runs."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

if TYPE_CHECKING:
    from lostreply.proxy.fronts.http.fixed import FixedAddress
    from lostreply.proxy.fronts.http.gateway import Gateway
    from lostreply.proxy.fronts.local import LocalClient
    from lostreply.runs.run import Run


class Endpoint:
    """An async context manager. It listens only once a run is added: scripts need no socket.

    With a `port` it listens at once, and serves one run at a time, always at /mcp.
    """

    def __init__(self, port: int | None = None) -> None:
        self.port = port
        self._front: Gateway | FixedAddress | None = None
        self._base = ""
        self._starting = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._paths: dict[Run, dict[str, str]] = {}
        self._local: WeakSet[Run] = WeakSet()
        self._strays_expected = False

    async def __aenter__(self) -> Self:
        if self.port:
            await self._listening()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def add(self, run: Run) -> dict[str, str]:
        """The run's URLs, by backend."""
        from lostreply.proxy.fronts.http.fixed import FixedAddress

        front = await self._listening()
        if isinstance(front, FixedAddress):
            expected, self._strays_expected = self._strays_expected, False
            if not await front.until_quiet(calls_expected=expected):
                text = "The agent was still making calls for an earlier run when this one began."
                run.problem("stray_calls", "environment", text)
        paths = self._paths[run] = front.add(run.routers)
        return {backend: self._base + path for backend, path in paths.items()}

    def client(self, run: Run, backend: str) -> LocalClient:
        """For an agent in this process, which needs no URL."""
        self._local.add(run)
        return run.client(backend)

    def remove(self, run: Run) -> None:
        assert self._front is not None
        self._front.remove(self._paths.pop(run))

    def was_reached(self, run: Run) -> bool | None:
        """Whether the agent connected. None if it was never given a URL."""
        if self._front is None or run not in self._paths:
            return None
        return run in self._local or self._front.was_reached(self._paths[run])

    def expect_strays(self) -> None:
        """The agent did not end its turn, and so may still be at work."""
        self._strays_expected = True

    async def _listening(self) -> Gateway | FixedAddress:
        from lostreply.proxy.fronts.http import fixed, gateway, server

        async with self._starting:
            if self._front is None:
                front = fixed.FixedAddress() if self.port else gateway.Gateway()
                listening = server.listening(front, port=self.port or 0)
                self._base = await self._stack.enter_async_context(listening)
                if isinstance(front, fixed.FixedAddress):
                    self._stack.callback(front.close)
                self._front = front
            return self._front
