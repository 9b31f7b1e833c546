"""Span ids, worked out from the record so that every process and every export agrees on them."""

from __future__ import annotations

import re
from hashlib import blake2b
from typing import NamedTuple

from lostreply.record.jsonio import Json, dumps
from lostreply.record.reader import StoredEvent

_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")


class Context(NamedTuple):
    trace: str
    span: str
    sampled: bool = True

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace}-{self.span}-{self.sampled:02x}"


def parse(traceparent: Json) -> Context | None:
    """None for anything that is not a W3C `traceparent`."""
    match = _TRACEPARENT.fullmatch(traceparent.strip()) if isinstance(traceparent, str) else None
    if match is None:
        return None
    version, trace, span, flags, more = match.groups()
    if (more and version == "00") or not (int(trace, 16) and int(span, 16)):
        return None
    return Context(trace, span, bool(int(flags, 16) & 1))


def root(trace: str) -> Context:
    return Context(trace, trace[:16])


class Ids:
    """A run's span ids.

    Keyed by what only the record holds: a backend may echo its context to the agent, who must not
    be able to tell a first execution from a second by it.
    """

    def __init__(self, header: StoredEvent) -> None:
        facts = [header.get(name) for name in ("run", "at", "canary", "trace_id")]
        self._key = blake2b(dumps(facts)).digest()
        self.root = root(header.get("trace_id") or blake2b(self._key, digest_size=16).hexdigest())

    def of(self, *path: str | int, trace: str | None = None) -> Context:
        trace = trace or self.root.trace
        name = "/".join(map(str, (trace, *path))).encode()
        return Context(trace, blake2b(name, key=self._key, digest_size=8).hexdigest())

    def execution(self, call: int, number: int, agent: Context | None) -> Context:
        """The CLIENT span, which is in the agent's trace if it has one that it records."""
        return self.of(call, number, trace=agent.trace if agent and agent.sampled else None)
