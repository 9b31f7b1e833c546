"""Writes messages as lines, after the record has what announces them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from lostreply.proxy.protocol.wire import Message
from lostreply.record.journal import LARGE, Cork
from lostreply.record.platform import reuse_freed_memory

_HUGE = 2**21


class Outbox:
    __slots__ = ("_cork", "_large", "_parts", "_write")

    def __init__(self, write: Callable[[bytes], None], cork: Cork) -> None:
        self._write = write
        self._cork = cork
        self._parts: list[bytes] = []
        self._large = False

    def put(self, message: Message) -> None:
        idle = not self._parts
        self._parts += (message.raw, message.end)
        if len(message.raw) >= LARGE:
            self._large = True
            if len(message.raw) > _HUGE:
                reuse_freed_memory()
        if not self._cork.held:
            self._flush()
        elif idle:
            self._cork.sends.append(self._flush)

    def _flush(self) -> None:
        parts, self._parts = self._parts, []
        if self._large:
            self._large = False
            for part in parts:
                self._write(part)
        else:
            self._write(b"".join(parts))


class Valve:
    """Stops a source for as long as any of its readers is behind."""

    def __init__(self) -> None:
        self._holders: set[object] = set()
        self._opened = asyncio.Event()
        self.on_change: Callable[[bool], None] = lambda flowing: None

    @property
    def flowing(self) -> bool:
        return not self._holders

    def set(self, holder: object, *, flowing: bool) -> None:
        before = self.flowing
        if flowing:
            self._holders.discard(holder)
        else:
            self._holders.add(holder)
        if self.flowing != before:
            self._opened.set() if self.flowing else self._opened.clear()
            self.on_change(self.flowing)

    async def wait(self) -> None:
        if self._holders:
            await self._opened.wait()
