"""The values of `stop_when`, read the same way from a file and from `--stop-when`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from lostreply.faults import values
from lostreply.faults.settings import PROBABILITY
from lostreply.faults.values import Kind
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json
from lostreply.record.registry import spelling
from lostreply.scenario.model import StopWhen


def _above_zero(kind: Kind) -> Kind:
    def read(value: Json) -> Json:
        if not (number := kind.read(value)):
            raise ValueError
        return number

    return replace(kind, label=f"{kind.label}, above zero", read=read)


def _url(value: Json) -> str:
    if not re.match(r"https?://\S|\$\{", value, re.IGNORECASE):
        raise ValueError
    return str(value)


KINDS = {
    "duplicates": values.COUNT,
    "error_rate": _above_zero(PROBABILITY),
    "error_window": values.COUNT,
    "health": Kind(
        "a URL such as http://127.0.0.1:8080/healthz", _url, {"type": "string"}, (), True
    ),
    "health_every": _above_zero(values.DURATION),
}
_NEEDS = {"error_window": "error_rate", "health_every": "health"}


def check(conditions: StopWhen) -> None:
    for key, needed in _NEEDS.items():
        changed = getattr(conditions, key) != getattr(StopWhen, key)
        if changed and getattr(conditions, needed) is None:
            raise InputError(f"`{key}` goes with `{needed}`. Add that, or remove it.")


def with_options(conditions: StopWhen, options: Iterable[str]) -> StopWhen:
    """Each option is KEY=VALUE, and replaces what the scenario has for that key."""
    try:
        for option in options:
            name, found, value = option.partition("=")
            if not found:
                raise InputError("write it as KEY=VALUE, such as duplicates=3.")
            if (key := spelling(name)) not in KINDS:
                raise unknown("stop condition", name, KINDS)
            conditions = replace(conditions, **{key: KINDS[key].value(key, value)})
        check(conditions)
    except InputError as error:
        raise InputError(error.message, "--stop-when") from None
    return conditions
