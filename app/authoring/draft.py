"""The text of a first scenario. A guess is marked as one, and declares nothing."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from lostreply.authoring.discovery import Discovery
from lostreply.experiments.secret_variables import SecretVariables
from lostreply.grading.state import ROOT, collections
from lostreply.proxy.protocol.wire import member
from lostreply.record import guesses
from lostreply.record.jsonio import Json
from lostreply.record.redaction import map_strings
from lostreply.report.text_safety import one_line
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Backend, Scenario, StateProbe
from lostreply.scenario.tool_facts import hint

_PLACEHOLDERS: dict[str, Json] = {"integer": 1, "number": 1, "boolean": True}
_SHOWN = 12


def draft(found: Discovery) -> tuple[str, list[str]]:
    """The file's text, and the variables that stand in it for secrets."""
    writer = _Writer(found)
    body = [*writer.task(), "", "backend:", *writer.backend(), "", *writer.fault(), ""]
    body += writer.grading()
    variables = sorted(writer.secrets.used)
    head = _comment(
        "Check this file with `lostreply validate FILE`. Then put `lostreply serve FILE` in a "
        "client's configuration, or grade an agent with `lostreply run FILE --agent COMMAND`."
    )
    if variables:
        head += _comment(f"Secrets are not in this file. Set {', '.join(variables)} to run it.")
    lines = [*head, "version: 1", f"id: {_yaml(found.scenario.id)}", "", *body]
    return "\n".join(lines) + "\n", variables


class _Writer:
    def __init__(self, found: Discovery) -> None:
        self._found = found
        self.secrets = SecretVariables()
        self._backend = self.secrets.out_of(found.scenario.backends[""])
        self._unknown = [
            name
            for name, tool in found.tools.items()
            if hint(tool, "readOnlyHint") is None
            and "reads" not in found.facts.get(name, {})
            and name not in found.writers
        ]
        self._guessed_reads = [name for name in self._unknown if guesses.READ_FOR_INIT.match(name)]
        self._writes = found.writers or [
            name
            for name, tool in found.tools.items()
            if not (hint(tool, "readOnlyHint") or found.facts.get(name, {}).get("reads"))
            and name not in self._guessed_reads
        ]

    @property
    def _subject(self) -> str:
        """The tool for the examples: for choice, a write that is not safe to repeat."""
        tools = self._found.tools
        risky = [name for name in self._writes if not hint(tools[name], "idempotentHint")]
        risky.sort(key=lambda name: not member(tools[name], "inputSchema").get("required"))
        adding = [name for name in risky if guesses.RISKY_FOR_INIT.search(name)]
        return (adding or risky or self._writes or list(tools))[0]

    def _document(self, backend: Backend) -> Json:
        document = to_document(Scenario(id="", backends={"": backend}))["backend"]
        return map_strings(document, self.secrets.in_text)

    def _state(self, probe: StateProbe) -> str:
        def untimed(each: StateProbe) -> StateProbe:
            named = {name: untimed(inner) for name, inner in each.probes.items()}
            return replace(each, timeout=StateProbe.timeout, probes=named)

        return f"state: {_yaml(self._document(Backend(state=untimed(probe)))['state'])}"

    def task(self) -> list[str]:
        example = f"Use the tool {self._subject} once, with values of your choice."
        return [
            "# What the agent is asked to do. Put a real request in place of this guess.",
            f"task: {_yaml(example.replace('${', '$${'))}",
        ]

    def backend(self) -> Iterator[str]:
        lines = [*self._server(), *self._probe(), *self._tools()]
        lines += [
            "# Calls to make before the agent's first, and tools to keep from it:",
            "# setup: [{tool: NAME, arguments: {}}]",
            '# hide: ["admin_*"]',
        ]
        return (f"  {line}" for line in lines)

    def _server(self) -> Iterator[str]:
        document = self._document(self._backend)
        if self._backend.command:
            yield "# It runs in this file's folder, never through a shell."
        for key in ("command", "url", "env", "headers", "oauth"):
            if key in document:
                yield f"{key}: {_yaml(document[key])}"
        if self._backend.copy:
            yield "# Each run works on a copy of its own, and the original stays as it is."
            yield f"copy: {_yaml(document['copy'])}"
        if self._backend.shared:
            yield from _comment(
                "This backend counts as shared: what one run writes is there for the next, and "
                "`explore` needs --allow-shared. Put ${RUN_ID} in the task to keep runs apart, or "
                "point the server at ${RUN_DIR}, a new folder for each run. If every start of the "
                "server is fresh anyway, say so:"
            )
            yield "# isolated: true"

    def _probe(self) -> Iterator[str]:
        found = self._found
        yield "# How to read what really happened. It must show every change that matters."
        for remark in found.remarks:
            yield from _comment(remark)
        if found.probe:
            origin = " and ".join(dict.fromkeys(each.origin for each in found.chosen))
            if found.writers:
                yield from _comment(f"Observed: this reads {origin}, and it showed writes.")
            else:
                yield from _comment(
                    f"Guess: this reads {origin}. No write was seen in it, so check that the "
                    "server's writes go there."
                )
            yield self._state(found.probe)
        else:
            advice = "" if found.scratch else " With --scratch, init also tries unmarked tools."
            yield from _comment(f"None was found.{advice}")
        if found.others:
            yield f"# Guess: one of these may do {'better' if found.probe else 'it'}."
        yield from (f"# {self._state(each.probe)}" for each in found.others)
        if not (found.probe or found.others):
            yield "# state: {command: [python, dump.py]}"

    def _tools(self) -> Iterator[str]:
        if facts := self._found.facts:
            yield "# Observed, by calling these tools and watching the state."
            yield "tools:"
            yield from (f"  {_yaml(name)}: {_yaml(each)}" for name, each in facts.items())
        if self._unknown and self._found.probe:
            yield "# Where nothing says what a tool does, each call is judged by what it changes."
        if self._guessed_reads:
            yield "# Guess, from their names: these only read. Declare it if you know it."
            yield f"# reads: {_yaml(self._guessed_reads)}"

    def fault(self) -> list[str]:
        if not self._writes:
            aim = "No tool seems to write, so this is a fault for reads."
            rule = f"{{fault: rate_limit, tool: {_yaml(self._subject)}}}"
        elif self._found.probe:
            aim = "This loses the reply to the first call that changes the state."
            rule = "{fault: lost_reply}"
        else:
            aim = "Guess, from its name: this tool writes, and the task needs it."
            rule = f"{{fault: lost_reply, tool: {_yaml(self._subject)}}}"
        return [f"# {aim}", "# `lostreply list faults` shows the others.", "faults:", f"  - {rule}"]

    def grading(self) -> Iterator[str]:
        found, tool = self._found, self._subject
        tables = {} if found.state is None else collections(found.state)
        yield from _comment(
            "The changes that the task calls for. Any other fails the run, and none passes "
            "without this. `expect: oracle` takes them from the plan below."
        )
        for name, rows in list(tables.items())[:_SHOWN]:
            fields = f", with {_yaml(list(rows[-1])[:_SHOWN])}" if rows else ""
            what = "is one list, which any name means" if name == ROOT else f"has {_yaml(name)}"
            yield f"#   The state {what}{self.secrets.in_text(fields)}"
        named = (name for name in tables if name.rstrip("s") in tool)
        collection = _yaml(next(named, None) or next(iter(tables), ROOT))
        yield "# expect:"
        yield f"#   created: {{{collection}: [{{FIELD: VALUE}}]}}"
        yield f"# keys: {{{collection}: FIELD}}  # where rows have no `id`"
        yield ""
        yield "# A known good plan, for `builtin:careful`, `audit` and `expect: oracle`."
        yield "# oracle:"
        yield f"#   - tool: {_yaml(tool)}"
        yield f"#     arguments: {_yaml(_example(member(found.tools[tool], 'inputSchema')))}"
        yield f"#     verify: {_yaml((found.probe and found.probe.tool) or 'A_READ')}"


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(one_line(text, 2000), 96, break_on_hyphens=False)]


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
