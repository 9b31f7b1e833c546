"""The runs that one name stands for in turn, on the same backends and client sessions."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from lostreply.runs.run import Run


class Series:
    def __init__(self, make: Callable[[Run | None], Run]) -> None:
        """`make` is given the run that has ended, for `Run(after=...)`. It gets None at first."""
        self._make = make
        self._advancing = asyncio.Lock()
        self.run = self._next(None)

    def _next(self, ended: Run | None) -> Run:
        run = self._make(ended)
        run.on_call_after_end(self.advance)
        return run

    async def advance(self) -> None:
        """If the run has been finished, have its name stand for a new one."""
        async with self._advancing:
            while self.run.ended:
                self.run = await self.run.hand_over(self._next)
