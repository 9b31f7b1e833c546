"""A world: a real MCP server that runs in this process."""

from __future__ import annotations

import asyncio

from lostreply.proxy.backends.base import Launch
from lostreply.proxy.backends.pipe import PipeConnection
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import Json
from lostreply.worlds.registry import WORLDS


class WorldConnection(PipeConnection):
    """Each era gets a conversation of its own with the one world, so both can be served."""

    one_era = False

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.snapshots = self
        self._inboxes: dict[bool, asyncio.Queue[bytes | None]] = {}
        self._servers: list[asyncio.Task[None]] = []
        self._closed = False

    async def start(self) -> None:
        backend = self.launch.backend
        world = WORLDS.get(backend.world or "")
        self._instance = world.open(
            backend.options, path=self.launch.database, task=self.launch.task
        )
        self._closed = False

    def state(self) -> Json:
        return self._instance.state()

    @property
    def version(self) -> int:
        return self._instance.version

    async def call_at(self, version: int, call: Call) -> Reply | None:
        if call.write:
            return None
        return Reply(result=self._instance.call_at(version, call.tool, call.arguments))

    def _write(self, message: Message) -> None:
        if self._closed:
            asyncio.get_running_loop().call_soon(self._fail_all, wire.STOPPED)
        elif message.method == wire.CANCELLED:
            for inbox in self._inboxes.values():
                inbox.put_nowait(message.raw)
        else:
            self._inbox(modern=message.version is not None).put_nowait(message.raw)

    def _inbox(self, *, modern: bool) -> asyncio.Queue[bytes | None]:
        if modern not in self._inboxes:
            self._inboxes[modern] = asyncio.Queue()
            self._servers.append(asyncio.create_task(self._serve(modern)))
        return self._inboxes[modern]

    async def _serve(self, modern: bool) -> None:
        from lostreply.worlds.server import serve

        inbox = self._inboxes[modern]
        try:
            await serve(self._instance, inbox.get, lambda raw: self._heard(Message.parse(raw)))
        except Exception as error:
            self._inboxes.pop(modern, None)
            self.on_problem("backend_failed", f"The world failed: {error!r}")
            self._fail_all(wire.STOPPED)

    async def renew(self, launch: Launch) -> None:
        await self.close()
        self.launch, self._held = launch, []
        await self.start()
        self._greet_again()

    async def close(self, patience: float = 1.0) -> None:
        if self._closed:
            return
        self._closed = True
        for server in self._servers:
            server.cancel()
        await asyncio.gather(*self._servers, return_exceptions=True)
        self._servers, self._inboxes = [], {}
        self._fail_all(wire.STOPPED)
        self._instance.close()
