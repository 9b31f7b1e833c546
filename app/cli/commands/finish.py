"""`lostreply finish`."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import click

from lostreply.record import platform
from lostreply.record.verdict import exit_status
from lostreply.report.verdict_text import describe
from lostreply.runs.finishing import finish_named
from lostreply.runs.named import folder_with


@click.command()
@click.option("--run", "name", help="Its name. Not needed if only one run is open.")
@click.option(
    "--out",
    type=Path,
    envvar="LOSTREPLY_OUT",
    help="As given to `serve`.  [default: LOSTREPLY_OUT, or your data folder]",
)
@click.option("--answer", help="The agent's last message, with its claim. - reads standard input.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
def command(name: str | None, out: Path | None, answer: str | None, as_json: bool) -> None:
    """End a run that was started with `serve --run`, and grade it."""
    if answer == "-":
        answer = sys.stdin.buffer.read().decode(errors="replace")
    folder = folder_with(name, platform.run_folders(out and out.expanduser()))
    run, verdict = platform.run_async(finish_named(folder, name, answer))
    if as_json:
        click.echo(json.dumps(verdict.to_json()))
    else:
        click.echo(f"{describe(verdict, run)}\nRecord: {run}")
    sys.exit(exit_status([verdict]))
