"""`connect`: a stdio client's way to a run that is served over HTTP. It records nothing.

Each message is sent once. Whatever goes wrong with it comes back as a JSON-RPC error, since a
retry here would hide a fault from the agent and be recorded as the agent's own.
"""

from __future__ import annotations

import asyncio
from pathlib import Path

from lostreply.proxy.backends.base import Launch
from lostreply.proxy.backends.url import UrlConnection
from lostreply.proxy.fronts.stdio import StdioFront
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.wire import Message
from lostreply.record import platform
from lostreply.record.jsonio import JsonObject
from lostreply.scenario.model import Backend

_FIRST_WORD = 10.0
_DRAIN = 1.2


class _Connector:
    def __init__(self, backend: Backend) -> None:
        self.connection = UrlConnection(Launch(backend, Path()))
        self.connection.resends = False
        self.connection.advice = "Give its token with --header."
        self._tools: dict[str, JsonObject] = {}
        self.connection.tool = self._tools.get

    def attach(self, session: Session, *, sole: bool = False) -> None:
        self.connection.attach(session, sole=sole)

    def receive(self, message: Message, channel: Channel) -> None:
        if type(message.data) is list:
            requests = [each for each in message.members() if each.is_request]
            self.connection.batch(message, [_Member(channel, e.id) for e in requests], channel)
        elif message.is_request and message.method == "tools/list":
            self.connection.request(message, _Listing(channel, message, self._tools))
        elif message.is_request:
            self.connection.request(message, Listener(channel, message.id))
        else:
            self.connection.notify(message, channel)


class _Member(Listener):
    def reply(self, message: Message) -> None:
        if message.whole is None:  # Otherwise the channel gets the whole array.
            self.channel.reply(message)


class _Listing(Listener):
    """A tool's schema says which of its arguments are also sent as headers."""

    def __init__(self, channel: Channel, request: Message, tools: dict[str, JsonObject]) -> None:
        super().__init__(channel, request.id)
        self._tools = tools

    def reply(self, message: Message) -> None:
        listed = wire.tools_in(wire.member(message.body, "result").get("tools"))
        self._tools.update((tool["name"], tool) for tool in listed)
        self.channel.reply(message)


async def connect_stdio(backend: Backend, descriptors: tuple[int, int]) -> None:
    connector, signalled = _Connector(backend), asyncio.Event()
    connection, front = connector.connection, StdioFront(connector, descriptors)

    changes = connection.launch.changes

    def stop() -> None:
        signalled.set()
        front.ended.set()
        changes.notify()

    def done() -> bool:
        return not connection.busy or signalled.is_set() or front.hung_up

    platform.on_stop_signals(stop)
    await connection.start()
    await front.open_output()
    await front.open_input()
    await front.ended.wait()
    await changes.until(lambda: done() or connection.has_spoken, _FIRST_WORD)
    await changes.until(done, _DRAIN)
    front.stop()
    await connection.close(0.5)
    await front.flush(0.1 if signalled.is_set() else 1.0)
