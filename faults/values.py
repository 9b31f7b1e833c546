"""The kinds of value that a rule can hold, read as forgivingly as people type them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from lostreply.record.errors import InputError, nearest
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.registry import spelling

Duration = Annotated[float, "duration"]
"""Seconds. A rule may give `5`, `5s`, `500ms`, `2m` or `1h`."""

_UNITS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
}
_AMOUNT = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*")
_LONGEST = 10**9
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class RuleError(InputError):
    """A rule that cannot be used. `key` names the key at fault, if one is."""

    def __init__(self, message: str, key: str | None = None, where: str | None = None) -> None:
        super().__init__(message, where)
        self.args = (message, key, where)
        self.key = key


@dataclass(frozen=True, slots=True)
class Kind:
    label: str
    """Completes "must be ..."."""
    read: Callable[[Json], Any]
    """Raises ValueError or TypeError on a value of another kind."""
    schema: JsonObject
    choices: tuple[str, ...] = ()
    secret: bool = False
    """Whether a value may hold a credential, and so is never quoted."""

    def value(self, key: str, given: Json) -> Any:
        try:
            return self.read(given)
        except (ValueError, TypeError, OverflowError):
            guess = nearest(given, self.choices) if isinstance(given, str) else None
            hint = f" Did you mean {guess!r}?" if guess else ""
            if self.secret:
                raise RuleError(f"`{key}` must be {self.label}.", key) from None
            shown = "empty" if given is None else f"{given!r:.80}"
            raise RuleError(f"`{key}` must be {self.label}, not {shown}.{hint}", key) from None


def _number(value: Json) -> float:
    if isinstance(value, bool) or not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _whole(value: Json) -> int:
    if not (number := _number(value)).is_integer():
        raise ValueError
    return value if isinstance(value, int) else int(number)


def _count(value: Json) -> int:
    if (count := _whole(value)) < 1:
        raise ValueError
    return count


def _seconds(value: Json) -> float:
    if isinstance(value, str):
        text = value.casefold()
        parts = _AMOUNT.findall(text)
        if not parts or _AMOUNT.sub("", text) or any(unit not in _UNITS for _, unit in parts):
            raise ValueError
        if len(parts) > 1 and not all(unit for _, unit in parts):
            raise ValueError
        value = round(sum(float(amount) * _UNITS[unit] for amount, unit in parts), 9)
    if not 0 <= (seconds := _number(value)) <= _LONGEST:
        raise ValueError
    return seconds


def _flag(value: Json) -> bool:
    word = str(value).strip().casefold()
    if word not in _TRUTH:
        raise ValueError
    return _TRUTH[word]


def _text(value: Json) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError
    return str(value)


def _names(value: Json) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else _text(value).split("|")
    names = tuple(_text(item).strip() for item in items)
    if not names or not all(names):
        raise ValueError
    return names


def _only(kind: type) -> Callable[[Json], Json]:
    def read(value: Json) -> Json:
        if not isinstance(value, kind):
            raise TypeError
        return value

    return read


_STRING: JsonObject = {"type": "string"}
FLAG = Kind("true or false", _flag, {"type": "boolean"})
WHOLE = Kind("a whole number", _whole, {"type": "integer"})
COUNT = Kind("a whole number, 1 or more", _count, {"type": "integer", "minimum": 1})
NUMBER = Kind("a number", _number, {"type": "number"})
DURATION = Kind("a duration such as 5s or 500ms", _seconds, {"type": ["number", "string"]})
TEXT = Kind("text", _text, _STRING)
NAMES = Kind("a name or a list of names", _names, {"type": ["string", "array"], "items": _STRING})
OBJECT = Kind("an object", _only(dict), {"type": "object"})
LIST = Kind("a list", _only(list), {"type": "array"})
ANY = Kind("any JSON", lambda value: value, {})

Count = Annotated[int, "count"]
"""A whole number, 1 or more."""

_KINDS: dict[object, Kind] = {
    bool: FLAG,
    int: WHOLE,
    Count: COUNT,
    float: NUMBER,
    Duration: DURATION,
    str: TEXT,
    tuple[str, ...]: NAMES,
    dict: OBJECT,
    list: LIST,
    Any: ANY,
}


def choice(*choices: Json) -> Kind:
    spelt = {spelling(str(each)): each for each in choices}

    def read(value: Json) -> Json:
        if spelling(str(value)) not in spelt:
            raise ValueError
        return spelt[spelling(str(value))]

    names = tuple(map(str, choices))
    return Kind(f"one of {', '.join(names)}", read, {"enum": list(choices)}, names)


def either(*kinds: Kind) -> Kind:
    def read(value: Json) -> Json:
        for kind in kinds[:-1]:
            try:
                return kind.read(value)
            except (ValueError, TypeError):
                continue
        return kinds[-1].read(value)

    label = " or ".join(kind.label for kind in kinds)
    choices = tuple(name for kind in kinds for name in kind.choices)
    return Kind(label, read, {"anyOf": [kind.schema for kind in kinds]}, choices)


def kind_of(annotation: object) -> Kind:
    """The kind that a field's annotation stands for, or KeyError."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return choice(*arguments)
    if origin in (Union, UnionType):
        kinds = [kind_of(each) for each in arguments if each is not NoneType]
        return kinds[0] if len(kinds) == 1 else either(*kinds)
    return _KINDS.get(annotation) or _KINDS[origin]


def written(value: Json) -> Json:
    """A setting's value as a canonical rule holds it."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, tuple):
        return value[0] if len(value) == 1 and "|" not in value[0] else list(value)
    return value
