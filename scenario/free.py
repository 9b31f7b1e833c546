"""Which of a call's arguments an oracle step's `free` names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

from lostreply.record.jsonio import Json, JsonObject

Place = tuple[str | int, ...]
"""The way to a value inside a call's arguments."""


def steps_of(name: str) -> list[str]:
    """`legs[0].note` and `legs.0.note` are the same name, and so are `legs[].note`, `legs.note`."""
    return [step for step in re.sub(r"\[(\d*)\*?\]", r".\1", name).split(".") if step]


def is_free(place: Place, names: Iterable[str]) -> bool:
    """Whether one of `names` names this place, or something that holds it."""
    return any(place[:1] == (name,) or _leads(steps_of(name), place) for name in names)


def _leads(steps: list[str], place: Place) -> bool:
    if not steps or not place:
        return not steps
    if fnmatchcase(str(place[0]), steps[0]) and _leads(steps[1:], place[1:]):
        return True
    return isinstance(place[0], int) and _leads(steps, place[1:])


def free_values(
    value: Json, names: Iterable[str], place: Place = ()
) -> Iterator[tuple[Place, Json]]:
    """The outermost free values."""
    if place and is_free(place, names):
        yield place, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from free_values(item, names, (*place, step))


def without_free(arguments: JsonObject, names: Iterable[str | None]) -> JsonObject:
    return with_free(arguments, names, None)


def with_free(
    arguments: JsonObject, names: Iterable[str | None], change: Callable[[Json], Json] | None
) -> JsonObject:
    """The arguments with each free value changed, or with no `change`, left out."""
    given = [name for name in names if name]

    def edited(value: Json, place: Place) -> Json:
        if not isinstance(value, dict | list):
            return value
        kept = {}
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not is_free((*place, step), given):
                kept[step] = edited(item, (*place, step))
            elif change:
                kept[step] = change(item)
        return kept if isinstance(value, dict) else list(kept.values())

    return dict(edited(arguments, ())) if given else arguments


def argument_names(value: Json, prefix: str = "") -> Iterator[str]:
    """The names by which `free` can mean the arguments in `value`."""
    for name, item in value.items() if isinstance(value, dict) else ():
        yield prefix + name
        yield from argument_names(item, f"{prefix}{name}.")
    for item in value if isinstance(value, list) else ():
        yield from argument_names(item, prefix)


def is_offered(name: str, schema: Json) -> bool:
    """Whether a tool's input schema has such an argument, or says too little to rule it out."""

    def has(node: Json, steps: list[str], depth: int) -> bool:
        if not steps or not isinstance(node, dict) or depth > 32:
            return True
        if str(node.get("$ref")).startswith("#/"):
            target = schema
            for step in node["$ref"].split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            return has(target, steps, depth + 1)
        if options := [each for key in ("anyOf", "oneOf", "allOf") for each in node.get(key) or ()]:
            return any(has(each, steps, depth + 1) for each in options)
        if "items" in node:
            indexed = steps[0].isdigit() or steps[0] == "*"
            return has(node["items"], steps[indexed:], depth + 1)
        if isinstance(known := node.get("properties"), dict) and known:
            fitting = (item for key, item in known.items() if fnmatchcase(key, steps[0]))
            return ".".join(steps) in known or any(has(e, steps[1:], depth + 1) for e in fitting)
        return node.get("type") not in ("string", "number", "integer", "boolean", "null")

    return has(schema, steps_of(name), 0)
