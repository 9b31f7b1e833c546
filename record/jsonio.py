"""JSON at orjson's speed, without its losses.

orjson rejects lone surrogates, NaN and deep nesting, and turns huge integers into floats. All
of those are legal or common on the wire, so each falls back to the standard parser.
"""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

import orjson

Json = Any
JsonObject = dict[str, Any]

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_MAYBE_HUGE = b"0" * 19
_WINDOW = 2**16


def loads(raw: bytes | str) -> Json:
    """Parse `raw`, or raise ValueError."""
    data = raw.encode("utf-8", "surrogatepass") if isinstance(raw, str) else raw
    short = len(data) <= _WINDOW
    if not (_MAYBE_HUGE in data.translate(_DIGITS_TO_ZERO) if short else _may_be_huge(data)):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    try:
        text = raw if isinstance(raw, str) else raw.decode("utf-8", "replace")
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def parser_for(chunk: bytes) -> Callable[[bytes], Json]:
    """A quicker `loads` for the lines of one chunk. If it raises ValueError, try `loads` itself."""
    plain = len(chunk) <= _WINDOW and _MAYBE_HUGE not in chunk.translate(_DIGITS_TO_ZERO)
    return orjson.loads if plain else loads


def _may_be_huge(data: bytes) -> bool:
    """In windows, as a copy of the whole would cost more in page faults than the search does."""
    windows = (data[at : at + _WINDOW + len(_MAYBE_HUGE)] for at in range(0, len(data), _WINDOW))
    return any(_MAYBE_HUGE in window.translate(_DIGITS_TO_ZERO) for window in windows)


def _integer(digits: str) -> int | str:
    try:
        return int(digits)
    except ValueError:  # Past Python's limit of 4,300 digits: keep the digits.
        return digits


_DECODER = json.JSONDecoder(parse_int=_integer)


def dumps(value: Json) -> bytes:
    """One line of JSON, without the line end."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value, separators=(",", ":")).encode()


def canonical(value: Json) -> bytes:
    """Bytes that are equal when the values are, whatever their key order."""
    try:
        # Copied, as these are kept by the thousand and each of orjson's holds a 4 KB buffer.
        return bytes(memoryview(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)))
    except TypeError:
        with room_to_nest():
            return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()


@contextlib.contextmanager
def room_to_nest() -> Iterator[None]:
    """orjson reads 1,024 levels, which is more than Python lets the standard library handle."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 1100)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def leaves(value: Json) -> Iterator[Json]:
    """Every scalar in `value`, in document order."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list):
            stack.extend(reversed(item))
        else:
            yield item
