"""Whether a process is still at work in a folder. It holds a lock there, which dies with it."""

from __future__ import annotations

import contextlib
from pathlib import Path

from lostreply.record import platform

LOCK_FILE = ".lock"
"""In the folder of a campaign, of an exploration, or of a run that has no name."""
PATIENCE = 0.25
"""For how many seconds to try for the lock, since `is_active` takes it for a moment."""


def is_active(folder: Path) -> bool:
    try:
        with (folder / LOCK_FILE).open("rb", buffering=0) as file:
            return not platform.try_lock(file.fileno(), shared=True)
    except OSError:
        return False


def mark_active(folder: Path) -> contextlib.ExitStack:
    """Until the result is closed. A run goes on without the mark if there is no room for it."""

    def remove() -> None:
        with contextlib.suppress(OSError):
            (folder / LOCK_FILE).unlink()

    mark = contextlib.ExitStack()
    mark.callback(remove)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        platform.try_lock(mark.enter_context((folder / LOCK_FILE).open("ab", 0)).fileno())
    return mark
