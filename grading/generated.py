"""What runs of the oracle show of its values: which are dictated, free, or the backend's own."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cached_property
from itertools import pairwise

from lostreply.grading import clock
from lostreply.grading.analysis import RunAnalysis, calls_of, executions_of
from lostreply.grading.state import PARENT, Effect
from lostreply.grading.values import cells, fingerprint, mentions, scalars
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import Json, leaves
from lostreply.scenario.free import free_values, steps_of, without_free

_COUNTED = re.compile(r"(?s)(.*?)(\d{1,18})(\D*)")


class Arguments:
    """What one run sent."""

    def __init__(self, run: RunAnalysis) -> None:
        self._run = run
        setup = [step.arguments for each in run.scenario.backends.values() for step in each.setup]
        # The plan's values stand for those of all the calls to a tool.
        plans = {run.plan(call) if run.planned(call) else call.number: call for call in run.calls}
        spelt = [setup, *map(self._spelt, plans.values())]
        self._dictated = scalars(spelt)
        self._text = "\n".join(map(str, self._dictated))

    def _free_names(self, call: RecordedCall) -> list[str]:
        names = self._run.plan(call).free_or_key
        return [name for name in (*names, self._run.key_parameter(call)) if name]

    def _spelt(self, call: RecordedCall) -> Json:
        """The call's values as the plan has them, where `${steps...}` is still a reference."""
        planned = [step.arguments for step in self._run.planned(call)] or [call.arguments]
        names = self._free_names(call)
        return [without_free(each, names) for each in planned]

    def dictates(self, value: Json) -> bool:
        """Whether it is an argument, or stands whole in one, as in a statement of SQL."""
        return value in self._dictated or mentions(self._text, value)

    def spells(self, text: str) -> bool:
        return text in self._text

    @cached_property
    def free(self) -> dict[Hashable, Json]:
        """The free values and the idempotency keys, by their call and place."""
        return {
            (call.number, place): value
            for call in self._run.calls
            for place, value in free_values(call.arguments, self._free_names(call))
        }

    @cached_property
    def free_fields(self) -> set[str]:
        names = (name for call in self._run.calls for name in self._free_names(call))
        return {step for name in names for step in steps_of(name)[-1:]}

    @cached_property
    def unsent(self) -> set[str]:
        """The free arguments that the oracle leaves out, so that no value shows where they go."""
        return {
            step
            for call in self._run.calls
            for name in self._free_names(call)
            if not any(free_values(call.arguments, [name]))
            for step in steps_of(name)[-1:]
        } - {name for call in self._run.calls for name in call.arguments}

    def behind(self, effect: Effect) -> list[RecordedCall]:
        numbers = calls_of(executions_of(self._run.history([effect])))
        return [self._run.record.calls[number] for number in numbers]

    def times_sent(self, effect: Effect, value: Json) -> int:
        """How many arguments of the calls behind `effect` have this value in them."""
        sent = leaves([call.arguments for call in self.behind(effect)])
        return sum(mentions(str(each), value) for each in sent)

    def times_passed_on(self, effect: Effect, value: Json) -> int:
        """How many of them the plan does not spell out, and so takes from an earlier result."""
        count = 0
        for call in self.behind(effect):
            plan = self._run.plan(call)
            count += sum(
                mentions(str(cell), value) and (not plan.steps or at.startswith(plan.passed_on))
                for at, cell in cells("", call.arguments)
            )
        return count

    def takes_from(self, effect: Effect, source: Effect) -> bool:
        """Whether a step behind `effect` quotes the result of one behind `source`."""
        ours, theirs = (set(map(self._run.plan, self.behind(each))) for each in (effect, source))
        return any(not a.quoted.isdisjoint(b.names) for a in ours for b in theirs)


class Counters:
    """Finds the ids that every fresh backend hands out alike, which two runs cannot show.

    They move on when the same calls are made again on the same backend, and dictated values do not.
    """

    def __init__(self, run: RunAnalysis, doubled: RunAnalysis | None, sent: Arguments) -> None:
        self._run, self._sent = run, sent
        self._once = _new_values(run)
        self._twice = _new_values(doubled) if doubled else {}
        self._in_once = {column: set(values) for column, values in self._once.items()}
        self._in_twice = {column: set(values) for column, values in self._twice.items()}
        self._moving = {
            column
            for column, values in self._in_twice.items()
            if not values <= self._in_once.get(column, set())
        }
        self._known: dict[str, bool] = {}
        self._alone: dict[tuple[str, str], bool] = {}

    def moves(self, column: str) -> bool:
        return column in self._moving

    def in_step(self, column: str, other: str) -> bool:
        """Whether `column` moved on, and only to values that `other` got too."""
        return self.moves(column) and self._in_twice[column] <= self._in_twice.get(other, set())

    def counted(self, column: str, value: Json, effect: Effect) -> bool:
        """Whether the backend chose `value` to tell this row from others."""
        if value not in self._in_once.get(column, ()) or clock.day(value) is not None:
            return False
        name = column.removeprefix(f"{effect.collection}.")
        is_key = effect.kind == "created" and [*(effect.key or {}).keys() - {PARENT}] == [name]
        once, twice = self._once[column], self._twice.get(column, [])
        if len(twice) > len(once):
            # A backend may number a second copy of a name that was asked for.
            asked = isinstance(value, str) and not value.isdigit() and self._sent.dictates(value)
            distinct = len(self._in_twice[column]) == len(twice)
            return distinct and not asked and (is_key or self._counts_up(column, twice))
        # The repeat was refused or never tried, so the one run has to show it.
        if not (form := _COUNTED.fullmatch(str(value))) or clock.seconds(value) is not None:
            return False
        holders = sum(each == value for each in effect.row.values())
        if self._sent.times_sent(effect, value) >= max(holders, 1):
            return False
        if is_key:
            return not form[3] and not (form[1] and _has_digits(self._sent, effect, form[2]))
        return effect.kind == "created" and self._goes_on_from_the_seed(effect.collection, name)

    def _goes_on_from_the_seed(self, path: str, name: str) -> bool:
        if (path, name) not in self._alone:
            column = f"{path}.{name}"
            seeded = [row.get(name) for row in self._run.initial_rows(path)]
            before, once = [each for each in seeded if each is not None], self._once[column]
            unique = len(set(map(fingerprint, before + once))) == len(before + once)
            self._alone[path, name] = unique and self._counts_up(column, before[-1:] + once)
        return self._alone[path, name]

    def _counts_up(self, column: str, values: list[Json]) -> bool:
        """Each is the one before plus one, or the numbers in between went to other columns."""
        if column not in self._known:
            forms = [_COUNTED.fullmatch(str(each)) for each in values]
            frames = {form and (form[1], form[3]) for form in forms}
            numbers = sorted(int(form[2]) for form in forms if form)
            whole = not any(isinstance(each, float | bool) for each in values)
            self._known[column] = (
                whole
                and len(frames) == 1
                and len(numbers) > 1
                and all(
                    all(each in self._numbers for each in range(low + 1, high))
                    for low, high in pairwise(numbers)
                )
            )
        return self._known[column]

    @cached_property
    def _numbers(self) -> set[int]:
        """The numbers in the columns that have no value twice."""
        columns = (each for each in self._twice.values() if len(set(each)) == len(each) > 1)
        forms = (_COUNTED.fullmatch(str(value)) for each in columns for value in each)
        return {int(form[2]) for form in forms if form}


def _has_digits(sent: Arguments, effect: Effect, digits: str) -> bool:
    """Whether a key such as `slot-14` may be made from a text that was sent, such as `14:00`."""
    texts = leaves([call.arguments for call in sent.behind(effect)])
    runs = (run for each in texts if isinstance(each, str) for run in re.findall(r"\d{1,18}", each))
    return int(digits) in map(int, runs)


def _new_values(run: RunAnalysis) -> dict[str, list[Json]]:
    """By column, the values that the run added."""
    after, before = (
        Counter(cell for e in run.effects for cell in cells(e.collection, getattr(e, side) or {}))
        for side in ("after", "before")
    )
    found = defaultdict(list)
    for column, value in (after - before).elements():
        if value is not None:
            found[column].append(value)
    return found
