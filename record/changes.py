"""Exact, compact differences between two JSON values, so that a record holds a state once.

These know nothing of keys or collections; what a change means is for grading to say. An edit is
`["set", path, value]`, `["remove", path]` or `["splice", path, start, stop, items]`.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import filterfalse, repeat
from operator import is_

from lostreply.record.jsonio import Json, JsonObject, canonical, dumps

Edit = list[Json]

_BLOCK = 256
_ABSENT = object()


def difference(old: Json, new: Json) -> list[Edit]:
    """The edits that turn `old` into `new`."""
    edits: list[Edit] = []
    _compare(old, new, [], edits)
    return edits


def _compare(old: Json, new: Json, path: list[Json], edits: list[Edit]) -> None:
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        edits.extend(["remove", [*path, key]] for key in filterfalse(new.__contains__, old))
        for key in _may_differ(old, new) if len(new) > _BLOCK else new:
            if key in old:
                _compare(old[key], new[key], [*path, key], edits)
            else:
                edits.append(["set", [*path, key], new[key]])
    elif isinstance(old, list) and isinstance(new, list):
        _compare_lists(old, new, path, edits)
    elif old != new or canonical(old) != canonical(new):  # `==` alone takes true for 1.
        edits.append(["set", path, new])


def _may_differ(old: JsonObject, new: JsonObject) -> Iterator[str]:
    """The keys of `new`, without those in the blocks that are as they were."""
    keys, values = list(new), list(new.values())
    for at in range(0, len(keys), _BLOCK):
        block, now = keys[at : at + _BLOCK], values[at : at + _BLOCK]
        was = list(map(old.get, block, repeat(_ABSENT)))
        if was != now or not _spelt_alike(was, now):
            yield from block


def _spelt_alike(one: list[Json], other: list[Json]) -> bool:
    return len(one) == len(other) and (all(map(is_, one, other)) or dumps(one) == dumps(other))


def _compare_lists(old: list[Json], new: list[Json], path: list[Json], edits: list[Edit]) -> None:
    """Skips the blocks that are as they were, and looks at single items only around a change."""
    i = j = 0
    width = _BLOCK
    while i < len(old) or j < len(new):
        if _spelt_alike(old[i : i + _BLOCK], new[j : j + _BLOCK]):
            reached = min(i + _BLOCK, len(old)), min(j + _BLOCK, len(new))
        else:
            reached = _compare_items(old, new, i, j, width, path, edits)
        width = width * 4 if reached == (i, j) else _BLOCK
        i, j = reached


def _compare_items(
    old: list[Json],
    new: list[Json],
    i: int,
    j: int,
    width: int,
    path: list[Json],
    edits: list[Edit],
) -> tuple[int, int]:
    """One pass over `width` items of both lists, up to the first change that may go on past them.

    Gives the places that it reached. Each edit's index counts in the list as edited so far.
    """
    before = dict(enumerate(map(canonical, old[i : i + width]), i))
    after = dict(enumerate(map(canonical, new[j : j + width]), j))
    last_before = {item: index for index, item in before.items()}
    last_after = {item: index for index, item in after.items()}
    old_end, new_end = i + len(before), j + len(after)
    while i < old_end or j < new_end:
        if i < old_end and j < new_end and before[i] == after[j]:
            i, j = i + 1, j + 1
            continue
        gone, come = i, j
        while gone < old_end and last_after.get(before[gone], -1) < j:
            gone += 1
        while come < new_end and last_before.get(after[come], -1) < i:
            come += 1
        if gone == old_end < len(old) or come == new_end < len(new):
            break
        if (gone, come) == (i, j):  # An item moved: drop it here, and it is added where it went.
            gone += 1
        if gone - i == come - j:
            for offset in range(gone - i):
                _compare(old[i + offset], new[j + offset], [*path, j + offset], edits)
        else:
            edits.append(["splice", path, j, j + gone - i, new[j:come]])
        i, j = gone, come
    return i, j


def applied(value: Json, edits: list[Edit]) -> Json:
    """`value` after `edits`. It is not changed, and shares what is untouched with the result."""
    root = [value]
    copies: dict[int, Json] = {}

    def writable(path: list[Json]) -> Json:
        node: Json = root
        for step in path:
            if id(node[step]) not in copies:
                node[step] = node[step].copy()
                copies[id(node[step])] = node[step]
            node = node[step]
        return node

    for action, path, *rest in edits:
        full = [0, *path]
        if action == "splice":
            writable(full)[rest[0] : rest[1]] = rest[2]
        elif action == "set":
            writable(full[:-1])[full[-1]] = rest[0]
        else:
            del writable(full[:-1])[full[-1]]
    return root[0]


class Versions:
    """A value and its later versions. One is built only when asked for, as each copies a list."""

    def __init__(self, first: Json) -> None:
        self.edits: list[Edit] = []
        self._built = {0: first}
        self._counts = [0]

    def after(self, count: int) -> Json:
        """The value after the first `count` edits."""
        if count not in self._built:
            place = bisect_left(self._counts, count)
            start = self._counts[place - 1]
            self._built[count] = applied(self._built[start], self.edits[start:count])
            self._counts.insert(place, count)
        return self._built[count]
