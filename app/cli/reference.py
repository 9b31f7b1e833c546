"""The command-line reference, taken from the parser. `make reference` writes it."""

from __future__ import annotations

import inspect
import re
import sys
from pathlib import Path

import click

from lostreply.cli import cli
from lostreply.faults.reference import table, update_file

_CODE = re.compile(r"`[^`]*`|(?<![\w-])--[a-z][a-z-]*|[^\s(]*[{*_<$][^\s)]*(?<![.,;:])")
_NOTE = re.compile(r"  \[(.*?)\](?=  \[|$)")


def _markdown(text: str) -> str:
    """Help is plain text, so whatever Markdown would take for mark-up is set as code."""
    return _CODE.sub(lambda found: f"`{found[0].strip('`')}`", " ".join(text.split()))


def _option(option: click.Option, usage: str, about: str) -> tuple[str, ...]:
    notes = [note for group in _NOTE.findall(about) for note in group.split("; ")]
    defaults = [note.removeprefix("default: ") for note in notes if note.startswith("default: ")]
    meaning = _NOTE.sub("", about)
    meaning += " It is required." * option.required + " It may be repeated." * option.multiple
    return f"`{usage}`", _markdown(meaning), _markdown("".join(defaults))


def _command(context: click.Context) -> str:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    parts = [f"## {context.info_name}", f"```text\n{usage}\n```"]
    parts += map(_markdown, inspect.cleandoc(command.help or "").split("\n\n"))
    rows = [
        _option(option, record[0], f"  {record[1]}")
        for option in command.params
        if isinstance(option, click.Option) and (record := option.get_help_record(context))
    ]
    if rows:
        parts.append(table(("Option", "Meaning", "Default"), rows))
    return "\n\n".join(parts)


def _commands() -> str:
    top = click.Context(cli, info_name="lostreply")
    commands = {
        name: command for name in cli.list_commands(top) if (command := cli.get_command(top, name))
    }
    summary = [
        (f"[`{name}`](#{name})", _markdown(command.get_short_help_str(200)))
        for name, command in commands.items()
    ]
    sections = (_command(click.Context(each, top, name)) for name, each in commands.items())
    return "\n" + "\n\n".join([table(("Command", "What it does"), summary), *sections]) + "\n"


SECTIONS = {"commands": _commands}

if __name__ == "__main__":
    update_file(Path(sys.argv[1]), SECTIONS)
