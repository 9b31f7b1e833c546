"""`lostreply init`"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

import click

from lostreply.authoring.discovery import discover
from lostreply.authoring.draft import draft
from lostreply.cli.backend_options import CommandAfterDashes, scenario_for
from lostreply.cli.oauth_option import oauth_option
from lostreply.record.errors import InputError
from lostreply.record.platform import run_async
from lostreply.report.text_safety import one_line


@click.command(cls=CommandAfterDashes)
@click.option(
    "--output",
    "-o",
    default="scenario.yaml",
    show_default=True,
    metavar="FILE",
    help="Where to write, or - for standard output.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--url", help="A Streamable HTTP or SSE server, in place of a command.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="For --url.")
@oauth_option
@click.option(
    "--env",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="For the command. A name alone stays a variable in the file.",
)
@click.option(
    "--scratch",
    is_flag=True,
    help="The data may be changed or lost: call every tool, and learn by watching the state.",
)
@click.option("--skip", multiple=True, metavar="GLOB", help="Tools that must not be called.")
def command(
    output: str,
    force: bool,
    url: str | None,
    headers: tuple[str, ...],
    oauth: str | None,
    env: tuple[str, ...],
    scratch: bool,
    skip: tuple[str, ...],
    server: tuple[str, ...],
) -> None:
    """Look at a server, find a way to read its state, and write a commented scenario.

    Without --scratch, only tools that say they are read-only are called. Secrets go into the file
    as variables.
    """
    if not server and not url:
        raise InputError("give the server's command after `--`: lostreply init -- python server.py")
    path = Path("scenario.yaml" if output == "-" else output).expanduser()
    folder = path.absolute().parent
    if output != "-" and os.path.lexists(path) and not force:
        raise InputError("this file exists. Choose another with --output, or give --force.", output)
    if not folder.is_dir() or (output != "-" and path.is_dir()):
        raise InputError("name a file in a folder that exists.", output)
    if not folder.samefile("."):
        server = tuple(_absolute(part, is_program=not at) for at, part in enumerate(server))
        env = tuple(map(_absolute_setting, env))
    scenario = scenario_for(
        None, server=server, url=url, headers=headers, env=env, oauth=oauth, by_reference=True
    )
    name = f"{folder.name}/{path.stem}".lstrip("/")
    scenario = replace(scenario, id=name, folder=folder)
    found = run_async(discover(scenario, scratch=scratch, skip=skip))
    text, variables = draft(found)
    for remark in found.remarks:
        click.echo(one_line(remark, 2000), err=True)
    if variables:
        click.echo(f"Secrets were left out. Set {', '.join(variables)} to run it.", err=True)
    if output == "-":
        click.echo(text.encode(), nl=False)
        return
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}.", output) from None
    click.echo(f"Wrote {output}. Add your task and its `expect`, then: lostreply validate {output}")


def _absolute(part: str, *, is_program: bool) -> str:
    """The command will run in the file's folder, and was typed for this one."""
    if prefixed := re.fullmatch(r"(--?[\w-]+=|sqlite[\w+]*:///)(.+)", part):
        return prefixed[1] + _absolute(prefixed[2], is_program=False)
    on_path = is_program and not os.path.dirname(part)
    looks_like_path = "." in part or os.path.dirname(part)
    return (
        os.path.abspath(part) if looks_like_path and os.path.exists(part) and not on_path else part
    )


def _absolute_setting(setting: str) -> str:
    name, mark, value = setting.partition("=")
    return name + mark + _absolute(value, is_program=False)
