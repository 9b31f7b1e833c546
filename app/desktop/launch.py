"""How a client starts an entry: its variables filled in, its environment and its folder."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values

from lostreply.desktop.clients import Client, Place
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject

_REFERENCE = re.compile(r"\$\{([^{}]+)\}")


class OnlyTheClientKnows(Exception):
    """A reference, such as `${input:key}`, whose value we cannot have."""


@dataclass(frozen=True)
class Start:
    argv: list[str]
    env: dict[str, str]
    """On top of the few variables that every client passes on."""
    folder: Path
    unset: list[str]
    """The variables that the entry refers to, and that are not set here."""


def start_of(entry: JsonObject, client: Client, file: Path, place: Place) -> Start:
    workspace = _workspace(file, place)
    unset: dict[str, None] = {}

    def value_of(match: re.Match[str]) -> str:
        if client.reference == "${%s}":
            name, has_default, default = match[1].partition(":-")
            if has_default:
                return os.environ.get(name) or default
        elif match[1].startswith("env:"):
            name = match[1].removeprefix("env:")
        elif (known := _editor_variables(workspace).get(match[1])) is not None:
            return known
        else:
            raise OnlyTheClientKnows(match[0])
        if name not in os.environ:
            unset[name] = None
        return os.environ.get(name, "")

    def filled(value: object) -> str:
        return _REFERENCE.sub(value_of, str(value)) if client.reference else str(value)

    own = entry.get("env") or {}
    if not isinstance(own, dict) or not isinstance(entry.get("command"), str):
        raise InputError("its `command` must be a string, and its `env` an object. Correct that.")
    in_project = client.name != "claude-desktop"
    env: dict[str, str | None] = dict(os.environ) if in_project else {}
    if entry.get("envFile") and client.reference == "${env:%s}":
        env |= _env_file(workspace / Path(filled(entry["envFile"])).expanduser())
    env |= {name: None if value is None else filled(value) for name, value in own.items()}
    folder = workspace if in_project else Path(workspace.anchor)
    return Start(
        [filled(each) for each in (entry["command"], *entry["args"])],
        {name: value for name, value in env.items() if value is not None},
        folder / Path(filled(entry.get("cwd") or "")).expanduser(),
        list(unset),
    )


def _workspace(file: Path, place: Place) -> Path:
    """The project that the entry belongs to. For one that holds everywhere, where we are."""
    if place[0] == "projects":
        return Path(place[1])
    if file.name == ".mcp.json":
        return file.parent
    in_project = file.parent.name in (".vscode", ".cursor") and file.parent.parent != Path.home()
    return file.parent.parent if in_project else Path.cwd()


def _editor_variables(workspace: Path) -> dict[str, str]:
    return {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }


def _env_file(file: Path) -> dict[str, str | None]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return dotenv_values(stream=stream, interpolate=False)
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8 text")
        raise InputError(f"cannot read {file}: {reason}. Mend it, or correct `envFile`.") from None
