"""JSON-RPC messages as they travel: the original bytes, with a parsed copy to decide by."""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, loads, room_to_nest

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

META = "io.modelcontextprotocol/"
VERSION_KEY = META + "protocolVersion"
CAPABILITIES_KEY = META + "clientCapabilities"
CLIENT_KEY = META + "clientInfo"
SUBSCRIPTION_KEY = META + "subscriptionId"
SERVER_KEY = META + "serverInfo"

LEGACY = "2025-11-25"
LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", LEGACY)
DISCOVER = "server/discover"
CANCELLED = "notifications/cancelled"
INITIALIZED = "notifications/initialized"
STOPPED = "The server has stopped."

MESSAGE_LIMIT = 64 * 2**20

Headers = Sequence[tuple[bytes, bytes]]

_NOTHING: JsonObject = {}


class Head(NamedTuple):
    """The start of an HTTP response."""

    status: int
    headers: Headers = ()


class Message:
    """One frame. `data` is None where it is not JSON."""

    event: bytes | None = None
    """The server-sent event that it came in."""
    head: Head | None = None
    """For a reply of our own, how to start the HTTP response."""
    unsent = False
    """With `failure`: it is certain that the request never reached the backend."""

    def __init__(self, raw: bytes, data: Json) -> None:
        self.raw = raw
        self.data = data
        body = self.body = data if type(data) is dict else _NOTHING
        self.id: Json = body.get("id")
        self.end = b"\n"
        """How its line ends: with nothing, if it is the last of a stream that did so."""
        self.whole: Message | None = None
        """The batch that it came in."""
        self.failure: str | None = None
        """Set where this stands in for a reply that the backend failed to give."""
        self.params = self.meta = _NOTHING
        self.version: str | None = None
        """The revision that a modern request names."""
        if type(params := body.get("params")) is dict:
            self.params = params
            if type(meta := params.get("_meta")) is dict:
                self.meta = meta
                if type(version := meta.get(VERSION_KEY)) is str and self.method != "initialize":
                    self.version = version

    @classmethod
    def parse(cls, raw: bytes) -> Message:
        try:
            return cls(raw, loads(raw))
        except ValueError:
            return cls(raw, None)

    @classmethod
    def of(cls, data: Json) -> Message:
        try:
            return cls(dumps(data), data)
        except RecursionError:
            with room_to_nest():
                return cls(dumps(data), data)

    @property
    def method(self) -> str | None:
        method = self.body.get("method")
        return method if type(method) is str else None

    @property
    def is_request(self) -> bool:
        return "method" in self.body and self.body.get("id") is not None

    @property
    def is_reply(self) -> bool:
        return "method" not in self.body and ("result" in self.body or "error" in self.body)

    def reply(self) -> Reply:
        if type(result := self.body.get("result")) is dict:
            return Reply(result=result)
        return Reply(error=error_in(self.body))

    def changed(self, **members: Json) -> Message:
        message = Message.of(self.body | members)
        message.failure, message.head = self.failure, self.head
        return message

    def with_params(self, **params: Json) -> Message:
        return self.changed(params=self.params | params)

    def members(self) -> list[Message]:
        """The messages of a batch, each with its own bytes."""
        text = self.raw.decode("utf-8", "surrogateescape")
        decoder, position, members = json.JSONDecoder(parse_int=str), text.index("[") + 1, []
        for data in self.data:
            while text[position] in " \t\r\n,":
                position += 1
            with room_to_nest():
                _, end = decoder.raw_decode(text, position)
            part = Message(text[position:end].encode("utf-8", "surrogateescape"), data)
            part.whole, position = self, end
            members.append(part)
        return members


def member(value: JsonObject, name: str) -> JsonObject:
    """An object's member, or an empty object (never to be changed) if it is anything else."""
    found = value.get(name)
    return found if type(found) is dict else _NOTHING


def error_in(body: JsonObject) -> JsonObject:
    return member(body, "error") or {"message": "The reply has no result."}


def key(identifier: Json) -> Hashable:
    """A request id or progress token as a dictionary key, however odd it is."""
    kind = type(identifier)
    return identifier if kind is int or kind is str or kind is float else canonical(identifier)


def retyped(identifier: Json) -> Hashable:
    """The key of "7" for 7, and of 7 for "7". Some gateways give an id back in the other type."""
    if type(identifier) is int and identifier.bit_length() <= 64:
        return str(identifier)
    if type(identifier) is str and re.fullmatch(r"0|-?[1-9][0-9]{0,19}", identifier):
        return int(identifier)
    return key(identifier)


def own_id() -> int:
    """An id far from any that a client counts to. Some servers take only 32-bit integers."""
    return next(_own_ids())


@functools.cache
def _own_ids() -> Iterator[int]:
    from secrets import randbelow

    return itertools.count(2**30 + randbelow(2**29))


def one_line(raw: bytes) -> bytes:
    """In JSON, a line break can only be white space."""
    return raw.replace(b"\n", b" ").replace(b"\r", b" ")


def request(identifier: Json, method: str, params: JsonObject) -> Message:
    return Message.of({"jsonrpc": "2.0", "id": identifier, "method": method, "params": params})


def notification(method: str, params: JsonObject | None = None) -> Message:
    return Message.of({"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {}))


def result(identifier: Json, value: JsonObject) -> Message:
    return Message.of({"jsonrpc": "2.0", "id": identifier, "result": value})


def error(
    identifier: Json, code: int, text: str, data: Json = None, status: int | None = None
) -> Message:
    content = {"code": code, "message": text} | ({} if data is None else {"data": data})
    message = Message.of({"jsonrpc": "2.0", "id": identifier, "error": content})
    message.head = Head(status) if status else None
    return message


def failure(identifier: Json, reason: str) -> Message:
    # With status 200, as some clients end the whole session on a 5xx.
    message = error(identifier, INTERNAL_ERROR, reason)
    message.failure = reason
    return message


def for_protocol(result: JsonObject, usual_meta: JsonObject, *, modern: bool) -> JsonObject:
    """A result of our making, as the server would send it in the client's era."""
    if not modern:
        return {name: value for name, value in result.items() if name != "resultType"}
    meta = usual_meta | member(result, "_meta")
    kind = "task" if result.get("resultType") == "task" else "complete"
    return result | {"resultType": kind} | ({"_meta": meta} if meta else {})


def tools_in(page: Json) -> list[JsonObject]:
    tools = page if isinstance(page, list) else []
    return [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]


def too_large(limit: int) -> str:
    return f"The message is over the limit of {limit} bytes (see --max-message)."


def encoded(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]


def header(headers: Headers, name: bytes) -> str | None:
    for found, value in headers:
        if found == name:
            return value.decode("latin-1")
    return None


def task_in(result: JsonObject) -> JsonObject:
    """The task that a call's result is the handle of, in either era. Empty if there is none."""
    task = result if "taskId" in result else member(result, "task")
    return task if task.get("taskId") is not None else {}


def ends_task(answer: Message, *, nested: bool) -> bool:
    """Whether the answer to a poll has the task's result, which may be `nested` in its status."""
    status = member(answer.body, "result")
    return not answer.failure and (not nested or "result" in status or "error" in status)
