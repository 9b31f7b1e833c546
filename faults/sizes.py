"""Refuses a rule that is past one of `record.limits`, before any work is spent on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from lostreply.faults import conditions
from lostreply.faults.settings import Setting
from lostreply.faults.values import DURATION, NAMES, TEXT, RuleError
from lostreply.record import limits
from lostreply.record.calls import matches
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject, leaves


def check_names(document: Mapping[str, Json]) -> None:
    """What can be said of a rule before its fault is known."""
    limits.check_count("keys in the rule", document, limits.GLOBS)
    limits.check_depth("the rule", document)
    for key, value in document.items():
        limits.check_length("a key of the rule", str(key), limits.GLOB)
        if str(key).strip().casefold() in ("fault", "preset", "backend"):
            limits.check_length(f"`{key}`", str(value), limits.GLOB)


def check_settings(entries: Mapping[str, tuple[str, Json]], settings: Iterable[Setting]) -> None:
    """`entries` has, by its usual spelling, each key as it was typed and its value."""
    for setting in (each for each in settings if each.key in entries):
        typed, value = entries[setting.key]
        try:
            if setting.kind is NAMES:
                names = value.split("|") if isinstance(value, str) else value
                limits.check_globs([*map(str, names)] if isinstance(names, list | tuple) else [])
            elif setting.kind is TEXT and setting.key == "where":
                conditions.check_size(str(value))
            elif setting.kind is DURATION and isinstance(value, str):
                limits.check_length("it", value, limits.GLOB)
        except InputError as error:
            raise RuleError(f"`{typed}`: {error.message}", typed) from None


def check_together(rules: Sequence[JsonObject], where: str | None = None) -> None:
    """Every call is tried against all of a run's rules."""
    limits.check_count("rules", rules, limits.RULES, where)
    globs = [*leaves([rule.get(key, []) for rule in rules for key in ("tool", "after")])]
    limits.check_count("globs in the rules", globs, limits.GLOBS, where)
    selectors = "".join([*globs, *(rule.get("where", "") for rule in rules)])
    limits.check_length(
        "the text of the rules' globs and `where`", selectors, limits.SELECTORS, where
    )
    for glob in globs:
        matches("", [glob])  # Compiled now, and not while a call waits.
