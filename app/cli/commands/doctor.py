"""`lostreply doctor`."""

from __future__ import annotations

import logging
import sys
import textwrap
from pathlib import Path

import click

from lostreply.desktop import edits
from lostreply.desktop.clients import CLIENTS, Client, locate
from lostreply.desktop.config import Config
from lostreply.record import platform
from lostreply.record.errors import InputError, unknown
from lostreply.record.hidden import visible


@click.command()
@click.argument("client_name", metavar="[CLIENT]", required=False)
@click.argument("name", required=False)
@click.option("--config", type=Path, metavar="FILE", help="Check this file, not the client's own.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long each entry may take to answer.",
)
def command(client_name: str | None, name: str | None, config: Path | None, timeout: float) -> None:
    """Start each installed entry as its client would, and say what is wrong.

    CLIENT is claude-desktop, claude-code, cursor or vscode. Without it, all are checked.
    """
    from lostreply.desktop.doctor import known_files

    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It logs what we report.
    if config and name is None and client_name not in CLIENTS:
        client_name, name = None, client_name
    if client_name or config:
        client, path = locate(client_name, config)
        if config and not path.exists():
            raise InputError("there is no such file.", str(path))
        healthy = _check(path, client, name, timeout)
    else:
        healthy = []
        for path, client in known_files().items():
            try:
                healthy += _check(path, client, None, timeout)
            except InputError as error:
                click.echo(visible(str(error)))
                healthy.append(False)
    if not healthy:
        click.echo("Nothing of ours was found. For a project's file, give --config FILE.")
    sys.exit(0 if all(healthy) else 1)


def _check(path: Path, client: Client, name: str | None, timeout: float) -> list[bool]:
    """For each entry, whether no problem was found."""
    from lostreply.desktop.doctor import examine

    config = Config(path)
    with config.explained():
        ours = edits.installed(config)
    chosen = {place: entry for place, entry in ours.items() if name in (None, place[-1])}
    if name is not None and not chosen:
        raise unknown("server of ours", name, (place[-1] for place in ours), str(path))
    if chosen:
        click.echo(f"In {path}:")
    healthy = []
    for place, entry in chosen.items():
        found = platform.run_async(examine(entry, client, path, place, timeout))
        state = "not started" if found.tools is None else f"ok, tools: {found.tools}"
        click.echo(f"  {visible(place[-1])}: {'FAILED' if found.problems else state}")
        for text in (*found.problems, *(f"Note: {each}" for each in found.notes)):
            click.echo(textwrap.indent(visible(text, keep_lines=True), "    "))
        healthy.append(not found.problems)
    return healthy
