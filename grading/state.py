"""What changed between two states, as rows created, updated and deleted.

A list of objects is a collection, named by its dotted path. Any other object is a single row that
holds its remaining values, and the state itself is called `state`. A list inside a row is a field
of that row, unless the scenario names it: its rows then gain `_parent`, the outer row's key.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import compress, count
from operator import is_not
from typing import Literal

from lostreply.grading.values import fingerprint, is_rows, same
from lostreply.record.jsonio import Json, JsonObject

ROOT = "state"
PARENT = "_parent"


@dataclass(frozen=True, slots=True, eq=False)
class Effect:
    """One row that was created, updated or deleted."""

    kind: Literal["created", "updated", "deleted"]
    collection: str
    key: JsonObject | None
    """The fields that identify the row, where it has any."""
    before: JsonObject | None
    after: JsonObject | None
    fields: tuple[str, ...] = ()
    """Of an update, those that changed and are not ignored."""

    @property
    def row(self) -> JsonObject:
        return self.after if self.after is not None else self.before or {}

    def to_json(self) -> JsonObject:
        return {"collection": self.collection, "key": self.key, "row": self.row}


@dataclass(frozen=True)
class Layout:
    """How a scenario reads its state."""

    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    nested: frozenset[str] = frozenset()
    """The paths of lists inside rows that count as collections."""

    def ignores(self, path: str) -> bool:
        """A glob may match the whole path or any tail of it, so `notes.seen` needs no prefix."""
        if not self.ignore:
            return False
        steps = path.split(".")
        tails = [".".join(steps[start:]) for start in range(len(steps))]
        return any(fnmatchcase(tail, glob) for glob in self.ignore for tail in tails)

    def visible(self, value: Json, path: str) -> Json:
        """`value` without what is ignored."""
        if self.ignore and isinstance(value, dict):
            return {
                name: self.visible(item, f"{path}.{name}")
                for name, item in value.items()
                if not self.ignores(f"{path}.{name}")
            }
        if self.ignore and isinstance(value, list):
            return [self.visible(item, path) for item in value]
        return value

    def key_fields(self, collection: str) -> tuple[str, ...]:
        return self.keys.get(collection, ("id",))

    def key(self, collection: str, row: JsonObject) -> JsonObject | None:
        names = self.key_fields(collection)
        if not names or any(row.get(name) is None for name in names):
            return None
        return {name: row[name] for name in (*names, PARENT) if name in row}

    def changed(self, collection: str, before: JsonObject, after: JsonObject) -> tuple[str, ...]:
        def differs(name: str) -> bool:
            path, old, new = f"{collection}.{name}", before.get(name), after.get(name)
            if old is new or self.ignores(path):
                return False
            return not same(self.visible(old, path), self.visible(new, path))

        return tuple(filter(differs, before | after))


def diff(before: Json, after: Json, layout: Layout | None = None) -> list[Effect]:
    """The effects that lead from `before` to `after`. Parts that both share cost nothing."""
    layout = layout or Layout()
    if before is after:
        return []
    if is_rows(before) and is_rows(after):
        return list(_rows(ROOT, before, after, layout))
    return list(_object("", _as_object(before), _as_object(after), layout))


def _as_object(state: Json) -> JsonObject:
    if isinstance(state, dict):
        return state
    return {} if state is None else {ROOT if is_rows(state) else "value": state}


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _object(path: str, before: JsonObject, after: JsonObject, layout: Layout) -> Iterator[Effect]:
    own: list[str] = []
    for name in before | after:
        old, new, below = before.get(name), after.get(name), _joined(path, name)
        if old is new or layout.ignores(below):
            continue
        present = [value for value in (old, new) if value is not None]
        if all(map(is_rows, present)):
            yield from _rows(below, old or [], new or [], layout)
        elif all(isinstance(value, dict) for value in present) and any(present):
            yield from _object(below, old or {}, new or {}, layout)
        else:
            own.append(name)
    collection = path or ROOT
    old, new = ({name: side.get(name) for name in own} for side in (before, after))
    if fields := layout.changed(collection, old, new):
        old, new = _own_values(before) | old, _own_values(after) | new
        yield Effect("updated", collection, {}, old, new, fields)


def _own_values(node: JsonObject) -> JsonObject:
    return {
        name: value
        for name, value in node.items()
        if not isinstance(value, dict) and not (value and is_rows(value))
    }


def _rows(
    path: str, before: list[JsonObject], after: list[JsonObject], layout: Layout
) -> Iterator[Effect]:
    before, after = _between_shared_ends(before, after)
    shared = set(map(id, before)) & set(map(id, after))
    before, after = ([row for row in side if id(row) not in shared] for side in (before, after))
    for inner in _nested_below(path, layout):
        name = inner[len(path) + 1 :]
        before, old = _lifted(path, before, name, layout)
        after, new = _lifted(path, after, name, layout)
        yield from _rows(inner, old, new, layout)

    waiting: dict[Hashable, list[JsonObject]] = {}
    for row in before:
        waiting.setdefault(fingerprint(layout.visible(row, path)), []).append(row)
    come = []
    for row in after:
        if twins := waiting.get(fingerprint(layout.visible(row, path))):
            twins.pop()
        else:
            come.append(row)
    gone: dict[Hashable, list[JsonObject]] = {}
    for twins in waiting.values():
        for row in twins:
            gone.setdefault(fingerprint(layout.key(path, row)), []).append(row)
    for row in come:
        key = layout.key(path, row)
        if key and (earlier := gone.get(fingerprint(key))):
            was = earlier.pop(0)
            if fields := layout.changed(path, was, row):
                yield Effect("updated", path, key, was, row, fields)
        else:
            yield Effect("created", path, key, None, row)
    for rows in gone.values():
        yield from (Effect("deleted", path, layout.key(path, row), row, None) for row in rows)


def _between_shared_ends(
    before: list[JsonObject], after: list[JsonObject]
) -> tuple[list[JsonObject], list[JsonObject]]:
    both = min(len(before), len(after))
    head = next(compress(count(), map(is_not, before, after)), both)
    tail = next(compress(count(), map(is_not, reversed(before), reversed(after))), both)
    tail = min(tail, both - head)
    return before[head : len(before) - tail], after[head : len(after) - tail]


def _nested_below(path: str, layout: Layout) -> list[str]:
    return sorted(inner for inner in layout.nested if inner.rpartition(".")[0] == path)


def _lifted(
    path: str, rows: Iterable[JsonObject], name: str, layout: Layout
) -> tuple[list[JsonObject], list[JsonObject]]:
    """The rows without their list `name`, and the rows of all those lists."""
    outer: list[JsonObject] = []
    inner: list[JsonObject] = []
    for row in rows:
        if is_rows(row.get(name)):
            key = list((layout.key(path, row) or {}).values())
            parent = {PARENT: key[0] if len(key) == 1 else key} if key else {}
            inner.extend(child | parent for child in row[name])
            row = {field: value for field, value in row.items() if field != name}
        outer.append(row)
    return outer, inner


def collections(state: Json, layout: Layout | None = None) -> dict[str, list[JsonObject]]:
    """Every collection in `state`, by its path."""
    layout = layout or Layout()
    found: dict[str, list[JsonObject]] = {}

    def add(path: str, rows: list[JsonObject]) -> None:
        found[path] = rows
        for inner in _nested_below(path, layout):
            add(inner, _lifted(path, rows, inner[len(path) + 1 :], layout)[1])

    for path, node in _objects("", _as_object(state)):
        for name, value in node.items():
            if is_rows(value):
                add(_joined(path, name), value)
    return found


def single_rows(state: Json) -> dict[str, JsonObject]:
    """Every object that is outside all collections, by its path."""
    return {path or ROOT: _own_values(node) for path, node in _objects("", _as_object(state))}


def _objects(path: str, node: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    yield path, node
    for name, value in node.items():
        if isinstance(value, dict):
            yield from _objects(_joined(path, name), value)


def inner_lists(path: str, rows: list[JsonObject]) -> set[str]:
    """The paths of the lists of objects inside `rows`, at any depth."""
    below: dict[str, list[JsonObject]] = {}
    for row in rows:
        for name, value in row.items():
            if isinstance(value, list) and is_rows(value):
                below.setdefault(f"{path}.{name}", []).extend(value)
    return set(below).union(*(inner_lists(*each) for each in below.items()))


def resolve(name: str, paths: Iterable[str]) -> list[str]:
    """The paths that `name` may mean: itself, or else those that end in it."""
    known = list(paths)
    return [name] if name in known else sorted(each for each in known if each.endswith(f".{name}"))
