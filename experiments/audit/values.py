"""Other values for an argument, which the tool's schema allows and the backend may well accept."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice

from lostreply.grading import clock
from lostreply.grading.state import collections
from lostreply.grading.texts import reworded
from lostreply.grading.values import same
from lostreply.record.jsonio import Json, JsonObject, canonical
from lostreply.record.redaction import PREFIX
from lostreply.scenario.free import Place

_HOUR = re.compile(r"(?<![\d:+-])\d\d?(?=:[0-5]\d)")


def places(value: Json, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    """Each scalar in `value`."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*place, step))
    else:
        yield place, value


def at(value: Json, place: Place) -> Json:
    for step in place:
        value = value[step]
    return value


def put(value: Json, place: Place, new: Json) -> Json:
    """A copy of `value` with `new` at `place`."""
    if not place:
        return new
    copy = value.copy()
    copy[place[0]] = put(value[place[0]], place[1:], new)
    return copy


def place_text(place: Place) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in place).removeprefix(".")


class SimilarValues:
    """An index from a value in the state to those that the seed has in the same column."""

    def __init__(self, seed: Json = None, final: Json = None) -> None:
        self._rows = collections(seed)
        self._occurrences: defaultdict[Hashable, list[tuple[str, str, JsonObject]]] = defaultdict(
            list
        )
        for state in (seed, final):
            for name, rows in collections(state).items():
                for row in rows:
                    for column, value in row.items():
                        if isinstance(value, str) or (column == "id" and isinstance(value, int)):
                            self._occurrences[value].append((name, column, row))

    def of(self, value: Json, *, ids_only: bool) -> list[Json]:
        occurrences = self._occurrences.get(value, [])
        occurrences = [occurrence for occurrence in occurrences if occurrence[1] == "id"] or (
            [] if ids_only else occurrences
        )
        if not occurrences:
            return []
        name, column, own = occurrences[0]

        def unlikeness(row: JsonObject) -> int:
            return sum(row.get(field) != held for field, held in own.items())

        # The row most like the real one is the likeliest to meet the tool's preconditions.
        found = (row.get(column) for row in sorted(self._rows.get(name, ()), key=unlikeness))
        return [each for each in found if type(each) is type(value) and _is_plain(each)]


def alternatives(
    arguments: JsonObject, place: Place, schema: JsonObject, neighbours: SimilarValues
) -> Iterator[Json]:
    """Other values for `place`, the best first. Invalid ones come only if there is no other."""
    value = at(arguments, place)
    seen, invalid = {canonical(value)}, []
    before = _errors(schema, arguments)
    for each in _guesses(value, place, _choices(schema, place, schema), neighbours):
        if canonical(each) not in seen:
            seen.add(canonical(each))
            if _errors(schema, put(arguments, place, each)) <= before:
                yield each
            else:
                invalid.append(each)
    if len(invalid) == len(seen) - 1:
        yield from invalid[:1]


def _guesses(value: Json, place: Place, choices: list[Json], near: SimilarValues) -> Iterator[Json]:
    yield from choices
    if is_a_time(value):
        yield from next(other_times(value), ())
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        if re.search(r"(^|_)ids?\b|[a-z]Ids?\b", place_text(place).rpartition(".")[2]):
            yield from near.of(value, ids_only=True)
        yield from (value + 1, value - 1, value * 2, value / 2)
    elif isinstance(value, str):
        if ids := near.of(value, ids_only=True):
            yield from ids
        yield reworded(value)
        if not ids:
            yield from near.of(value, ids_only=False)
    else:
        yield from ("other", 1, True)


def other_times(value: Json) -> Iterator[list[Json]]:
    """For each date and each time of day in `value`, the value with it moved on, and moved back."""
    if not isinstance(value, str):
        if moment := clock.seconds(value):
            day = 86400 * round(value / moment)
            yield [value + day, value - day]
        return
    for shape, move in ((clock.DATE, _days_on), (_HOUR, _hours_on)):
        for found in shape.finditer(value):
            moved = filter(None, (move(found[0], by) for by in (1, -1)))
            if others := [value[: found.start()] + each + value[found.end() :] for each in moved]:
                yield others


def is_a_time(value: Json) -> bool:
    return clock.seconds(value) is not None or clock.day(value) is not None


def _days_on(day: str, by: int) -> str | None:
    with suppress(ValueError, OverflowError):
        return (date.fromisoformat(day) + timedelta(by)).isoformat()
    return None


def _hours_on(hour: str, by: int) -> str | None:
    return f"{int(hour) + by:0{len(hour)}}" if 0 <= int(hour) + by < 24 else None


def lists(value: Json, place: Place = ()) -> Iterator[tuple[Place, int]]:
    """Each list whose order could be another, and the first item that is unlike its first."""
    if isinstance(value, list):
        unlike = (index for index, item in enumerate(value) if not same(item, value[0]))
        yield from ((place, index) for index in islice(unlike, 1))
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from lists(item, (*place, step))


def _is_plain(value: Json) -> bool:
    return not isinstance(value, str) or not ("${" in value or PREFIX in value)


def _choices(schema: Json, place: Place, root: JsonObject, depth: int = 0) -> list[Json]:
    """The values that the schema lists for `place`."""
    if not isinstance(schema, dict) or depth > 32:
        return []
    same_place = [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key) or ()]
    if str(schema.get("$ref")).startswith("#/"):
        with suppress(LookupError, TypeError):
            same_place.append(at(root, tuple(schema["$ref"].split("/")[1:])))
    found = [each for part in same_place for each in _choices(part, place, root, depth + 1)]
    if not place:
        listed = [*(schema.get("enum") or ()), schema.get("const"), *found]
        return [each for each in listed if each is not None]
    inner = schema.get("items") if isinstance(place[0], int) else schema.get("properties")
    if isinstance(inner, dict) and isinstance(place[0], str):
        inner = inner.get(place[0])
    return found + _choices(inner, place[1:], root, depth + 1)


def _errors(schema: JsonObject, arguments: JsonObject) -> int:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:
        # An empty registry, or a `$ref` in a server's schema would be fetched.
        validator = Draft202012Validator(schema, registry=Registry())
        return sum(1 for _ in validator.iter_errors(arguments))
    except Exception:  # A schema that cannot be used rules nothing out.
        return 0
