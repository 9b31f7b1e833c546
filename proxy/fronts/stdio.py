"""The stdio front: one client, on this process's standard input and output."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Protocol

from lostreply.proxy import streams
from lostreply.proxy.backends.base import Connection
from lostreply.proxy.outbox import Outbox, Valve
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Session
from lostreply.proxy.protocol.framing import Lines, Oversized
from lostreply.proxy.protocol.wire import Message
from lostreply.record import platform

_LOOK_AGAIN = 0.1


class Receiver(Protocol):
    """What stands behind the front: a router, or what `connect` runs."""

    @property
    def connection(self) -> Connection: ...

    def attach(self, session: Session, *, sole: bool = False) -> None: ...

    def receive(self, message: Message, channel: Channel) -> None: ...


class _Client(Session, Channel):
    """Everything goes down the one pipe, so the session is also each frame's channel."""

    def __init__(self, outbox: Outbox, hang_up: Callable[[], None]) -> None:
        Session.__init__(self, "pipe")
        Channel.__init__(self, self)
        self._outbox = outbox
        self._hang_up = hang_up

    @property
    def listening(self) -> bool:
        return not self.closed

    @property
    def open(self) -> bool:
        return not self.closed

    def push(self, message: Message) -> None:
        if not self.closed:
            self._outbox.put(message)

    relay = push

    def reply(self, message: Message) -> None:
        if message.whole is None and not self.closed:  # Otherwise it goes out in its array.
            self._outbox.put(message)

    def drop(self, *, session_too: bool = False) -> None:
        self.closed = self.gone = True
        self._hang_up()


class _Input(asyncio.Protocol):
    def __init__(self, receiver: Receiver, client: _Client, ended: Callable[[], None]) -> None:
        self._receiver, self._client, self._ended = receiver, client, ended
        self._lines = Lines(receiver.connection.launch.limit)

    def data_received(self, data: bytes) -> None:
        self._take(self._lines.feed(data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._take(self._lines.close())
        self._ended()

    def _take(self, frames: list[Message | Oversized]) -> None:
        receiver, client = self._receiver, self._client
        launch = receiver.connection.launch
        with launch.cork:
            for frame in frames:
                if client.closed:
                    break
                if isinstance(frame, Message):
                    receiver.receive(frame, client)
                    continue
                reason = wire.too_large(launch.limit)
                receiver.connection.on_problem("message_too_large", reason)
                refusal = wire.error(frame.id, wire.INVALID_REQUEST, reason)
                if frame.is_reply:  # It is the server that waits for this one.
                    receiver.receive(refusal, client)
                else:
                    client.reply(refusal)


class _Output(asyncio.Protocol):
    def __init__(self, valves: list[Valve], ended: Callable[[], None]) -> None:
        self._valves, self._ended = valves, ended
        self.closed = asyncio.Event()

    def pause_writing(self) -> None:
        for valve in self._valves:
            valve.set(self, flowing=False)

    def resume_writing(self) -> None:
        for valve in self._valves:
            valve.set(self, flowing=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self.resume_writing()
        self.closed.set()
        self._ended()


class StdioFront:
    def __init__(self, receiver: Receiver, descriptors: tuple[int, int]) -> None:
        self._receiver = receiver
        self._descriptors = descriptors
        self._client = _Client(Outbox(self._write, receiver.connection.launch.cork), self._end)
        self.ended = asyncio.Event()
        """The client has closed its end, the backend has exited, or a fault has hung up."""
        receiver.connection.on_exit = self._end
        receiver.attach(self._client, sole=True)
        self._sink: asyncio.WriteTransport | None = None
        self._watch: asyncio.TimerHandle | None = None

    async def open_output(self) -> None:
        """Before the backend starts, since it may speak first."""
        connection = self._receiver.connection
        self._output = _Output([connection.incoming, connection.outgoing], self._output_ended)
        self._sink = await streams.writer(self._descriptors[1], self._output)

    async def open_input(self) -> None:
        source = _Input(self._receiver, self._client, self._end)
        self._source = await streams.reader(self._descriptors[0], source)
        self._receiver.connection.outgoing.on_change = self._flow

    def _flow(self, flowing: bool) -> None:
        if self._watch:
            self._watch.cancel()
        if self._source.is_closing():
            return
        if flowing:
            self._source.resume_reading()
        else:
            self._source.pause_reading()
            self._watch = asyncio.get_running_loop().call_later(_LOOK_AGAIN, self._look_for_end)

    def _look_for_end(self) -> None:
        """The end of input lies behind what is unread, and a stuck server must not hide it."""
        stuck = self._receiver.connection.incoming.flowing  # Else it is the client that is behind.
        if not self._source.is_closing():
            self._flow(stuck and platform.writer_has_closed(self._descriptors[0]))

    def _write(self, data: bytes) -> None:
        if self._sink and not self._sink.is_closing():
            self._sink.write(data)

    def _output_ended(self) -> None:
        self._client.gone = True
        self._end()

    def _end(self) -> None:
        self.ended.set()
        self._receiver.connection.launch.changes.notify()

    @property
    def hung_up(self) -> bool:
        return self._client.closed or self._output.closed.is_set()

    def stop(self) -> None:
        """Pass nothing more in either direction: the record has ended."""
        self._client.closed = self._client.gone = True

    async def flush(self, patience: float) -> None:
        """Close the output once the client has read it all, or has stopped reading."""
        if self._sink is None:
            return
        self._sink.close()
        left = None
        while not self._output.closed.is_set() and left != self._sink.get_write_buffer_size():
            left = self._sink.get_write_buffer_size()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._output.closed.wait(), patience)
