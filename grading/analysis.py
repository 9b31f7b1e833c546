"""One run, with the facts that several detectors need worked out once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from lostreply.faults.rules import parse_duration
from lostreply.grading import state, tools
from lostreply.grading.claims import answer_of
from lostreply.grading.outside import OutsideChanges
from lostreply.grading.state import Effect, Layout
from lostreply.grading.values import fingerprint, holds, is_rows, scalars
from lostreply.record.history import Execution, Record, RecordedCall
from lostreply.record.jsonio import Json, JsonObject, leaves
from lostreply.scenario.document import from_document, parse_expect
from lostreply.scenario.model import Expect, Step


@dataclass(frozen=True, slots=True, eq=False)
class RowChange:
    """One effect of one change, and the executions that made it, as far as is known."""

    effect: Effect
    executions: list[Execution]
    line: int


class RunAnalysis:
    """A record, with what is worked out from it for the detectors."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.scenario = from_document(record.scenario, folder=Path())
        self.answer = answer_of(record)
        self.calls = list(record.calls.values())
        self._rows_ever: dict[str, list[JsonObject]] = {}

    @cached_property
    def expect(self) -> Expect | None:
        if self.record.expectation is not None:
            return parse_expect(self.record.expectation)
        return self.scenario.expect if isinstance(self.scenario.expect, Expect) else None

    # Calls

    @cached_property
    def writes(self) -> list[Execution]:
        """Every execution of a write, in the order sent."""
        sent = (each for call in self.calls if call.write for each in call.executions)
        return sorted(sent, key=lambda execution: execution.line)

    def call_of(self, execution: Execution) -> RecordedCall:
        return self.record.calls[execution.call]

    def is_read(self, call: RecordedCall) -> bool:
        return not call.write or (call.backend, call.tool) in self._read_tools

    @cached_property
    def _read_tools(self) -> set[tuple[str, str]]:
        offered = {
            (backend, name) for backend, named in self.record.tools.items() for name in named
        }
        called = {(call.backend, call.tool) for call in self.calls}
        return {
            (backend, name)
            for backend, name in offered | called
            if tools.reads(
                name, self.record.tools.get(backend, {}).get(name), self.declared_reads(backend)
            )
        }

    @cached_property
    def _readable(self) -> set[str]:
        listed = {b for b, name in self._read_tools if name in self.record.tools.get(b, {})}
        return listed | {call.backend for call in self.calls if not call.write}

    def between(self, first: int, last: int) -> Iterator[RecordedCall]:
        """The calls with these numbers and those in between."""
        return filter(None, map(self.record.calls.get, range(first, last + 1)))

    def declared_reads(self, backend: str) -> tuple[str, ...]:
        declared = self.scenario.backends.get(backend)
        return declared.reads if declared else ()

    def can_read(self, backend: str) -> bool:
        """Whether the agent had any way to look at this backend."""
        return backend in self._readable

    def planned(self, call: RecordedCall) -> list[Step]:
        """The oracle's steps that use this call's tool."""
        return [
            step
            for step in self.scenario.oracle
            if step.tool == call.tool and step.backend in (call.backend, "")
        ]

    def times_planned(self, call: RecordedCall) -> int:
        """How many of the oracle's steps this very call could be."""
        return sum(holds(call.arguments, _fixed_arguments(step)) for step in self.planned(call))

    def key_parameter(self, call: RecordedCall) -> str | None:
        named = next((step.key for step in self.planned(call) if step.key), None)
        return named or tools.key_parameter(self.record.tool(call))

    def key_sent(self, call: RecordedCall) -> Json:
        key = call.arguments.get(self.key_parameter(call) or "")
        return None if key == "" else key

    def intent(self, call: RecordedCall, *, exact: bool = False) -> Hashable:
        """Equal for calls that ask for the same thing, whatever their key or free wording."""
        loose = {self.key_parameter(call)}
        if not exact:
            loose.update(name for step in self.planned(call) for name in step.free)
        asked = {
            name: value
            for name, value in call.arguments.items()
            if name not in loose and value is not None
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

    # State

    @cached_property
    def uncaptured(self) -> list[Execution]:
        """Writes that were sent after the last state was taken."""
        if self.record.final_captured:
            return []
        seen = {pair for change in self.record.changes for pair in change.executions}
        return [each for each in self.writes if (each.call, each.number) not in seen]

    @cached_property
    def state_usable(self) -> bool:
        """Whether the changes on record are this run's, and none may since have been undone."""
        overlapped = any(problem.kind == "overlap" for problem in self.record.problems)
        undone = any(tools.undoes(self.call_of(e).tool) for e in self.uncaptured)
        return self.record.has_state and not overlapped and not undone

    @property
    def state_final(self) -> bool:
        return self.state_usable and self.record.final_captured

    @cached_property
    def _ends(self) -> list[Json]:
        return [self.record.initial_state, self.record.state]

    @cached_property
    def paths(self) -> set[str]:
        """The collections and single rows that the state ever had, not counting inner lists."""
        found = {path for each in self._ends for path in state.collections(each)}
        found.update(path for each in self._ends for path in state.single_rows(each))
        for change in self.record.changes[:-1]:
            found.update(effect.collection for effect in state.diff(change.before, change.after))
        return found

    @cached_property
    def inner_paths(self) -> set[str]:
        tables = (table for each in self._ends for table in state.collections(each).items())
        return set().union(*(state.inner_lists(path, rows) for path, rows in tables))

    def resolve(self, name: str) -> list[str]:
        """The paths that a scenario may mean by `name`. It should be exactly one."""
        found = state.resolve(name, self.paths) or state.resolve(name, self.inner_paths)
        return found or ([state.ROOT] if is_rows(self.record.state) else [])

    @cached_property
    def layout(self) -> Layout:
        keys: dict[str, tuple[str, ...]] = {}
        ignore = self.scenario.ignore
        for prefix, probe in self.scenario.probes.items():
            if probe.files and not probe.select:
                files = f"{prefix}files"
                keys[files] = ("path",)
                ignore += (f"{files}.size",)  # It only repeats what the content says.
        for name, fields in self.scenario.keys.items():
            keys.update(dict.fromkeys(self.resolve(name), fields))
        expect = self.expect or Expect()
        nested = set()
        for name in (*self.scenario.keys, *expect.created, *expect.updated, *expect.deleted):
            for path in self.resolve(name):
                while path and path not in self.paths:
                    nested.add(path)
                    path = path.rpartition(".")[0]
        return Layout(keys, ignore, frozenset(nested))

    @cached_property
    def effects(self) -> list[Effect]:
        """What the run changed, all told."""
        return state.diff(self.record.initial_state, self.record.state, self.layout)

    @cached_property
    def row_changes(self) -> list[RowChange]:
        """What the run changed, step by step."""
        by_number = {(e.call, e.number): e for call in self.calls for e in call.executions}
        found: list[RowChange] = []
        idle = dict.fromkeys((each.call, each.number) for each in self.writes)
        for change in self.record.changes:
            effects = state.diff(change.before, change.after, self.layout)
            named = [by_number[pair] for pair in change.executions if pair in by_number]
            # A backend may apply a write after its reply, or a probe may have failed just then.
            pool = named or [by_number[pair] for pair in idle if by_number[pair].line < change.line]
            for effect in effects:
                causes = _likeliest(pool, effect, sure=bool(named))
                found.append(RowChange(effect, causes, change.line))
            for execution in named if effects else ():
                idle.pop((execution.call, execution.number), None)
        return list(self._credited(found))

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
    def _changes_by_row(self) -> dict[Hashable, list[RowChange]]:
        index: dict[Hashable, list[RowChange]] = {}
        for change in self.row_changes:
            index.setdefault(self.identity(change.effect), []).append(change)
        return index

    def identity(self, effect: Effect) -> Hashable:
        if effect.key is not None:
            return effect.collection, "key", fingerprint(effect.key)
        visible = self.layout.visible(effect.row, effect.collection)
        return effect.collection, "row", fingerprint(visible)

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

    def initial_rows(self, path: str) -> list[JsonObject]:
        return self._initial_rows.get(path, [{}] if path in self.single_paths else [])

    @cached_property
    def _initial_rows(self) -> dict[str, list[JsonObject]]:
        initial = self.record.initial_state
        singles = {path: [row] for path, row in state.single_rows(initial).items()}
        return singles | state.collections(initial, self.layout)

    @cached_property
    def final_values(self) -> dict[str, JsonObject]:
        return state.single_rows(self.record.state)

    @cached_property
    def single_paths(self) -> set[str]:
        """The paths that name one object and not a list of them."""
        singles = {path for each in self._ends for path in state.single_rows(each)}
        return singles - {path for each in self._ends for path in state.collections(each)}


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


def _likeliest(pool: list[Execution], effect: Effect, *, sure: bool) -> list[Execution]:
    """Of writes that overlapped, those whose arguments have most in common with the row."""
    if sure and len(pool) < 2:
        return pool
    accepted = [each for each in pool if each.reply is None or each.committed]
    pool = (accepted or pool) if sure else accepted
    row = scalars(effect.row)
    shared = [len(row & scalars(execution.arguments)) for execution in pool]
    best = max(shared, default=0)
    return [e for e, count in zip(pool, shared, strict=True) if count == best and (sure or best)]


def _fixed_arguments(step: Step) -> JsonObject:
    """The arguments of a step that are the same in every run."""
    return {
        name: value
        for name, value in step.arguments.items()
        if name not in (*step.free, step.key)
        and not any(isinstance(leaf, str) and "${steps." in leaf for leaf in leaves(value))
    }
