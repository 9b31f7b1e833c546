"""A scenario's backends together. A named run hands them on to its successor."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from lostreply.proxy.backends.base import Connection, Launch
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.router import Router


class Backends(dict[str, RunningBackend]):
    def __init__(self, launches: Mapping[str, Launch]) -> None:
        super().__init__((name, RunningBackend(name, launch)) for name, launch in launches.items())
        self.routers = {name: Router(backend) for name, backend in self.items()}

    @property
    def connections(self) -> list[Connection]:
        return [backend.connection for backend in self.values()]

    async def renew(self, launches: Mapping[str, Launch]) -> None:
        for name, backend in self.items():
            if backend.started:
                await backend.connection.renew(launches[name])
            else:
                backend.connection.launch = launches[name]

    async def close(self, patience: float) -> None:
        started = (backend for backend in self.values() if backend.started)
        await asyncio.gather(*(backend.connection.close(patience) for backend in started))
