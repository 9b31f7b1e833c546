"""The types of a scenario's values. Each pairs a reader of nodes with what an editor may accept.

Expressions are checked when a scenario loads, not after an agent has been paid for.
"""

from __future__ import annotations

import re
import shlex
from contextlib import closing
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator as Read
from pydantic import Field, GetPydanticSchema, PositiveFloat, PositiveInt, WithJsonSchema

from lostreply.faults import conditions
from lostreply.faults.rules import parse_duration
from lostreply.record import limits
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.record.platform import WINDOWS
from lostreply.scenario.node import Node

T = TypeVar("T")


def jmespath(node: Node) -> str:
    text = node.text()
    try:
        conditions.check_size(text)
        conditions.check(text)
    except InputError as error:
        raise node.error(error.message) from None
    return text


def sqlite_query(node: Node) -> str:
    """A query whose syntax is right. No more can be checked, as the tables come from the state."""
    import sqlite3

    limits.check_length("the query", node.text(), limits.EXPRESSION, node.where)
    with closing(sqlite3.connect(":memory:")) as database:
        # Some statements act while they are being compiled.
        database.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
        try:
            database.execute(f"EXPLAIN {node.name()}")
        except (sqlite3.Error, ValueError) as error:
            if re.search("syntax error|incomplete input|unrecognized token", str(error)):
                raise node.error(f"not valid SQL: {error}. Write one SQLite SELECT.") from None
    return node.text()


def _name(node: Node) -> str:
    limits.check_length("this", node.name(), limits.NAME, node.where)
    return node.name()


def _within_limits(node: Node) -> Node:
    node.names()
    return node


def _regex(node: Node) -> str:
    limits.check_length("the regular expression", node.text(), limits.EXPRESSION, node.where)
    try:
        re.compile(node.text())
    except (re.error, RecursionError, OverflowError) as error:
        raise node.error(
            f"not a valid regular expression: {error}. Put a backslash before a literal symbol."
        ) from None
    return node.text()


def _duration(node: Node) -> float:
    limits.check_length("this", node.typed or "", limits.GLOB, node.where)
    try:
        seconds = parse_duration(node.json())
    except InputError as error:
        raise node.error(error.message) from None
    if seconds <= 0:
        raise node.wrong("a duration above zero, such as 120 or 2m")
    return seconds


def _command(node: Node) -> list[str]:
    if isinstance(node.value, str):
        try:
            # A Windows path is full of backslashes, which escape nothing there.
            words = shlex.split(node.value.replace("\\", "\\\\") if WINDOWS else node.value)
        except ValueError as error:
            raise node.error(f"{str(error).lower()}. Write the command as a list.") from None
    else:
        words = [item.text() for item in node.items()] if isinstance(node.value, list) else []
    if not words or not words[0].strip() or any("\0" in word for word in words):
        raise node.wrong("a program and its arguments, as in [python, server.py]")
    return words


def _url(node: Node) -> str:
    if not re.match(r"https?://\S|\$\{", node.name(), re.IGNORECASE):
        raise node.error("this is not an HTTP address. Write one like http://127.0.0.1:8000/mcp.")
    return node.name()


def _or_lone_item(array: JsonObject) -> JsonObject:
    return {"anyOf": [array, array["items"], {"type": "null"}]}


def choice(kind: str, *choices: str) -> Read:
    """The reader of one of `choices`, however it is spelt."""
    return Read(lambda node: node.choice(kind, choices), Literal[choices])


Many = Annotated[
    list[T],
    Read(Node.items),
    GetPydanticSchema(get_pydantic_json_schema=lambda core, write: _or_lone_item(write(core))),
]
"""A list, or a lone item."""
ByName = Annotated[dict[Any, T], Read(Node.mapping)]

_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
Text = Annotated[str, Read(Node.text), _SCALAR]
Words = Annotated[str, Read(Node.name), _SCALAR]
Name = Annotated[str, Read(_name), _SCALAR]
Names = Annotated[Many[Name], Read(_within_limits)]
Flag = Annotated[bool, Read(Node.boolean)]
Count = Annotated[int, Read(Node.count, PositiveInt)]
Duration = Annotated[float, Read(_duration, PositiveFloat | str)]
Value = Annotated[Any, Read(Node.json)]
Object = ByName[Value]
Jmespath = Annotated[str, Read(jmespath)]
Query = Annotated[str, Read(sqlite_query)]
Regex = Annotated[str, Read(_regex)]
Command = Annotated[list[str], Read(_command, str | Annotated[list[Text], Field(min_length=1)])]
Url = Annotated[str, Read(_url)]
