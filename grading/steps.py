"""The effects of each change in a run, at the cost of what it touched alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lostreply.grading import state
from lostreply.grading.state import Effect, Layout
from lostreply.grading.values import is_rows
from lostreply.record.changes import Edit, applied
from lostreply.record.history import Change, StoredChange
from lostreply.record.jsonio import Json, JsonObject

_Path = tuple[str, ...]
_Step = tuple[Json, Json, Json]
"""A value before and after some edits, cut down to what they touched, and then all of it after."""


def effects_of(changes: Iterable[Change], layout: Layout) -> Iterator[tuple[Change, list[Effect]]]:
    for change, before, after in touched(changes, layout):
        yield change, state.diff(before, after, layout)


def touched(changes: Iterable[Change], layout: Layout) -> Iterator[tuple[Change, Json, Json]]:
    """For changes that follow each other, two small states that differ as the whole ones do."""
    walker, current, begun = _Walker(layout), None, False
    for change in changes:
        if not isinstance(change, StoredChange):
            begun = False
            yield change, change.before, change.after
            continue
        current, begun = current if begun else change.before, True
        before, after, current = walker.step(current, change.edits, ())
        yield change, before, after


class _Walker:
    """Copies a collection when it is first edited, and from then on edits that copy in place."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._own: dict[_Path, Json] = {}

    def step(self, old: Json, edits: list[Edit], path: _Path) -> _Step:
        """The paths of `edits` start at `old`, which stands at `path` in the state."""
        name = ".".join(path) or state.ROOT
        # An empty collection counts among the plain values of what holds it, so effects keep it.
        if not (old and edits) or "" in path or any(e[0] != "splice" and not e[1] for e in edits):
            return _whole(old, edits)
        if isinstance(old, list):
            return (
                _whole(old, edits) if name in self._layout.whole else self._rows(old, edits, path)
            )
        below: dict[str, list[Edit]] = {}
        for action, at, *rest in edits:
            below.setdefault(at[0], []).append([action, at[1:], *rest])
        if name in self._layout.tables:
            return self._table(old, edits, below, path)
        inner = {k for k, own in below.items() if all(e[1] or e[0] == "splice" for e in own)}
        new = dict(applied(old, [each for each in edits if each[1][0] not in inner]))
        before, after = dict(old), dict(new)
        for key in inner:
            before[key], after[key], new[key] = self.step(old[key], below[key], (*path, key))
        return before, after, new

    def _rows(self, old: list[Json], edits: list[Edit], path: _Path) -> _Step:
        head = tail = size = len(old)
        for action, at, *rest in edits:
            start, stop = (at[0], at[0] + 1) if at else rest[:2]
            added = int(action != "remove" or len(at) > 1) if at else len(rest[2])
            if not 0 <= start <= stop <= size:
                return _whole(old, edits)
            head, tail, size = min(head, start), min(tail, size - stop), size + added - stop + start
        # One more row stays at each end, so that a list which is not empty does not seem so.
        head, end = max(head - 1, 0), len(old) - max(tail - 1, 0)
        went = old[head:end]
        came = applied(went, [_shifted(each, head) for each in edits])
        is_own = self._own.get(path) is old
        if not ((is_own or is_rows(old)) and is_rows(came)):
            return _whole(old, edits)
        rows = self._own[path] = old if is_own else list(old)
        rows[head:end] = came
        return went, came, rows

    def _table(
        self, old: JsonObject, edits: list[Edit], keys: dict[str, list[Edit]], path: _Path
    ) -> _Step:
        there = keys.keys() & old.keys()
        went = {
            key: old[key] for key in (filter(there.__contains__, old) if len(there) > 1 else there)
        }
        came = applied(went, edits)
        table = self._own[path] = old if self._own.get(path) is old else dict(old)
        for key in went.keys() - came.keys():
            del table[key]
        table.update(came)
        return went, came, table


def _whole(old: Json, edits: list[Edit]) -> _Step:
    new = applied(old, edits)
    return old, new, new


def _shifted(edit: Edit, head: int) -> Edit:
    """An edit of a list, for that list without its first `head` items."""
    action, at, *rest = edit
    if at:
        return [action, [at[0] - head, *at[1:]], *rest]
    return [action, at, rest[0] - head, rest[1] - head, rest[2]]
