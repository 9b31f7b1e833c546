"""State from a folder: one row a file."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from lostreply.proxy.probes.errors import ProbeError
from lostreply.record.files import WORK_PREFIX
from lostreply.record.jsonio import JsonObject

_LARGEST_TEXT = 1_000_000


def read(folder: Path) -> JsonObject:
    rows = []
    try:
        for path in _walk(folder) if folder.is_dir() else [folder]:
            name = folder.name if path == folder else path.relative_to(folder).as_posix()
            # A server's temporary file may be gone by now.
            with contextlib.suppress(FileNotFoundError):
                if content := _content(path):
                    rows.append({"path": name, **content})
    except OSError as error:
        raise ProbeError(f"cannot read {error.filename}: {error.strerror}.") from None
    return {"files": sorted(rows, key=lambda row: row["path"])}


def _walk(folder: Path) -> Iterator[Path]:
    pending = [folder]
    while pending:
        with contextlib.suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield Path(entry.path)
                elif not entry.name.startswith(WORK_PREFIX):
                    pending.append(Path(entry.path))


def _content(path: Path) -> JsonObject | None:
    """Links are not followed, and pipes and devices are not opened."""
    status = path.lstat()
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
