"""A tool under check: what it promises, and the calls that were made to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lostreply.experiments.check.watching import Sent, Watch
from lostreply.faults.schemas import Schema
from lostreply.record.jsonio import JsonObject
from lostreply.scenario.tool_facts import ToolFacts


class Pair(NamedTuple):
    """A call that took effect, and the one that followed to test it."""

    first: Sent
    second: Sent

    @property
    def again(self) -> bool:
        """Whether the second did more to what the first had changed."""
        return any(each.collection in self.first.collections for each in self.second.work)


@dataclass(eq=False)
class Subject:
    backend: str
    definition: JsonObject
    facts: ToolFacts
    watch: Watch
    shared: bool
    key: str | None = None
    """The argument that its calls carry a key in: declared, or else being tried as one."""
    key_observed: bool = False
    origin: str | None = None
    obstacle: str | None = None
    """Why it is called no more."""
    sent: list[Sent] = field(default_factory=list)
    turns: int = 0
    """How often arguments were searched for."""
    first: Sent | None = None
    """The first call that worked."""
    repeat: Pair | None = None
    keyless: Pair | None = None
    singles: list[Sent] = field(default_factory=list)
    """Lone calls that were made as the races were, to measure those by."""
    races: list[Sent] = field(default_factory=list)
    conflict: Pair | None = None
    restart: Pair | None = None
    untried: dict[str, str] = field(default_factory=dict)
    """By trial, why it was not made."""
    reproduced: set[str] = field(default_factory=set)
    """The collections that it changed on a server of its own."""

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @property
    def label(self) -> str:
        return f"{self.backend}.{self.name}" if self.backend else self.name

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.definition.get("inputSchema"))

    @property
    def reads(self) -> bool:
        return self.facts.reads is True

    async def send(self, arguments: JsonObject, copies: int = 1) -> Sent:
        sent = await self.watch.send(self.name, arguments, copies)
        self.sent.append(sent)
        if None in sent.replies:
            raise Stuck("a call got no reply, so its effect is unknown")
        if any(reply and reply.interim for reply in sent.replies):
            raise Stuck("it asks for more input or starts a task, which is not followed up")
        return sent

    def drop_key(self) -> None:
        """What seemed to be a key is none, so the calls without it are the ones that count."""
        assert self.keyless
        self.first, self.repeat = self.keyless.first, self.keyless
        self.key, self.key_observed, self.keyless, self.conflict = None, False, None, None
        self.singles, self.races = [], []

    def is_own(self, sent: Sent, among: list[Sent]) -> bool:
        """Whether the change during a call that should make none can be no coincidence."""
        elsewhere = self.reproduced.union(*(e.collections for e in among if e is not sent))
        return sent.shows_in(sent.effects) or bool(sent.collections & elsewhere)


class Stuck(Exception):
    """The tool cannot be tried any further."""
