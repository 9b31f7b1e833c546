"""Where a check would have to see what the record holds only as a hash.

A hash shows whether two values are equal, and no more. A check that asks for more has no result.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lostreply.record.calls import matches
from lostreply.record.jsonio import Json, dumps
from lostreply.record.redaction import STAND_IN, holds_stand_in
from lostreply.scenario.expressions import found_in
from lostreply.scenario.model import Check

_NEEDS_CONTEXT = re.compile(r"[$^]|\(\?<?[=!]|\\[AbBZ]")
_BLIND_TO_CONTENT = ("count", "distinct", "not_null", "to_array")
_COLUMN = r'(?:\w+\.)?"?(\w+)"?'
_SQL_LOOKS_INSIDE = (
    rf"{_COLUMN}\s*(?:<(?!>)|>|[-+*/%|]|(?:not\s+)?(?:like|glob|between)\b)",
    rf"{_COLUMN}\s*(?:[=!<]?[=>]|\bis(?:\s+not)?|(?:not\s+)?\bin\s*\()\s*[-'\d]",
    rf"(?:['\d]\s*[=!<]?[=>]|<=?|(?<!<)>=?|[-+*/%|]|\blike|\border\s+by)\s*{_COLUMN}",
    rf"\b(?!{'|'.join(_BLIND_TO_CONTENT)})\w+\(\s*{_COLUMN}\s*[,)]",
)


class HiddenError(Exception):
    """The check turns on a masked value."""


def field_looked_into(check: Check, redact: Sequence[str]) -> str | None:
    """A redacted field that one of the check's expressions filters or calculates with."""
    globs = [each.casefold() for each in redact]
    names = _looked_into(check) if globs else ()
    return next((name for name in names if matches(name.casefold(), globs)), None)


def _looked_into(check: Check) -> Iterator[str]:
    import jmespath

    lookups = [{"select": check.select, "sql": check.sql}]
    lookups += [each for each in check.tests.values() if isinstance(each, dict) and len(each) < 3]
    if second := check.tests.get("equals_select"):
        lookups.append({"sql" if check.sql else "select": second})
    for lookup in lookups:
        if isinstance(query := lookup.get("sql"), str):
            query = re.sub(r"'[^']*'", "''", query)
            for pattern in _SQL_LOOKS_INSIDE:
                yield from re.findall(pattern, query, re.IGNORECASE)
        elif isinstance(select := lookup.get("select"), str):
            yield from _operands(jmespath.compile(select).parsed)


def _operands(node: Any) -> Iterator[str]:
    """The fields that a JMESPath expression compares with a constant, orders or passes on."""
    children = [each for each in node["children"] if isinstance(each, dict)]
    if node["type"] == "comparator":
        constant = any(e["type"] == "literal" and e["value"] is not None for e in children)
        if constant or node["value"] not in ("eq", "ne"):
            yield from filter(None, map(_last_field, children))
    elif node["type"] == "function_expression" and node["value"] not in _BLIND_TO_CONTENT:
        counted = node["value"] == "length" and children[0]["type"].endswith("projection")
        yield from () if counted else filter(None, map(_last_field, children))
    for child in children:
        yield from _operands(child)


def _last_field(node: Any) -> str | None:
    if node["type"] == "field":
        return str(node["value"])
    if node["type"].endswith("projection"):
        return _last_field(node["children"][1])
    leads_on = node["type"] in ("subexpression", "pipe", "expref", "flatten")
    return _last_field(node["children"][-1]) if leads_on else None


def decides(test: str, value: Json, operand: Json, *, held: bool, fields: bool) -> bool:
    """Whether the test comes out as it would in the clear.

    `held` says that the value was found equal to the operand, or to contain it. A secret is masked
    in the scenario too, but redacted `fields` are not masked in a check's operand.
    """
    if not holds_stand_in(value):
        return True
    if test in ("at_least", "at_most"):
        return False
    if holds_stand_in(operand):
        return True
    if test == "matches":
        parts = re.split(STAND_IN, value if isinstance(value, str) else dumps(value).decode())
        in_the_clear = any(found_in(operand, part) for part in parts[::2])
        return in_the_clear and not _NEEDS_CONTEXT.search(operand)
    inside = test in ("contains", "not_contains")
    if inside and isinstance(value, str):
        wanted = operand if isinstance(operand, list) else [operand]
        return held and all(str(each) in re.sub(STAND_IN, "\0", value) for each in wanted)
    if held or not fields:
        return True
    candidates = value if inside and isinstance(value, list) else [value]
    return not any(_may_hold(each, operand) for each in candidates)


def _may_hold(value: Json, wanted: Json) -> bool:
    """Whether they differ in nothing that can be seen."""
    if isinstance(value, str) and holds_stand_in(value):
        return wanted is not None
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(key in value and _may_hold(value[key], item) for key, item in wanted.items())
    if isinstance(value, list) and isinstance(wanted, list):
        fits = (any(_may_hold(each, item) for each in value) for item in wanted)
        return len(value) == len(wanted) and all(fits)
    return bool(value == wanted)
