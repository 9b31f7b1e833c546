"""Writing a file so that a crash leaves the old one or the new one, never a part."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lostreply.record.errors import InputError
from lostreply.record.platform import despite_readers

WORK_PREFIX = ".agent-work-"
"""How the name starts of the temporary folder that an agent works in."""


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(content)


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        despite_readers(lambda: os.replace(draft, path))
    finally:
        draft.unlink(missing_ok=True)


def output_file(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    """A file that the user named. A device or a pipe, such as /dev/stdout, is not replaced."""
    return path.open("wb") if path.exists() and not path.is_file() else replacing(path.resolve())


def usable_folder(out: Path, option: str) -> Path:
    """It is created only at the first call, which is too late to say that it cannot be."""
    out = out.expanduser().absolute()
    nearest = next(each for each in (out, *out.parents) if os.path.exists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to.", option)
    return out


def is_sqlite(path: Path) -> bool:
    """Whether this is an SQLite database, by its first bytes."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
