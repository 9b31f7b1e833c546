"""A finished span, in terms that need no OpenTelemetry. Times are microseconds since 1970."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lostreply.otel.ids import Context
from lostreply.record.jsonio import Json, JsonObject, dumps

_NAME_LIMIT = 200
_CONTENT_LIMIT = 8192


class SpanEvent(NamedTuple):
    """A span's event."""

    name: str
    at: int
    attributes: JsonObject


@dataclass(slots=True)
class Span:
    name: str
    context: Context
    parent: Context | None
    start: int
    end: int
    attributes: JsonObject
    kind: Literal["INTERNAL", "SERVER", "CLIENT"] = "INTERNAL"
    error: str | None = None
    events: Sequence[SpanEvent] = ()
    links: Sequence[Context] = ()


def short(value: Json, limit: int = _NAME_LIMIT) -> str:
    """Text that protobuf accepts: one lone surrogate would cost a whole batch."""
    text = value if isinstance(value, str) else dumps(value).decode()
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return text if text.isascii() else text.encode(errors="replace").decode()


def content(value: Json) -> str:
    return short(value, _CONTENT_LIMIT)
