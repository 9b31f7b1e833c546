"""A tool's arguments, the line that would declare what it does, and why it refused a call."""

from __future__ import annotations

from typing import Literal

from lostreply.faults.schemas import properties
from lostreply.record import guesses
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, JsonObject, dumps

ErrorKind = Literal["arguments", "precondition", "invariant", "internal"]

_KINDS: dict[str, ErrorKind] = {
    "precondition_failed": "precondition",
    "conflict": "precondition",
    "invariant_violation": "invariant",
    "internal_error": "internal",
    "tool_error": "internal",
}


def parameters(tool: JsonObject | None) -> JsonObject:
    schema = (tool or {}).get("inputSchema")
    return properties(schema) if isinstance(schema, dict) else {}


def declaration(tool: str, fact: str, value: Json) -> str:
    """What a scenario would say to settle a guess."""
    name, stated = dumps(tool).decode(), dumps(value).decode()
    return f"`tools: {{{name}: {{{fact}: {stated}}}}}` to the backend"


def guessed_key(tool: JsonObject | None) -> str | None:
    """The argument that sounds as if it made repeating the call safe."""
    for name, schema in parameters(tool).items():
        described = str(schema.get("description", "")) if isinstance(schema, dict) else ""
        if guesses.sounds_like_a_key(name, described):
            return name
    return None


def error_kind(reply: Reply) -> ErrorKind:
    """Why the backend refused a call. A refusal that does not say is put down to the arguments."""
    data = reply.data
    error = data.get("error") if isinstance(data, dict) else None
    if isinstance(error, dict) and isinstance(error.get("kind"), str):
        return _KINDS.get(error["kind"], "arguments")
    crashed = isinstance(reply.error, dict) and reply.error.get("code") == -32603
    return "internal" if crashed or guesses.INTERNAL_ERROR.search(reply.text[:500]) else "arguments"
