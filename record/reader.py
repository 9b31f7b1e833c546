"""Reads a record's file: JSON Lines, one event a line, only ever appended to."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from lostreply.record import versions
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject, loads

RECORD_FILE = "record.jsonl"
FAILED_MARK = "record.failed."
"""Starts the name of an empty file beside a record that could not be written to its end."""

StoredEvent = JsonObject
"""An event as it was read, which may be damaged, or of a kind that a later release added."""

TORN = "torn"
"""Stands in for a line that cannot be read. It is never written."""

DAMAGE = (LookupError, TypeError, AttributeError, ValueError)
"""What comes of folding an event that lacks a field, or has one of the wrong type."""


def parse_event(line: bytes) -> StoredEvent:
    try:
        event = loads(line)
    except ValueError:
        event = None
    return event if isinstance(event, dict) and "event" in event else {"event": TORN}


def read_events(path: Path) -> Iterator[StoredEvent]:
    """The events of a record or run folder, in today's format."""
    file = path / RECORD_FILE if path.is_dir() else path
    try:
        failures = list(write_failures(file.parent))
        with file.open("rb") as lines:
            header = parse_event(first := lines.readline())
            if header["event"] == TORN and (failures or not first):
                header = blank_header(file, file.stat().st_mtime_ns)
            if header["event"] != "run":
                raise InputError("not a lostreply record: it has no opening event.", str(file))
            version = header.get("version")
            yield versions.upgraded("record", header, version, str(file))
            for line in lines:
                if line.strip():
                    yield versions.upgraded("record", parse_event(line), version, str(file))
        for reason in failures:
            about = {"kind": "record_failed", "owner": "environment", "message": reason}
            yield {"event": "problem", "at": header["at"], **about}
    except OSError as error:
        raise InputError(f"cannot read the record: {error.strerror}.", str(file)) from None


def write_failures(folder: Path) -> Iterator[str]:
    """Why the record in `folder` is incomplete, if some process could not write to it."""
    for name in os.listdir(folder):
        if name.startswith(FAILED_MARK):
            reason = os.strerror(getattr(errno, name.removeprefix(FAILED_MARK), errno.EIO))
            yield f"The record could not be written to its end: {reason}."


def blank_header(file: Path, nanoseconds: int) -> StoredEvent:
    """A kill or a full disk came before the first line, so the scenario is not known."""
    return {
        "event": "run",
        "at": nanoseconds // 1000,
        "version": versions.CURRENT["record"],
        "run": file.resolve().parent.name,
        "scenario": {"id": "unknown", "backend": {}},
        "source": None,
        "folder": str(file.parent),
        "seed": 0,
        "control": False,
        "rules": [],
        "canary": "",
        "trace_id": f"{nanoseconds:032x}",
        "labels": {},
    }


def find_runs(path: Path) -> Iterator[Path]:
    """The run folders at or below `path`, in name order. Hidden folders hold none."""
    if path.is_file():
        path = path.parent
    elif not path.is_dir():
        raise InputError("no such run or folder.", str(path))
    for folder, children, files in os.walk(path):
        if RECORD_FILE in files:
            children.clear()
            yield Path(folder)
        else:
            children[:] = sorted(child for child in children if not child.startswith("."))
