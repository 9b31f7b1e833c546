"""What `stat` says of a file, and when that proves that its content has not changed.

A program can set a file's modification time back, but not its change time. Two writes within one
tick of the file system's clock get the same times, so a stamp counts only once its tick is over.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from operator import attrgetter

from lostreply.record.platform import HAS_CHANGE_TIME

TICK = 0.05
"""In seconds. Linux's clock for files moves every 10 ms at the slowest."""
_COARSE = 10_000_000
"""FAT, HFS+ and some remote file systems give only multiples of this many nanoseconds."""

Stamp = tuple[int, ...]

of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_dev"
)


def settled_before() -> int:
    """Any write from now on gives its file a later change time than this."""
    return time.time_ns() - round(TICK * 1e9)


def if_sure(status: os.stat_result, settled: int) -> Stamp | None:
    """The stamp, if the next write is sure to alter it. Take `settled` before reading the file."""
    changed = status.st_ctime_ns
    return of(status) if HAS_CHANGE_TIME and changed % _COARSE and changed < settled else None
