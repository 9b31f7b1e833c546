"""How `install` and `uninstall` show a change, ask, and make it."""

from __future__ import annotations

import difflib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import click
from filelock import FileLock

from lostreply.agents.program import without_secrets
from lostreply.desktop import entries
from lostreply.desktop.config import Config
from lostreply.desktop.edits import Change
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.named import open_names

_REFERENCE = re.compile(r"(?:Bearer )?\$\{(?:\w+:)?[\w-]+\}")
_PLAIN = ("type", "command", "cwd", "envFile", "PATH")


def apply_edit(path: Path, edit: Callable[[Config], list[Change]], *, yes: bool) -> list[Change]:
    """Show an edit, ask, and save it. Returns its changes, also those that the file had already."""

    def planned() -> tuple[Config, list[Change]]:
        config = Config(path)
        with config.explained():
            return config, edit(config)

    config, changes = planned()
    if all(each.before == each.after for each in changes):
        return changes
    config.check_writable()
    click.echo(f"In {path}:\n")
    for change in changes:
        _show(change)
    if not yes and not _confirmed():
        click.echo("Nothing was changed.")
        sys.exit(1)
    with _one_at_a_time():
        # Clients write to this file themselves, and may have done so while we asked.
        if config.stale:
            config, again = planned()
            if again != changes:
                raise config.refusal("those entries have changed meanwhile. Try again.")
        backup = config.save()
    click.echo(f"Done. The file as it was is in {backup}" if backup else f"Created {path}")
    return changes


def _one_at_a_time() -> FileLock:
    """The lock is in our own folder, so that none is left beside a client's file."""
    return FileLock(platform.data_folder() / "install.lock")


def _confirmed() -> bool:
    try:
        return click.confirm("Make this change?")
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo()
        raise InputError("there is nobody to ask, so nothing was changed. Pass --yes.") from None


def _show(change: Change) -> None:
    name = change.place[-1]
    before, after = (_lines(name, each) for each in (change.before, change.after))
    for line in list(difflib.unified_diff(before, after, n=len(before), lineterm=""))[3:]:
        click.secho(line, fg={"+": "green", "-": "red"}.get(line[0]))
    click.echo()


def _lines(name: str, entry: JsonObject | None) -> list[str]:
    if entry is None:
        return []
    lines = [f" {_quoted(name)}: {{"]
    for key, value in entry.items():
        lines.append(f"   {_quoted(key)}: {_quoted(_masked(key, value))}")
    return [*lines, " }"]


def _quoted(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _masked(key: str, value: Json) -> Json:
    """What is shown may be pasted anywhere, so a value is hidden unless it is known to be plain."""
    if key == "args" and isinstance(value, list):
        shown = without_secrets([str(each) for each in value])
        return [re.sub(r"(?i)(?<=://)[^/@\s]+(?=@)|(?<=bearer )\S+", "***", each) for each in shown]
    if isinstance(value, list):
        return [_masked(key, each) for each in value]
    if key == "command" and isinstance(value, str):
        return without_secrets([value])[0]
    if isinstance(value, dict):
        return {name: _masked(name, each) for name, each in value.items()}
    if not isinstance(value, str) or key in _PLAIN or _REFERENCE.fullmatch(value):
        return value
    origin = re.match(r"(https?://)(?:[^/@]*@)?([^/?#]+)", value)
    return f"{origin[1]}{origin[2]}/***" if origin else "***"


def finish_command(entry: JsonObject) -> str:
    argv = ["lostreply", "finish", "--run", *entries.option(entry, "--run")]
    usual = Path(os.environ.get("LOSTREPLY_OUT") or platform.default_out())
    outs = [out for out in entries.option(entry, "--out") if Path(out) != usual]
    argv += ["--out", *outs] * bool(outs)
    return subprocess.list2cmdline(argv) if platform.WINDOWS else shlex.join(argv)


def note_open_runs(changes: list[Change]) -> None:
    """Runs that the entries had before the change."""
    commands = {
        finish_command(entry)
        for entry in (each.before for each in changes)
        if entry and entries.is_ours(entry)
        for out in entries.option(entry, "--out")
        for folder in platform.run_folders(Path(out))
        if set(entries.option(entry, "--run")) & set(open_names(folder))
    }
    for command in sorted(commands):
        click.echo(f"A run from before is still open. End it with: {command}")
