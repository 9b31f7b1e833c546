"""A scenario file's text, however an editor saved it."""

from __future__ import annotations

import codecs
from pathlib import Path

from lostreply.record.errors import InputError
from lostreply.record.limits import SCENARIO_BYTES

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"\0", "utf-16-be"),
)


def read_text(path: Path, name: str) -> str:
    data = _read(path, name, SCENARIO_BYTES + 1)
    if len(data) > SCENARIO_BYTES:
        raise InputError(
            f"the file is over {SCENARIO_BYTES // 10**6} MB, which is too large for a scenario. "
            "Keep bulk data in a file of its own, and have the backend load it.",
            name,
        )
    try:
        return _tidied(data.decode(_encoding(data)))
    except UnicodeDecodeError as error:
        line = _tidied(data[: error.start].decode(_encoding(data))).count("\n") + 1
        raise InputError(
            f"the byte 0x{data[error.start]:02x} is not {error.encoding.upper()} text. "
            "Save the file as UTF-8.",
            f"{name}:{line}",
        ) from None


def glance(path: Path, name: str) -> str:
    """Enough of any file's text to tell what it is."""
    data = _read(path, name, SCENARIO_BYTES)
    return _tidied(data.decode(_encoding(data), "replace"))


def _read(path: Path, name: str, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}.", name) from None


def _encoding(data: bytes) -> str:
    unmarked = "utf-16-le" if data[1:2] == b"\0" else "utf-8"
    return next((name for mark, name in _MARKS if data.startswith(mark)), unmarked)


def _tidied(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
