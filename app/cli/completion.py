"""What Tab offers beyond click's commands and options. It is imported only when a shell asks.

An argument's placeholder, or an option's flag, says what it takes, so a new command needs nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from copy import copy

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

Source = Callable[[str], Iterable[str]]
"""Gives the candidates for a word that has been begun."""


def _scenarios(begun: str) -> Iterable[str]:
    """A suite's scenarios come once the suite is named, since `ops` alone has a hundred."""
    from lostreply.scenario.loading import bundled_ids

    ids = bundled_ids()
    suites = {each.partition("/")[0] for each in ids}
    return ids if "/" in begun or begun in suites else suites


def _faults_and_presets(_: str) -> Iterable[str]:
    from lostreply.faults.presets import PRESETS
    from lostreply.faults.registry import FAULTS

    return [*FAULTS.all(), *PRESETS]


def _list_of_faults(begun: str) -> Iterable[str]:
    from lostreply.faults.registry import FAULTS

    before, comma, _ = begun.rpartition(",")
    return [before + comma + name for name in FAULTS.all()]


def _agents(_: str) -> Iterable[str]:
    from lostreply.agents.builtin import SCRIPTS
    from lostreply.agents.registry import AGENTS

    return [*SCRIPTS, *(f"{kind}:" for kind in AGENTS.all() if kind != "builtin")]


def _clients(_: str) -> Iterable[str]:
    from lostreply.desktop.clients import CLIENTS

    return CLIENTS


_SOURCES: dict[str, Source] = {
    "SCENARIO": _scenarios,
    "CLIENT": _clients,
    "--fault": _faults_and_presets,
    "--faults": _list_of_faults,
    "--agent": _agents,
}
_PATHS = ("SCENARIO", "FILE", "DIR", "PATH")


class _Offering(click.types.StringParamType):
    def __init__(self, source: Source, paths: bool) -> None:
        self._source, self._paths = source, paths

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        names = sorted(name for name in self._source(incomplete) if name.startswith(incomplete))
        # Files go first: click's script for bash drops whatever came before them.
        return [CompletionItem(incomplete, type="file")] * self._paths + [
            *map(CompletionItem, names)
        ]


def _offering(param: click.Parameter) -> _Offering | None:
    placeholder = (param.metavar or param.human_readable_name).strip("[].")
    source = _SOURCES.get(placeholder) or _SOURCES.get(param.opts[-1])
    if isinstance(param, click.Argument) and "|" in placeholder:
        return _Offering(lambda _: placeholder.split("|"), paths=False)
    if source or placeholder in _PATHS:
        return _Offering(source or (lambda _: ()), paths=placeholder in _PATHS)
    return None


def with_names(command: click.Command) -> click.Command:
    """A copy of the command that is good only for completing."""
    command = copy(command)
    command.params = [*map(copy, command.params)]
    for param in command.params:
        param.type = _offering(param) or param.type
    return command


@add_completion_class
class _Bash(BashComplete):
    """Bash makes three words of `builtin:naive`, and replaces only the last."""

    _kept = ""

    def get_completion_args(self) -> tuple[list[str], str]:
        args, incomplete = super().get_completion_args()
        *args, incomplete = re.sub("\0:(\0|$)", ":", "\0".join([*args, incomplete])).split("\0")
        self._kept = incomplete[: incomplete.rfind(":") + 1]
        return args, incomplete

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value.removeprefix(self._kept)}"
