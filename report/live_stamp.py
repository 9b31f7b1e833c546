"""A cheap way to tell that a live page is still true, without making it again."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from lostreply.record.activity import LOCK_FILE, is_active
from lostreply.record.campaign import CAMPAIGN_FILE
from lostreply.record.clock import now
from lostreply.record.exploration import EXPLORATION_FILE
from lostreply.record.ledger import LEDGER_FILE
from lostreply.record.reader import FAILED_MARK, RECORD_FILE
from lostreply.record.verdict import VERDICT_FILE

_WATCHED = (RECORD_FILE, VERDICT_FILE, LEDGER_FILE, EXPLORATION_FILE, FAILED_MARK)
_LONGEST = 15_000_000
"""The files of a campaign's finished runs are too many to watch, so no stamp lasts for ever."""


def walk(top: Path, stop_at: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder and its files, but nothing hidden, or below a folder with one of these files."""
    for folder, children, names in os.walk(top):
        ends = any(name in names for name in stop_at)
        children[:] = () if ends else sorted(c for c in children if not c.startswith("."))
        yield folder, names


def written(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


def fingerprint(folders: Iterable[Path], *more: object) -> str:
    """Changes when a run below these does, when its process goes, or when `more` changes."""
    digest = hashlib.sha256(repr(more).encode())
    for top in folders:
        for folder, names in walk(top, stop_at=(RECORD_FILE, CAMPAIGN_FILE)):
            files = [name for name in sorted(names) if name.startswith(_WATCHED)]
            files += ["."] * (CAMPAIGN_FILE in names)  # It changes when a run is deleted.
            # A folder of named runs has a lock of that name too, which its calls wait for.
            active = bool(files) and LOCK_FILE in names and is_active(Path(folder))
            seen = [(name, written(Path(folder, name))) for name in files]
            digest.update(repr((folder, seen, active)).encode())
    return digest.hexdigest()[:16]


def stamp(fingerprint: str, began: int, deadlines: Iterable[int | None] = ()) -> str:
    """For a page that was begun at `began`. At a deadline it changes with no file being written."""
    ahead = (each for each in deadlines if each and each > began)
    return f"{fingerprint}-{min([began + _LONGEST, *ahead])}"


def holds(stamp: str, fingerprint: str) -> bool:
    then, _, until = stamp.partition("-")
    return then == fingerprint and until.isdecimal() and len(until) < 20 and now() < int(until)
