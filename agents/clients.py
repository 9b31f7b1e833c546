"""An in-process agent's clients."""

from __future__ import annotations

from contextlib import AsyncExitStack

from lostreply.agents.base import Assignment, Client


class Clients(AsyncExitStack):
    """One client for each backend, opened when it is first needed and closed on leaving."""

    def __init__(self, assignment: Assignment) -> None:
        super().__init__()
        self._assignment = assignment
        self._clients: dict[str, Client] = {}

    async def _client(self, backend: str) -> Client:
        if backend not in self._clients:
            opening = self._assignment.connect(backend)
            self._clients[backend] = await self.enter_async_context(opening)
        return self._clients[backend]
