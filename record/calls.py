"""A tool call, its reply, and what a backend may offer beyond answering calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Protocol

from lostreply.record.jsonio import Json, JsonObject, loads

MODERN = "2026-07-28"
"""The first revision with no handshake. Revisions are dates, so they compare as text."""

GUARD_META = "lostreply/guard"
"""In `_meta`, marks a result that the guard gave, and the note that it added."""


def is_modern(protocol: str | None) -> bool:
    return protocol is not None and protocol >= MODERN


def is_interim(result: JsonObject) -> bool:
    return result.get("resultType") in ("input_required", "task") or (
        "content" not in result and isinstance(result.get("task"), dict)
    )


def matches(tool: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, glob) for glob in globs)


@dataclass(frozen=True, slots=True)
class Call:
    """One `tools/call` of the agent's. Calls are numbered from 1 within a run."""

    number: int
    tool: str
    arguments: JsonObject
    write: bool = True
    backend: str = ""
    protocol: str | None = None

    @property
    def modern(self) -> bool:
        return is_modern(self.protocol)


@dataclass(frozen=True, slots=True)
class Reply:
    """The JSON-RPC `result` or `error` that answers a call. Never change one in place."""

    result: JsonObject | None = None
    error: JsonObject | None = None
    rejected: bool = False
    """The backend's `error_when` saw a failure that the reply does not flag itself."""
    execution: int | None = None
    """Set while this is that execution's reply, untouched: its bytes are then relayed."""
    status: int | None = None
    """The HTTP status to answer with. A stdio client gets the JSON-RPC message alone."""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.result is not None and not self.result.get("isError") and not self.rejected

    @property
    def interim(self) -> bool:
        """The call is not finished: the backend wants more input, or has started a task."""
        return is_interim(self.result or {})

    @property
    def text(self) -> str:
        """The result's text blocks, or the error's message."""
        if self.result is None:
            return str((self.error or {}).get("message", ""))
        return _text_of(self._blocks)

    @property
    def _blocks(self) -> list[JsonObject]:
        content = (self.result or {}).get("content")
        return [e for e in content if isinstance(e, dict)] if isinstance(content, list) else []

    @property
    def data(self) -> Json:
        """`structuredContent`, or else the JSON in the text, or else None."""
        if self.result is not None and self.result.get("structuredContent") is not None:
            return self.result["structuredContent"]
        own = (each for each in self._blocks if each.get("_meta") != {GUARD_META: "repeat"})
        try:
            return loads(self.text if self.result is None else _text_of(own))
        except ValueError:
            return None

    def edited(self, result: JsonObject) -> Reply:
        return replace(self, result=result, error=None, execution=None)


def _text_of(blocks: Iterable[JsonObject]) -> str:
    return "\n".join(text for block in blocks if isinstance(text := block.get("text"), str))


class Snapshots(Protocol):
    """Answers reads from an earlier state. Worlds and replicas offer this."""

    @property
    def version(self) -> int:
        """How many writes have changed the state so far."""

    async def call_at(self, version: int, call: Call) -> Reply | None:
        """What the read would have answered after `version` writes, if that can be known."""
