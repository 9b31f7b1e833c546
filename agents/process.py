"""An agent's process: its output is bounded, and nothing that it starts outlives it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Protocol

import psutil

from lostreply.record.platform import descendants, own_group, signal_tree, watch

_GRACE = 2.0
"""Seconds between asking a process to end and making it."""
_LONGEST_SECRET = 4096


class Output(Protocol):
    def drain(self, stream: IO[bytes]) -> None:
        """Read the stream to its end. This has a thread to itself."""


class Tail:
    """The end of a stream, which is where an answer or an error is."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._dropped = 0

    def drain(self, stream: IO[bytes]) -> None:
        with stream:
            while block := stream.read(1 << 16):
                self._kept += block
                if (excess := len(self._kept) - self._limit) > 0:
                    del self._kept[:excess]
                    self._dropped += excess

    def text(self) -> str:
        kept = bytes(self._kept).replace(os.linesep.encode(), b"\n")
        if not self._dropped:
            return kept.decode("utf-8-sig", "replace")
        # The cut may have gone through a secret, and half of one would not be masked.
        cut = kept.find(b"\n", 0, _LONGEST_SECRET) + 1 or _LONGEST_SECRET
        rest = kept[cut:].decode("utf-8", "replace")
        return f"[{self._dropped + cut} bytes left out]\n{rest}"


class Process:
    """A running agent command, with all the processes that it starts.

    `marker` names a variable in `env` whose value no other process tree has.

    Threads do the waiting. The loop's own subprocesses would do, but that uvloop gives them
    sockets for pipes, on which a script cannot open /dev/stderr.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        marker: str,
        stdout: Output,
        stderr: Output,
        folder: Path,
        *,
        listens: bool = False,
    ) -> None:
        self._marker = (marker, env[marker])
        self._earlier = set(psutil.pids())
        self._seen: set[psutil.Process] = set()
        pipe = subprocess.PIPE
        stdin = pipe if listens else subprocess.DEVNULL
        self._child = child = subprocess.Popen(
            argv, 0, cwd=folder, env=env, stdin=stdin, stdout=pipe, stderr=pipe, **own_group()
        )
        self._unwatch = watch(child.pid)
        out, err = child.stdout, child.stderr
        assert out and err
        self._exited = _in_thread(child.wait)
        self._drained = [
            _in_thread(lambda: stdout.drain(out)),
            _in_thread(lambda: stderr.drain(err)),
        ]

    @property
    def exit_status(self) -> int | None:
        return self._child.returncode

    async def write(self, data: bytes) -> None:
        """To a process that `listens`. If it has stopped listening, its exit will say why."""

        def work() -> None:
            assert self._child.stdin
            with contextlib.suppress(OSError, ValueError):
                self._child.stdin.write(data)

        await asyncio.wait([_in_thread(work)])

    def close_input(self) -> None:
        if self._child.stdin:
            self._child.stdin.close()

    async def wait(self) -> None:
        """Until the process itself exits, whoever still holds its pipes."""
        pause = 0.25
        while not (await asyncio.wait([self._exited], timeout=pause))[0]:
            self._seen = {each for each in self._seen if each.is_running()}
            self._seen.update(descendants(self._child.pid))
            pause = min(pause * 2, 2.0)

    async def end(self) -> None:
        """End it and all that it started, and take the rest of its output."""
        pid = self._child.pid
        try:
            if not self._exited.done():
                self._seen.update(descendants(pid))
                signal_tree(pid, list(self._seen), force=False)
                await asyncio.wait([self._exited], timeout=_GRACE)
        finally:
            signal_tree(pid, [*self._seen, *self._orphans()], force=True)
            self._unwatch()
            self.close_input()
        if waiting := [each for each in (self._exited, *self._drained) if not each.done()]:
            await asyncio.wait(waiting, timeout=_GRACE)

    def _orphans(self) -> list[psutil.Process]:
        """Those that left both the group and the tree, as a daemon does, and theirs."""
        now = set(psutil.pids())
        name, value = self._marker
        found: list[psutil.Process] = []
        for pid in now - self._earlier:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                parent = process.ppid()
                adopted = parent in _adopters() or parent not in now
                if adopted and process.environ().get(name) == value:
                    found += [process, *descendants(pid)]
        return found


@cache
def _adopters() -> frozenset[int]:
    """The processes to which the system may hand an orphan of ours."""
    return frozenset([1, *(each.pid for each in psutil.Process().parents())])


def _in_thread(work: Callable[[], object]) -> asyncio.Future[None]:
    """Not the loop's executor: its few threads would put a ceiling on `--jobs`."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[None] = loop.create_future()

    def main() -> None:
        try:
            work()
        finally:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set_result, None)

    threading.Thread(target=main, daemon=True).start()
    return done
