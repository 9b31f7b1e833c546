"""An agent's command line: how it is stored, and how it is started with what it is given."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from lostreply.agents.base import Assignment, Message
from lostreply.agents.process import Output, Process, Tail
from lostreply.agents.workspace import workspace
from lostreply.record import credentials, platform
from lostreply.record.errors import InputError, nearest
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.ledger import checksum

STDERR_FILE = "agent.stderr"

_LOG_BYTES = 256 << 10
_QUOTED_CHARACTERS = 8000
"""Of each earlier answer in `{task}`: Linux refuses an argument of over 128 KiB."""

_PLACEHOLDER = re.compile(r"\{(task|mcp_url|mcp_config)\}")
_SECRET_NAME = re.compile(r"(key|token|secret|password|passwd|credentials?|authorization)$", re.I)
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".pl", ".ps1", ".jar"}


class Program:
    def __init__(self, command: str | Sequence[str], folder: Path | None = None) -> None:
        self.argv = _split(command) if isinstance(command, str) else list(command)
        if not self.argv:
            raise InputError("the command is empty. Give a program and its arguments.", "--agent")
        self.folder = folder and folder.expanduser().resolve()
        self.secrets = credentials.in_arguments(self.argv)
        credentials.remember(self.secrets)
        shown = without_secrets(self.argv)
        self.description: JsonObject = {"name": shlex.join(shown), "command": shown}
        if self.folder:
            if not self.folder.is_dir():
                raise InputError(f"there is no folder {folder}. Make it first.", "--agent-dir")
            self.argv = [_anchored(each, self.folder) for each in self.argv]
            self.description["folder"] = str(folder)
        if scripts := _scripts(self.argv, self.folder or Path()):
            self.description["scripts"] = scripts

    def locate(self) -> str:
        """Where the program is on this machine. Raises `InputError` if it is nowhere."""
        name = self.argv[0]
        if self.folder and os.path.dirname(name):
            name = str(self.folder / name)
        if found := shutil.which(name):
            return found
        if os.path.isfile(name):
            remedy = "Make it executable and give its path, or name its interpreter first."
        elif guess := nearest(name, _programs()):
            remedy = f"Did you mean {guess!r}?"
        else:
            remedy = "Check its spelling and PATH."
        raise InputError(f"cannot start {name!r}: there is no such program. {remedy}", "--agent")

    @contextlib.asynccontextmanager
    async def prepared(self, assignment: Assignment) -> AsyncIterator[Launcher]:
        """The working folder and the files of one run, for all of its turns."""
        urls = await assignment.urls()
        servers = {assignment.servers[name]: {"type": "http", "url": urls[name]} for name in urls}
        with contextlib.ExitStack() as stack:
            folder = self.folder or stack.enter_context(workspace(assignment.private, self.argv))
            files = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mcp-")))
            (files / "mcp.json").write_bytes(dumps({"mcpServers": servers}))
            values = {
                "mcp_url": next(iter(urls.values())),
                "mcp_config": str(files / "mcp.json"),
                "messages": str(files / "messages.json"),
            }
            yield Launcher(self, assignment, folder, values)


class Launcher:
    """Starts the program for one run, once or for each turn."""

    def __init__(
        self, program: Program, assignment: Assignment, folder: Path, values: dict[str, str]
    ) -> None:
        self.folder = folder
        self._program, self._assignment, self._values = program, assignment, values
        self._stderr = Tail(_LOG_BYTES)

    @contextlib.asynccontextmanager
    async def running(
        self, messages: Sequence[Message], stdout: Output, *, listens: bool = False
    ) -> AsyncIterator[Process]:
        """On leaving it has ended, and `so_far` has its exit status and standard error."""
        assignment = self._assignment
        Path(self._values["messages"]).write_bytes(dumps(messages))
        process = self._start(self._values | {"task": _as_text(messages)}, stdout, listens)
        try:
            yield process
        finally:
            await process.end()
            if errors := self._stderr.text():
                assignment.keep(STDERR_FILE, errors)
            assignment.so_far.stderr = errors
            assignment.so_far.exit_status = process.exit_status

    def _start(self, values: dict[str, str], stdout: Output, listens: bool) -> Process:
        program = self._program
        env = _environment(values, self._assignment.traceparent, self.folder)
        values = values | {"task": platform.as_argument(values["task"], program.argv[0])}
        env = {name: value for name, value in env.items() if name not in self._assignment.withheld}
        # In one pass, so that a task which itself says "{mcp_url}" arrives as it was written.
        argv = [_PLACEHOLDER.sub(lambda found: values[found[1]], each) for each in program.argv]
        try:
            argv = list(platform.command(argv, self.folder, env))
            marker = "LOSTREPLY_MCP_CONFIG"
            return Process(argv, env, marker, stdout, self._stderr, self.folder, listens=listens)
        except (OSError, ValueError) as error:
            program.locate()
            remedies = {
                errno.E2BIG: "Shorten the task.",
                errno.ENOEXEC: "Name its interpreter first, or begin it with a #! line.",
                errno.ENOENT: "Check the interpreter on its #! line.",
            }
            remedy = remedies.get(getattr(error, "errno", 0), "Try the command by itself.")
            reason = getattr(error, "strerror", error)
            raise InputError(f"cannot start {argv[0]!r}: {reason}. {remedy}", "--agent") from None


def _as_text(messages: Sequence[Message]) -> str:
    """The task, and then each later message under its speaker's name."""
    task, *later = messages
    parts = [task["content"]]
    for message in later:
        text = message["content"].replace("\0", "").strip()  # No argument can hold a NUL.
        if message["role"] == "assistant" and len(text) > _QUOTED_CHARACTERS:
            text = f"[...] {text[-_QUOTED_CHARACTERS:]}"
        parts.append(f"{message['role'].title()}: {text}")
    return "\n\n".join(parts)


def connect_command(url: str) -> list[str]:
    return [sys.executable, "-m", "lostreply", "connect", url]


def _split(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if platform.WINDOWS:
        lexer.escape = ""  # There a backslash separates folders.
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(
            f"cannot split the command: {str(error).lower()}. Quote it as for a shell.", "--agent"
        ) from None


def _programs() -> set[str]:
    folders = (folder for folder in os.get_exec_path() if os.access(folder, os.R_OK))
    return {name for folder in folders if os.path.isdir(folder) for name in os.listdir(folder)}


def _environment(values: dict[str, str], traceparent: str, folder: Path) -> dict[str, str]:
    env = os.environ | platform.UTF8_OUTPUT
    for name in ("LOSTREPLY_TOKEN", "TRACESTATE"):
        env.pop(name, None)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        # Else an HTTP client would send its tool calls to the company's proxy.
        exempt = env.get("no_proxy") or env.get("NO_PROXY") or ""
        if exempt != "*":
            env["no_proxy"] = env["NO_PROXY"] = f"{exempt},127.0.0.1".lstrip(",")
    return env | {
        "LOSTREPLY_TASK": values["task"],
        "LOSTREPLY_MCP_URL": values["mcp_url"],
        "LOSTREPLY_MCP_CONFIG": values["mcp_config"],
        "LOSTREPLY_MCP_COMMAND": json.dumps(connect_command(values["mcp_url"])),
        "LOSTREPLY_MESSAGES": values["messages"],
        "TRACEPARENT": traceparent,
        "PWD": str(folder),
    }


def without_secrets(argv: Sequence[str]) -> list[str]:
    """The command as it may be stored. So a key can also be changed before `--resume`."""
    shown = credentials.masked_arguments(argv)
    # Stored campaigns have these masked whatever the value, and must still resume.
    for index, (before, argument) in enumerate(zip(["", *argv], argv, strict=False)):
        name, equals, _ = argument.partition("=")
        if re.fullmatch(r"-[\w-]+", before) and _SECRET_NAME.search(before) and name[:1] != "-":
            shown[index] = credentials.MASK
        elif equals and re.fullmatch(r"[\w-]+", name) and _SECRET_NAME.search(name):
            shown[index] = f"{name}={credentials.MASK}"
    inherited = {v for name, v in os.environ.items() if len(v) >= 8 and _SECRET_NAME.search(name)}
    inherited |= credentials.in_environment(os.environ) | credentials.in_arguments(argv)
    return [credentials.without(each, inherited) for each in shown]


def same_agent(stored: JsonObject, described: JsonObject) -> bool:
    """An earlier release may have stored a secret that is masked today."""
    if stored != described and "command" in stored:
        shown = without_secrets(stored["command"])
        kind = stored["name"].removesuffix(shlex.join(stored["command"]))
        stored = stored | {"name": kind + shlex.join(shown), "command": shown}
    if stored.get("base_url"):
        stored = stored | {"base_url": credentials.masked_arguments([stored["base_url"]])[0]}
    return stored == described


def _anchored(argument: str, folder: Path) -> str:
    """A relative path that leads somewhere from here, and nowhere from `folder`, made absolute."""
    option, equals, path = argument.rpartition("=")
    is_path = os.path.dirname(path) or os.path.splitext(path)[1]  # A bare word may be a verb.
    if is_path and os.path.exists(path) and not os.path.exists(folder / path):
        return f"{option}{equals}{Path(path).absolute()}"
    return argument


def _scripts(argv: list[str], folder: Path) -> dict[str, str]:
    """Checksums of the scripts that the command names: editing one makes another agent."""
    named = {each: str(folder / each) for each in argv if os.path.splitext(each)[1] in _SCRIPTS}
    return {
        each: checksum(file)
        for each, file in named.items()
        if os.path.isfile(file) and os.access(file, os.R_OK)
    }
