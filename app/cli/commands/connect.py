"""`lostreply connect`."""

from __future__ import annotations

import click

from lostreply.cli.backend_options import scenario_for
from lostreply.record import platform


@click.command()
@click.argument("url")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Send it with each request. ${NAME} in it is read from the environment.",
)
def command(url: str, headers: tuple[str, ...]) -> None:
    """Let a stdio client reach the run at URL.

    Nothing is recorded here, and nothing is sent twice: a dropped connection, a lost session or
    an HTTP error reaches the client as an error.
    """
    import os
    from dataclasses import replace

    from lostreply.proxy.fronts.connect import connect_stdio
    from lostreply.proxy.streams import take_over
    from lostreply.scenario.variables import expand

    backend = scenario_for(None, url=url, headers=headers, oauth="none").backends[""]
    backend = replace(backend, headers=expand(backend.headers, os.environ))
    platform.run_async(connect_stdio(backend, take_over()))
