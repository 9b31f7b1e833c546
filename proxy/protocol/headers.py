"""The headers that mirror a modern request's body: a bridge makes them, or checks them."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.record.jsonio import Json, JsonObject

SESSION = b"mcp-session-id"
VERSION = b"mcp-protocol-version"
REFUSALS = (400, 404)

_NAMED_BY = {
    **dict.fromkeys(("tools/call", "prompts/get"), "name"),
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
    "resources/read": "uri",
}
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization", b"expect", b"host", b"content-length"),
}


def end_to_end(headers: Headers, *also_not: bytes) -> list[tuple[bytes, bytes]]:
    lowered = [(name.lower(), value) for name, value in headers]
    return [pair for pair in lowered if pair[0] not in _HOP_BY_HOP and pair[0] not in also_not]


def encoded(value: str) -> str:
    safe = value.isascii() and value.isprintable() and value == value.strip()
    if safe and not _WRAPPED.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='surrogatepass')).decode()}?="


def decoded(value: str) -> str | None:
    """None if it is wrapped wrongly."""
    wrapped = _WRAPPED.fullmatch(value)
    try:
        return base64.b64decode(wrapped[1], validate=True).decode() if wrapped else value
    except ValueError:
        return None


def mirrored(message: Message, tool: JsonObject | None) -> dict[str, Json]:
    """By header, the value in the body that it must carry. None means that it must be absent."""
    method, params = message.method or "", message.params
    values: dict[str, Json] = {"mcp-protocol-version": message.version, "mcp-method": method}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
        values["mcp-name"] = name
    if tool and method == "tools/call":
        values.update(_parameters(wire.member(tool, "inputSchema"), params.get("arguments")))
    return values


def _parameters(schema: JsonObject, arguments: Json) -> Iterator[tuple[str, Json]]:
    for name, part in wire.member(schema, "properties").items():
        if isinstance(part, dict):
            value = arguments.get(name) if isinstance(arguments, dict) else None
            if isinstance(token := part.get("x-mcp-header"), str) and _TOKEN.fullmatch(token):
                yield (
                    f"mcp-param-{token.lower()}",
                    None if isinstance(value, dict | list) else value,
                )
            yield from _parameters(part, value)


def _text(value: Json) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def made_for(message: Message, tool: JsonObject | None) -> list[tuple[bytes, bytes]]:
    values = mirrored(message, tool).items()
    return wire.encoded(
        {name: encoded(_text(value)) for name, value in values if value is not None}
    )


def mismatch(message: Message, headers: Headers, tool: JsonObject | None) -> str | None:
    """The first header that disagrees with the body."""
    for name, value in mirrored(message, tool).items():
        given = [text.decode("latin-1").strip() for key, text in headers if key == name.encode()]
        if len(given) != (value is not None) or (given and not _same(decoded(given[0]), value)):
            return name
    return None


def _same(text: str | None, value: Json) -> bool:
    if text is not None and type(value) in (int, float):
        return re.sub(r"\.0+$", "", text) == re.sub(r"\.0+$", "", str(value))
    return text == _text(value)


class Refusal(NamedTuple):
    """How a server turned a request away, in a way that may mean it has forgotten the session.

    The specification says 404, and many servers say 400, each in its own words. So no words are
    read: the session is gone if a ping gets the same refusal in it, and not in a new one.
    """

    status: int
    code: Json
    text: Json

    @classmethod
    def of(cls, status: int, body: Message) -> Refusal | None:
        error = wire.member(body.body, "error")
        return cls(status, error.get("code"), error.get("message")) if status in REFUSALS else None


def is_stream(head: Head) -> bool:
    return (
        (wire.header(head.headers, b"content-type") or "").lower().startswith("text/event-stream")
    )
