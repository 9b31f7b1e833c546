"""A client's configuration file, and the receipt that lets our changes to it be undone exactly."""

from __future__ import annotations

import codecs
import contextlib
import hashlib
import itertools
import json
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from lostreply.desktop import jsonc
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import JsonObject

_PRIVATE = 0o600
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "utf-8"),
)
_RECEIPT_VERSION = 1


def receipts_folder() -> Path:
    return platform.data_folder() / "installed"


def edited_files() -> Iterator[Path]:
    """The files that we hold a receipt for."""
    for receipt in sorted(receipts_folder().glob("*.json")):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            yield Path(json.loads(receipt.read_bytes())["config"])


class Config:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.target = Path(os.path.realpath(path))
        self._data = self._read()
        data = self._data or b""
        self._mark, self._encoding = next(each for each in _MARKS if data.startswith(each[0]))
        try:
            text = data[len(self._mark) :].decode(self._encoding)
        except UnicodeDecodeError:
            raise self.refusal("it is not UTF-8 text. Save it as UTF-8.") from None
        if jsonc.is_blank(text):
            newline = "\r\n" if "\r\n" in text else "\n"
            text += newline * (text[-1:] not in "\r\n") + "{}" + newline
        with self.explained():
            self.document = jsonc.Document(text)
        if not isinstance(self.document.root.value, dict):
            raise self.refusal("it does not hold a JSON object. Is it the right file?")
        digest = hashlib.sha256(os.fsencode(self.target)).hexdigest()[:16]
        self._receipt_file = receipts_folder() / f"{digest}.json"
        self.receipt = self._stored_receipt()
        """By place: what was there before our change (None for nothing), and what we wrote."""

    @property
    def value(self) -> JsonObject:
        value: JsonObject = self.document.root.value
        return value

    @property
    def stale(self) -> bool:
        return self._read() != self._data

    def refusal(self, reason: str, line: int | None = None) -> InputError:
        where = f"{self.path}:{line}" if line else str(self.path)
        return InputError(f"{reason} The file was not changed.", where)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except jsonc.Unreadable as error:
            raise self.refusal(f"{error}. Correct that, and try again.", error.line) from None

    def _read(self) -> bytes | None:
        try:
            if not stat.S_ISREG(self.target.stat().st_mode):
                raise InputError("this is not a file. Name the client's JSON file.", str(self.path))
            return self.target.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.refusal(f"cannot read it: {error.strerror}.") from None

    def _stored_receipt(self) -> dict[tuple[str, ...], tuple[str | None, str | None]]:
        """Without one, an entry is still put back, from what it says itself."""
        try:
            stored = json.loads(self._receipt_file.read_bytes())["changes"]
            return {tuple(each["place"]): (each["before"], each["written"]) for each in stored}
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def check_writable(self) -> None:
        if self._data is not None and not os.access(self.target, os.W_OK):
            raise self.refusal("it is read-only. Make it writable, or give another --config.")

    def save(self) -> Path | None:
        """Write the document, and give the backup. The receipt is never behind the file."""
        data = self._mark + self.document.text.encode(self._encoding)
        try:
            self._save_receipt(self._stored_receipt() | self.receipt)
            self.target.parent.mkdir(parents=True, exist_ok=True)
            backup = self._back_up()
            if self.stale:
                raise self.refusal("another program has just written it. Try again.")
            before = self.target.stat() if backup else None
            write_atomically(self.target, data, before.st_mode & 0o777 if before else _PRIVATE)
        except OSError as error:
            raise self.refusal(f"cannot write {error.filename}: {error.strerror}.") from None
        if before:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                platform.copy_access(before, self.target)
        with contextlib.suppress(OSError):
            self._save_receipt(self.receipt)
        return backup

    def _back_up(self) -> Path | None:
        if self._data is None:
            return None
        stem = f"{self.path.name}.{time.strftime('%Y%m%d-%H%M%S')}"
        names = (f"{stem}{f'-{number}' * (number > 1)}.bak" for number in itertools.count(1))
        backup = next(each for each in map(self.path.with_name, names) if not each.exists())
        write_atomically(backup, self._data, _PRIVATE)
        return backup

    def _save_receipt(self, receipt: dict[tuple[str, ...], tuple[str | None, str | None]]) -> None:
        if not receipt:
            self._receipt_file.unlink(missing_ok=True)
            return
        changes = [
            {"place": place, "before": before, "written": written}
            for place, (before, written) in receipt.items()
        ]
        stored = {"version": _RECEIPT_VERSION, "config": str(self.target), "changes": changes}
        self._receipt_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._receipt_file, json.dumps(stored).encode(), _PRIVATE)
