"""`lostreply export`: stored runs as OpenTelemetry traces."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from lostreply.cli.warning import warn
from lostreply.otel import settings
from lostreply.otel.model import Span
from lostreply.record.errors import InputError
from lostreply.record.files import output_file
from lostreply.record.reader import RECORD_FILE, find_runs
from lostreply.record.verdict import VERDICT_FILE


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--output", type=Path, metavar="FILE", help="Write OTLP JSON; - is standard output.")
@click.option("--content", is_flag=True, help="Include arguments, results and state edits.")
def command(path: Path, output: Path | None, content: bool) -> None:
    """Send the runs at or below PATH to a collector, as traces.

    The collector is named by OTEL_EXPORTER_OTLP_ENDPOINT and the other standard variables.
    """
    from lostreply.otel import stored

    folders = list(find_runs(path))
    if not folders:
        raise InputError("no runs here. A run is a folder that holds record.jsonl.", str(path))
    unread = 0

    def spans() -> Iterator[Span]:
        nonlocal unread
        for folder in folders:
            try:
                yield from stored.spans_of(folder, with_content=content or settings.with_content())
            except InputError as error:
                unread += 1
                warn(str(error))

    if output is None:
        count = stored.send(spans())
    elif str(output) == "-":
        count = stored.write(spans(), sys.stdout.buffer)
    elif output.name in (RECORD_FILE, VERDICT_FILE):
        raise InputError(f"{output.name} is the name of a run's own file.", "--output")
    else:
        try:
            with output_file(output) as file:
                count = stored.write(spans(), file)
        except OSError as error:
            raise InputError(f"cannot write here: {error.strerror}.", str(output)) from None
    done = f"{'Wrote' if output else 'Sent'} {count} spans from {len(folders) - unread} run(s)."
    if unread < len(folders):
        click.echo(done, err=True)
    sys.exit(2 if unread else 0)
