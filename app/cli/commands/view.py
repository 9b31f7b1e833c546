"""`lostreply view`."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from pathlib import Path

import click

from lostreply.record import platform
from lostreply.record.errors import InputError


@click.command("view")
@click.argument("path", type=click.Path(path_type=Path), required=False, envvar="LOSTREPLY_OUT")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]"
)
@click.option(
    "--open/--no-open",
    "browse",
    default=None,
    help="Open a browser.  [default: when run from a terminal on a desktop]",
)
def command(path: Path | None, port: int, browse: bool | None) -> None:
    """Watch runs live in a browser, and finish them.

    PATH is a run or any folder above runs. By default it is the folder that `serve` records in.
    """
    from lostreply.runs.named import open_names
    from lostreply.view_server import serve_view

    found = [each for each in platform.run_folders(path) if each.exists()]
    if path is not None and not found:
        raise InputError("no such run or folder.", str(path))
    found.sort(key=lambda folder: not open_names(folder))
    root, *others = found or [platform.default_out()]
    for other in others:
        click.echo(f"There are more runs in {other}. Give that as PATH to see them.", err=True)
    root = root.parent if root.is_file() else root

    async def serve() -> None:
        stop = asyncio.Event()
        platform.on_stop_signals(stop.set)
        async with serve_view(root, port) as url:
            click.echo(url)
            click.echo(f"Showing the runs in {root}. Press Ctrl-C to stop.", err=True)
            if _at_a_desktop() if browse is None else browse:
                import webbrowser

                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
            await stop.wait()

    platform.run_async(serve())


def _at_a_desktop() -> bool:
    """Elsewhere a text browser might take over the terminal."""
    display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return sys.stdout.isatty() and bool(display)
