"""Notices two runs under one `--out` that watch the same shared backend at the same time."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from lostreply.record import platform
from lostreply.record.jsonio import canonical
from lostreply.runs.identity import remove_if_empty
from lostreply.scenario.model import Backend

_OVERLAPPED = "overlapped"


class Presence:
    """A file for each run on a backend. It holds the owner's pid, or nothing for a named run."""

    def __init__(self, out: Path, backend: Backend, run: str) -> None:
        name = hashlib.sha256(canonical([backend.command, backend.url, backend.env])).hexdigest()
        self._file = out / ".shared" / name[:16] / run

    def enter(self, *, named: bool) -> None:
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text("" if named else str(os.getpid()), encoding="ascii")
            for other in self._file.parent.iterdir():
                if other != self._file and not other.suffix:
                    owner = other.read_text(encoding="ascii")
                    if owner and not platform.is_alive(int(owner)):
                        other.unlink()
                    else:
                        other.with_suffix(f".{_OVERLAPPED}").touch()
                        self._file.with_suffix(f".{_OVERLAPPED}").touch()

    def leave(self) -> bool:
        """Whether another run was there meanwhile."""
        mark = self._file.with_suffix(f".{_OVERLAPPED}")
        overlapped = mark.exists()
        for file in (mark, self._file):
            file.unlink(missing_ok=True)
        remove_if_empty(self._file.parent)
        remove_if_empty(self._file.parent.parent)
        return overlapped
