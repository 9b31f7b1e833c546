"""Which objects in a state are tables, whose keys are the ids of their rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set

from lostreply.grading.state import KEY, ROOT, objects, resolve
from lostreply.grading.values import is_rows
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.model import Expect

_Keys = Mapping[str, tuple[str, ...]]


def find(states: Sequence[Json], keyed: _Keys, expect: Expect) -> frozenset[str]:
    """Those that the scenario treats as tables, and those that behave so in these `states`.

    An object stays as it is if the scenario names something inside it.
    """
    seen = _by_path(states)
    named = {name: resolve(name, seen) for name in (*keyed, *expect.collections)}
    lists = {
        f"{path}.{name}" if path != ROOT else name
        for path, nodes in seen.items()
        for node in nodes
        for name, value in node.items()
        if is_rows(value)
    }
    inside = [
        path
        for name in named
        for cut in range(name.count(".") + 1)
        for path in resolve(name.rsplit(".", cut)[0], [*seen, *lists])
    ]
    declared = {
        path
        for name, paths in named.items()
        for path in paths
        if _is_declared(name, seen[path], keyed, expect)
    }
    found = set(declared)
    for path, nodes in seen.items():
        entered = any(
            each.startswith(f"{path}.") or (path == ROOT and each != ROOT) for each in inside
        )
        as_one_row = any(path in named[name] for name in expect.updated)
        if not entered and not as_one_row and _behaves_so(nodes, len(states)):
            found.add(path)
    return outermost(found)


def outermost(paths: Set[str]) -> frozenset[str]:
    return frozenset(path for path in paths if paths.isdisjoint(_holders(path)))


def with_other_keys(one: Json, other: Json) -> set[str]:
    """The objects that have as many keys in both states, and not the same ones."""
    return {
        path
        for path, nodes in _by_path([one, other]).items()
        if len(nodes) == 2 and len(nodes[0]) == len(nodes[1]) and nodes[0].keys() != nodes[1].keys()
    }


def _by_path(states: Sequence[Json]) -> dict[str, list[JsonObject]]:
    seen: dict[str, list[JsonObject]] = {}
    for state in (each for each in states if isinstance(each, dict)):
        for path, node in objects("", state):
            seen.setdefault(path or ROOT, []).append(node)
    return seen


def _holders(path: str) -> Iterator[str]:
    if path != ROOT:
        yield ROOT
    yield from (path.rsplit(".", cut)[0] for cut in range(1, path.count(".") + 1))


def _is_declared(name: str, nodes: list[JsonObject], keyed: _Keys, expect: Expect) -> bool:
    rows = [*expect.created.get(name, ()), *expect.deleted.get(name, ())]
    rows += [each.where for each in expect.updated.get(name, ()) if each.where]
    of_objects = all(isinstance(value, dict) for node in nodes for value in node.values())
    by_key = any(KEY in fields for fields in (*rows, keyed.get(name, ())))
    return by_key or (of_objects and (name in keyed or bool(rows)))


def _behaves_so(nodes: list[JsonObject], states: int) -> bool:
    """It holds nothing but rows, and they come and go, or each holds its own key."""
    entries = [entry for node in nodes for entry in node.items()]
    if not entries or not all(_is_row(value) for _, value in entries):
        return False
    come_and_go = len(nodes) < states or any(node.keys() != nodes[0].keys() for node in nodes)
    return come_and_go or all(key in map(str, row.values()) for key, row in entries)


def _is_row(value: Json) -> bool:
    return isinstance(value, dict) and any(
        not isinstance(each, dict) and not is_rows(each) for each in value.values()
    )
