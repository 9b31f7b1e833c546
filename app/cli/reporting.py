"""Where `report` and `compare` put what they make."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click

from lostreply.cli.warning import warn
from lostreply.record.errors import InputError
from lostreply.report.campaign import text_report, write, write_html
from lostreply.report.survey import survey
from lostreply.report.text_safety import one_line


def write_output(pieces: Iterable[str], output: Path | None, form: str) -> None:
    if output is not None and str(output) != "-":
        write(pieces, output)
        click.echo(f"Report: {one_line(str(output), 4096)}")
        return
    sys.stdout.flush()
    encoding = (sys.stdout.encoding or "utf-8") if form == "text" else "utf-8"
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode(encoding, "backslashreplace"))
    sys.stdout.buffer.flush()


def report_on_campaign(folder: Path) -> Path | None:
    """End `run` with the text report and the page. Their failure must not hide its result."""
    try:
        found = survey(folder, checksums=False)  # They have only just been taken.
        write_output([text_report(replace(found, gaps=[])), "\n"], None, "text")
        return write_html(found)
    except InputError as error:
        warn(str(error))
        return None
