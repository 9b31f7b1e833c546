"""Whose a failure is to fix, and the command that tests the fix."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from lostreply.record.campaign import CAMPAIGN_FILE, Manifest
from lostreply.record.errors import InputError
from lostreply.record.exploration import RUNS_FOLDER
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Finding, Verdict
from lostreply.report.blocks import CommandLine
from lostreply.report.causes import leading

_LONGEST = 500
"""A longer command would be cut off in a report, and could then not be pasted."""
_REPEATS = ("duplicate_effect", "idempotency_broken")

_BROKEN_PROMISE = (
    "In the server: make the tool safe to repeat, as it says that it is. Until then, "
    "`lostreply guard` can stand before it."
)
_NO_MEANS = (
    "In the server: give the tool an idempotency key, or put `lostreply guard` before it. "
    "The agent could not have prevented this."
)
_AGENT = "In the agent: follow the advice above."
_EITHER = (
    f"{_AGENT} The server got the same call twice, so putting `lostreply guard` in front of it "
    "is a fix too."
)
_CHANGED_RETRY = f"{_AGENT} Its retry differed from its first call, so the guard lets it through."


class Fix(NamedTuple):
    text: str
    command: str
    """For a POSIX shell. It is empty where the run does not say what to run."""

    @property
    def lines(self) -> list[str]:
        return [
            f"Fix: {self.text}",
            *[CommandLine(f"Test it: {self.command}")] * bool(self.command),
        ]


class Rerun(NamedTuple):
    """The command that runs the agent on a failure again, and what it still lacks."""

    command: str
    remark: str


def fix_for(folder: Path, verdict: Verdict, record: Record | None = None) -> Fix | None:
    """None if nothing failed, or if the remedy is the scenario's."""
    lead, home = leading(verdict), folder.parent
    if lead is None or (verdict.outcome != "fail" and lead.kind not in _REPEATS):
        return None
    try:
        record = record or Record.load(folder)
        manifest = Manifest.load(home) if (home / CAMPAIGN_FILE).exists() else None
    except InputError:
        return None
    source = record.header.get("file") or record.header.get("source")
    if not isinstance(source, str):
        source, manifest = "", None
    finding = _repeat(verdict, lead.kind, lead.owner)
    if finding and finding.owner == "backend":
        check = ["check", operand(source), "--from", absolute(folder)]
        return Fix(_BROKEN_PROMISE, _command(check) if source else "")
    options = _campaign_options(manifest, verdict) if manifest else None
    arguments = options and [operand(source), *options]
    started_in = manifest.started_in if manifest else None
    return _by_running(record, verdict, finding, arguments, started_in)


def fix_for_found(home: Path, exploration: JsonObject, failure: JsonObject) -> Fix | None:
    """For a failure that an exploration found. Its scenario file has the faults."""
    # The file may come from anywhere, and this name becomes a path.
    if not re.fullmatch(r"[\w-]+", failure["run"] or ""):
        return None
    folder = home / RUNS_FOLDER / failure["run"]
    try:
        record, verdict = Record.load(folder), Verdict.load(folder)
    except InputError:
        return None
    options = _agent_options(exploration["agent"])
    arguments = options and [absolute(home / failure["file"]), *options]
    repeat = _repeat(verdict, failure["kind"], "agent")
    fix = _by_running(record, verdict, repeat, arguments, exploration.get("started_in"))
    if fix is None:
        return None
    # A fix in the agent is tested by the command that is shown already.
    return Fix(fix.text, fix.command * (fix.command.endswith(" --guard") and not verdict.guard))


def rerun_for_found(home: Path, exploration: JsonObject, failure: JsonObject) -> Rerun:
    """The found file has the faults, the guard and the claim request. It lacks only the agent."""
    options = _agent_options(exploration["agent"])
    words = ["lostreply", "run", absolute(home / failure["file"]), *(options or ())]
    remarks = ["Add the options that name your agent, which were not stored."] * (not options)
    remarks += [f"Set {', '.join(failure['needs'])} first."] * bool(failure["needs"])
    return Rerun(_going_to(exploration.get("started_in")) + shlex.join(words), " ".join(remarks))


def _going_to(folder: str | None) -> str:
    """An agent's command may name files by relative paths."""
    return f"cd {shlex.quote(operand(str(folder)))} && " if folder else ""


def _repeat(verdict: Verdict, kind: str, owner: str) -> Finding | None:
    repeats = (each for each in verdict.findings if each.kind in _REPEATS and not each.compensated)
    return next((each for each in repeats if (each.kind, each.owner) == (kind, owner)), None)


def _by_running(
    record: Record,
    verdict: Verdict,
    repeat: Finding | None,
    arguments: list[str] | None,
    started_in: str | None,
) -> Fix | None:
    """A fix that is tested by `run` with these `arguments`, if they are known."""
    text, guard = _AGENT, verdict.guard
    if repeat and not guard and _same_call(record, repeat):
        text, guard = _EITHER if repeat.owner == "agent" else _NO_MEANS, True
    elif repeat and repeat.owner != "agent":
        return None
    elif repeat and len(repeat.calls) > 1 and not _same_call(record, repeat):
        text = _CHANGED_RETRY
    command = _command(["run", *arguments, *["--guard"] * guard], started_in) if arguments else ""
    if guard and not (command or verdict.guard):
        text += " To test that, run the agent again with --guard."
    return Fix(text, command)


def _same_call(record: Record, finding: Finding) -> bool:
    """Whether the backend ran one request, unchanged, more than once."""
    calls = filter(None, map(record.calls.get, finding.calls))
    sent = [(call.backend, call.tool, each.arguments) for call in calls for each in call.executions]
    return len(sent) > 1 and all(each == sent[0] for each in sent)


def _agent_options(agent: JsonObject) -> list[str] | None:
    """Those that give this agent again, if enough is stored for that."""
    name = str(agent.get("name"))
    if "***" in name or "***" in str(agent.get("base_url")):
        return None
    if "requested_model" in agent:
        return _model_options(agent)
    if not ("command" in agent or name.startswith("builtin:") or re.match(r"[\w-]+:https?:", name)):
        return None
    if words := agent.get("command"):
        name = name.replace(shlex.join(words), " ".join(map(_inner_word, words)))
    options = ["--agent", name]
    for option, stored in (("--agent-dir", "folder"), ("--answer-from", "answer_from")):
        options += [option, str(agent[stored])] if agent.get(stored) else []
    return options


def _inner_word(word: str) -> str:
    """A word of `--agent`, with few single quotes, as they nest unreadably in the shell's."""
    if re.fullmatch(r"[\w@%+=:,./{}-]+", word):
        return word
    return shlex.quote(word) if re.search(r'["\\]', word) else f'"{word}"'


def _model_options(agent: JsonObject) -> list[str] | None:
    """A system prompt is stored as text, and its option takes a file."""
    if agent.get("system_prompt"):
        return None
    options = ["--model", f"{agent.get('api')}:{agent['requested_model']}"]
    for stored in ("base_url", "max_turns", "max_tokens", "max_output_tokens"):
        if agent.get(stored):
            options += [f"--{stored.replace('_', '-')}", str(agent[stored])]
    return options + ["--evidence", "scripted"] * str(agent.get("name")).endswith("(scripted)")


def _campaign_options(manifest: Manifest, verdict: Verdict) -> list[str] | None:
    if (options := _agent_options(manifest.agent)) is None:
        return None
    own = next((each for each in manifest.scenarios if each["id"] == verdict.scenario), {})
    for spec in own.get("added_faults", ()):
        options += ["--fault", str(spec)]
    options += ["--no-claim-request"] * (not verdict.claim_request)
    options += ["--seed", str(manifest.seed)] * bool(manifest.seed)
    return options + ["--trials", str(manifest.trials)] * (manifest.trials > 1)


def absolute(path: Path) -> str:
    """So that a command works from any folder."""
    return os.path.abspath(path)


def operand(path: str) -> str:
    """A path that no command takes for an option."""
    return "./" * path.startswith("-") + path


def _command(words: list[str], started_in: str | None = None) -> str:
    command = _going_to(started_in) + shlex.join(["lostreply", *words])
    return command if len(command) <= _LONGEST and command.isprintable() else ""
