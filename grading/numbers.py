"""The numbers that a text states."""

from __future__ import annotations

import re

from lostreply.record.jsonio import Json

_NUMBER = re.compile(
    r"(?<![^\W_])(?<!\w[-.])(?P<minus>[-\u2212][$£€¥]?)?(?:"
    r"(?P<commas>[1-9]\d{0,2}(?:,\d{3}|,\d\d(?=(?:,\d\d){0,3},\d{3}))+(?:\.\d+)?)(?!,?\d)"
    r"|(?P<spaces>[1-9]\d{0,2}(?:[\xa0\u202f\u2009']\d{3})+(?:[.,]\d+)?)"
    r"|(?<!\d,)(?P<points>[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})|\d+,\d\d)(?!,\d)"
    r"|(?P<plain>(?:\d+(?:\.\d+)?|(?<!\.)\.\d+)(?:[eE][-+]?\d{1,3})?)"
    r")(?![^\W_]|[-.]\d)"
)
_TIME_OF_DAY = re.compile(r"(?<!\d)\d\d?(?::\d\d)+(?!\d)")
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_MOST_DIGITS = 400


def numbers_in(text: str) -> list[int | float]:
    """4,183 is one number and 1,2 two. No part of an id, a date or a time of day is one."""
    found = map(_value, _NUMBER.finditer(_TIME_OF_DAY.sub(" ", text)))
    return [number for number in found if number is not None]


def as_number(text: str) -> int | float | None:
    """The number that `text` is, apart from a currency's sign and a full stop."""
    whole = _NUMBER.fullmatch(text.strip().removesuffix(".").strip("$£€¥ "))
    return _value(whole) if whole else None


def stored_number(value: Json) -> int | float | None:
    """A number, or one that a database keeps as text so as not to lose its digits."""
    if isinstance(value, str):
        return as_number(value) if _DECIMAL.fullmatch(value) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _value(match: re.Match[str]) -> int | float | None:
    if match["points"]:
        digits = match["points"].replace(".", "").replace(",", ".")
    elif match["spaces"]:
        digits = re.sub(r"[^\d.]", "", match["spaces"].replace(",", "."))
    else:
        digits = (match["commas"] or match["plain"]).replace(",", "")
    if len(digits) > _MOST_DIGITS:
        return None
    number = int(digits) if digits.isdigit() else float(digits)
    return -number if match["minus"] else number
