"""JMESPath: the check that every expression gets when it is read, and a rule's `where`."""

from __future__ import annotations

import math

from lostreply.record import limits
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json, JsonObject

_REMEDY = "Text goes in single quotes and numbers in backticks: name == 'Ada' && size > `2`."
_CHAINED = ("pipe", "subexpression", "index_expression", "projection", "value_projection")


def check_size(expression: str) -> None:
    """`[@,@] | [@,@] | ...` is short, and its result doubles at every step."""
    from jmespath import compile, exceptions

    limits.check_length("the expression", expression, limits.EXPRESSION)
    try:
        copies = _copies(compile(expression).parsed)
    except RecursionError:
        raise InputError("the expression is nested too deeply. Simplify it.") from None
    except exceptions.JMESPathError:
        return  # `check` says what is wrong with it.
    if copies > limits.EXPRESSION_COPIES:
        most = f"{limits.EXPRESSION_COPIES:,}"
        raise InputError(f"the expression can copy its input over {most} times. Simplify it.")


def _copies(part: Json) -> int:
    """At most how many times over its result holds its input."""
    inner = [_copies(child) for child in part["children"] if isinstance(child, dict)] or [1]
    kind, name = part["type"], part.get("value")
    if kind.startswith("multi_select") or (kind, name) == ("function_expression", "merge"):
        return sum(inner)
    if kind in (*_CHAINED, "filter_projection"):
        return math.prod(inner)
    if kind == "function_expression":  # Text in text has each backslash doubled.
        return math.prod(inner) * (2 if name == "to_string" else 1)
    return max(inner)


def check(expression: str) -> None:
    """Refuse now what would otherwise silently never match, or crash after a paid run."""
    from jmespath import compile, exceptions, functions

    try:
        pending = [compile(expression).parsed]
    except RecursionError:
        raise InputError("the expression is nested too deeply. Simplify it.") from None
    except exceptions.JMESPathError as error:
        column = getattr(error, "lex_position", getattr(error, "lexer_position", 0)) + 1
        raise InputError(
            f"{expression!r:.200} is not a valid JMESPath expression, at character {column}. "
            + _REMEDY
        ) from None
    known = vars(functions.Functions)["FUNCTION_TABLE"]
    while pending:
        part = pending.pop()
        pending.extend(child for child in part["children"] if isinstance(child, dict))
        if part["type"] != "function_expression":
            continue
        name, given = part["value"], len(part["children"])
        if name not in known:
            raise unknown("JMESPath function", name, known)
        wanted = known[name]["signature"]
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise InputError(f"{name}() is given {given} arguments. Give it {len(wanted)}.")


def holds(expression: str, arguments: JsonObject) -> bool:
    import jmespath

    try:
        value = jmespath.search(expression, arguments)
    except (ValueError, TypeError, RecursionError):
        # The agent chooses the arguments, so any of them may be missing or of another type.
        return False
    # JMESPath counts 0 as true.
    return bool(value) or (value == 0 and value is not False)
