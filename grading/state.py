"""What changed between two states, as rows created, updated and deleted.

A list of objects is a collection, named by its dotted path. Any other object is a single row that
holds its remaining values, and the state itself is called `state`. A list inside a row is a field
of that row, unless the scenario names it: its rows then gain `_parent`, the outer row's key. An
object that is a table is a collection too, whose rows gain `_key`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import compress, count
from operator import is_not
from typing import Literal

from lostreply.grading.values import AnyOrder, InOrder, fingerprint, has_floats, is_rows, same
from lostreply.record.jsonio import Json, JsonObject

ROOT = "state"
PARENT = "_parent"
REDIS_KEYS = {"strings": ("key",), "hashes": ("key", "field"), "sorted_sets": ("key", "member")}
"""What identifies a row in those collections of the Redis probe whose rows can be updated."""
KEY = "_key"
VALUE = "value"
"""The field that holds what is no object: the whole state, or an entry of a table."""
_FEW_ROWS = 200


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
    tables: frozenset[str] = frozenset()
    """The paths of the objects that count as collections."""
    ordered: tuple[str, ...] = ()
    """Globs for the lists of objects whose order counts."""
    unordered: tuple[str, ...] = ()
    """Globs for the lists of plain values whose order does not."""
    whole: frozenset[str] = frozenset()
    """The paths of the lists of objects that count as one value, and not as collections."""

    def ignores(self, path: str) -> bool:
        return bool(self.ignore) and named_by(path, self.ignore)

    def orders(self, path: str) -> bool:
        return bool(self.ordered) and named_by(path, self.ordered)

    def visible(self, value: Json, path: str) -> Json:
        """`value` without what is ignored, and with each list marked whose order is declared."""
        if not (self.ignore or self.ordered or self.unordered):
            return value
        if isinstance(value, dict):
            return {
                name: self.visible(item, f"{path}.{name}")
                for name, item in value.items()
                if not self.ignores(f"{path}.{name}")
            }
        if isinstance(value, list):
            return self.marked([self.visible(item, path) for item in value], path)
        return value

    def marked(self, items: list[Json], path: str) -> list[Json]:
        if self.orders(path):
            return InOrder(items)
        return AnyOrder(items) if self.unordered and named_by(path, self.unordered) else items

    def rows(self, table: str, entries: JsonObject) -> list[JsonObject]:
        """A table's entries as rows. `ignore` may name them with their keys, as `notes.*.seen`."""
        return [
            (entry if isinstance(entry, dict) else {VALUE: entry}) | {KEY: key}
            for key, entry in self.visible(entries, table).items()
        ]

    def key_fields(self, collection: str) -> tuple[str, ...]:
        return self.keys.get(collection, (KEY if collection in self.tables else "id",))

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


def named_by(path: str, globs: Iterable[str]) -> bool:
    """A glob may match the whole path or any tail of it, so `notes.seen` needs no prefix."""
    steps = path.split(".")
    tails = [".".join(steps[start:]) for start in range(len(steps))]
    return any(fnmatchcase(tail, glob) for glob in globs for tail in tails)


def diff(before: Json, after: Json, layout: Layout | None = None) -> list[Effect]:
    """The effects that lead from `before` to `after`. Parts that both share cost nothing."""
    layout = layout or Layout()
    if before is after:
        return []
    if is_rows(before) and is_rows(after) and ROOT not in layout.whole:
        return list(_rows(ROOT, before, after, layout))
    return list(_object("", _as_object(before), _as_object(after), layout))


def _as_object(state: Json) -> JsonObject:
    if isinstance(state, dict):
        return state
    return {} if state is None else {ROOT if is_rows(state) else VALUE: state}


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _object(path: str, before: JsonObject, after: JsonObject, layout: Layout) -> Iterator[Effect]:
    if (table := path or ROOT) in layout.tables:
        old, new = (
            layout.rows(table, {k: v for k, v in side.items() if k not in rest or v is not rest[k]})
            for side, rest in ((before, after), (after, before))
        )
        yield from _rows(table, old, new, layout)
    else:
        yield from _single_row(path, before, after, layout)


def _single_row(
    path: str, before: JsonObject, after: JsonObject, layout: Layout
) -> Iterator[Effect]:
    own: list[str] = []
    for name in before | after:
        old, new, below = before.get(name), after.get(name), _joined(path, name)
        if old is new or layout.ignores(below):
            continue
        present = [value for value in (old, new) if value is not None]
        if all(map(is_rows, present)) and below not in layout.whole:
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
        earlier = gone.get(fingerprint(key), [])
        if key and earlier:
            was = earlier.pop(0)
            if fields := layout.changed(path, was, row):
                yield Effect("updated", path, key, was, row, fields)
        elif (twin := _but_for_rounding(path, row, earlier, layout)) is not None:
            del earlier[twin]
        else:
            yield Effect("created", path, key, None, row)
    for rows in gone.values():
        yield from (Effect("deleted", path, layout.key(path, row), row, None) for row in rows)


def _but_for_rounding(
    path: str, row: JsonObject, others: list[JsonObject], layout: Layout
) -> int | None:
    """The place of a row that has no key and differs from `row` only by rounding errors."""
    if not 0 < len(others) <= _FEW_ROWS or not has_floats([row, others]):
        return None
    return next((at for at, was in enumerate(others) if not layout.changed(path, was, row)), None)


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

    for path, node in objects("", _as_object(state), layout.tables):
        if (table := path or ROOT) in layout.tables:
            add(table, layout.rows(table, node))
            continue
        for name, value in node.items():
            if is_rows(value):
                add(_joined(path, name), value)
    return found


def single_rows(state: Json, layout: Layout | None = None) -> dict[str, JsonObject]:
    """Every object that is outside all collections, by its path."""
    tables = layout.tables if layout else frozenset()
    found = ((path or ROOT, node) for path, node in objects("", _as_object(state), tables))
    return {path: _own_values(node) for path, node in found if path not in tables}


def objects(
    path: str, node: JsonObject, tables: frozenset[str] = frozenset()
) -> Iterator[tuple[str, JsonObject]]:
    """Each object that is in no list and in none of `tables`, with its path."""
    yield path, node
    for name, value in () if (path or ROOT) in tables else node.items():
        if isinstance(value, dict):
            yield from objects(_joined(path, name), value, tables)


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
