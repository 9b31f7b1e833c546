"""Gives each of a command's options an environment variable: LOSTREPLY_MAX_RUNS for --max-runs."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from lostreply.record.errors import InputError
from lostreply.record.jsonio import loads

TOKEN = "LOSTREPLY_TOKEN"
_COMMA_SEPARATED = ("--allow-host", "--redact")


class _MultiValue(click.types.StringParamType):
    """Several values in one variable. Click would split at spaces, which any of them may hold."""

    def __init__(self, variable: str, commas: bool) -> None:
        self._variable = variable
        self._commas = commas

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        if not rv.lstrip().startswith('["'):
            lines = (rv.replace(",", "\n") if self._commas else rv).splitlines()
            return [line.strip() for line in lines if line.strip()]
        try:
            values: list[str] = loads(rv)
            if all(isinstance(value, str) for value in values):
                return values
        except ValueError:
            pass
        raise InputError("give one value a line, or a JSON list of strings.", self._variable)


def from_environment(command: click.Command) -> click.Command:
    for parameter in command.params:
        flag = parameter.opts[0]
        parameter.envvar = variable = f"LOSTREPLY_{flag.lstrip('-').replace('-', '_').upper()}"
        if parameter.multiple or parameter.nargs == -1:
            parameter.type = _MultiValue(variable, flag in _COMMA_SEPARATED)
    return command


def withhold(command: click.Command) -> str | None:
    """Keep them from all that we start, which may be lostreply too. Gives the control token."""
    for parameter in command.params:
        os.environ.pop(str(parameter.envvar), None)
    return os.environ.pop(TOKEN, "").strip() or None
