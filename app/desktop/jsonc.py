"""JSON with comments and trailing commas, edited so that all other characters stay as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from lostreply.record.jsonio import Json

_GAP = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(
    r'"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
    r"|true|false|null|-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
)
_REMARK = re.compile(r"[ \t]*//[^\r\n]*|")
_LINE_END = re.compile(r"\r\n|\n|\r")
_DEEPEST = 200


class Unreadable(Exception):
    def __init__(self, message: str, text: str, position: int) -> None:
        super().__init__(message)
        self.line = len(_LINE_END.findall(text, 0, position)) + 1


@dataclass(slots=True)
class Node:
    value: Json
    start: int
    end: int = 0
    children: list[Node] = field(default_factory=list)
    key: str | None = None
    head: int = 0
    """Where its key starts, or else its value."""
    comma: int | None = None


def parse(text: str) -> Node:
    root = _value(text, _skip(text, 0), 0)
    if (rest := _skip(text, root.end)) < len(text):
        raise Unreadable("there is more after the end of the JSON", text, rest)
    return root


def is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _expected(what: str, text: str, position: int) -> Unreadable:
    found = ascii(text[position]) if position < len(text) else "the end of the file"
    if found == "'\"'" and not _SCALAR.match(text, position):
        message = "a string is not closed, or has a single backslash where JSON needs two"
        return Unreadable(message, text, position)
    return Unreadable(f"{what} was expected, not {found}", text, position)


def _value(text: str, start: int, depth: int) -> Node:
    if scalar := _SCALAR.match(text, start):
        return Node(json.loads(scalar[0]), start, scalar.end())
    closing = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closing is None:
        raise _expected("a value", text, start)
    if depth > _DEEPEST:
        raise Unreadable("it is nested too deeply", text, start)
    node, position = Node(None, start), _skip(text, start + 1)
    while not text.startswith(closing, position):
        if node.children and node.children[-1].comma is None:
            raise _expected(f"',' or '{closing}'", text, position)
        head, key = position, None
        if closing == "}":
            if not (text.startswith('"', head) and (name := _SCALAR.match(text, head))):
                raise _expected("a name in double quotes", text, head)
            key, position = json.loads(name[0]), _skip(text, name.end())
            if not text.startswith(":", position):
                raise _expected("':'", text, position)
            position = _skip(text, position + 1)
        child = _value(text, position, depth + 1)
        child.head, child.key, position = head, key, _skip(text, child.end)
        if text.startswith(",", position):
            child.comma, position = position, _skip(text, position + 1)
        node.children.append(child)
    node.end = position + 1
    if closing == "}":
        node.value = {each.key: each.value for each in node.children}
    else:
        node.value = [each.value for each in node.children]
    return node


class Document:
    """A text that is edited in place, by paths along which only objects lie."""

    def __init__(self, text: str) -> None:
        self.text, self.root = text, parse(text)
        ending = _LINE_END.search(text)
        self._newline = ending[0] if ending else "\n"
        first = self.root.children[0].head if self.root.children else 0
        self._step = self._indent(first) or "  "

    def node(self, path: tuple[str, ...]) -> Node | None:
        node = self.root
        for key in path:
            found = [each for each in node.children if each.key == key]
            if len(found) > 1:  # Clients differ on which of the two they would read.
                raise Unreadable(f"{key!r} is given twice", self.text, found[1].head)
            if not found:
                return None
            node = found[0]
        return node

    def _at(self, path: tuple[str, ...]) -> Node:
        node = self.node(path)
        assert node is not None
        return node

    def source(self, path: tuple[str, ...]) -> str | None:
        node = self.node(path)
        return self.text[node.start : node.end] if node else None

    def set_source(self, path: tuple[str, ...], source: str) -> None:
        node = self._at(path)
        self._splice(node.start, node.end, source)

    def set(self, path: tuple[str, ...], value: Json, after: str | None = None) -> None:
        """Change no more than differs. A new member goes first, unless it is to come `after`."""
        node = self.node(path)
        if node is None:
            if self.node(path[:-1]) is None:
                self.set(path[:-1], {path[-1]: value})
            else:
                self._add(path, value, after)
        elif node.value == value:
            return
        elif isinstance(node.value, dict) and isinstance(value, dict):
            before = None
            for key, member in value.items():
                self.set((*path, key), member, before)
                before = key
            for key in node.value.keys() - value.keys():
                self.remove((*path, key))
        elif isinstance(node.value, list) and isinstance(value, list) and node.value:
            self._set_list(path, value)
        else:
            self._splice(node.start, node.end, self._written(value, node.head))

    def _set_list(self, path: tuple[str, ...], value: list[Json]) -> None:
        """Items come and go at the front, so that comments on the others stay."""
        old, kept = self._at(path).value, 0
        while kept < min(len(old), len(value)) and old[-1 - kept] == value[-1 - kept]:
            kept += 1
        for _ in old[kept:]:
            self._drop(self._at(path), 0)
        if front := value[: len(value) - kept]:
            self._prepend(
                self._at(path), lambda indent: f",{indent or ' '}".join(map(_dumped, front))
            )

    def _add(self, path: tuple[str, ...], value: Json, after: str | None) -> None:
        def member(lead: str) -> str:
            return f"{_dumped(path[-1])}: {self._laid_out(value, lead)}"

        if after is None:
            self._prepend(self._at(path[:-1]), member)
            return
        sibling = self._at((*path[:-1], after))
        indent = self._indent(sibling.head)
        lead = "" if indent is None else self._newline + indent
        if sibling.comma is None:
            end = self._past_remark(sibling.end) if lead else sibling.end
            between = self.text[sibling.end : end]
            self._splice(sibling.end, end, f",{between}{lead or ' '}{member(lead)}")
        else:
            end = self._past_remark(sibling.comma + 1) if lead else sibling.comma + 1
            self._splice(end, end, f"{lead or ' '}{member(lead)},")

    def _prepend(self, parent: Node, item: Callable[[str], str]) -> None:
        """`item` is given what starts each of its lines: nothing, if it is to have only one."""
        position = self._past_remark(parent.start + 1)
        if parent.children:
            indent = self._indent(parent.children[0].head)
            if indent is None:
                head = parent.children[0].head
                self._splice(head, head, f"{item('')}, ")
            else:
                lead = self._newline + indent
                self._splice(position, position, f"{lead}{item(lead)},")
            return
        outer = self._newline + (self._indent(parent.head) or "")
        closed = _LINE_END.search(self.text, position, parent.end)
        lead = outer + self._step
        self._splice(position, position, lead + item(lead) + ("" if closed else outer))

    def remove(self, path: tuple[str, ...]) -> None:
        parent = self._at(path[:-1])
        self._drop(parent, [each.key for each in parent.children].index(path[-1]))

    def _drop(self, parent: Node, index: int) -> None:
        text, node = self.text, parent.children[index]
        between = "" if node.comma is None else text[node.end : node.comma].rstrip(" \t")
        start, end = node.head, node.end if node.comma is None else node.comma + 1
        alone = _LINE_END.match((between + text[end:]).lstrip(" \t"))
        if alone and (indent := self._indent(start)) is not None:
            start -= len(indent) + (2 if text.endswith("\r\n", 0, start - len(indent)) else 1)
        elif node.comma is not None and text.startswith(" ", end) and not between:
            end += 1
        elif node.comma is None and self._indent(start) is None and text[start - 1] == " ":
            start -= 1
        if node.comma is None and index and (comma := parent.children[index - 1].comma):
            between, start = text[comma + 1 : start], comma
        self._splice(start, end, between)

    def _past_remark(self, position: int) -> int:
        remark = _REMARK.match(self.text, position)
        return remark.end() if remark else position

    def _indent(self, position: int) -> str | None:
        """None unless what is at `position` starts a line."""
        before = self.text[:position].rstrip(" \t")
        return self.text[len(before) : position] if before.endswith(("\n", "\r")) else None

    def _written(self, value: Json, head: int) -> str:
        indent = self._indent(head)
        return self._laid_out(value, "" if indent is None else self._newline + indent)

    def _laid_out(self, value: Json, lead: str) -> str:
        return _dumped(value, self._step).replace("\n", lead) if lead else _dumped(value)

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
        self.root = parse(self.text)


def _dumped(value: Json, indent: str | None = None) -> str:
    written = json.dumps(value, ensure_ascii=False, indent=indent)
    return written.encode("utf-8", "backslashreplace").decode()  # Half a surrogate pair.
