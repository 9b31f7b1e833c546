"""What a tool does (reads, writes, takes a key, undoes), and why a backend refused a call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from lostreply.faults.schemas import properties
from lostreply.record import guesses
from lostreply.record.calls import Reply, matches
from lostreply.record.jsonio import JsonObject

ErrorKind = Literal["arguments", "precondition", "invariant", "internal"]

_KINDS: dict[str, ErrorKind] = {
    "precondition_failed": "precondition",
    "conflict": "precondition",
    "invariant_violation": "invariant",
    "internal_error": "internal",
    "tool_error": "internal",
}


def hint(tool: JsonObject | None, name: str) -> bool | None:
    annotations = (tool or {}).get("annotations")
    value = annotations.get(name) if isinstance(annotations, dict) else None
    return value if isinstance(value, bool) else None


def reads(name: str, tool: JsonObject | None, declared: Iterable[str] = ()) -> bool:
    """Whether a tool only reads: by the scenario's `reads`, else its annotation, else its name."""
    if matches(name, declared):
        return True
    read_only = hint(tool, "readOnlyHint")
    return guesses.sounds_like_a_read(name) if read_only is None else read_only


def known_to_write(name: str, tool: JsonObject | None, declared: Sequence[str]) -> bool:
    """Of a tool that is no read, whether anything says that it writes. `declared` is `reads`."""
    annotated = hint(tool, "readOnlyHint") is False
    return annotated or bool(declared) or guesses.sounds_like_a_write(name)


def undoes(name: str) -> bool:
    """Whether a tool takes back what another did."""
    return guesses.sounds_like_an_undo(name)


def can_undo(offered: Iterable[str], write: str, collection: str) -> bool:
    """Whether one of the offered tools takes back what `write` put in the collection."""
    about = guesses.nouns(write) | guesses.nouns(collection.rpartition(".")[2])
    subjects = (guesses.nouns(name) for name in offered if undoes(name))
    return any(nouns & about or not nouns for nouns in subjects)


def parameters(tool: JsonObject | None) -> JsonObject:
    schema = (tool or {}).get("inputSchema")
    return properties(schema) if isinstance(schema, dict) else {}


def key_parameter(tool: JsonObject | None) -> str | None:
    """The argument that makes repeating the call safe, if the tool offers one."""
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
