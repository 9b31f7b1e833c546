"""Waiting for a condition, which is looked at again whenever something has changed."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

OTHER_PROCESSES = 0.01
"""Another process cannot wake us, so this is how often we look at what it may have written."""


class Changes:
    def __init__(self) -> None:
        self.waiting: set[asyncio.Event] = set()

    def notify(self) -> None:
        """Those who wait look once the current callback is over."""
        for woken in self.waiting:
            woken.set()

    async def until(
        self,
        condition: Callable[[], object],
        seconds: float | None = None,
        *,
        look_every: float | None = None,
    ) -> None:
        """Wait until `condition` holds, or for `seconds`."""
        self.waiting.add(woken := asyncio.Event())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not condition():
                        woken.clear()
                        with contextlib.suppress(TimeoutError):
                            async with asyncio.timeout(look_every):
                                await woken.wait()
        finally:
            self.waiting.remove(woken)
