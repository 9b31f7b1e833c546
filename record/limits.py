"""How large the things that users write may be. docs/reference/limits.md has the same table.

They apply where input is read, and never to a stored run, which must open whatever it holds.
"""

from __future__ import annotations

from collections.abc import Sequence, Sized

from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json

GLOB = 1_000
GLOBS = 1_000
NAME = 4_096
RUN_NAME = 255
EXPRESSION = 10_000
EXPRESSION_COPIES = 10_000
REGEX_SECONDS = 2
SPEC = 100_000
RULES = 1_000
RULES_IN_REQUEST = 100
SELECTORS = 100_000
DEPTH = 64
SCENARIO_BYTES = 10_000_000
ALIASED_VALUES = 100_000
REQUEST_BYTES = 4 * 2**20


def check_length(what: str, text: str, most: int, where: str | None = None) -> None:
    if len(text) > most:
        said = f"{what} has {len(text):,} characters, and the limit is {most:,}. Shorten it."
        raise InputError(said, where)


def check_count(what: str, items: Sized, most: int, where: str | None = None) -> None:
    if len(items) > most:
        said = f"there are {len(items):,} {what}, and the limit is {most:,}. Use fewer."
        raise InputError(said, where)


def check_globs(globs: Sequence[str], where: str | None = None) -> None:
    check_count("names or globs", globs, GLOBS, where)
    for glob in globs:
        check_length("a name or a glob", glob, GLOB, where)


def check_depth(what: str, value: Json, where: str | None = None) -> None:
    level = [value]
    for _ in range(DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [
            part for each in nested for part in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise InputError(f"{what} is nested more than {DEPTH} deep. Flatten it.", where)
