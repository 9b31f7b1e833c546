"""Changes the few parts of a large value that need it, without a visit to each of the others."""

from __future__ import annotations

from collections.abc import Callable

from lostreply.record.jsonio import Json, dumps

_BLOCK = 256


def changed_where(
    value: Json, needs: Callable[[bytes], bool], change: Callable[[Json], Json]
) -> Json:
    """As `change(value)`, for a change that treats each key and item by itself.

    `needs` is given a part as JSON, and says whether `change` could alter it.
    """

    def part(piece: Json) -> Json:
        return change(piece) if needs(dumps(piece)) else piece

    if isinstance(value, dict) and len(value) <= _BLOCK:
        return {part(key): changed_where(item, needs, change) for key, item in value.items()}
    if not isinstance(value, dict | list):
        return part(value)
    items = list(value.items()) if isinstance(value, dict) else value
    done: list[Json] = []
    for at in range(0, len(items), _BLOCK):
        done += part(items[at : at + _BLOCK])
    return dict(done) if isinstance(value, dict) else done
