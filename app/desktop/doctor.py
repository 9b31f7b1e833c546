"""Finds the entries that `install` wrote, starts each, and says what is wrong with it."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mcp import Client as McpClient
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client

from lostreply.desktop import entries, sandbox
from lostreply.desktop.clients import CLIENTS, Client, Place, reader_of
from lostreply.desktop.config import edited_files
from lostreply.desktop.launch import OnlyTheClientKnows, Start, start_of
from lostreply.record import credentials, platform
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject

_REINSTALL = "Repeat `lostreply install`"
_LAST_LINES = 8


@dataclass
class Diagnosis:
    tools: int | None = None
    """How many it listed. None if it was not started, or did not answer."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def known_files() -> dict[Path, Client]:
    """Each client's own file, and those that `install` has edited.

    A project's file is not taken just for being here: anyone may have written its commands.
    """
    files = {platform.client_config(name): client for name, client in CLIENTS.items()}
    own = {file.resolve() for file in files}
    return files | {file: Client() for file in edited_files() if file not in own}


async def examine(
    entry: JsonObject, client: Client, file: Path, place: Place, patience: float
) -> Diagnosis:
    client, found = _reader(client, file, place), Diagnosis()
    if client.key and client.key != place[-2]:
        found.problems.append(
            f"it is under `{place[-2]}`, and the client reads `{client.key}` in this file. "
            "Uninstall it, and install it again."
        )
        return found
    try:
        found.problems += _in_sandbox(entry, found.notes)
        start = start_of(entry, client, file, place)
    except OnlyTheClientKnows as reference:
        found.notes.append(f"only the client can fill in {reference}. Start it there.")
        return found
    except InputError as error:
        found.problems.append(str(error))
        return found
    for out in entries.option(entry, "--out"):
        if platform.redirected(Path(out)) and client.name == "claude-desktop":
            found.notes.append(f"the app has its own copy of {out}. {_REINSTALL}, without --out.")
    obstacles = list(_obstacles(start))
    found.problems += obstacles
    if not obstacles:
        await _try(start, patience, found)
    return found


def _reader(client: Client, file: Path, place: Place) -> Client:
    """Where no client was named, the one whose file this is by its name or its shape."""
    client = reader_of(file, client)
    if client.name or client.key:
        return client
    by_name = {
        "claude_desktop_config.json": "claude-desktop",
        ".claude.json": "claude-code",
        ".cursor": "cursor",
    }
    name = by_name.get(file.name) or by_name.get(file.parent.name)
    return CLIENTS.get(name or ("vscode" if place[-2] == "servers" else ""), client)


def _in_sandbox(entry: JsonObject, notes: list[str]) -> Iterator[str]:
    if not sandbox.is_on(entry):
        return
    notes.append("the client starts it in a sandbox, which this check does not.")
    allowed = sandbox.writable(entry)
    for out in entries.option(entry, "--out"):
        if not any(Path(out).is_relative_to(Path(each).expanduser()) for each in allowed):
            yield (
                f"its sandbox does not name {out}, so it may be unable to record. {_REINSTALL}, "
                "which adds that to `sandbox.filesystem.allowWrite`."
            )


def _obstacles(start: Start) -> Iterator[str]:
    for name in start.unset:
        yield f"it refers to {name}, which is not set. Set it here, and where the client starts."
    if not start.folder.is_dir():
        yield f"its folder {start.folder} does not exist. Create it, or correct `cwd`."
    if not shutil.which(start.argv[0], path=start.env.get("PATH")):
        yield f"there is no program {start.argv[0]}, as lostreply has moved. {_REINSTALL}."


async def _try(start: Start, patience: float, found: Diagnosis) -> None:
    """It calls no tool, so no run opens."""
    command, *args = start.argv
    server = StdioServerParameters(command=command, args=args, env=start.env, cwd=start.folder)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            async with (
                asyncio.timeout(patience),
                McpClient(stdio_client(server, log), mode="legacy") as client,
            ):
                page = await client.list_tools()
                count = len(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    count += len(page.tools)
            found.tools = count
            return
        except TimeoutError:
            what = f"it gave no answer in {patience:g} s. If it is only slow, raise --timeout."
        except Exception as error:  # The SDK raises many kinds, in groups.
            what = f"it did not list its tools: {_innermost(error)}"
        log.seek(0)
        said = log.read().strip()
    if "No module named lostreply" in said:
        advice = f"That Python no longer has lostreply. {_REINSTALL}."
    else:
        advice = "Mend that. To try the server without the proxy, run `lostreply uninstall`."
    lines = _masked(said, start).splitlines()[-_LAST_LINES:]
    found.problems.append("\n".join([_masked(what, start), *(f"| {e}" for e in lines), advice]))


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _masked(text: str, start: Start) -> str:
    """What is shown may be pasted anywhere."""
    upstream = {value for name, value in start.env.items() if value and entries.is_upstream(name)}
    given = credentials.in_environment(start.env) | credentials.in_arguments(start.argv)
    return credentials.printable(credentials.without(text, upstream | given))
