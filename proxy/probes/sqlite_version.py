"""A value that differs whenever something has been committed to an SQLite file.

`PRAGMA data_version` would need a connection that stays open. In WAL mode even an idle one holds a
lock, which stops the server from leaving that mode and from removing its log when it closes, and no
connection notices that its file was replaced. So this looks at the files, and keeps none open.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Hashable, Iterator
from pathlib import Path
from weakref import WeakValueDictionary

from lostreply.proxy.probes import stamps
from lostreply.record.platform import HAS_CHANGE_TIME, is_open_here

_INDEX_HEADER = 96
"""A commit to the log shows when these bytes of the `-shm` file change, which `stat` cannot see."""

_turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_turns_lock = threading.Lock()


@contextlib.contextmanager
def turn(path: Path) -> Iterator[str]:
    """Keeps this process's other probes off the file. Gives the name that SQLite knows it by."""
    file = os.path.realpath(path)
    with _turns_lock:
        lock = _turns.setdefault(file, threading.Lock())
    with lock:
        yield file


def of(file: str, wait: float = 0) -> Hashable:
    """None if the files cannot tell. Just after a write, it may `wait` that long until they can."""
    if not HAS_CHANGE_TIME:
        return None
    try:
        if wait > stamps.TICK and os.stat(file).st_ctime_ns >= stamps.settled_before():
            time.sleep(stamps.TICK)
        settled = stamps.settled_before()
        # The log comes first, as a checkpoint empties it only after it has written the database.
        log = _log(file)
        stamp = stamps.if_sure(os.stat(file), settled)
    except OSError:
        return None
    return None if log is None or stamp is None else (log, stamp)


def _log(file: str) -> tuple[Hashable, ...] | None:
    try:
        log = os.stat(f"{file}-wal")
    except FileNotFoundError:
        return ()
    if not log.st_size:
        return ()
    if is_open_here(os.stat(f"{file}-shm")):
        return None
    with open(f"{file}-shm", "rb", buffering=0) as index:
        # Not its change time: a reader that runs as root sets the log's owner, and so moves that.
        return log.st_ino, log.st_size, log.st_mtime_ns, index.read(_INDEX_HEADER)
