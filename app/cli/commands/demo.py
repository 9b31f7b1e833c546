"""`lostreply demo`."""

from __future__ import annotations

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import click

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


@click.command("demo")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to keep the runs.  [default: a new temporary folder]",
)
def command(out: Path | None) -> None:
    """Watch scripted agents meet faults. It needs no key and no set-up."""
    from lostreply.demo import AGENTS, EXPLORED, GUARDED, run_demo
    from lostreply.record.platform import run_async
    from lostreply.report.campaign import write_html

    base = out or Path(tempfile.mkdtemp(prefix="lostreply-demo-"))
    folders = itertools.chain([base], (base / f"demo-{number}" for number in itertools.count(2)))
    names = (*AGENTS, EXPLORED, GUARDED)
    folder = next(each for each in folders if not any((each / name).exists() for name in names))
    demo = run_async(run_demo(folder))
    for kind, line in demo.lines(max(60, min(100, shutil.get_terminal_size((100, 24)).columns))):
        click.secho(line, fg=_COLOURS.get(kind), bold=kind == "scenario" or None)
    click.echo(f"\nThe records are in {folder}")
    click.echo(f"Report: {write_html(folder)}")
    click.echo("Now try your own agent: lostreply run booking --agent 'COMMAND {mcp_url} {task}'")
    if not demo.as_intended:
        click.echo(
            "lostreply: the scripts did not fare as they should. Please report it.", err=True
        )
        sys.exit(1)
