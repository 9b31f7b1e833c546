"""Finished runs. They are only on disk, so memory does not grow with their number."""

from __future__ import annotations

import asyncio
import heapq
import os
import re
import shutil
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs.verdicts import graded
from lostreply.sidecar.disk import size_of
from lostreply.sidecar.refusals import Refusal

RUN_ID = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{32}")
_UNSAVED_KEPT = 1000


def new_id() -> str:
    """It sorts by time, and has 128 random bits: on the agent's port it is the key to the run."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(16).hex()}"


class Archive:
    def __init__(self, out: Path) -> None:
        self._out = out
        # Other runs' calls must not wait for a long record to be graded.
        self._worker = ThreadPoolExecutor(1, "lostreply-grading")
        self._unsaved: dict[str, Verdict] = {}
        """The latest verdicts that there was no room for."""

    def close(self) -> None:
        self._worker.shutdown()

    async def grade(self, folder: Path, write_failure: str | None) -> Verdict:
        loop = asyncio.get_running_loop()
        verdict = await loop.run_in_executor(self._worker, graded, folder, write_failure)
        if not os.path.exists(folder / VERDICT_FILE):
            self._unsaved[folder.name] = verdict
            if len(self._unsaved) > _UNSAVED_KEPT:
                del self._unsaved[next(iter(self._unsaved))]
        return verdict

    async def verdict(self, run: str) -> Verdict:
        loop = asyncio.get_running_loop()
        if RUN_ID.fullmatch(run) and (
            verdict := await loop.run_in_executor(self._worker, self._read, self._out / run)
        ):
            return verdict
        raise Refusal("unknown_run", "There is no such run here. GET /runs lists them.")

    def _read(self, folder: Path) -> Verdict | None:
        if verdict := self._unsaved.get(folder.name):
            return verdict
        try:
            if (folder / VERDICT_FILE).exists():
                return Verdict.load(folder)
            # The process may have been killed between ending the record and grading it.
            return graded(folder) if Record.load(folder).end else None
        except InputError:
            return None

    async def latest(self, count: int, but: Collection[str]) -> list[Verdict]:
        def read() -> list[Verdict]:
            names = (name for name in os.listdir(self._out) if RUN_ID.fullmatch(name))
            newest = heapq.nlargest(count, (name for name in names if name not in but))
            return list(filter(None, (self._read(self._out / name) for name in newest)))

        return await asyncio.get_running_loop().run_in_executor(self._worker, read)

    async def delete(self, run: str) -> int:
        """Says how many bytes that freed."""
        await self.verdict(run)
        self._unsaved.pop(run, None)
        return await self.remove(self._out / run)

    async def remove(self, *folders: Path) -> int:
        def remove() -> int:
            size = size_of(*folders)
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
            return size

        return await asyncio.get_running_loop().run_in_executor(self._worker, remove)
