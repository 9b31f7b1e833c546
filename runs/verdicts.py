"""Grades a run that has ended, and stores its verdict."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from lostreply.grading.grade import grade
from lostreply.record import events
from lostreply.record.history import Record
from lostreply.record.reader import RECORD_FILE, blank_header
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs import tracing


def graded(folder: Path, write_failure: str | None = None) -> Verdict:
    if write_failure and not os.path.exists(folder / RECORD_FILE):
        record = Record.from_events([blank_header(folder / RECORD_FILE, time.time_ns())])
    else:
        record = Record.load(folder)
    if write_failure and not any(each.kind == "record_failed" for each in record.problems):
        record.add(dict(events.trouble(record.at, "record_failed", write_failure)))
    verdict = grade(record)
    if not (folder / VERDICT_FILE).exists():
        tracing.graded(record, verdict)
    with contextlib.suppress(OSError):  # On a full disk the caller still gets the verdict.
        verdict.save(folder)
    return verdict
