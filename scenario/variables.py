"""`${VAR}`, `${VAR:-default}` and `${steps.NAME.PATH}` in a scenario's strings.

`$${` stands for a literal `${`. A value that is put in is never scanned for variables again.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from lostreply.record.errors import InputError, nearest, unknown
from lostreply.record.jsonio import Json
from lostreply.record.redaction import map_strings

# An escape before `steps.` is kept for `resolve_steps`, which runs later on the same text.
_VARIABLE = re.compile(
    r"\$\$\{(?!steps\.)"
    r"|\$\{(?!CANARY\})(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:\$\{[^{}]*\}|[^}])*+))?\}",
    re.ASCII,
)
_STEP = re.compile(r"\$\$\{(?=steps\.)|\$\{steps\.(?P<name>[^.\[}]+)\.?(?P<path>[^}]*)\}")

OF_THE_RUN = {"RUN_DIR": ".", "RUN_ID": "r000000000"}
"""The variables that each run sets, with stand-ins for where there is no run."""


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """`value` with variables filled in. It may be JSON, a tuple, or a part of the model."""

    def filled(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if name is None:
            return "${"
        if default is not None and not variables.get(name):
            return _VARIABLE.sub(filled, default)
        if name not in variables:
            guess = nearest(name, [*variables, *OF_THE_RUN]) if name not in OF_THE_RUN else None
            hint = f" Did you mean {guess}?" if guess else ""
            raise InputError(
                f"the variable {name} is not set.{hint} Set it in the environment, give it a "
                f"default as in ${{{name}:-value}}, or write $${{{name}}} for that very text."
            )
        return variables[name]

    return _mapped(value, lambda text: _VARIABLE.sub(filled, text))


def put_in(value: Json, variables: Mapping[str, str]) -> Json:
    """`value` with just these variables filled in, also in keys. Other text stays as it is."""

    def filled(text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], match[0]), text)

    return map_strings(value, filled)


def referenced(value: Any, *, in_defaults: bool = True) -> set[str]:
    """The names of the variables that `value` uses."""
    names = set()
    for match in _matches(_VARIABLE, value):
        names.add(match["name"])
        if in_defaults and match["default"]:
            names |= referenced(match["default"])
    return names


def step_references(value: Any) -> list[tuple[str, str]]:
    """The step's name and the JMESPath of each `${steps.NAME.PATH}` in `value`."""
    return [(match["name"], _expression(match["path"])) for match in _matches(_STEP, value)]


def resolve_steps(value: Any, results: Mapping[str, Json]) -> Any:
    """`value` with earlier steps' data filled in. A reference that stands alone keeps its type."""

    def found(match: re.Match[str]) -> Json:
        if match["name"] is None:
            return "${"
        if match["name"] not in results:
            raise unknown("step", match["name"], results, match[0])
        return _selected(results[match["name"]], _expression(match["path"]), match[0])

    def as_text(match: re.Match[str]) -> str:
        data = found(match)
        return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)

    def resolved(text: str) -> Json:
        whole = _STEP.fullmatch(text)
        return found(whole) if whole else _STEP.sub(as_text, text)

    return _mapped(value, resolved)


def _expression(path: str) -> str:
    """A path as JMESPath, where `items.0.id` also means `items[0].id`."""
    if re.fullmatch(r"[\w.]+", path):
        return re.sub(r"(?:^|\.)(\d+)(?=\.|$)", r"[\1]", path)
    return path or "@"


def _selected(data: Json, expression: str, where: str) -> Json:
    import jmespath
    from jmespath.exceptions import JMESPathError

    try:
        value = jmespath.search(expression, data)
    except JMESPathError as error:
        raise InputError(f"the path is not valid JMESPath: {error}", where) from None
    if value is None:
        has = f" It has: {', '.join(data)}." if isinstance(data, dict) and data else ""
        raise InputError(f"that step's result has nothing at {expression!r}.{has}", where)
    return value


def _matches(pattern: re.Pattern[str], value: Any) -> list[re.Match[str]]:
    matches: list[re.Match[str]] = []

    def note(text: str) -> str:
        matches.extend(match for match in pattern.finditer(text) if match["name"])
        return text

    _mapped(value, note)
    return matches


def _mapped(value: Any, change: Callable[[str], Json]) -> Any:
    if isinstance(value, str):
        return change(value) if "${" in value else value
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    if isinstance(value, tuple):
        return tuple(_mapped(item, change) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: _mapped(getattr(value, field.name), change) for field in fields(value)}
        return replace(value, **parts)
    return value
