"""Gives a run its own copy of the files and folders under a backend's `copy`."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from lostreply.proxy.backends.base import Launch
from lostreply.record.errors import InputError
from lostreply.record.files import is_sqlite


def copy_in(launch: Launch) -> None:
    """A copy that is already there holds this run's work, from before the server was restarted."""
    for name in launch.backend.copy:
        source = Path(os.path.abspath(launch.folder / os.path.expanduser(name)))
        target = launch.scratch / source.name
        if target.exists():
            continue
        if launch.scratch.resolve().is_relative_to(source.resolve()):
            raise InputError(f"cannot copy {source}, as the run is inside it. Move `--out`.")
        try:
            with tempfile.TemporaryDirectory(dir=launch.scratch) as folder:
                _copy(source, draft := Path(folder, source.name))
                draft.rename(target)
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(f"cannot copy {source}: {why}. Check `copy`.") from None


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    elif is_sqlite(source):  # Its latest rows may be in a log beside it.
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
    else:
        shutil.copy(source, target)
