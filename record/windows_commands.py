"""Starting a command on Windows so that its arguments arrive as they were written.

Windows runs a batch file through cmd.exe, which reads commands and variables into any argument.
npm's batch files only name a program, so that is started in their place.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

_NPM = ("npm", "npx")
_SHIM_START = "@ECHO off\nGOTO start\n:find_dp0\nSET dp0=%~dp0\n"
_SHIM_INTERPRETER = re.compile(r'SET "_prog=([^"%]+)"')
_SHIM_CALL = re.compile(r'(?:"%_prog%" (?P<options>[^"%]*))?"%dp0%\\(?P<target>[^"%]+)" +%\*\s*\Z')
_MEANS_SOMETHING = re.compile(r'["^&|<>\r\n]|%.*%|!.*!')


def resolved(argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> list[str]:
    """Raises `ValueError` where cmd.exe would interpret an argument."""
    path = {name.upper(): value for name, value in env.items()}.get("PATH")
    name, *arguments = argv
    # Windows itself would look in our folder and on our PATH, and only for an .exe.
    program = shutil.which(str(folder / name) if os.path.dirname(name) else name, path=path)
    if program is None:
        return list(argv)
    file = Path(program).absolute()
    if file.suffix.lower() not in (".bat", ".cmd"):
        return [str(file), *arguments]
    if behind := _behind_shim(file, path):
        if is_npm(name) and any("\n" in each or "\r" in each for each in arguments):
            raise ValueError("on Windows, npm would cut an argument off at its line break")
        return [*behind, *arguments]
    if found := _MEANS_SOMETHING.search(" ".join([str(file), *arguments])):
        raise ValueError(
            f"it is a batch file, and cmd.exe would interpret the {found[0][0]!r} in its command "
            "line. Name the program behind it, or pass that text in a variable"
        )
    return [str(file), *arguments]


def is_npm(program: str) -> bool:
    """npm and npx quote what they pass on for cmd.exe, but no quoting carries a line break."""
    return Path(program).stem.lower() in _NPM


def _behind_shim(file: Path, path: str | None) -> list[str] | None:
    def interpreter(name: str) -> str:
        beside = file.with_name(f"{name}.exe")
        return str(beside) if beside.exists() else shutil.which(beside.name, path=path) or name

    script = file.parent / "node_modules" / "npm" / "bin" / f"{file.stem.lower()}-cli.js"
    if is_npm(file.name) and script.exists():
        return [interpreter("node"), str(script)]
    text = file.read_text("utf-8", "replace")
    call = _SHIM_CALL.search(text)
    if not (call and text.startswith(_SHIM_START)) or "@SET " in text:  # That sets a variable.
        return None
    target = os.path.normpath(file.parent / call["target"])
    if named := _SHIM_INTERPRETER.search(text):
        return [interpreter(named[1]), *(call["options"] or "").split(), target]
    return [target] if target.lower().endswith(".exe") else None
