"""A fault's fields, seen as the keys of a rule. Parsing, help and docs all start here."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, TypeVar, get_type_hints

from lostreply.faults import callers, values
from lostreply.faults.base import Fault
from lostreply.faults.values import Kind
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.registry import spelling

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    kind: Kind
    help: str
    default: Any = None
    required: bool = False
    attribute: str = ""


def setting(default: T, help: str, *, key: str | None = None) -> T:
    """A field with help text. `key` is its name in a rule, where Python forbids that name."""
    return field(default_factory=lambda: default, metadata={"help": help, "key": key})


def _times(value: Json) -> int | None:
    if spelling(str(value)) == "always":
        return None
    count: int = values.COUNT.read(value)
    return count


def _probability(value: Json) -> float:
    percent = isinstance(value, str) and value.strip().endswith("%")
    chance = float(value.strip()[:-1]) / 100 if percent else float(values.NUMBER.read(value))
    if not 0 <= chance <= 1:
        raise ValueError
    return chance


_TIMES = Kind(
    "a whole number, 1 or more, or `always`",
    _times,
    {"anyOf": [values.COUNT.schema, {"const": "always"}]},
    ("always",),
)
PROBABILITY = Kind(
    "a number from 0 to 1, or a percentage",
    _probability,
    {"type": ["number", "string"], "minimum": 0, "maximum": 1},
)

TRIGGERS = (
    Setting(
        "tool", values.NAMES, "Globs for the tools to match. By default, what the fault suits."
    ),
    Setting("backend", values.TEXT, "Match only the calls to this one of several `backends`."),
    Setting("where", values.TEXT, "Match only if this JMESPath is true of the arguments."),
    Setting(
        "header",
        callers.HEADERS,
        "Match only HTTP requests with this header: `NAME`, `NAME:VALUE`, or several as an object.",
    ),
    Setting("client", values.NAMES, "Match only clients whose name fits these globs."),
    Setting("after", values.NAMES, "Match only once a tool that fits these globs has succeeded."),
    Setting("nth", values.COUNT, "Become due at this matching call. By default 1, or `every`."),
    Setting(
        "times",
        _TIMES,
        "How often to fire. By default once, but `always` with `every`, `probability`, `for` "
        "or a lasting fault.",
    ),
    Setting("every", values.COUNT, "Become due again at this interval, in matching calls."),
    Setting("probability", PROBABILITY, "The chance of becoming due at a matching call."),
    Setting(
        "at_least",
        values.COUNT,
        "Fire this many times for certain, and only then go by `probability`.",
    ),
    Setting("for", values.DURATION, "Stop this long after the first firing."),
)
"""The keys that say when. Every rule may have them."""

OF_THE_CALLER = ("header", "client")
"""Plug-ins are older than these keys, so a fault's own setting of the same name wins."""

RULE_SCHEMA: JsonObject = {
    "description": "A rule, a preset, or text as for --fault. Other keys are the fault's settings.",
    "type": ["object", "string"],
    "properties": {
        "fault": {"type": "string", "description": "See: lostreply list faults"},
        "preset": {"type": "string", "description": "See: lostreply list presets"},
        **{each.key: each.kind.schema | {"description": each.help} for each in TRIGGERS},
    },
    "if": {"type": "object"},
    "then": {"oneOf": [{"required": ["fault"]}, {"required": ["preset"]}]},
}


@cache
def settings_of(fault: type[Fault]) -> tuple[Setting, ...]:
    """The keys that say what: one for each of the fault's fields."""
    hints = get_type_hints(fault, include_extras=True)
    found = []
    for each in fields(fault):
        key = spelling(each.metadata.get("key") or each.name)
        where = f"{fault.__module__}.{fault.__qualname__}.{each.name}"
        if key in RULE_SCHEMA["properties"] and key not in OF_THE_CALLER:
            raise InputError(f"`{key}` is a key of every rule. Rename the setting.", where)
        try:
            kind = values.kind_of(hints[each.name])
        except KeyError:
            raise InputError(
                "a rule cannot give a value of this type. Use bool, int, float, str, a Literal, "
                "tuple[str, ...], list, dict, Any, Count or Duration.",
                where,
            ) from None
        default = each.default if each.default_factory is MISSING else each.default_factory()
        required = default is MISSING
        help = each.metadata.get("help", "")
        found.append(Setting(key, kind, help, None if required else default, required, each.name))
    return tuple(found)
