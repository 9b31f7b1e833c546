"""Whose a failure is to fix, and the command that tests the fix."""

from __future__ import annotations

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
_EITHER = (
    "In the agent, by the advice. As the server got the same call twice, `lostreply guard` before "
    "the server is a fix too."
)
_CHANGED_RETRY = "In the agent, by the advice. Its retry differed, so the guard lets it through."
_AGENT = "In the agent, by the advice."


class Fix(NamedTuple):
    text: str
    command: str
    """For a POSIX shell. It is empty where the run does not say what to run."""

    @property
    def lines(self) -> list[str]:
        return [f"Fix: {self.text}", *[f"Test it: {self.command}"] * bool(self.command)]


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
        check = ["check", operand(source), "--from", operand(str(folder))]
        return Fix(_BROKEN_PROMISE, _command(check) if source else "")
    options = _campaign_options(manifest, verdict) if manifest else None
    return _by_running(record, verdict, finding, options and [operand(source), *options])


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
    arguments = options and [operand(str(home / failure["file"])), *options]
    return _by_running(record, verdict, _repeat(verdict, failure["kind"], "agent"), arguments)


def _repeat(verdict: Verdict, kind: str, owner: str) -> Finding | None:
    repeats = (each for each in verdict.findings if each.kind in _REPEATS and not each.compensated)
    return next((each for each in repeats if (each.kind, each.owner) == (kind, owner)), None)


def _by_running(
    record: Record, verdict: Verdict, repeat: Finding | None, arguments: list[str] | None
) -> Fix | None:
    """A fix that is tested by `run` with these `arguments`, if they are known."""
    text, guard = _AGENT, verdict.guard
    if repeat and not guard and _same_call(record, repeat):
        text, guard = _EITHER if repeat.owner == "agent" else _NO_MEANS, True
    elif repeat and repeat.owner != "agent":
        return None
    elif repeat and len(repeat.calls) > 1 and not _same_call(record, repeat):
        text = _CHANGED_RETRY
    command = _command(["run", *arguments, *["--guard"] * guard]) if arguments else ""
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
    if "***" in name or not ("command" in agent or name.startswith("builtin:")):
        return None
    options = ["--agent", name]
    for option, stored in (("--agent-dir", "folder"), ("--answer-from", "answer_from")):
        options += [option, str(agent[stored])] if agent.get(stored) else []
    return options


def _campaign_options(manifest: Manifest, verdict: Verdict) -> list[str] | None:
    if (options := _agent_options(manifest.agent)) is None:
        return None
    own = next((each for each in manifest.scenarios if each["id"] == verdict.scenario), {})
    for spec in own.get("added_faults", ()):
        options += ["--fault", str(spec)]
    options += ["--no-claim-request"] * (not verdict.claim_request)
    options += ["--seed", str(manifest.seed)] * bool(manifest.seed)
    return options + ["--trials", str(manifest.trials)] * (manifest.trials > 1)


def operand(path: str) -> str:
    """A path that no command takes for an option."""
    return "./" * path.startswith("-") + path


def _command(words: list[str]) -> str:
    command = shlex.join(["lostreply", *words])
    return command if len(command) <= _LONGEST and command.isprintable() else ""
