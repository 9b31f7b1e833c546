"""What runs of the oracle show of its values: which are dictated, free, or the backend's own."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from lostreply.grading import clock
from lostreply.grading.analysis import RunAnalysis, calls_of, executions_of
from lostreply.grading.state import PARENT, Effect
from lostreply.grading.values import fingerprint, mentions, scalars
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import Json, leaves
from lostreply.scenario.free import free_values, steps_of, without_free
from lostreply.scenario.variables import step_references

_COUNTED = re.compile(r"(?s)(.*?)(\d{1,18})(\D*)")


def partners(ours: Sequence[Json], theirs: Sequence[Json]) -> dict[int, int]:
    """For each value, the place of the one most like it. Of equals, the nearest."""
    waiting = defaultdict(list)
    for j, each in enumerate(theirs):
        waiting[fingerprint(each)].append(j)
    pairs = {
        i: twins.pop(0) for i, each in enumerate(ours) if (twins := waiting.get(fingerprint(each)))
    }
    left = {j: _traits(theirs[j]) for twins in waiting.values() for j in twins}
    mine = {i: _traits(each) for i, each in enumerate(ours) if i not in pairs}
    options = ((-len(a & b), abs(i - j), i, j) for i, a in mine.items() for j, b in left.items())
    for *_, i, j in sorted(options):
        if i not in pairs and left.pop(j, None) is not None:
            pairs[i] = j
    return pairs


def _traits(value: Json) -> set[Hashable]:
    return set(_cells("", value))


def _cells(path: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Each scalar with its column: its dotted path, which passes through lists."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _cells(f"{path}.{name}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _cells(path, item)
    else:
        yield path, value


class Arguments:
    """What one run sent."""

    def __init__(self, run: RunAnalysis) -> None:
        self._run = run
        setup = [step.arguments for each in run.scenario.backends.values() for step in each.setup]
        spelt = [setup, *map(self._spelt, run.calls)]
        self._dictated = scalars(spelt)
        self._text = "\n".join(map(str, self._dictated))

    def _free_names(self, call: RecordedCall) -> list[str]:
        names = [name for step in self._run.planned(call) for name in (*step.free, step.key)]
        return [name for name in (*names, self._run.key_parameter(call)) if name]

    def _spelt(self, call: RecordedCall) -> Json:
        """The call's values as the plan has them, where `${steps...}` is still a reference."""
        planned = [step.arguments for step in self._run.planned(call)] or [call.arguments]
        return [without_free(each, self._free_names(call)) for each in planned]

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
            plans = [step.arguments for step in self._run.planned(call)]
            taken = {at for each in plans for at, cell in _cells("", each) if step_references(cell)}
            count += sum(
                mentions(str(cell), value) and (not plans or any(map(at.startswith, taken)))
                for at, cell in _cells("", call.arguments)
            )
        return count

    def takes_from(self, effect: Effect, source: Effect) -> bool:
        """Whether a step behind `effect` quotes the result of one behind `source`."""
        ours, theirs = (
            [step for call in self.behind(each) for step in self._run.planned(call)]
            for each in (effect, source)
        )
        quoted = {name for step in ours for name, _ in step_references(step.arguments)}
        return any(step.name in quoted for step in theirs)


class Counters:
    """Finds the ids that every fresh backend hands out alike, which two runs cannot show.

    They move on when the same calls are made again on the same backend, and dictated values do not.
    """

    def __init__(self, run: RunAnalysis, doubled: RunAnalysis | None, sent: Arguments) -> None:
        self._run, self._sent = run, sent
        self._once = _new_values(run)
        self._twice = _new_values(doubled) if doubled else {}
        self._known: dict[str, bool] = {}

    def moves(self, column: str) -> bool:
        return not set(self._twice.get(column, ())) <= set(self._once.get(column, ()))

    def in_step(self, column: str, other: str) -> bool:
        """Whether `column` moved on, and only to values that `other` got too."""
        return self.moves(column) and set(self._twice[column]) <= set(self._twice.get(other, ()))

    def counted(self, column: str, value: Json, effect: Effect) -> bool:
        """Whether the backend chose `value` to tell this row from others."""
        if value not in self._once.get(column, ()) or clock.day(value) is not None:
            return False
        name = column.removeprefix(f"{effect.collection}.")
        is_key = effect.kind == "created" and [*(effect.key or {}).keys() - {PARENT}] == [name]
        once, twice = self._once[column], self._twice.get(column, [])
        if len(twice) > len(once):
            # A backend may number a second copy of a name that was asked for.
            asked = isinstance(value, str) and not value.isdigit() and self._sent.dictates(value)
            distinct = len(set(twice)) == len(twice)
            return distinct and not asked and (is_key or self._counts_up(column, twice))
        # The repeat was refused or never tried, so the one run has to show it.
        if not (form := _COUNTED.fullmatch(str(value))) or clock.seconds(value) is not None:
            return False
        holders = sum(each == value for each in effect.row.values())
        if self._sent.times_sent(effect, value) >= max(holders, 1):
            return False
        if is_key:
            return not form[3] and not (form[1] and _has_digits(self._sent, effect, form[2]))
        seeded = [row.get(name) for row in self._run.initial_rows(effect.collection)]
        before = [each for each in seeded if each is not None]
        unique = len(set(map(fingerprint, before + once))) == len(before + once)
        return effect.kind == "created" and unique and self._counts_up(column, before[-1:] + once)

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
        Counter(cell for e in run.effects for cell in _cells(e.collection, getattr(e, side) or {}))
        for side in ("after", "before")
    )
    found = defaultdict(list)
    for column, value in (after - before).elements():
        if value is not None:
            found[column].append(value)
    return found
