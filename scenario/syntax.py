"""YAML or JSON text to nodes that know their lines.

Only `true`, `false`, `null` and plainly written numbers are anything but text, so a date, `no`,
`007` and `+4930` stay as they were typed.
"""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lostreply.record import limits
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json
from lostreply.scenario.node import Node

_WORDS: dict[str, Json] = {"": None, "~": None} | {
    spelt: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelt in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})")
_FLOAT = re.compile(r"-?(?:(?:0|[1-9][0-9]*+)(?=[.eE])|(?=\.))(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_COMMENT = re.compile(rf'(?:{_STRING}|[^"/]++)++|"[\s\S]*|(//.*|/\*[\s\S]*?(?:\*/|\Z))')
_JSON_LAST_COMMA = re.compile(rf'(?:{_STRING}|[^",]++|,(?!\s*+[\]}}]))++|"[\s\S]*|(,)')
_JSON_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}}\n]|[^\s,:\[\]{{}}]+")
_FENCE = re.compile(r"(\s*+)```\w*+ *+(?=\n)")
_CORE_TAGS = {"!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}
_RESOLVED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


def parse(text: str, file: str, *, is_json: bool = False) -> Node:
    # Pasted from a chat or a page. The fence's own line stays, so that line numbers hold.
    if (opening := _FENCE.match(text)) and text.rstrip().endswith("\n```"):
        text = opening[1] + text.rstrip()[opening.end() : -3]
    if not text.strip():
        return Node(None, file)
    if is_json or text.lstrip().startswith("{"):
        try:
            return _from_json(text, file)
        except json.JSONDecodeError as error:
            if is_json:
                raise InputError(
                    f"not valid JSON: {error.msg.removesuffix(' at')}, at column {error.colno}. "
                    "Look for a missing comma, bracket or double quote, and write a backslash "
                    "as \\\\.",
                    f"{file}:{error.lineno}",
                ) from None
    return _from_yaml(text, file)


@dataclass(slots=True)
class _Size:
    """What a value comes to once its aliases are written out."""

    values: int = 1
    characters: int = 0
    depth: int = 0

    def add(self, inner: _Size) -> None:
        self.values += inner.values
        self.characters += inner.characters
        self.depth = max(self.depth, inner.depth + 1)


@dataclass(slots=True)
class _Open:
    node: Node
    size: _Size
    anchor: str | None = None
    key: Node | None = None


class _Builder:
    def __init__(self, file: str) -> None:
        self._file = file
        self._stack = [_Open(Node([], file), _Size())]
        self._anchors: dict[str, tuple[Node, _Size]] = {}
        self._aliased = _Size()

    def result(self) -> Node:
        documents = [node for node in self._stack[0].node.value if node.value is not None]
        if len(documents) > 1:
            raise documents[1].error("a second document starts here. Keep one scenario a file.")
        return documents[0] if documents else Node(None, self._file)

    def open(self, empty: Json, line: int, anchor: str | None = None) -> None:
        if len(self._stack) > limits.DEPTH:
            raise _too_deep(self._file, line)
        self._stack.append(_Open(Node(empty, self._file, line), _Size(), anchor))

    def close(self) -> None:
        done = self._stack.pop()
        if done.node.is_mapping and (merged := done.node.value.pop("<<", None)):
            for other in merged.items():
                done.node.value = other.mapping("an alias of a mapping") | done.node.value
        self._add(done.node, done.size, done.anchor)

    def scalar(self, text: str, line: int, *, plain: bool, anchor: str | None = None) -> None:
        node = Node(_resolved(text) if plain else text, self._file, line, text)
        self._add(node, _Size(characters=len(text)), anchor)

    def alias(self, anchor: str, line: int) -> None:
        where = f"{self._file}:{line}"
        if anchor not in self._anchors:
            raise InputError(
                f"YAML reads *{anchor} as an alias, and no anchor of that name ends before it. "
                f'If it is a glob, put it in quotes: "*{anchor}".',
                where,
            )
        node, size = self._anchors[anchor]
        self._aliased.add(size)
        if (
            self._aliased.values > limits.ALIASED_VALUES
            or self._aliased.characters > limits.SCENARIO_BYTES
        ):
            raise InputError("the aliases expand to far too much data. Use fewer of them.", where)
        if len(self._stack) + size.depth > limits.DEPTH:
            raise _too_deep(self._file, line)
        self._add(replace(node, line=line), size, None)

    def _add(self, node: Node, size: _Size, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = (node, size)
        parent = self._stack[-1]
        parent.size.add(size)
        if not parent.node.is_mapping:
            parent.node.value.append(node)
        elif parent.key is None:
            if node.typed is None:
                raise node.error("a key must be text. Put it in quotes, or drop the extra braces.")
            limits.check_length("a key", node.typed, limits.NAME, node.where)
            if first := parent.node.value.get(node.typed):
                raise node.error(
                    f"duplicate key {node.typed!r}: it is also on line {first.line}. "
                    "Remove one, or merge the two."
                )
            parent.key = node
        else:
            node.line = parent.key.line
            parent.node.value[parent.key.typed] = node
            parent.key = None


def _too_deep(file: str, line: int) -> InputError:
    message = f"this is nested more than {limits.DEPTH} levels deep. Flatten it."
    return InputError(message, f"{file}:{line}")


def _resolved(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text


def _from_json(text: str, file: str) -> Node:
    def blanked(match: re.Match[str]) -> str:
        return re.sub(".", " ", match[0]) if match[1] else match[0]

    # Editors let people leave comments and last commas in JSON.
    text = _JSON_LAST_COMMA.sub(blanked, _JSON_COMMENT.sub(blanked, text))
    # The builder stops long before Python's own limit on depth, and names the line.
    with suppress(RecursionError):
        json.loads(text, strict=False, parse_int=str)
    builder, line = _Builder(file), 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open({} if token == "{" else [], line)
        elif token in ("}", "]"):
            builder.close()
        elif token[0] == '"':
            builder.scalar(json.loads(token, strict=False), line, plain=False)
            line += token.count("\n")
        else:
            builder.scalar(token, line, plain=True)
    return builder.result()


def _from_yaml(text: str, file: str) -> Node:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.scanner import Scanner

    class Shallow(Scanner):
        # The scanner reads far ahead of the parser, slowly, when brackets only ever open.
        def fetch_flow_collection_start(self, *args: Any, **named: Any) -> None:
            if self.flow_level > limits.DEPTH:
                raise _too_deep(file, self.reader.line + 1)
            super().fetch_flow_collection_start(*args, **named)

    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = Shallow
    builder = _Builder(file)
    try:
        for event in yaml.parse(text):
            line = event.start_mark.line + 1
            tag = getattr(event, "tag", None)
            if tag and tag not in _CORE_TAGS and tag not in _RESOLVED_TAGS:
                raise InputError(
                    "YAML reads a value that starts with `!` as a tag, and scenarios have none. "
                    "Put the value in quotes.",
                    f"{file}:{line}",
                )
            if isinstance(event, events.ScalarEvent):
                plain = tag in _RESOLVED_TAGS if tag else not event.style
                builder.scalar(_joined(event.value), line, plain=plain, anchor=event.anchor)
            elif isinstance(event, events.AliasEvent):
                builder.alias(event.anchor, line)
            elif isinstance(event, events.CollectionStartEvent):
                empty: Json = {} if isinstance(event, events.MappingStartEvent) else []
                builder.open(empty, line, event.anchor)
            elif isinstance(event, events.CollectionEndEvent):
                builder.close()
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise _syntax_error(error, text, file) from None
    return builder.result()


def _joined(text: str) -> str:
    """JSON's way to escape an emoji, as a pair of surrogates, is common in YAML too."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _syntax_error(error: Exception, text: str, file: str) -> InputError:
    if (position := getattr(error, "position", None)) is not None:
        line = text.count("\n", 0, position) + 1
        message = f"the control character {text[position]!r} cannot be in YAML. Delete it."
        return InputError(message, f"{file}:{line}")
    mark, start = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    if mark is None:
        return InputError(f"not valid YAML: {error}. Correct or remove it.", file)
    problem, context = (str(getattr(error, name, "")) for name in ("problem", "context"))
    if start and (re.search("end of stream|stream end", problem) or "simple key" in context):
        mark = start
    source = text.split("\n")[min(mark.line, text.count("\n"))]
    if "\t" in source:
        remedy = "Use spaces, not tabs."
    elif spacing := re.search(r"(?m)^[ -]*+(?:\w++:)?\xa0", text):
        line = text.count("\n", 0, spacing.end()) + 1
        remedy = f"Replace the no-break spaces on line {line} with plain ones."
    elif "escape" in problem + context or "double-quoted" in context:
        remedy = "Put text with backslashes in single quotes."
    elif "quoted" in context:
        remedy = "Close the quote."
    elif "${" in source and "flow" in context:
        remedy = 'Inside [ ] or { }, put a value with a variable in quotes: "${NAME}".'
    elif "flow" in context and start:
        remedy = f"Look for a missing comma, or close the bracket from line {start.line + 1}."
    else:
        remedy = (
            "Check the indentation, and put quotes round a value that holds `: ` or starts with "
            "a symbol such as @, * or `."
        )
    return InputError(f"not valid YAML: {problem}. {remedy}", f"{file}:{mark.line + 1}")
