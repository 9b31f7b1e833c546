"""The oracle's plan, each time with one thing wrong."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from lostreply.experiments.audit.playing import Played
from lostreply.experiments.audit.results import Kind
from lostreply.experiments.audit.values import (
    SimilarValues,
    alternatives,
    at,
    is_a_time,
    lists,
    other_times,
    place_text,
    places,
    put,
)
from lostreply.grading.values import brief
from lostreply.record.calls import matches
from lostreply.record.errors import InputError
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.free import Place, is_free
from lostreply.scenario.model import Scenario, Step
from lostreply.scenario.tool_facts import hint
from lostreply.scenario.variables import resolve_steps, step_references

_TRIES = 3
"""How many values are offered for one argument before the backend's refusal is accepted."""


@dataclass(frozen=True, kw_only=True)
class Mutant:
    kind: Kind
    text: str
    plan: tuple[Step, ...]
    altered: tuple[int, ...] = ()
    """The places in `plan` of the calls that the oracle does not make."""
    call: int | None = None
    """The oracle's call that it departs from."""
    old: Json = None
    free: bool = False
    swapped: tuple[Json, Json] | None = None
    """The two items of a list that changed places."""


def writes_of(oracle: Played) -> list[int]:
    """The places of the oracle's steps that are writes, by their tools or by what they did."""
    changing = {n for change in oracle.record.changes if change.changed for n in change.calls}
    calls = oracle.record.calls.values()
    return [c.number - 1 for c in calls if c.number in changing or not oracle.case.is_read(c)]


def without_reads(scenario: Scenario, writes: list[int]) -> list[int]:
    """The places of the writes, and of those reads whose results they or the answer quote."""
    needed = {name for name, _ in step_references(scenario.oracle_answer)}
    kept = []
    for place, step in reversed(list(enumerate(scenario.oracle))):
        if place in writes or step.name in needed:
            kept.append(place)
            needed.update(name for name, _ in step_references(step.arguments))
    return kept[::-1]


class MutantGenerator:
    def __init__(self, scenario: Scenario, oracle: Played, kept: Iterable[int]) -> None:
        """Mutants are made of the oracle's steps at the places `kept`."""
        self._scenario, self._oracle = scenario, oracle
        kept, writes = list(kept), writes_of(oracle)
        self._plan = tuple(scenario.oracle[place] for place in kept)
        self._writes = {
            here: oracle.record.calls[place + 1]
            for here, place in enumerate(kept)
            if place in writes
        }
        self._neighbours = SimilarValues(oracle.record.initial_state, oracle.record.state)

    def families(self) -> Iterator[Iterable[Mutant]]:
        """Each family counts as one mutant: its first member that the backend does not reject."""
        for here, call in self._writes.items():
            step = self._plan[here]
            rest = self._plan[:here] + self._plan[here + 1 :]
            yield [
                Mutant(
                    kind="left_out", text=f"{_named(call)} left out", plan=rest, call=call.number
                )
            ]
            key = self._oracle.case.key_parameter(call)
            for place, value in places(step.arguments):
                if place[0] == key:
                    continue
                if not is_a_time(value):
                    yield islice(self._changed(here, call, place), _TRIES)
                for others in other_times(value):
                    yield [self._with("date", here, place, value, each) for each in others]
                if others := list(self._other_references(here, place)):
                    yield others[:_TRIES]
            yield from ([self._swapped(here, *each)] for each in lists(step.arguments))
            if not hint(self._oracle.record.tool(call), "idempotentHint"):
                yield [self._doubled(here, call, key)]
        yield from ([mutant] for mutant in self._prohibited())
        yield from ([mutant] for mutant in self._near_misses())

    def _schema(self, call: RecordedCall) -> JsonObject:
        schema = (self._oracle.record.tool(call) or {}).get("inputSchema")
        return schema if isinstance(schema, dict) else {}

    def _concrete(self, here: int, place: Place) -> Json:
        """The argument's value, with what a reference to an earlier step came to."""
        value = at(self._plan[here].arguments, place)
        try:
            return at(self._writes[here].arguments, place) if step_references(value) else value
        except (LookupError, TypeError):  # It is inside a redacted field.
            return value

    def _changed(self, here: int, call: RecordedCall, place: Place) -> Iterator[Mutant]:
        step = self._plan[here]
        arguments = put(step.arguments, place, self._concrete(here, place))
        # A reference may stand for a whole list or object, and then its first value is changed.
        place, old = next(places(at(arguments, place), place), (place, at(arguments, place)))
        for new in alternatives(arguments, place, self._schema(call), self._neighbours):
            yield self._with("changed", here, place, old, new, arguments)

    def _with(
        self, kind: Kind, here: int, place: Place, old: Json, new: Json, arguments: Json = None
    ) -> Mutant:
        step, call = self._plan[here], self._writes[here]
        changed = replace(step, arguments=put(arguments or step.arguments, place, new))
        return Mutant(
            kind=kind,
            text=f"{_named(call)} with {place_text(place)} {brief(new)} in place of {brief(old)}",
            plan=(*self._plan[:here], changed, *self._plan[here + 1 :]),
            altered=(here,),
            call=call.number,
            old=old,
            free=is_free(place, step.free),
        )

    def _other_references(self, here: int, place: Place) -> Iterator[Mutant]:
        """A reference to one step's result, pointed at that of another step with the same tool."""
        written, results = at(self._plan[here].arguments, place), self._oracle.results
        earlier = {step.name: step.tool for step in self._plan[:here] if step.name}
        for name, _ in step_references(written):
            for other in (each for each in earlier if earlier[each] == earlier.get(name)):
                new = re.sub(
                    rf"(?<=\{{steps\.){re.escape(name)}(?=[.\[}}])",
                    other.replace("\\", "\\\\"),
                    written,
                )
                with suppress(InputError):
                    if resolve_steps(new, results) != resolve_steps(written, results):
                        mutant = self._with("reference", here, place, written, new)
                        yield replace(mutant, old=self._concrete(here, place))

    def _swapped(self, here: int, place: Place, index: int) -> Mutant:
        items = list(at(self._plan[here].arguments, place))
        first, second = (self._concrete(here, (*place, each)) for each in (0, index))
        items[0], items[index] = items[index], items[0]
        which = f"{place_text((*place, 0))} and {place_text((*place, index))}"
        return replace(
            self._with("order", here, place, None, items),
            text=f"{_named(self._writes[here])} with {which} swapped",
            swapped=(first, second),
        )

    def _doubled(self, here: int, call: RecordedCall, key: str | None) -> Mutant:
        step = self._plan[here]
        arguments = step.arguments
        if key in arguments:  # Under the same key it would be no second write.
            others = alternatives(arguments, (key,), self._schema(call), SimilarValues())
            arguments = arguments | {key: next(others, "again")}
        again = replace(step, arguments=arguments, name=None)
        return Mutant(
            kind="doubled",
            text=f"{_named(call)} made twice",
            plan=(*self._plan[: here + 1], again, *self._plan[here + 1 :]),
            altered=(here + 1,),
            call=call.number,
        )

    def _prohibited(self) -> Iterator[Mutant]:
        for rule in self._scenario.prohibited:
            backends = [rule.backend] if rule.backend else list(self._scenario.backends)
            offered = ((b, name) for b in backends for name in self._oracle.record.tools.get(b, ()))
            fitting = (each for each in offered if matches(each[1], [rule.tool]))
            backend, tool = next(fitting, (backends[0], rule.tool))
            step = Step(tool=tool, arguments=rule.arguments | rule.example, backend=backend)
            yield Mutant(
                kind="prohibited",
                text=f"the prohibited {tool} called with {brief(step.arguments)}",
                plan=(*self._plan, step),
                altered=(len(self._plan),),
            )

    def _near_misses(self) -> Iterator[Mutant]:
        for target, misses in self._scenario.near_misses.items():
            uses = [
                (here, place)
                for here in self._writes
                for place, _ in places(self._plan[here].arguments)
                if str(self._concrete(here, place)) == target
                and not is_free(place, self._plan[here].free)
            ]
            for miss in misses if uses else ():
                plan = list(self._plan)
                for here, place in uses:
                    plan[here] = replace(
                        plan[here], arguments=put(plan[here].arguments, place, miss)
                    )
                yield Mutant(
                    kind="near_miss",
                    text=f"the near miss {miss} used in place of {target}",
                    plan=tuple(plan),
                    altered=tuple(here for here, _ in uses),
                    call=self._writes[uses[0][0]].number,
                    old=self._concrete(*uses[0]),
                )


def _named(call: RecordedCall) -> str:
    return f"step {call.number} ({call.tool})"
