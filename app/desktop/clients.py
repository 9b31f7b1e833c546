"""The clients that `install` knows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.record import platform
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject

Place = tuple[str, ...]
"""The keys that lead to a value in a configuration."""


@dataclass(frozen=True, kw_only=True)
class Client:
    name: str = ""
    restart: str = "Restart the client."
    key: str | None = None
    """Where it lists servers. None where only the file can tell."""
    typed: bool = False
    """Whether an entry says that it is `stdio`."""
    reference: str | None = None
    """How its configuration refers to a variable of the environment, if it can."""


CLIENTS = {
    client.name: client
    for client in (
        Client(
            name="claude-desktop",
            restart="Quit Claude Desktop (closing its window is not enough), and start it again.",
            key="mcpServers",
        ),
        Client(
            name="claude-code",
            restart="Restart Claude Code.",
            key="mcpServers",
            typed=True,
            reference="${%s}",
        ),
        Client(
            name="cursor",
            restart="Restart Cursor.",
            key="mcpServers",
            typed=True,
            reference="${env:%s}",
        ),
        Client(
            name="vscode",
            restart='Restart VS Code, or restart the server from "MCP: List Servers".',
            key="servers",
            typed=True,
            reference="${env:%s}",
        ),
    )
}


_PORTABLE = (".mcp.json", "mcp-config.json")
"""The files that VS Code shares with other clients, and reads in their format."""


def reader_of(file: Path, client: Client) -> Client:
    """`client` as it reads this file. An unnamed one is known as far as the file's name tells."""
    if file.name in _PORTABLE and client.name in ("", "vscode"):
        return replace(client, key="mcpServers", reference="${%s}")
    return client


def locate(name: str | None, config: Path | None) -> tuple[Client, Path]:
    if name is not None and name not in CLIENTS:
        raise unknown("client", name, CLIENTS)
    client = CLIENTS[name] if name else Client()
    if config is not None:
        return reader_of(config, client), config.expanduser().absolute()
    if name is None:
        raise InputError(f"name a client ({', '.join(CLIENTS)}), or give --config FILE.")
    return client, platform.client_config(name)


def lists_in(document: JsonObject, folder: Path | None = None) -> Iterator[Place]:
    """Where `document` lists servers, the most specific first.

    Claude Code has a list for each project. With `folder`, only those that hold there count.
    """
    projects = document.get("projects")
    for project in sorted(projects, key=len, reverse=True) if isinstance(projects, dict) else ():
        applies = folder is None or folder.is_relative_to(project)
        if applies and _lists(document["projects"][project], "mcpServers"):
            yield ("projects", project, "mcpServers")
    yield from ((key,) for key in ("mcpServers", "servers") if _lists(document, key))
    if _lists(document.get("mcp"), "servers"):  # VS Code's settings.json.
        yield ("mcp", "servers")


def _lists(value: object, key: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(key), dict)


def list_for_new(client: Client, document: JsonObject, file: Path) -> Place:
    present = [place for place in lists_in(document) if place[0] != "projects"]
    if client.key == "servers" and ("mcp", "servers") in present:
        return ("mcp", "servers")
    if client.key:
        return (client.key,)
    if present:
        return present[0]
    return ("servers",) if file.parent.name in (".vscode", "User") else ("mcpServers",)
