"""What a tool or a call is declared to do, and who says so. Nothing here is guessed.

The scenario outranks a world, and a world outranks MCP annotations. What none of them states is
unknown, and only the state can then show it. This is on the relay's start-up path.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from lostreply.faults import conditions
from lostreply.record.calls import matches
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.world_facts import declared_by_world
from lostreply.scenario.model import Backend, Step

Source = Literal["scenario", "world", "annotations"]

GUARD_KEY = "idempotency_key"
"""The key that the guard gives each tool which may write and has none."""


@dataclass(frozen=True, slots=True)
class ToolFacts:
    """All that is declared about one tool."""

    reads: bool | str | None = None
    """Whether it only reads, or JMESPath that says so of a call's arguments. None is unknown."""
    key: str | None = None
    """The argument that makes a repeat safe."""
    undoes: tuple[str, ...] = ()
    """Globs for the tools whose work it takes back."""
    escalates: bool = False
    idempotent: bool = False
    sources: Mapping[str, Source] = field(default_factory=dict)
    """By the name of each other field, who declared it. One that nobody did is absent."""
    visible: bool = False
    """Whether the probe shows what it writes."""

    def call_reads(self, arguments: JsonObject) -> bool | None:
        """True for a declared read, False for a declared write, and None where nothing says."""
        if isinstance(self.reads, str):
            return conditions.holds(self.reads, arguments)
        return self.reads

    def call_writes(self, arguments: JsonObject, offered: Iterable[ToolFacts]) -> bool:
        """Whether the call is a declared write. `offered` is all of the backend's tools."""
        if self.reads is False and self.sources["reads"] == "annotations":
            # It is said of the tool, and where no other reads, that tool also serves to read.
            return any(each.reads for each in offered)
        return self.call_reads(arguments) is False


def facts_of(
    name: str, definition: JsonObject | None, backend: Backend, oracle: Iterable[Step] = ()
) -> ToolFacts:
    """The facts about a tool. Keep them for as long as its `definition` in `tools/list` holds.

    `oracle` is the oracle's steps on this backend, which may name a key.
    """
    values: JsonObject = {}
    sources: dict[str, Source] = {}
    for source, stated in _statements(name, definition or {}, backend, oracle):
        for fact, value in stated.items():
            if value is not None and fact not in values:
                values[fact], sources[fact] = value, source
    return ToolFacts(**values, sources=sources)


def _statements(
    name: str, definition: JsonObject, backend: Backend, oracle: Iterable[Step]
) -> Iterator[tuple[Source, JsonObject]]:
    """What each source says, the weightiest first."""
    # Not in the file's order, as that of an object's keys does not survive every copy.
    for glob in sorted(backend.tools, key=lambda glob: (glob != name, -len(glob), glob)):
        if glob == name or matches(name, [glob]):
            yield "scenario", vars(backend.tools[glob])
    if matches(name, backend.reads):
        yield "scenario", {"reads": True}
    yield from (("scenario", {"key": step.key}) for step in oracle if step.tool == name)
    yield "world", declared_by_world(backend.world, definition)
    hints = {"reads": "readOnlyHint", "idempotent": "idempotentHint"}
    yield "annotations", {fact: hint(definition, each) for fact, each in hints.items()}


def hint(definition: JsonObject | None, name: str) -> bool | None:
    """One of a tool's MCP annotations, if it is there and is true or false."""
    annotations: Json = (definition or {}).get("annotations")
    value = annotations.get(name) if isinstance(annotations, dict) else None
    return value if isinstance(value, bool) else None
