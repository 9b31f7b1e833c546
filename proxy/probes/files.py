"""State from a folder: one row a file."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from lostreply.proxy.probes import stamps
from lostreply.proxy.probes.errors import ProbeError
from lostreply.proxy.probes.memory import Reading
from lostreply.record.files import WORK_PREFIX
from lostreply.record.jsonio import JsonObject

_LARGEST_TEXT = 1_000_000


def read(folder: Path, last: Reading) -> JsonObject:
    """A file whose stamp is as at the `last` reading is not opened, and keeps its row."""
    known, settled = last.files, stamps.settled_before()
    found: dict[str, tuple[stamps.Stamp | None, JsonObject]] = {}
    try:
        for name, file in _walk(folder) if folder.is_dir() else [(folder.name, folder)]:
            try:
                status = file.stat(follow_symlinks=False)
                if (was := known.get(name)) and was[0] == stamps.of(status):
                    found[name] = was
                elif content := _content(Path(file), status):
                    found[name] = stamps.if_sure(status, settled), {"path": name, **content}
            except FileNotFoundError:
                continue  # A server's temporary file may be gone by now.
    except OSError as error:
        raise ProbeError(f"cannot read {error.filename}: {error.strerror}.") from None
    if last.state is None or found != known:
        if found.keys() != known.keys():
            # Nearly in order already, which sorts far quicker than the order of a directory.
            kept = filter(found.__contains__, last.names)
            last.names = sorted([*kept, *filterfalse(known.__contains__, found)])
        last.forget()
        last.files, last.state = found, {"files": [found[name][1] for name in last.names]}
    state: JsonObject = last.state
    return state


def _walk(folder: Path) -> Iterator[tuple[str, os.DirEntry[str] | Path]]:
    pending = [("", str(folder))]
    while pending:
        prefix, path = pending.pop()
        with contextlib.suppress(FileNotFoundError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield prefix + entry.name, entry
                elif not entry.name.startswith(WORK_PREFIX):
                    pending.append((f"{prefix}{entry.name}/", entry.path))


def _content(path: Path, status: os.stat_result) -> JsonObject | None:
    """Links are not followed, and pipes and devices are not opened."""
    if stat.S_ISLNK(status.st_mode):
        return {"link": os.readlink(path)}
    if not stat.S_ISREG(status.st_mode):
        return None
    with path.open("rb") as file:
        data = file.read(_LARGEST_TEXT + 1)
        if len(data) <= _LARGEST_TEXT and b"\0" not in data:
            with contextlib.suppress(UnicodeDecodeError):
                return {"size": len(data), "text": data.decode("utf-8")}
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return {"size": file.tell(), "sha256": digest}
