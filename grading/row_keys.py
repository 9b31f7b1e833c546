"""The keys that a run shows, for collections whose rows have no `id` and no declared key."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from lostreply.grading.state import Effect, Layout
from lostreply.grading.steps import effects_of
from lostreply.record.history import Change
from lostreply.record.jsonio import JsonObject

_Step = tuple[list[JsonObject], list[JsonObject]]
"""The rows that went and those that came, between two states."""


def observed(
    seeded: Mapping[str, list[JsonObject]], changes: Iterable[Change], layout: Layout
) -> dict[str, tuple[str, ...]]:
    """For those of the `seeded` collections in which a row was changed, the field that names it.

    With no key, an update is one row that goes and another that comes at the same time.
    """
    steps: dict[str, list[list[Effect]]] = defaultdict(list)
    for _, effects in effects_of(changes if seeded else (), layout):
        for path in seeded.keys() & {each.collection for each in effects}:
            steps[path].append([each for each in effects if each.collection == path])
    keys: dict[str, tuple[str, ...]] = {}
    for path, own in steps.items():
        if all(effect.key is None for effects in own for effect in effects):
            name = _key(seeded[path], list(map(_went_and_came, own)), path, layout)
            keys |= {path: (name,)} if name else {}
    return keys


def _went_and_came(effects: list[Effect]) -> _Step:
    return [e.before for e in effects if e.before], [e.after for e in effects if e.after]


def _key(seeded: list[JsonObject], steps: list[_Step], path: str, layout: Layout) -> str | None:
    example = next((went[0] for went, came in steps if went and came), {})
    names = (name for name in example if not layout.ignores(f"{path}.{name}"))
    return next((name for name in names if _identifies(name, seeded, steps)), None)


def _identifies(name: str, seeded: list[JsonObject], steps: Sequence[_Step]) -> bool:
    """Every row has a value of its own, and it stays with the row through each update."""
    born = [row.get(name) for row in seeded]
    for step in steps:
        went, came = ([row.get(name) for row in rows] for rows in step)
        if not all(type(value) in (str, int) for value in (*went, *came)):
            return False
        new = Counter(came) - Counter(went)
        if new and Counter(went) - Counter(came):
            return False
        born += new.elements()
    return all(type(value) in (str, int) for value in born) and len(set(born)) == len(born)
