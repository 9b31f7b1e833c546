"""A scenario as plain JSON, and back. This is the form that a record embeds.

A document is a scenario file in canonical form: defaults left out, and no shorthands. Nothing is
checked here, and nothing outside the standard library is imported.
"""

from __future__ import annotations

from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Union, cast, get_args, get_origin, get_type_hints

from lostreply.record import versions
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.model import Check, Expect, Scenario

TESTS = (
    "equals",
    "not_equals",
    "contains",
    "not_contains",
    "matches",
    "at_least",
    "at_most",
    "equals_select",
)
"""The keys of a check that the model keeps in `Check.tests`."""


def to_document(scenario: Scenario) -> JsonObject:
    document: JsonObject = {"version": versions.CURRENT["scenario"]}
    for key, value in _set_fields(scenario, skip=("folder", "source")).items():
        if key == "backends" and list(value) == [""]:
            document["backend"] = value[""]
        else:
            document[key] = value
    return document


def from_document(
    document: JsonObject, *, folder: Path | None = None, source: str | None = None
) -> Scenario:
    document = versions.upgraded("scenario", document, document.get("version", 1), source)
    backends = {"": document["backend"]} if "backend" in document else document.get("backends", {})
    placed = {"backends": backends, "folder": folder or Path.cwd(), "source": source}
    return cast(Scenario, _typed(document | placed, Scenario))


def parse_expect(document: JsonObject) -> Expect:
    return cast(Expect, _typed(document, Expect))


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """An annotation's origin, its arguments and its fields. Of a union, the first member's."""
    if get_origin(kind) in (Union, UnionType):
        return _parts(get_args(kind)[0])
    return (
        get_origin(kind) or kind,
        get_args(kind),
        get_type_hints(kind) if is_dataclass(kind) else {},
    )


def _typed(value: Json, kind: Any) -> Any:
    """`value` in the dataclasses and tuples that the annotation `kind` calls for."""
    if kind is Any or not isinstance(value, dict | list):
        return value
    origin, arguments, kinds = _parts(kind)
    if isinstance(value, list):
        return tuple(_typed(item, arguments[0] if origin is tuple else Any) for item in value)
    if origin is dict and arguments[1] is not Any:
        return {key: _typed(item, arguments[1]) for key, item in value.items()}
    if origin is Check:
        value = value | {"tests": {key: item for key, item in value.items() if key in TESTS}}
    given = (key for key in value if key in kinds and value[key] is not None)
    return origin(**{key: _typed(value[key], kinds[key]) for key in given}) if kinds else value


def _set_fields(item: Any, skip: tuple[str, ...] = ()) -> JsonObject:
    document: JsonObject = {}
    for field in fields(item):
        if field.name in skip:
            continue
        value = getattr(item, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if isinstance(item, Check) and field.name == "tests":
            document.update(_plain(value))
        elif value != default:
            document[field.name] = _plain(value)
    return document


def _plain(value: Any) -> Json:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _set_fields(value) if is_dataclass(value) else value
