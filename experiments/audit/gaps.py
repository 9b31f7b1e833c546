"""Says what a scenario lacks: the check that a survivor slipped past, or one that asks nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lostreply.experiments.audit.mutants import Mutant
from lostreply.experiments.audit.playing import Played
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.checks import held_on_the_seed
from lostreply.grading.state import Effect
from lostreply.grading.values import AnyOrder, brief, holds, same, scalars
from lostreply.record.jsonio import Json, JsonObject, leaves
from lostreply.scenario.free import without_free
from lostreply.scenario.model import Check


def effects_of(case: RunAnalysis, call: int | None) -> list[Effect]:
    return [t.effect for t in case.row_changes if any(each.call == call for each in t.executions)]


def why_not(played: Played) -> str:
    """Why a run that should have passed did not."""
    said = [each.message for each in played.against[:3]]
    said = said or [f"{each.message} {each.remedy}" for each in played.verdict.reasons[:2]]
    return f"The verdict is {played.verdict.outcome}. {' '.join(said)}"


def missing_check(mutant: Mutant, played: Played, oracle: Played) -> str:
    if any(reason.kind != "no_calls" for reason in played.verdict.reasons):
        return why_not(played)
    if mutant.kind == "prohibited":
        return "The call does not fit its own `prohibited` entry: `example` overrides `arguments`."
    if not oracle.record.has_state:
        return "The state is not captured. Give the backend a `state` probe, and add `expect`."
    if paths := reordered(mutant, played, oracle):
        return (
            f"Nothing checks the order of {paths[0]}. If it counts, list it under `ordered` and "
            "give its items in `expect`. If not, list it under `unordered`."
        )
    effects = effects_of(oracle.case, mutant.call)
    if not effects:
        return (
            "The step changes nothing in the state that is compared. Widen the `state` probe, "
            "narrow `ignore`, or if the tool is a read, list it under `reads`."
        )
    effect = effects[0]
    if mutant.kind == "left_out":
        wanted = _expect_entry(effect, oracle, mutant.call or 0)
        return f"Nothing requires its effect. Add {brief(wanted, 400)} under {_entry(effect)}."
    if mutant.kind == "doubled":
        return f"Nothing counts its effect. Say under {_entry(effect)} exactly what is wanted."
    for effect in effects:
        for name, value in effect.row.items():
            if any(same(leaf, mutant.old) for leaf in leaves(value)):
                return (
                    f"Nothing checks {effect.collection}.{name}. Add `{name}: {brief(value)}` "
                    f"under {_entry(effect)}, or if any value will do, mark the argument `free`."
                )
    fields = ", ".join(effects[0].fields or effects[0].row)
    return (
        f"Nothing checks what this argument does. Pin it down under {_entry(effects[0])} (which "
        f"has {fields}) or with a check of `calls`, or list the argument under `free`."
    )


def _expect_entry(effect: Effect, oracle: Played, call: int) -> JsonObject:
    """An entry of `expect` for the effect, without the ids and times that the backend made up."""
    if effect.kind == "updated":
        # A row has one entry, however many steps change it.
        place = (effect.kind, effect.collection, effect.key)
        net = (e for e in oracle.case.effects if (e.kind, e.collection, e.key) == place)
        effect = next(net, effect)
        changed = {name: effect.row.get(name) for name in effect.fields}
        return {"where": effect.key or effect.before, "set": changed}
    if effect.kind == "deleted":
        return effect.key or effect.row
    arguments, free = (
        oracle.record.calls[call].arguments,
        oracle.case.scenario.oracle[call - 1].free,
    )
    given = list(leaves(without_free(arguments, free)))
    dictated = {
        name: value
        for name, value in effect.row.items()
        if any(same(leaf, each) for leaf in leaves(value) for each in given)
    }
    return dictated or effect.row


def _entry(effect: Effect) -> str:
    return f"`expect.{effect.kind}.{effect.collection}`"


def reordered(mutant: Mutant, played: Played, oracle: Played) -> list[str]:
    """The lists inside rows that show the mutant's swap, and are not declared `unordered`."""
    if mutant.swapped is None:
        return []
    one, other = (set(leaves(each)) for each in mutant.swapped)

    def in_turn(case: RunAnalysis, first: set[Json], second: set[Json]) -> Iterator[str]:
        for effect in case.effects:
            row = case.layout.visible(effect.row, effect.collection)
            for path, items in _lists(effect.collection, row):
                values = [set(leaves(item)) for item in items]
                scores = [len(each & first) - len(each & second) for each in values]
                if scores and scores.index(max(scores)) < scores.index(min(scores)):
                    yield path

    return sorted(set(in_turn(oracle.case, one, other)) & set(in_turn(played.case, other, one)))


def _lists(path: str, value: Json) -> Iterator[tuple[str, list[Json]]]:
    if isinstance(value, list) and not isinstance(value, AnyOrder):
        yield path, value
    for name, item in value.items() if isinstance(value, dict) else ():
        yield from _lists(f"{path}.{name}", item)
    for item in value if isinstance(value, list) else ():
        yield from _lists(path, item)


def already_true(oracle: Played) -> Iterator[str]:
    """The assertions that ask for work, and that the seed satisfies without it."""
    case = oracle.case
    for name, updates in case.expect.updated.items() if case.expect else ():
        rows = [row for path in case.resolve(name) for row in case.initial_rows(path)]
        for update in updates:
            literal = not any(isinstance(value, dict) for value in update.set.values())
            if literal and any(holds(row, update.where) and holds(row, update.set) for row in rows):
                yield f"`expect.updated.{name}` sets {brief(update.set)} on {brief(update.where)}"
    written = scalars([call.arguments for call in case.calls if not case.is_read(call)])
    for check, moved in held_on_the_seed(case):
        # What holds before and after and is not about the work is a guard, and is welcome.
        quoted = set(re.findall(r"'([^']*)'", check.select or check.sql or ""))
        quoted.update(leaf for leaf in leaves(check.tests) if isinstance(leaf, str))
        unchanged = "equals" in check.tests and check.tests["equals"] is not True
        if _asks_for_something(check) and (
            moved or (quoted and quoted <= written and not unchanged)
        ):
            yield f"check {check.id}"


def _asks_for_something(check: Check) -> bool:
    if not check.tests:
        return not re.search(r"^\s*!|<|!=|==\s*`0`", check.select or "")
    wanting = {"contains", "matches", "at_least"} & set(check.tests)
    return bool(wanting or check.tests.get("equals"))
