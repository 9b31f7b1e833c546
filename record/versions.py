"""Versions of the stored formats, and the steps that bring an older file up to date."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject

Format = Literal["record", "verdict", "scenario", "campaign", "exploration", "store", "login"]

CURRENT: dict[Format, int] = {
    "record": 2,
    "verdict": 1,
    "scenario": 1,
    "campaign": 1,
    "exploration": 1,
    "store": 1,
    "login": 1,
}

UPGRADES: dict[tuple[Format, int], Callable[[JsonObject], JsonObject]] = {
    # Version 2 only adds events and patterns, which the first release would pass over and misgrade.
    ("record", 1): lambda event: event,
}
"""Each step turns a document (for a record, an event) of its version into the next version."""


def checked(kind: Format, version: Json, where: str | None) -> int:
    """`version`, if this release can read it."""
    if type(version) is not int or version < 1:
        raise InputError(f"not a lostreply {kind}: its version is {version!r}.", where)
    if version > CURRENT[kind]:
        raise InputError(
            f"this {kind} has format version {version}, and this lostreply reads up to version "
            f"{CURRENT[kind]}. Upgrade lostreply to open it.",
            where,
        )
    return version


def upgraded(kind: Format, document: JsonObject, version: Json, where: str | None) -> JsonObject:
    for step in range(checked(kind, version, where), CURRENT[kind]):
        document = UPGRADES[kind, step](document)
    return document
