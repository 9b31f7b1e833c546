"""What it means for two JSON values to be the same, and for one to fit a pattern."""

from __future__ import annotations

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice, repeat
from typing import TypeVar

from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, leaves

A = TypeVar("A")
B = TypeVar("B")

_DEEP = 32
_LONG_TEXT = 2000
_LONG_LIST = 100
_RELATIVE_TOLERANCE = 1e-14
_ABSOLUTE_TOLERANCE = 1e-9
_LONG_NUMBER = re.compile(r"-?(?=.{17})\d+\.\d+")
"""A decimal that a probe gives as text, as a float would round it."""

WORD = re.compile(r"\w+")

ANY = {"$any": True}
"""In a pattern: any value."""
CHANGED = {"$changed": True}
"""Under `set`: any value but the one that was there."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Test:
    """What a pattern such as `$created` comes to in one run."""

    passes: Callable[[Json], bool]
    among: Collection[Json] | None = None
    """Where it is known, the plain values of which one that passes must be one."""
    words: Collection[str] = ()
    """Each `WORD` that a text must have to pass."""


class InOrder(list[Json]):
    """A list that the scenario names under `ordered`."""


class AnyOrder(list[Json]):
    """A list that the scenario names under `unordered`."""


def is_rows(value: Json) -> bool:
    return isinstance(value, list) and all(map(isinstance, value, repeat(dict)))


def has_no_order(*sides: Json) -> bool:
    """A list of objects has none and any other list has one, unless a side is marked otherwise."""
    if any(isinstance(each, InOrder | AnyOrder) for each in sides):
        return any(isinstance(each, AnyOrder) for each in sides)
    return is_rows(sides[0])


def fingerprint(value: Json, depth: int = 0) -> Hashable:
    """Equal for identical values: 1.0 is 1, true is not, and a list of objects has no order."""
    if isinstance(value, dict | list) and depth > _DEEP:
        return "deep", canonical(value)
    if isinstance(value, dict):
        return "object", frozenset((k, fingerprint(item, depth + 1)) for k, item in value.items())
    if isinstance(value, list):
        items = tuple(fingerprint(item, depth + 1) for item in value)
        if value and has_no_order(value):
            return "rows", frozenset(Counter(items).items())
        return "list", items
    if isinstance(value, bool):
        return "bool", value
    return ("nan",) if value != value else value


def same(one: Json, other: Json) -> bool:
    """Whether they are identical, but for the rounding errors of floats."""
    if one is other or fingerprint(one) == fingerprint(other):
        return True
    return has_floats([one, other]) and _close(one, other)


def has_floats(value: Json) -> bool:
    return any(isinstance(leaf, float) for leaf in leaves(value))


def _close(one: Json, other: Json) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_close(one[key], other[key]) for key in one)
    if not isinstance(one, list) or not isinstance(other, list):
        return _equal(one, other)
    if len(one) != len(other):
        return False
    return all(map(_close, one, other)) or (
        has_no_order(one, other) and len(assign(one, other, _close)) == len(one)
    )


def _equal(one: Json, other: Json) -> bool:
    if one == other:
        return isinstance(one, bool) == isinstance(other, bool)
    # Whole numbers are exact, and may be too large for a float.
    if not all(type(each) in (int, float) and abs(each) < 2**53 for each in (one, other)):
        return False
    return bool(one % 1 or other % 1) and math.isclose(
        one, other, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE
    )


def tolerance(number: float) -> float:
    """No number that is further than this from `number` counts as equal to it."""
    if not abs(number) < 2**53:
        return 0
    return 2 * max(_ABSOLUTE_TOLERANCE, abs(number) * _RELATIVE_TOLERANCE)


def as_number(value: Json) -> float | None:
    if isinstance(value, str):
        return float(value) if _LONG_NUMBER.fullmatch(value) else None
    return value if isinstance(value, int | float) else None


def holds(value: Json, pattern: Json) -> bool:
    """Whether `value` fits `pattern`. Fields that it does not name are free, at any depth."""
    if isinstance(pattern, Test):
        return pattern.passes(value)
    if isinstance(pattern, dict):
        if pattern in (ANY, CHANGED):
            return True
        return isinstance(value, dict) and all(
            holds(value.get(name), item) for name, item in pattern.items()
        )
    if isinstance(pattern, list):
        if not isinstance(value, list) or len(value) != len(pattern):
            return False
        if has_no_order(value, pattern):
            return len(assign(pattern, value, lambda want, row: holds(row, want))) == len(value)
        return all(map(holds, value, pattern))
    if isinstance(pattern, float) and isinstance(value, str) and _LONG_NUMBER.fullmatch(value):
        value = float(value)
    return _equal(value, pattern)


def misfits(value: Json, pattern: Json, place: str = "") -> Iterator[str]:
    """The innermost places at which `value` does not fit `pattern`, such as `legs[1].to`."""
    if holds(value, pattern):
        return
    if isinstance(value, dict) and isinstance(pattern, dict):
        for name, item in pattern.items():
            yield from misfits(value.get(name), item, f"{place}.{name}" if place else name)
    elif isinstance(value, list) and isinstance(pattern, list) and len(value) == len(pattern):
        unordered = has_no_order(value, pattern)
        met = assign(pattern, value, lambda want, row: holds(row, want)) if unordered else {}
        wanted = (want for at, want in enumerate(pattern) if at not in met)
        spare = (at for at in range(len(value)) if at not in met.values())
        for at, want in zip(spare, wanted, strict=True):
            yield from misfits(value[at], want, f"{place}[{at}]")
    else:
        yield place


def assign(wanted: Sequence[A], found: Sequence[B], fits: Callable[[A, B], bool]) -> dict[int, int]:
    """As many pairs as can be made, from an index of `wanted` to one of `found`."""
    return paired([[j for j, item in enumerate(found) if fits(want, item)] for want in wanted])


def paired(options: Sequence[Sequence[int]]) -> dict[int, int]:
    """As many pairs as can be made, from an index of `options` to one of the numbers there.

    Taking the first fit would let a loose pattern use up the only row that suits a strict one.
    A list that stands in `options` many times is gone through once.
    """
    pairs: dict[int, int] = {}
    holder: dict[int, int] = {}
    unheld = {id(each): filterfalse(holder.__contains__, each) for each in options}
    hopeless: set[int] = set()
    for start in range(len(options)):
        reached_from: dict[int, int] = {}
        searched: set[int] = set()
        queue, free = deque([start]), None
        while queue and free is None:
            i = queue.popleft()
            if (which := id(options[i])) in searched or which in hopeless:
                continue
            searched.add(which)
            if (free := next(unheld[which], None)) is not None:
                reached_from[free] = i
                break
            for j in options[i]:
                if j not in reached_from:
                    reached_from[j] = i
                    queue.append(holder[j])
        if free is None:
            hopeless |= searched
        while free is not None:
            i = reached_from[free]
            released = pairs.get(i)
            pairs[i], holder[free] = free, i
            free = released
    return pairs


def scalars(value: Json) -> set[Hashable]:
    """The strings and numbers in `value`, which is what ties a call to a row."""
    return {leaf for leaf in leaves(value) if leaf not in (None, "") and not isinstance(leaf, bool)}


def cells(path: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Each scalar with its column: its dotted path, which passes through lists."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from cells(f"{path}.{name}", item)
    elif isinstance(value, list):
        for item in value:
            yield from cells(path, item)
    else:
        yield path, value


def mentions(text: str, word: Json) -> bool:
    """Whether `word` stands in `text` whole: B-10 does not mention B-1, nor 1.5 the number 1."""
    spelt = word if isinstance(word, str) else dumps(word).decode()
    pattern = rf"(?<![^\W_])(?<!\w[-.])(?:{re.escape(spelt)})(?![^\W_]|[-.]\d)"
    return bool(spelt) and spelt in text and re.search(pattern, text) is not None


def brief(value: Json, limit: int = 120) -> str:
    """`value` as JSON, short enough for a sentence."""
    text = dumps(value).decode()
    return text if len(text) <= limit else text[: limit - 3] + "..."


def brief_fields(row: JsonObject) -> str:
    """`row` as JSON. Long values are cut short, and no field is left out."""
    return "{" + ",".join(f"{brief(name)}:{brief(value)}" for name, value in row.items()) + "}"


def clipped(value: Json, depth: int = 0) -> Json:
    """`value`, small enough for a verdict. The record has the whole of it."""
    if isinstance(value, str) and len(value) > _LONG_TEXT:
        return value[:_LONG_TEXT] + "..."
    if isinstance(value, dict | list) and depth > _DEEP:
        return "..."
    if isinstance(value, dict):
        return {name: clipped(item, depth + 1) for name, item in islice(value.items(), _LONG_LIST)}
    if isinstance(value, list):
        return [clipped(item, depth + 1) for item in value[:_LONG_LIST]]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def listed(numbers: Iterable[int]) -> str:
    """'call 1', 'calls 1 and 2', 'calls 1, 2 and 5'."""
    *first, last = [str(number) for number in numbers]
    if len(first) > 8:
        return f"calls {', '.join(first[:8])} and {len(first) - 7} more"
    return f"calls {', '.join(first)} and {last}" if first else f"call {last}"
