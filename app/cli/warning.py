"""Tells of a problem that does not end the command."""

from __future__ import annotations

import click

from lostreply.record.credentials import printable
from lostreply.report.text_safety import one_line


def warn(*messages: str) -> None:
    for message in messages:
        click.echo(f"lostreply: {one_line(printable(message), 1000)}", err=True)
