"""A backend in use: its connection, its tools, and the client for the proxy's own requests."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING

from lostreply.proxy.backends.base import Connection, Launch
from lostreply.proxy.backends.client import BackendClient
from lostreply.proxy.client import BackendError
from lostreply.proxy.core.tools import Tools
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Listener, Session
from lostreply.record.calls import Reply, Snapshots
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.faults.rules import Rule


def connect(launch: Launch) -> Connection:
    if launch.backend.world:
        from lostreply.proxy.backends.world import WorldConnection

        return WorldConnection(launch)
    if launch.backend.url:
        from lostreply.proxy.backends.url import UrlConnection

        return UrlConnection(launch)
    from lostreply.proxy.backends.child import ChildConnection

    return ChildConnection(launch)


class RunningBackend:
    """It outlives a named run, as its clients' sessions do."""

    def __init__(self, name: str, launch: Launch) -> None:
        self.name = name
        self.connection = connect(launch)
        self.tools = Tools(launch.backend, name)
        self.client = BackendClient(self.connection)
        self.replica: Snapshots | None = None
        self.sessions: dict[Session, None] = {}
        self.subscribers: dict[Listener, None] = {}
        """The `subscriptions/listen` requests that want to hear of changed tools."""
        self.started = False
        self._starting = asyncio.Lock()
        self.connection.tool = self.tools.listed.get

    @property
    def launch(self) -> Launch:
        return self.connection.launch

    @property
    def snapshots(self) -> Snapshots | None:
        return self.connection.snapshots or self.replica

    def keeps_apart(self, rule: Rule) -> bool:
        """Whether the rule's callers may get other answers than the rest, by their credentials."""
        return self.connection.speaks_http and bool(rule.header or rule.client)

    async def start(self) -> None:
        async with self._starting:
            if not self.started:
                await self.connection.start()
                self.started = True

    async def call(self, tool: str, arguments: JsonObject) -> Reply:
        """A call of the proxy's own. Raises BackendError, or InputError if it cannot start."""
        await self.start()
        return self.tools.apply_error_when(await self.client.call(tool, arguments))

    async def learn_tools(self) -> None:
        # A server that will not list its tools may still answer calls.
        with contextlib.suppress(BackendError):
            self.tools.learn(await self.client.list_tools())
            self.tools.complete = True

    def announce_tool_change(self) -> None:
        method = "notifications/tools/list_changed"
        for session in self.sessions:
            if session.protocol:
                session.push(wire.notification(method))
        for listener in self.subscribers:
            listener.relay(
                wire.notification(method, {"_meta": {wire.SUBSCRIPTION_KEY: listener.id}})
            )
