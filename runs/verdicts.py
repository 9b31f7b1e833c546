"""Grades a run that has ended, and stores its verdict."""

from __future__ import annotations

import contextlib
from pathlib import Path

from lostreply.grading.grade import grade
from lostreply.record.history import Problem, Record
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs import tracing


def graded(folder: Path, write_failure: str | None = None) -> Verdict:
    record = Record.load(folder)
    if write_failure and not any(each.kind == "record_failed" for each in record.problems):
        record.problems.append(
            Problem("record_failed", "environment", write_failure, [], record.at)
        )
    verdict = grade(record)
    if not (folder / VERDICT_FILE).exists():
        tracing.graded(record, verdict)
    with contextlib.suppress(OSError):  # On a full disk the caller still gets the verdict.
        verdict.save(folder)
    return verdict
