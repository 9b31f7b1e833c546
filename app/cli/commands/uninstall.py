"""`lostreply uninstall`."""

from __future__ import annotations

from pathlib import Path

import click

from lostreply.cli import config_changes
from lostreply.desktop import edits
from lostreply.desktop.clients import CLIENTS, locate


@click.command()
@click.argument("client_name", metavar="CLIENT", required=False)
@click.argument("name", required=False)
@click.option("--config", type=Path, metavar="FILE", help="Edit this file, not the client's own.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def command(client_name: str | None, name: str | None, config: Path | None, yes: bool) -> None:
    """Undo `install`: for the server NAME, or else for all.

    CLIENT is claude-desktop, claude-code, cursor or vscode. With --config it may be left out.
    """
    if config and name is None and client_name not in CLIENTS:
        client_name, name = None, client_name
    client, path = locate(client_name, config)
    changes = config_changes.apply_edit(path, lambda file: edits.remove(file, name), yes=yes)
    if not changes:
        click.echo(f"{path} has nothing of ours{f' named {name!r}' * bool(name)}.")
        return
    config_changes.note_open_runs(changes)
    click.echo(client.restart)
