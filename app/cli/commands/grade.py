"""`lostreply grade`: work verdicts out afresh from records."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from lostreply.cli.warning import warn
from lostreply.grading.grade import grade
from lostreply.record import versions
from lostreply.record.errors import InputError, damaged_record
from lostreply.record.history import Record
from lostreply.record.jsonio import canonical, dumps, loads
from lostreply.record.reader import RECORD_FILE, find_runs
from lostreply.record.verdict import VERDICT_FILE, Verdict, exit_status
from lostreply.report.verdict_text import describe


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one verdict a line, as JSON.")
def command(path: Path, as_json: bool) -> None:
    """Grade the runs at or below PATH from their records.

    For a single run it also says what the verdict rests on.

    Exits with 0 if all passed, 1 if any failed, 2 if a record cannot be read, and otherwise 3.
    """
    unread: list[InputError] = []
    shown = 0

    def verdicts() -> Iterator[Verdict]:
        nonlocal shown
        for folder in find_runs(path):
            try:
                verdict = _regrade(folder)
            except InputError as error:
                unread.append(error)
                warn(str(error))
                continue
            shown += 1
            named = folder if path in (folder, folder / RECORD_FILE) else None
            click.echo(json.dumps(verdict.to_json()) if as_json else describe(verdict, named))
            yield verdict

    status = exit_status(verdicts())
    if not shown and not unread:
        raise InputError("no runs here. A run is a folder that holds record.jsonl.", str(path))
    sys.exit(2 if unread else status)


def _regrade(folder: Path) -> Verdict:
    record = Record.load(folder)
    try:
        verdict = grade(record)
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged_record(error, folder) from None
    if record.end is not None:  # An open run gets its verdict from whoever finishes it.
        try:
            _store(verdict, folder)
        except OSError as error:
            warn(f"{folder}: the verdict was not saved: {error.strerror}.")
    return verdict


def _store(verdict: Verdict, folder: Path) -> None:
    """A stored verdict is never replaced: checksums and published figures may rest on it."""
    file = folder / VERDICT_FILE
    try:
        stored = loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        verdict.save(folder)
        return
    if isinstance(stored, dict) and "version" in stored:
        stored = versions.upgraded("verdict", stored, stored["version"], str(file))
    if canonical(stored) != canonical(loads(dumps(verdict.to_json()))):
        warn(f"{file} differs from this verdict, and was kept. Delete it to store the new one.")
