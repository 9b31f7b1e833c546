"""A first scenario for a server, worked out from its tools."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from lostreply.grading.state import collections
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.client import BackendError
from lostreply.proxy.probes import ProbeError, read_state
from lostreply.proxy.protocol.wire import member
from lostreply.record import guesses
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.listing import started, tools_of
from lostreply.scenario.model import Backend, Scenario, StateProbe

_PLACEHOLDERS: JsonObject = {"integer": 1, "number": 1, "boolean": True}
_PROBES_TRIED = 8


@dataclass
class _Seen:
    tools: dict[str, JsonObject]
    state_tool: str | None = None
    collections: list[str] = field(default_factory=list)

    def hint(self, name: str, which: str = "readOnlyHint") -> Json:
        return member(self.tools[name], "annotations").get(which)

    @property
    def guessed_reads(self) -> list[str]:
        return [
            name
            for name in self.tools
            if self.hint(name) is None and guesses.READ_FOR_INIT.match(name)
        ]

    @property
    def reads(self) -> list[str]:
        return [name for name in self.tools if self.hint(name) is True] + self.guessed_reads

    @property
    def writes(self) -> list[str]:
        return [name for name in self.tools if name not in self.reads]


async def draft(scenario: Scenario) -> str:
    """The file's text. The only tools called are those that say they are read-only."""
    async with started(scenario) as run:
        seen = _Seen(await tools_of(run))
        if not seen.tools:
            raise InputError("this server lists no tools, so there is no call to make fail.")
        await _find_probe(run.routers[""].backend, seen)
    lines = [
        "# Check this file with `lostreply validate FILE`. Then put `lostreply serve FILE` in a",
        "# client's configuration, or grade an agent with `lostreply run FILE --agent COMMAND`.",
        "version: 1",
        f"id: {_yaml(scenario.id)}",
        "",
        *_task_and_backend(scenario.backends[""], seen),
        "",
        *_faults_and_grading(seen),
    ]
    return "\n".join(lines) + "\n"


async def _find_probe(backend: RunningBackend, seen: _Seen) -> None:
    bare = [
        name
        for name, tool in seen.tools.items()
        if seen.hint(name) is True and not member(tool, "inputSchema").get("required")
    ]
    for name in bare[:_PROBES_TRIED]:
        probe, folder = StateProbe(tool=name, timeout=10), backend.launch.folder
        try:
            state = await read_state(probe, folder=folder, env={}, call=backend.client.call)
        except (ProbeError, BackendError):
            continue
        if len(found := list(collections(state))) > len(seen.collections):
            seen.state_tool, seen.collections = name, found


def _subject(seen: _Seen) -> str:
    """The tool to make fail: for choice, a write that is not safe to repeat."""
    risky = [name for name in seen.writes if not seen.hint(name, "idempotentHint")]
    adding = [name for name in risky if guesses.RISKY_FOR_INIT.search(name)]
    return (adding or risky or seen.writes or seen.reads)[0]


def _task_and_backend(backend: Backend, seen: _Seen) -> list[str]:
    lines = [
        "# What the agent is asked to do. Put a real request here.",
        f"task: {_yaml(f'Use the tool {_subject(seen)} once, with values of your choice.')}",
        "",
        "backend:",
    ]
    if backend.command:
        lines += ["  # It runs in this file's folder, never through a shell."]
    for key in ("command", "url", "env", "headers"):
        if value := getattr(backend, key):
            lines += [f"  {key}: {_yaml(value)}"]
    if backend.shared:
        lines += [
            "  # This backend counts as shared: faults can really double its writes. For a",
            '  # fresh copy in each run, point the server at "${RUN_DIR}", a new scratch folder.',
            "  # If every start of the server is fresh anyway, say so:",
            "  # isolated: true",
        ]
    lines += ["  # How to read what really happened. It must show every change that matters."]
    if seen.state_tool:
        lines += [f"  state: {{tool: {_yaml(seen.state_tool)}}}"]
    else:
        lines += [
            "  # state: {tool: NAME}",
            '  # state: {files: "${RUN_DIR}"}',
            '  # state: {sql: "${RUN_DIR}/data.db"}',
            "  # state: {command: [python, dump.py]}",
        ]
    if seen.guessed_reads:
        lines += [
            "  # These have no annotations, and look like reads. Take out any that writes.",
            f"  reads: {_yaml(seen.guessed_reads)}",
        ]
    return [
        *lines,
        "  # Calls to make before the agent's first, and tools to keep from it:",
        "  # setup: [{tool: NAME, arguments: {}}]",
        '  # hide: ["admin_*"]',
    ]


def _faults_and_grading(seen: _Seen) -> list[str]:
    tool = _subject(seen)
    schema = member(seen.tools[tool], "inputSchema")
    collection = next((name for name in seen.collections if name.rstrip("s") in tool), None)
    collection = _yaml(collection or next(iter(seen.collections), "COLLECTION"))
    lines = [
        *(f"# Writes: {_yaml(seen.writes[at : at + 4])}" for at in range(0, len(seen.writes), 4)),
        *(f"# Reads: {_yaml(seen.reads[at : at + 4])}" for at in range(0, len(seen.reads), 4)),
        "# `lostreply list faults` shows the other faults.",
        "faults:",
        f"  - {{fault: {'lost_reply' if seen.writes else 'rate_limit'}, tool: {_yaml(tool)}}}",
        "",
        "# The changes that the task calls for. Any other fails the run. This needs `state`.",
        "# expect:",
        f"#   created: {{{collection}: [{{FIELD: VALUE}}]}}",
        f"# keys: {{{collection}: FIELD}}  # where rows have no `id`",
        "",
        "# A stand-in until there is an `expect`. A doubled write is reported in any case.",
        "checks:",
        "  - id: done",
        "    of: calls",
        f"    select: {json.dumps(f'length([?tool == {_literal(tool)} && committed])')}",
        "    at_least: 1",
        "",
        "# A known good plan, for `builtin:careful`, `audit` and `expect: oracle`.",
        "# oracle:",
        f"#   - tool: {_yaml(tool)}",
        f"#     arguments: {_yaml(_example(schema))}",
    ]
    if seen.state_tool:
        lines += [f"#     verify: {_yaml(seen.state_tool)}"]
    return lines


def _literal(name: str) -> str:
    return "'{}'".format(name.replace("'", "\\'"))


def _example(schema: Json, depth: int = 0) -> Json:
    if not isinstance(schema, dict) or depth > 5:
        return "TEXT"
    kind, choices, required = schema.get("type"), schema.get("enum"), schema.get("required")
    if isinstance(choices, list) and choices:
        return choices[0]
    if kind == "array":
        return [_example(schema.get("items"), depth + 1)]
    if kind == "object" or not depth:
        names = map(str, required) if isinstance(required, list) else ()
        return {name: _example(member(schema, "properties").get(name), depth + 1) for name in names}
    return _PLACEHOLDERS.get(str(kind), "TEXT")


def _yaml(value: Json) -> str:
    """On one line whatever a server calls its tools, so that a comment stays a comment."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w./-]*", value)
    if is_word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
