"""Whose a failure is to fix, and the command that tests the fix."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import NamedTuple

from lostreply.record.campaign import CAMPAIGN_FILE, Manifest
from lostreply.record.errors import InputError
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


def fix_for(folder: Path, verdict: Verdict, record: Record | None = None) -> Fix | None:
    """None if nothing failed, or if the remedy is the scenario's."""
    repeats = [e for e in verdict.findings if e.kind in _REPEATS and not e.compensated]
    lead = leading(verdict)
    if verdict.outcome != "fail" and not (lead and lead.kind in _REPEATS):
        return None
    try:
        record = record or Record.load(folder)
        manifest = (
            Manifest.load(folder.parent) if (folder.parent / CAMPAIGN_FILE).exists() else None
        )
    except InputError:
        return None
    source = record.header.get("file") or record.header.get("source")
    source = operand(source) if isinstance(source, str) else None
    kinds = (
        each for each in repeats if lead and (each.kind, each.owner) == (lead.kind, lead.owner)
    )
    finding, text, guard = next(kinds, None), _AGENT, verdict.guard
    if finding and finding.owner == "backend":
        check = ["check", source, "--from", operand(str(folder))] if source else None
        return Fix(_BROKEN_PROMISE, _command(check))
    if finding and not guard and _same_call(record, finding):
        text, guard = _EITHER if finding.owner == "agent" else _NO_MEANS, True
    elif finding and finding.owner != "agent":
        return None
    elif finding and len(finding.calls) > 1 and not _same_call(record, finding):
        text = _CHANGED_RETRY
    options = _run_options(manifest, verdict) if manifest else None
    if (
        source
        and options
        and (command := _command(["run", source, *options, *["--guard"] * guard]))
    ):
        return Fix(text, command)
    added = guard and not verdict.guard
    return Fix(text + " To test that, run the agent again with --guard." * added, "")


def _same_call(record: Record, finding: Finding) -> bool:
    """Whether the backend ran one request, unchanged, more than once."""
    calls = filter(None, map(record.calls.get, finding.calls))
    sent = [(call.backend, call.tool, each.arguments) for call in calls for each in call.executions]
    return len(sent) > 1 and all(each == sent[0] for each in sent)


def _run_options(manifest: Manifest, verdict: Verdict) -> list[str] | None:
    """Those that give the campaign's agent and faults again, if it stored enough for that."""
    agent: JsonObject = manifest.agent
    name = str(agent.get("name"))
    if "***" in name or not ("command" in agent or name.startswith("builtin:")):
        return None
    options = ["--agent", name]
    for option, stored in (("--agent-dir", "folder"), ("--answer-from", "answer_from")):
        options += [option, str(agent[stored])] if agent.get(stored) else []
    own = next((each for each in manifest.scenarios if each["id"] == verdict.scenario), {})
    for spec in own.get("added_faults", ()):
        options += ["--fault", str(spec)]
    options += ["--no-claim-request"] * (not verdict.claim_request)
    options += ["--seed", str(manifest.seed)] * bool(manifest.seed)
    return options + ["--trials", str(manifest.trials)] * (manifest.trials > 1)


def operand(path: str) -> str:
    """A path that no command takes for an option."""
    return "./" * path.startswith("-") + path


def _command(words: list[str] | None) -> str:
    command = shlex.join(["lostreply", *words]) if words else ""
    return command if len(command) <= _LONGEST and command.isprintable() else ""
