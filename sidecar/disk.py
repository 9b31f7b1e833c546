"""How much the `--out` folder holds, without walking all of it at every turn."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from pathlib import Path

_FOR_NEW_RUNS = 0.9
"""The rest is kept for the runs that are open, so that they can be finished."""


def size_of(*folders: Path) -> int:
    total = 0
    for folder in folders:
        for parent, _, files in os.walk(folder):
            for name in files:
                with contextlib.suppress(OSError):
                    total += os.lstat(os.path.join(parent, name)).st_size
    return total


class Disk:
    def __init__(self, out: Path, cap: int) -> None:
        self.cap = cap
        self.used = 0
        """What the last walk found, and what runs have added since."""
        self._out = out
        self._walked = 0.0
        self._took = 0.0

    @property
    def tight(self) -> bool:
        return self.used >= self.cap * _FOR_NEW_RUNS

    @property
    def full(self) -> bool:
        return self.used >= self.cap

    @property
    def walk_is_due(self) -> bool:
        """Only a walk sees what others have added or deleted, which matters most when tight."""
        pause = max(0.5, 20 * self._took) if self.tight else max(60, 200 * self._took)
        return time.monotonic() - self._walked >= pause

    async def walk(self) -> None:
        began, before = time.monotonic(), self.used
        found = await asyncio.to_thread(size_of, self._out)
        self.used += found - before
        self._walked = time.monotonic()
        self._took = self._walked - began

    def complaint(self) -> str:
        return (
            f"The runs take {self.used:,} bytes, and --max-disk is {self.cap:,}. "
            "Delete finished runs, or raise it."
        )
