"""The command line. Each module in `commands` is one command and is imported only when used."""

from __future__ import annotations

import gc
import importlib
import os
import sys

import click

from lostreply.record.credentials import printable, set_plain_options
from lostreply.record.errors import InputError, unknown
from lostreply.record.platform import speak_utf8
from lostreply.record.release import VERSION

_COMMANDS = "lostreply.cli.commands"
_MAY_BE_SECRET = ("TOKEN", "VARIABLE")
"""Metavars. A user may paste a secret where its variable's name belongs."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        import pkgutil

        folder = importlib.import_module(_COMMANDS).__path__
        return sorted(module.name for module in pkgutil.iter_modules(folder))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Click would cut each summary off at the end of the line."""
        commands = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in commands])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which says that a trial failed.
            click.echo("lostreply: interrupted.", err=True)
            sys.exit(130)
        except click.ClickException as error:
            error.message = printable(error.message)  # type: ignore[misc]
            raise

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if not ctx.resilient_parsing:
            command = self._load(ctx, cmd_name)
            plain = (each for each in command.params if each.metavar not in _MAY_BE_SECRET)
            set_plain_options(option for each in plain for option in each.opts)
            return command
        from lostreply.cli.completion import with_names

        known = cmd_name in self.list_commands(ctx)
        return with_names(self._load(ctx, cmd_name)) if known else click.Command(cmd_name)

    def _load(self, ctx: click.Context, cmd_name: str) -> click.Command:
        module = f"{_COMMANDS}.{cmd_name}"
        try:
            if cmd_name.isalpha():
                command: click.Command = importlib.import_module(module).command
                return command
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
        raise unknown("command", cmd_name, self.list_commands(ctx))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="lostreply %(version)s")
def cli() -> None:
    """Make tool calls fail as they do in production, and grade the agent on what it left."""
    if not gc.isenabled():  # It was off while the command was imported.
        gc.freeze()
        gc.enable()


def _print_crash(kind: type[BaseException], error: BaseException, _: object) -> None:
    import traceback

    sys.stderr.write(printable("".join(traceback.format_exception(error))))


def main() -> None:
    speak_utf8()
    sys.excepthook = _print_crash
    if "_LOSTREPLY_COMPLETE" in os.environ:
        importlib.import_module("lostreply.cli.completion")  # It registers its class for bash.
    try:
        cli(prog_name="lostreply")
    except InputError as error:
        click.echo(f"lostreply: {error}", err=True)
        sys.exit(2)
