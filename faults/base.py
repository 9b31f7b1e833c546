"""What a fault is, and what the proxy lends it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from random import Random
from typing import ClassVar, Literal, Protocol

from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.traits import RecordedTrait, Trait


@dataclass(frozen=True, slots=True)
class Silence:
    """No reply ever comes, and the connection stays open."""


@dataclass(frozen=True, slots=True)
class Disconnect:
    """The connection closes with no reply."""


@dataclass(frozen=True, slots=True)
class SessionLost:
    """A legacy HTTP session expires. Where there is no session, the connection closes."""


@dataclass(frozen=True, slots=True)
class BrokenFrame:
    """The reply's frame is cut short, so that it is not JSON."""

    reply: Reply


Outcome = Reply | Silence | Disconnect | SessionLost | BrokenFrame


class Forward(Protocol):
    async def __call__(self, arguments: JsonObject | None = None) -> Reply:
        """Execute the call once more, with other `arguments` if given, and return the reply.

        If the backend fails or asks for more input, this raises. Let that pass: the proxy then
        deals with the agent, and the rule stays due.
        """


class Context(Protocol):
    """One fault's view of the run, for one call."""

    @property
    def tool(self) -> JsonObject:
        """The tool as it is listed now, after any `change_tool`. Empty if it is not."""

    @property
    def random(self) -> Random:
        """Seeded from the run's seed, the rule and the rule's count of calls."""

    @property
    def canary(self) -> str:
        """A token that is unique to this run."""

    @property
    def remaining(self) -> float | None:
        """The seconds that are left of the rule's `for`, if it has one."""

    def fire(self, **details: Json) -> None:
        """Record that the fault took effect. Until this is called, the rule stays due.

        If the call proves not to suit the fault, this raises, as `forward` may. Let that pass.
        """

    async def earlier_answer(self, *, frozen: bool = False) -> Reply | None:
        """The backend's answer to this call from before the last write, if there is one.

        With `frozen`, from before the write that was the last when this rule first fired.
        """

    def earlier_success(self) -> tuple[JsonObject, Reply] | None:
        """The arguments and reply of this tool's latest successful execution."""

    def withhold_task(self) -> None:
        """If the backend answers with a task, have `forward` poll it and keep the handle back."""

    def defer(self, *, after_calls: int | None, delay: float | None) -> None:
        """Execute the call later: whichever of the two comes first, or else at the run's end."""

    def change_tool(self, name: str, definition: JsonObject | None) -> None:
        """List the tool as `definition` from now on. With None it vanishes."""

    def listed_tool(self, name: str) -> JsonObject | None:
        """Another tool of the same backend."""


@dataclass(frozen=True, kw_only=True)
class Fault(ABC):
    """A fault's fields are its settings, and its docstring is its help."""

    name: ClassVar[str]
    suits: ClassVar[Literal["reads", "writes", "any"]] = "writes"
    """The calls that a rule with no `tool` matches."""
    lasting: ClassVar[bool] = False
    """Whether a rule with no `times` goes on firing."""
    needs_past: ClassVar[bool] = False
    """Whether it uses `earlier_answer`, so that reads are worth fetching before a write."""
    traits: ClassVar[tuple[Trait, ...]] = ()
    """What it does to the agent, for grading. Make it a property if the settings decide that."""

    @abstractmethod
    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome: ...


def recorded_traits(fault: Fault) -> list[RecordedTrait]:
    """The traits that the fault's `fault` events carry."""
    # A plug-in from before there were traits may have a setting of that name.
    is_setting = any(each.name == "traits" for each in fields(fault))
    found: set[RecordedTrait] = set(() if is_setting else fault.traits)
    if fault.lasting:
        found.add("lasting")
    if fault.suits == "writes":
        found.add("for_writes")
    return sorted(found)
