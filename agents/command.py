"""An outside agent: any command. It is given a URL and a task, and prints its answer."""

from __future__ import annotations

import errno
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.output import check_selector, read_output
from lostreply.agents.process import Process, Tail
from lostreply.record.errors import InputError, nearest
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.ledger import checksum
from lostreply.record.platform import WINDOWS
from lostreply.record.verdict import Evidence

STDERR_FILE = "agent.stderr"
STDOUT_FILE = "agent.stdout"

_ANSWER_BYTES = 1 << 20
_WRAPPED_BYTES = 16 << 20
_LOG_BYTES = 256 << 10

_PLACEHOLDER = re.compile(r"\{(task|mcp_url|mcp_config)\}")
_SECRET_NAME = re.compile(r"(key|token|secret|password|passwd|credentials?|authorization)$", re.I)
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".pl", ".ps1", ".jar"}


class CommandAgent:
    def __init__(
        self,
        command: str | Sequence[str],
        *,
        answer_from: str | None = None,
        evidence: Evidence = "unknown",
    ) -> None:
        self.argv = _split(command) if isinstance(command, str) else list(command)
        if not self.argv:
            raise InputError("the command is empty. Give a program and its arguments.", "--agent")
        if answer_from is not None:
            check_selector(answer_from)
        self.answer_from = answer_from
        self.evidence = evidence
        shown = without_secrets(self.argv)
        self._description: JsonObject = {"name": shlex.join(shown), "command": shown}
        if scripts := _scripts(self.argv):
            self._description["scripts"] = scripts
        if answer_from:
            self._description["answer_from"] = answer_from

    def describe(self) -> JsonObject:
        return self._description

    def program(self) -> str:
        """Where the program is on this machine. Raises `InputError` if it is nowhere."""
        name = self.argv[0]
        if found := shutil.which(name):
            return found
        if os.path.isfile(name):
            remedy = "Make it executable and give its path, or name its interpreter first."
        elif guess := nearest(name, _programs()):
            remedy = f"Did you mean {guess!r}?"
        else:
            remedy = "Check its spelling and PATH."
        raise InputError(f"cannot start {name!r}: there is no such program. {remedy}", "--agent")

    async def act(self, assignment: Assignment) -> AgentResult:
        urls = await assignment.urls()
        servers = {assignment.servers[name]: {"type": "http", "url": urls[name]} for name in urls}
        handle, config = tempfile.mkstemp(prefix="mcp-", suffix=".json")
        try:
            with open(handle, "wb") as file:
                file.write(dumps({"mcpServers": servers}))
            values = {
                "task": assignment.task,
                "mcp_url": next(iter(urls.values())),
                "mcp_config": config,
            }
            return await self._run(assignment, values)
        finally:
            Path(config).unlink(missing_ok=True)

    async def _run(self, assignment: Assignment, values: dict[str, str]) -> AgentResult:
        stdout = Tail(_WRAPPED_BYTES if self.answer_from else _ANSWER_BYTES)
        stderr = Tail(_LOG_BYTES)
        process = self._start(values, _environment(values, assignment.traceparent), stdout, stderr)
        try:
            await process.wait()
        finally:
            await process.end()
            if errors := stderr.text():
                assignment.keep(STDERR_FILE, errors)
            output = stdout.text()
            if self.answer_from:
                assignment.keep(STDOUT_FILE, output)
            assignment.so_far = read_output(output, self.answer_from)
            assignment.so_far.exit_status = process.exit_status
        return assignment.so_far

    def _start(
        self, values: dict[str, str], env: dict[str, str], stdout: Tail, stderr: Tail
    ) -> Process:
        # In one pass, so that a task which itself says "{mcp_url}" arrives as it was written.
        argv = [_PLACEHOLDER.sub(lambda found: values[found[1]], each) for each in self.argv]
        if WINDOWS:
            argv[0] = self.program()
            if argv[0].lower().endswith((".bat", ".cmd")) and "{task}" in "".join(self.argv):
                raise InputError(
                    "Windows runs a batch file through a shell, which would interpret the task. "
                    "Have the agent read LOSTREPLY_TASK, or name the program behind it.",
                    "--agent",
                )
        try:
            return Process(argv, env, "LOSTREPLY_MCP_CONFIG", stdout, stderr)
        except (OSError, ValueError) as error:
            self.program()
            remedies = {
                errno.E2BIG: "Shorten the task.",
                errno.ENOEXEC: "Name its interpreter first, or begin it with a #! line.",
                errno.ENOENT: "Check the interpreter on its #! line.",
            }
            remedy = remedies.get(getattr(error, "errno", 0), "Try the command by itself.")
            reason = getattr(error, "strerror", error)
            raise InputError(f"cannot start {argv[0]!r}: {reason}. {remedy}", "--agent") from None


def connect_command(url: str) -> list[str]:
    return [sys.executable, "-m", "lostreply", "connect", url]


def _split(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if WINDOWS:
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


def _environment(values: dict[str, str], traceparent: str) -> dict[str, str]:
    env = dict(os.environ)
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
        "TRACEPARENT": traceparent,
    }


def without_secrets(argv: list[str]) -> list[str]:
    """The command as it may be stored. So a key can also be changed before `--resume`."""
    secrets = [v for name, v in os.environ.items() if len(v) >= 8 and _SECRET_NAME.search(name)]
    shown = []
    for before, argument in zip(["", *argv], argv, strict=False):
        name, equals, _ = argument.partition("=")
        if re.fullmatch(r"-[\w-]+", before) and _SECRET_NAME.search(before) and name[:1] != "-":
            argument = "***"
        elif equals and re.fullmatch(r"[\w-]+", name) and _SECRET_NAME.search(name):
            argument = f"{name}=***"
        for secret in secrets:
            argument = argument.replace(secret, "***")
        shown.append(argument)
    return shown


def _scripts(argv: list[str]) -> dict[str, str]:
    """Checksums of the scripts that the command names: editing one makes another agent."""
    named = (each for each in argv if os.path.splitext(each)[1] in _SCRIPTS)
    return {
        each: checksum(each) for each in named if os.path.isfile(each) and os.access(each, os.R_OK)
    }
