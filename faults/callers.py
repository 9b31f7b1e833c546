"""Whose calls a rule is confined to: its `header` and `client`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lostreply.faults.values import Kind
from lostreply.record.jsonio import Json

ANY_VALUE = "*"
_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")


class Caller(NamedTuple):
    """Who a call is from, by the request's own account."""

    client: str | None
    headers: Iterable[tuple[bytes, bytes]]
    stand_in: Callable[[str], str]
    """What a rule holds in place of a value that the record keeps out."""

    def sent(self, name: str, wanted: str) -> bool:
        sought = name.encode()
        values = (v.decode("utf-8", "replace") for found, v in self.headers if found == sought)
        return any(wanted in (ANY_VALUE, each, self.stand_in(each)) for each in values)


def _headers(given: Json) -> dict[str, str]:
    if isinstance(given, str):
        name, *value = re.split("[:=]", given, maxsplit=1)
        given = {name: value[0] if value else ANY_VALUE}
    if not (isinstance(given, dict) and given):
        raise TypeError
    headers = {}
    for name, wanted in given.items():
        if not isinstance(wanted, str | int):
            raise TypeError
        text = str(wanted).lower() if isinstance(wanted, bool) else str(wanted).strip()
        name = str(name).strip().lower()
        if not (_NAME.fullmatch(name) and text and text.isprintable()) or name in headers:
            raise ValueError
        headers[name] = text
    return headers


HEADERS = Kind(
    "a header's name, NAME:VALUE, or an object of names and values",
    _headers,
    {
        "type": ["string", "object"],
        "additionalProperties": {"type": ["string", "integer", "boolean"]},
    },
    secret=True,
)
