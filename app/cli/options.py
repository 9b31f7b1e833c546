"""Groups of options, and the options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
COUNT = click.IntRange(min=1)


guard_option = click.option(
    "--guard", is_flag=True, help="Put the guard between the faults and the backend."
)


def option_group(*options: Decorator) -> Decorator:
    """One decorator for all of `options`, which `--help` lists in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def output_options(*formats: str, html: str) -> Decorator:
    """`--format` and `--output`. `html` is where a page goes by default."""
    choice = click.Choice(["text", "json", "html", "markdown", *formats])
    about = f"Where to write, or - for standard output.  [default: -, or {html} for html]"
    return option_group(
        click.option(
            "--format",
            "form",
            type=choice,
            default="text",
            show_default=True,
            help="The kind of report.",
        ),
        click.option("--output", type=click.Path(path_type=Path), metavar="FILE", help=about),
    )
