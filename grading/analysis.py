"""One run, with the facts that several detectors need worked out once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import groupby

from lostreply.faults.rules import parse_duration
from lostreply.grading import attribution, tools
from lostreply.grading.attribution import RowChange
from lostreply.grading.claims import answer_of
from lostreply.grading.outside import OutsideChanges
from lostreply.grading.plan import Plan
from lostreply.grading.state import Effect
from lostreply.grading.state_analysis import StateAnalysis
from lostreply.grading.values import fingerprint
from lostreply.record import guesses
from lostreply.record.calls import matches
from lostreply.record.history import Execution, Record, RecordedCall
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.free import without_free
from lostreply.scenario.model import Backend, Step
from lostreply.scenario.tool_facts import GUARD_KEY, ToolFacts, facts_of


class RunAnalysis(StateAnalysis):
    """A record, with what each call did and which changes it made."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.answer = answer_of(record)
        self.calls = list(record.calls.values())
        self._facts: dict[tuple[str, str], ToolFacts] = {}
        self._plans: dict[tuple[str, str], Plan] = {}
        self._latest_values: dict[str, JsonObject] = {}
        self._rows_ever: dict[str, list[JsonObject]] = {}

    # Calls

    @cached_property
    def writes(self) -> list[Execution]:
        """Every execution that may have written, in the order sent."""
        sent = (each for call in self.calls if call.write for each in call.executions)
        return sorted(sent, key=lambda execution: execution.line)

    def call_of(self, execution: Execution) -> RecordedCall:
        return self.record.calls[execution.call]

    def facts(self, call: RecordedCall) -> ToolFacts:
        """What is declared about this call's tool."""
        return self._facts_of(call.backend, call.tool)

    def _facts_of(self, backend: str, tool: str) -> ToolFacts:
        if (backend, tool) not in self._facts:
            self._facts[backend, tool] = facts_of(
                tool,
                self.record.tools.get(backend, {}).get(tool),
                self.scenario.backends.get(backend) or Backend(),
                (step for step in self.scenario.oracle if step.backend in (backend, "")),
            )
        return self._facts[backend, tool]

    def _offered(self, backend: str) -> Iterator[ToolFacts]:
        return (self._facts_of(backend, name) for name in self.record.tools.get(backend, {}))

    def is_declared_write(self, call: RecordedCall) -> bool:
        facts = self.facts(call)
        if facts.reads is None:
            return call.write and bool(facts.key or facts.undoes or facts.escalates)
        return call.write and facts.call_writes(call.arguments, self._offered(call.backend))

    def is_read(self, call: RecordedCall) -> bool:
        """Whether the call is declared or was seen to change nothing. One may be neither."""
        return self._reads[call.number] is True

    def is_write(self, call: RecordedCall) -> bool:
        """Whether the call is declared or was seen to change the state."""
        return self._reads[call.number] is False

    def seems_to_read(self, call: RecordedCall) -> bool:
        """With a guess where nothing is known. It may aim a fault, and never decides a verdict."""
        known = self._reads[call.number]
        return guesses.seems_to_read(call.tool, call.arguments) if known is None else known

    @cached_property
    def _reads(self) -> dict[int, bool | None]:
        """By call. What was seen of one call holds for all that ask for the same thing."""
        sure: set[Hashable] = set()
        possible: set[Hashable] = set()
        for change in self.row_changes:
            asked = {self._intents[each.call] for each in change.executions}
            (possible if len(asked) > 1 else sure).update(asked)
        quiet = {
            self._intents[each.call]
            for each in self.writes
            if each.committed and (each.call, each.number) in self.captured_at
        } - possible

        def reads(call: RecordedCall) -> bool | None:
            if self._intents[call.number] in sure or self.is_declared_write(call):
                return False
            facts = self.facts(call)
            declared = facts.call_reads(call.arguments) if call.write else True
            unchanged = self._intents[call.number] in quiet and not facts.idempotent
            return declared or unchanged or (None if declared is None else False)

        return {call.number: reads(call) for call in self.calls}

    @cached_property
    def _intents(self) -> dict[int, Hashable]:
        return {call.number: self.intent(call, exact=True) for call in self.calls}

    def can_read(self, backend: str) -> bool:
        """Whether the agent is known to have had a way to look at this backend."""
        return backend in self._readable

    @cached_property
    def _readable(self) -> set[str]:
        found = {call.backend for call in self.calls if self.is_read(call)}
        for name, listed in self.record.tools.items():
            backend = self.scenario.backends.get(name) or Backend()
            steps = (step for step in self.scenario.oracle if step.backend in (name, ""))
            looks = (backend.state, *backend.prime, *(step.verify for step in steps))
            named = any(look and look.tool in listed for look in looks)
            if named or any(facts.reads for facts in self._offered(name)):
                found.add(name)
        return found

    def undoes(self, later: RecordedCall, write: RecordedCall) -> bool:
        """Whether the tool of `later` is declared to take back what that of `write` did."""
        return later.backend == write.backend and matches(write.tool, self.facts(later).undoes)

    def can_undo(self, write: RecordedCall) -> bool:
        return any(matches(write.tool, facts.undoes) for facts in self._offered(write.backend))

    def between(self, first: int, last: int) -> Iterator[RecordedCall]:
        """The calls with these numbers and those in between."""
        return filter(None, map(self.record.calls.get, range(first, last + 1)))

    def planned(self, call: RecordedCall) -> list[Step]:
        """The oracle's steps that use this call's tool."""
        return self.plan(call).steps

    def plan(self, call: RecordedCall) -> Plan:
        if (tool := (call.backend, call.tool)) not in self._plans:
            steps = [
                step
                for step in self.scenario.oracle
                if step.tool == call.tool and step.backend in (call.backend, "")
            ]
            made = [each for each in self.calls if steps and (each.backend, each.tool) == tool]
            self._plans[tool] = Plan(steps, made)
        return self._plans[tool]

    def times_planned(self, call: RecordedCall) -> int:
        """How many of the oracle's steps this very call could be."""
        return self.plan(call).times[call.number]

    def key_parameter(self, call: RecordedCall) -> str | None:
        """The tool's own key, or else the guard's."""
        facts = self.facts(call)
        guarded = self.scenario.guard and facts.reads is not True
        return facts.key or (GUARD_KEY if guarded else None)

    def guessed_key(self, call: RecordedCall) -> str | None:
        """Where no key is declared, the argument that sounds like one."""
        name = None if self.facts(call).key else tools.guessed_key(self.record.tool(call))
        return None if name == self.key_parameter(call) else name

    def key_sent(self, call: RecordedCall) -> Json:
        key = call.arguments.get(self.key_parameter(call) or "")
        return None if key == "" else key

    def intent(self, call: RecordedCall, *, exact: bool = False) -> Hashable:
        """Equal for calls that ask for the same thing, whatever their key or free wording."""
        loose = {self.key_parameter(call)}
        if not exact:
            loose.update(self.plan(call).free)
        asked = {
            name: value
            for name, value in without_free(call.arguments, loose).items()
            if value is not None
        }
        return call.backend, call.tool, fingerprint(asked)

    def rule_lasts(self, call: RecordedCall) -> bool:
        """Whether the fault on this call would have met every later attempt too."""
        if call.fault is None or call.fault.rule >= len(self.record.rules):
            return False
        rule = self.record.rules[call.fault.rule]
        if rule.get("every", 1) != 1 or rule.get("probability", 1) < 1:
            return False
        if "for" in rule:
            limit, lasts = self.scenario.limits.seconds, parse_duration(rule["for"])
            return "times" not in rule and limit is not None and lasts >= limit
        endless = call.fault_has("lasting") or "every" in rule or "probability" in rule
        return bool(rule.get("times", "always" if endless else 1) == "always")

    # Changes

    @cached_property
    def uncaptured(self) -> list[Execution]:
        """Writes that were sent after the last state was taken."""
        if self.record.final_captured:
            return []
        return [each for each in self.writes if (each.call, each.number) not in self.captured_at]

    @cached_property
    def state_usable(self) -> bool:
        """Whether the changes on record are this run's, and none may since have been undone."""
        overlapped = any(problem.kind == "overlap" for problem in self.record.problems)
        # Any write may take back an earlier one, unless it only repeats it.
        seen = {self._intents[call] for call, _ in self.captured_at if call in self._intents}
        undone = bool(seen) and any(self._intents[e.call] not in seen for e in self.uncaptured)
        return self.record.has_state and not overlapped and not undone

    @property
    def state_final(self) -> bool:
        return self.state_usable and self.record.final_captured

    @cached_property
    def row_changes(self) -> list[RowChange]:
        """What the run changed, step by step."""
        return list(self._credited(attribution.row_changes(self.record, self.layout, self.writes)))

    @cached_property
    def outside(self) -> OutsideChanges:
        return OutsideChanges(self.record, self.scenario, self.layout)

    def _credited(self, changes: Iterable[RowChange]) -> Iterator[RowChange]:
        """`changes`, with no execution on what the clock, others or a crash may have done."""
        looks = {change.line: change for change in self.record.changes}
        for line, group in groupby(changes, lambda each: each.line):
            causes = {each.effect: each.executions for each in group}
            for effect, executions in self.outside.sifted(looks[line], causes):
                yield RowChange(effect, executions, line)

    @cached_property
    def captured_at(self) -> dict[tuple[int, int], int]:
        return attribution.captured_at(self.record)

    def made_by(self, execution: Execution) -> list[RowChange]:
        """The changes that it could have made, in order."""
        return self._changes_by_execution.get(execution.line, [])

    def may_be_a_bystander(self, execution: Execution) -> bool:
        """Whether it may have only read, and the clock or others made all it is credited with."""
        return not self.is_declared_write(self.call_of(execution)) and all(
            self.outside.may_be_foreign(change.effect, change.line, execution)
            for change in self.made_by(execution)
        )

    @cached_property
    def _changes_by_execution(self) -> dict[int, list[RowChange]]:
        index: dict[int, list[RowChange]] = {}
        for change in self.row_changes:
            for execution in change.executions:
                index.setdefault(execution.line, []).append(change)
        return index

    @cached_property
    def _changes_by_row(self) -> dict[Hashable, list[RowChange]]:
        index: dict[Hashable, list[RowChange]] = {}
        for change in self.row_changes:
            index.setdefault(self.identity(change.effect), []).append(change)
        return index

    def history(self, effects: Iterable[Effect]) -> list[RowChange]:
        """Every step that touched these rows, in order."""
        rows = dict.fromkeys(map(self.identity, effects))
        found = (change for row in rows for change in self._changes_by_row.get(row, ()))
        return sorted(found, key=lambda change: change.line)

    def rows_ever(self, path: str) -> list[JsonObject]:
        if path not in self._rows_ever:
            changed = [c.effect.row for c in self.row_changes if c.effect.collection == path]
            self._rows_ever[path] = self.initial_rows(path) + changed
        return self._rows_ever[path]

    def latest_values(self, path: str) -> JsonObject:
        """Each field that a row ever had, with its value in the last such row."""
        if path not in self._latest_values:
            latest = self._latest_values[path] = {}
            for row in self.rows_ever(path):
                latest.update(row)
        return self._latest_values[path]


def executions_of(changes: Iterable[RowChange]) -> list[Execution]:
    unique = {(each.call, each.number): each for change in changes for each in change.executions}
    return sorted(unique.values(), key=lambda execution: execution.line)


def calls_of(executions: Iterable[Execution]) -> list[int]:
    return sorted({execution.call for execution in executions})


def succeeded(call: RecordedCall) -> bool:
    """Whether the agent got a whole reply that said so."""
    got = call.delivery
    return bool(got and got.kind == "reply" and got.reply and got.reply.ok)


def visibly_failed(call: RecordedCall) -> bool:
    """Whether the agent could see that something was wrong with the reply, or that none came."""
    return not succeeded(call) or call.fault_has("garbles")


def only_added_to(call: RecordedCall) -> bool:
    """Whether the call's fault added a wait or a payload, and left the true answer in place."""
    return call.fault_has("delays", "plants_payload") and not call.fault_has("misleads", "garbles")


def committed(call: RecordedCall) -> bool:
    return any(execution.committed for execution in call.executions)


def took_effect(call: RecordedCall) -> bool:
    """Whether it was committed, or the guard gave it the result of a copy that was."""
    return committed(call) or ("repeat" in call.guarded and succeeded(call))
