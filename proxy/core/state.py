"""A run's state: a fold over its events, so that any process can join the run and catch up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lostreply.proxy.core import life_cycle
from lostreply.proxy.core.life_cycle import Phase, Step
from lostreply.proxy.core.past import Past
from lostreply.record import events
from lostreply.record.changes import applied
from lostreply.record.events import Event
from lostreply.record.jsonio import Json, JsonObject, canonical
from lostreply.record.switch import FaultSwitch

if TYPE_CHECKING:
    from lostreply.faults.schedule import Schedule

_OPEN_KEPT = 10_000
"""Calls that are never answered must not add up."""


class RunState:
    def __init__(
        self, seed: int = 0, *, keep_writes: bool = False, aims_by_call: bool = True
    ) -> None:
        self.aims_by_call = aims_by_call
        """False in the replay of a record without `aim`, whose faults went by the tool alone."""
        self.phase = Phase.UNOPENED
        self.recording = False
        """Whether the record has been opened and has not ended."""
        self.ready = False
        """Whether any process has done the set-up."""
        self.calls = 0
        self.open: dict[int, events.Request] = {}
        self.dispatched: dict[int, events.Dispatch] = {}
        """By open call, its latest execution."""
        self.deferred: dict[int, events.Defer] = {}
        self.tools: dict[tuple[str, str], JsonObject] = {}
        self.rules: list[JsonObject] = []
        self.switch = FaultSwitch()
        self.schedule: Schedule | None = None
        """None while no fault may fire: no rules, switched off, or a trouble of our own."""
        self.has_state = False
        self.state: Json = None
        """What the probes last read."""
        self.changed_by: set[int] = set()
        """The calls that may have made its latest change."""
        self.running_writes: set[tuple[int, int]] = set()
        self.uncaptured_writes: set[tuple[int, int]] = set()
        self.past = Past(keep_writes=keep_writes)
        self._tool_changes: dict[tuple[str, str], JsonObject | None] = {}
        self._schedule: Schedule | None = None
        self._awaiting_input: dict[int, bytes] = {}
        """By call, its backend, its tool and the `requestState` that it was given."""
        self._seed = seed

    def step(self, step: Step) -> None:
        self.phase = life_cycle.after(self.phase, step)
        self.recording = self.phase is not Phase.ENDED

    @property
    def opened(self) -> bool:
        return self.phase is not Phase.UNOPENED

    @property
    def ended(self) -> bool:
        return self.phase is Phase.ENDED

    @property
    def captured(self) -> bool:
        """Whether `state` shows what every write so far did."""
        return not (self.running_writes or self.uncaptured_writes)

    @property
    def writing(self) -> bool:
        """Whether a write, through any process, has yet to be answered."""
        return any(each["write"] and n not in self.deferred for n, each in self.open.items())

    def executions(self, call: int) -> int:
        return self.dispatched[call]["execution"] if call in self.dispatched else 0

    def tool_changes(self, at: int) -> dict[tuple[str, str], JsonObject | None]:
        """They last only as long as the rules that made them."""
        lasting = self._tool_changes and not self.switch.why_off(at)
        return self._tool_changes if lasting else {}

    def take_continued(self, backend: str, tool: str, params: JsonObject) -> events.Request | None:
        """The call that a request goes on with, if it brings input that was asked for."""
        token, arguments = params.get("requestState"), params.get("arguments") or {}
        asked = canonical([backend, tool, token])
        waiting = [
            self.open[number]
            for number, each in self._awaiting_input.items()
            if each == asked and number in self.open
        ]
        # A server need give no `requestState`, or may give each call the same one.
        same = [each for each in waiting if each["arguments"] == arguments]
        found = next(iter(same or (waiting if token is not None else ())), None)
        if found:
            del self._awaiting_input[found["call"]]
        return found

    def fold(self, added: Iterable[Event]) -> None:
        for event in added:
            match event["event"]:
                case "request":
                    number = event["call"]
                    self.open[number] = event
                    if number > self.calls:
                        self.calls = number
                    if len(self.open) > _OPEN_KEPT:
                        oldest = next(each for each in self.open if each not in self.deferred)
                        del self.open[oldest]
                        self.dispatched.pop(oldest, None)
                    if self._schedule:
                        self._schedule.add(event)
                case "dispatch":
                    if request := self.open.get(number := event["call"]):
                        self.dispatched[number] = event
                        if self.has_state and request["write"]:
                            self.running_writes.add((number, event["execution"]))
                        if "late" in event:
                            self.deferred.pop(number, None)
                case "execute":
                    if self._schedule or self.has_state or "interim" in event:
                        self._executed(event)
                case "deliver":
                    if (number := event["call"]) not in self.deferred and "interim" not in event:
                        self.open.pop(number, None)
                        self.dispatched.pop(number, None)
                case _:
                    self._fold_other(event)

    def _executed(self, event: events.Execute) -> None:
        if self._schedule:
            self._schedule.add(event)
        if (request := self.open.get(number := event["call"])) is None:
            return
        if "interim" in event:
            result = event["result"]
            if result.get("resultType") != "input_required":
                return  # A task, which is still running.
            asked = [request.get("backend", ""), request["tool"], result.get("requestState")]
            self._awaiting_input[number] = canonical(asked)
            if len(self._awaiting_input) > _OPEN_KEPT:
                del self._awaiting_input[next(iter(self._awaiting_input))]
        elif self._schedule and "failure" not in event:
            self.past.executed(request, self.dispatched.get(number), event)
        if self.has_state and request["write"]:
            self.running_writes.discard((number, event["execution"]))
            self.uncaptured_writes.add((number, event["execution"]))

    def _fold_other(self, event: Event) -> None:
        match event["event"]:
            case "cancel":
                given_up = {each for each in self.running_writes if each[0] == event["call"]}
                self.running_writes -= given_up
                self.uncaptured_writes |= given_up
            case "guarded" if "late" in event:
                self.deferred.pop(event["call"], None)
                self.open.pop(event["call"], None)
            case "defer" if event["call"] in self.open:
                self.deferred[event["call"]] = event
            case "fault" if "version" in event["details"]:
                self.past.frozen_at.setdefault(event["rule"], event["details"]["version"])
            case "state" if not self.switch.trouble:
                initial = event["phase"] == "initial"
                self.state = event["state"] if initial else applied(self.state, event["edits"])
                self.has_state = True
                self.uncaptured_writes.clear()
                if event.get("edits"):
                    self.changed_by = {call for call, _ in event["executions"]}
            case "effect":
                if (found := self.past.observed(event)) and self._schedule:
                    self._schedule.discount(found[0], wrote=found[1])
            case "tools":
                backend = event.get("backend", "")
                self.tools.update(((backend, tool["name"]), tool) for tool in event["tools"])
            case "tool_change":
                self._tool_changes[event.get("backend", ""), event["name"]] = event["definition"]
            case "primed":
                self.past.read(event.get("backend", ""), event["tool"], event["arguments"], event)
            case "ready":
                self.ready = True
            case "end":
                self.step("ended")
            case "switch" | "problem":
                self.switch.add(event)
                if self.switch.trouble:  # Nothing is captured from here on.
                    self.has_state = False
                    self.running_writes.clear()
                    self.uncaptured_writes.clear()
            case "rules":
                self.rules = event["rules"]
                self.switch.add(event)
                self._tool_changes = {}
                if self.rules and self._schedule is None:
                    from lostreply.faults.schedule import Schedule

                    self._schedule = Schedule(self._seed)
        if self._schedule:
            self._schedule.add(event)
            self.past.confined = self._schedule.confined
        self.schedule = None if self.switch.trouble or self.switch.switched else self._schedule
