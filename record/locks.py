"""A lock between processes, which dies with its holder."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor

_RETRY = 0.0005


def locked(path: Path, *, wait: bool = True) -> BinaryIO | None:
    """The file, locked until it is closed. None if another holds it, and we are not to `wait`."""
    file = path.open("ab", buffering=0)
    if lock_descriptor(file.fileno(), blocking=wait, poll_interval=_RETRY):
        return file
    file.close()
    return None
