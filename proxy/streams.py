"""Standard input and output, ours or a server's, as asyncio transports, whatever they are."""

from __future__ import annotations

import asyncio
import contextlib
import os
import queue
import select
import sys
import threading
from typing import Any

from lostreply.record import platform

_CHUNK = 2**18
_HIGH_WATER = 2**20


def take_over() -> tuple[int, int]:
    """Private copies of both. Whatever else prints, a plug-in say, then goes to standard error."""
    sys.stdout.flush()
    source, sink = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return source, sink


async def reader(fd: int, protocol: asyncio.Protocol) -> asyncio.ReadTransport:
    if not platform.can_poll(fd):
        return _ThreadReader(fd, protocol)
    pipe = open(fd, "rb", buffering=0)  # noqa: SIM115 (the transport closes it)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    return transport


async def writer(fd: int, protocol: asyncio.Protocol) -> asyncio.WriteTransport:
    if not platform.can_poll(fd) or platform.same_file(fd, 2):
        return _ThreadWriter(fd, protocol)
    pipe = open(fd, "wb", buffering=0)  # noqa: SIM115 (the transport closes it)
    transport, _ = await asyncio.get_running_loop().connect_write_pipe(lambda: protocol, pipe)
    return transport


def _read(fd: int) -> bytes:
    """Another process that has the descriptor, a Node server say, can make it non-blocking."""
    while True:
        try:
            return os.read(fd, _CHUNK)
        except BlockingIOError:
            select.select([fd], [], [])


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])


class _ThreadReader(asyncio.ReadTransport):
    def __init__(self, fd: int, protocol: asyncio.Protocol) -> None:
        self._fd, self._protocol, self._loop = fd, protocol, asyncio.get_running_loop()
        self._flowing, self._taken = threading.Event(), threading.Semaphore(0)
        self._flowing.set()
        self._closed = False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError), open(self._fd, "rb", buffering=0):
                while self._flowing.wait() and not self._closed and (chunk := _read(self._fd)):
                    self._loop.call_soon_threadsafe(self._hand_over, chunk)
                    self._taken.acquire()
            self._loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self._closed = True
        self._protocol.connection_lost(None)

    def _hand_over(self, chunk: bytes) -> None:
        if not self._closed:
            self._protocol.data_received(chunk)
        self._taken.release()

    def pause_reading(self) -> None:
        self._flowing.clear()

    def resume_reading(self) -> None:
        self._flowing.set()

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._flowing.set()


class _ThreadWriter(asyncio.WriteTransport):
    def __init__(self, fd: int, protocol: asyncio.Protocol) -> None:
        self._fd, self._protocol, self._loop = fd, protocol, asyncio.get_running_loop()
        self._chunks: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._unwritten = 0
        self._closed = False
        threading.Thread(target=self._write, daemon=True).start()

    def _write(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError), open(self._fd, "wb", buffering=0):
                while (chunk := self._chunks.get()) is not None:
                    _write_all(self._fd, chunk)
                    self._loop.call_soon_threadsafe(self._count, -len(chunk))
            self._loop.call_soon_threadsafe(self._protocol.connection_lost, None)

    def _count(self, size: int) -> None:
        was_behind = self._unwritten > _HIGH_WATER
        self._unwritten += size
        if was_behind != (self._unwritten > _HIGH_WATER):
            self._protocol.resume_writing() if was_behind else self._protocol.pause_writing()

    def write(self, data: Any) -> None:
        self._chunks.put(data)
        self._count(len(data))

    def get_write_buffer_size(self) -> int:
        return self._unwritten

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._chunks.put(None)
