"""Findings on the state: how what the run changed differs from what the scenario demands."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from operator import or_

from lostreply.grading import matching, undoing
from lostreply.grading.analysis import RunAnalysis, calls_of, executions_of
from lostreply.grading.attribution import RowChange
from lostreply.grading.copies import PossibleCopies
from lostreply.grading.demands import Demand
from lostreply.grading.duplicates import duplicate, repeats
from lostreply.grading.matching import EffectIndex
from lostreply.grading.patterns import UNSURE, operator
from lostreply.grading.row_index import RowIndex
from lostreply.grading.state import Effect
from lostreply.grading.values import (
    CHANGED,
    brief,
    brief_fields,
    holds,
    listed,
    misfits,
    paired,
    same,
)
from lostreply.record.history import Execution, Owner
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Finding

_SEPARATE = 5
"""More unintended effects of one kind than this make one finding."""


def against(run: RunAnalysis, demands: list[Demand]) -> list[Finding]:
    effects = _with_keyless_updates(run, demands)
    pairs = paired(list(map(EffectIndex(effects).fulfilling, demands)))
    met = {demands[i]: effects[j] for i, j in pairs.items()}
    taken = set(met.values())
    spare = [effect for effect in effects if effect not in taken]
    moved = RowIndex([{each.collection: each.before} for each in effects])
    unmet = [each for each in demands if each not in met and not _already_so(run, each, moved)]

    findings: list[Finding] = []

    def explain(found: Iterable[tuple[Finding, set[Effect]]]) -> None:
        explained: set[Effect] = set()
        for finding, some in found:
            findings.append(finding)
            explained |= some
        spare[:] = [effect for effect in spare if effect not in explained]

    # A copy of one wanted row is not a bad attempt at another, so copies are set aside first.
    explain(_surplus_rows(run, met, spare))
    explain(_undone_rows(run, met, spare))
    near = matching.nearly_met(unmet, spare)
    taken = set(near.values())
    spare = [effect for effect in spare if effect not in taken]
    for demand in unmet:
        findings.append(_wrong(run, demand, near[demand]) if demand in near else _missing(demand))
    explain(_surplus_rows(run, near, spare))
    for demand, effect in (met | near).items():
        if others := tuple(name for name in effect.fields if name not in demand.values):
            spare.append(replace(effect, fields=others))
    return findings + list(_unintended(run, spare, met | near))


def _with_keyless_updates(run: RunAnalysis, demands: list[Demand]) -> list[Effect]:
    """With no key, an update looks like a deletion and a creation. `where` ties the two."""
    effects = dict.fromkeys(run.effects)
    went, came = (
        [each for each in effects if each.kind == kind and each.key is None]
        for kind in ("deleted", "created")
    )
    olds, news = (RowIndex([{each.collection: each.row} for each in side]) for side in (went, came))

    def left(index: RowIndex, side: list[Effect], path: str, *patterns: JsonObject) -> list[Effect]:
        found = (side[at] for at in index.candidates({path: reduce(or_, patterns)}))
        found = (each for each in found if each in effects and each.collection == path)
        return [each for each in found if all(holds(each.row, one) for one in patterns)]

    for demand in (each for each in demands if each.kind == "updated" and went and came):
        path = demand.collection
        stays = {name: value for name, value in demand.where.items() if name not in demand.values}
        options = [
            (run.layout.changed(path, old.row, new.row), old, new)
            for old in left(olds, went, path, demand.where)
            for new in left(news, came, path, stays, demand.values) or left(news, came, path, stays)
        ]
        if options:
            fields, old, new = min(options, key=lambda each: len(each[0]))
            del effects[old], effects[new]
            effects[Effect("updated", path, None, old.row, new.row, fields)] = None
    return list(effects)


def _already_so(run: RunAnalysis, demand: Demand, moved: RowIndex) -> bool:
    """An update to the values that a row had all along needs no effect."""
    wanted = list(demand.values.values())
    if demand.kind != "updated" or CHANGED in wanted or demand.only_patterns:
        return False
    rows = run.initial_index(demand.collection).fitting_rows(demand.where)
    right = ({demand.collection: row} for row in rows if holds(row, demand.values))
    return any(all(moved.rows[at] != row for at in moved.candidates(row)) for row in right)


def _named(effect: Effect) -> str:
    if effect.key == {}:
        return effect.collection
    key = list((effect.key or {}).values())
    label = brief(key[0] if len(key) == 1 else key, 60) if key else brief(effect.row, 80)
    return f"row {label} of {effect.collection}"


def _missing(demand: Demand) -> Finding:
    if demand.kind == "created":
        message = f"No row {brief(demand.written)} was created in {demand.collection}."
    elif demand.kind == "deleted":
        message = f"The row {brief(demand.written)} was not deleted from {demand.collection}."
    else:
        which = f"The row {brief(demand.where)} of " if demand.where else "The value of "
        message = (
            f"{which}{demand.collection} was not set to {brief_fields(demand.written['set'])}."
        )
    rows = [{"collection": demand.collection, "key": None, "row": demand.where or demand.written}]
    return Finding("missing_effect", "agent", message, rows=rows, expected=demand.written)


def _wrong(run: RunAnalysis, demand: Demand, effect: Effect) -> Finding:
    misses, history = matching.misses(demand, effect), run.history([effect])
    written = demand.written["set"] if demand.kind == "updated" else demand.written
    expected = {name: written[name] for name in misses}
    actual = {name: effect.row.get(name) for name in misses}
    calls, rows = calls_of(executions_of(history)), [effect.to_json()]
    if effect.kind == "updated" and not set(misses) & set(effect.fields):
        message = f"The {_named(effect)} was not set to {brief_fields(expected)}."
        return Finding("missing_effect", "agent", message, calls, rows, expected, actual)
    what = f"{_named(effect)} has {brief_fields(actual)}, not {brief_fields(expected)}"
    if inner := [
        each
        for each in misfits(actual, {n: demand.values[n] for n in misses})
        if each not in misses
    ]:
        what += f". It differs in {', '.join(inner)}"
    steps = [change for change in history if set(change.effect.fields) & set(misses)]
    if (again := repeats(run, steps)) and _once_would_do(demand, misses, steps, again):
        what = f"One write took effect {len(again)} times, so {what}"
        return duplicate(run, what, again, [effect], expected=expected, actual=actual)
    if _changed_by_others(demand, misses, history):
        message = f"The {what}. The agent left it right, and none of its calls changed it since."
        return Finding("wrong_value", "environment", message, calls, rows, expected, actual)
    return Finding("wrong_value", "agent", f"The {what}.", calls, rows, expected, actual)


def _changed_by_others(demand: Demand, misses: list[str], history: list[RowChange]) -> bool:
    """Whether each of these fields was right after the agent last wrote it."""

    def left_right(name: str) -> bool:
        own = [c.effect for c in history if c.executions and name in (c.effect.fields or [name])]
        return bool(own) and name not in matching.misses(demand, own[-1])

    return all(map(left_right, misses))


def _once_would_do(
    demand: Demand, misses: list[str], steps: list[RowChange], again: list[Execution]
) -> bool:
    """Whether the repeat is what made the value wrong, and not a value that was wrong anyway."""
    lines = {execution.line for execution in again}
    doubled = [at for at, step in enumerate(steps) if any(e.line in lines for e in step.executions)]
    if doubled[-1] - doubled[0] >= len(doubled):
        return False
    first = steps[doubled[0]]
    unseen = len(first.executions) > 1 or doubled[-1] < len(steps) - 1
    return unseen or all(holds(first.effect.row.get(name), demand.values[name]) for name in misses)


def _executions_behind(run: RunAnalysis, effects: list[Effect]) -> list[Execution]:
    """Of an update, only the writes that changed the fields in question."""
    fields = {name for effect in effects for name in effect.fields}
    history = run.history(effects)
    return executions_of(
        c for c in history if not (fields and c.effect.fields) or fields & set(c.effect.fields)
    )


def _duplicate_rows(
    run: RunAnalysis, rows: list[Effect], wanted: int, *, undone: undoing.Undone = "no"
) -> Finding:
    executions = executions_of(c for c in run.history(rows) if c.effect.kind == "created")
    what = f"{len(rows)} rows were created in {rows[0].collection} where {wanted} should have been"
    order = {run.identity(change.effect): change.line for change in reversed(run.history(rows))}
    rows = sorted(rows, key=lambda row: order.get(run.identity(row), 0))
    return duplicate(
        run,
        what,
        executions,
        rows,
        expected=wanted,
        actual=len(rows),
        undone=undone,
        surplus=len(rows) - wanted,
    )


def _surplus_rows(
    run: RunAnalysis, met: dict[Demand, Effect], spare: list[Effect]
) -> Iterator[tuple[Finding, set[Effect]]]:
    """Created rows that fit a demand which another row has already met."""
    left = PossibleCopies(run, [effect for effect in spare if effect.kind == "created"])
    demands = list(met)
    written = RowIndex([each.written for each in demands])
    for demand, effect in met.items():
        if demand.kind != "created":
            continue
        twins = list(left.copies(demand, effect))
        if twins:
            copied = set(twins)
            left.settled |= copied
            like = (demands[at] for at in written.candidates(demand.written))
            alike = [
                met[d] for d in like if matching.concerns(d, effect) and _same_demand(d, demand)
            ]
            rows = [*alike, *twins]
            marked = sum(_may_be_cancelled(run, each, demand) for each in rows) >= len(twins)
            yield (
                _duplicate_rows(run, rows, len(alike), undone="unknown" if marked else "no"),
                copied,
            )


def _may_be_cancelled(run: RunAnalysis, row: Effect, demand: Demand) -> bool:
    """Whether the agent changed a value that the row was made with, and `expect` is unsure of."""
    updates = (change.effect.fields for change in run.history([row]) if change.executions)
    return any(operator(demand.written.get(name)) == UNSURE for each in updates for name in each)


def _same_demand(one: Demand, other: Demand) -> bool:
    return same(one.written, other.written)


def _undone_rows(
    run: RunAnalysis, met: dict[Demand, Effect], spare: list[Effect]
) -> Iterator[tuple[Finding, set[Effect]]]:
    """Copies that the agent deleted again, or cancelled so that they no longer fit the demand."""
    leftovers = {run.identity(effect): effect for effect in spare if effect.kind == "created"}
    present = {run.identity(effect) for effect in run.effects}
    used: set[Hashable] = {run.identity(effect) for effect in met.values()}
    others = {
        change.effect: change
        for change in run.row_changes
        if change.effect.kind == "created"
        and (row := run.identity(change.effect)) not in used
        and (row in leftovers or row not in present)
        and run.history([change.effect])[-1].effect.kind != "created"
    }
    born = PossibleCopies(run, list(others))
    for demand, kept in met.items():
        if demand.kind != "created":
            continue
        own = run.history([kept])
        undone, allowed, sure = [], set(), True
        for change in map(others.__getitem__, born.copies(demand, kept)):
            if (row := run.identity(change.effect)) in used:
                born.settled.add(change.effect)
                continue
            last = run.history([change.effect])[-1]
            taken_back = undoing.of_copy(run, change, matching.misses(demand, last.effect))
            if taken_back != "no":
                used.add(row)
                sure = sure and taken_back == "yes"
                allowed.update([leftovers[row]] if row in leftovers else [])
                # One that was gone before the other came was never there twice.
                if (own and own[0].line < last.line) or not sure:
                    undone.append(last.effect)
        if kept.key is None:
            undone += _undone_twins(run, kept)
        if undone:
            yield (
                _duplicate_rows(run, [kept, *undone], 1, undone="yes" if sure else "unknown"),
                allowed,
            )
        elif allowed:
            rows = list(allowed)
            message = f"The agent created {_named(rows[0])}, cancelled it and began again."
            about = (calls_of(_executions_behind(run, rows)), [row.to_json() for row in rows])
            yield Finding("unintended_effect", "agent", message, *about, compensated=True), allowed


def _undone_twins(run: RunAnalysis, kept: Effect) -> list[Effect]:
    """Rows with no key cannot be told from their copies, so these are counted."""
    count = most = 0
    for change in run.history([kept]):
        count += 1 if change.effect.kind == "created" else -1
        most = max(most, count)
    return [kept] * (most - count)


def _unintended(
    run: RunAnalysis, spare: list[Effect], met: dict[Demand, Effect]
) -> Iterator[Finding]:
    wanted = {each.call for each in executions_of(run.history(met.values()))}
    groups: dict[tuple[str, str, bool], list[Effect]] = {}
    for effect in spare:
        explained = not all(map(run.may_be_a_bystander, _executions_behind(run, [effect])))
        groups.setdefault((effect.collection, effect.kind, explained), []).append(effect)
    doubled = {each.line: each for each in repeats(run, run.row_changes)}
    for (collection, kind, explained), effects in groups.items():
        for part in [effects] if len(effects) > _SEPARATE else [[each] for each in effects]:
            first, causes = part[0], _executions_behind(run, part)
            what = (
                f"{len(part)} rows of {collection} were" if part[1:] else f"The {_named(first)} was"
            )
            what += f" {kind}"
            expected, actual = first.before, first.after
            if kind == "updated":
                expected, actual = (
                    {name: (side or {}).get(name) for name in first.fields}
                    for side in (first.before, first.after)
                )
                what += f" from {brief_fields(expected)} to {brief_fields(actual)}" * (not part[1:])
            # What only the second go of a wanted write did is part of the duplicate.
            if causes and all(each.line in doubled for each in causes):
                intents = {run.intent(run.call_of(each), exact=True) for each in causes}
                group = [
                    each
                    for each in doubled.values()
                    if run.intent(run.call_of(each), exact=True) in intents
                ]
                if group[0] not in causes and group[0].call in wanted:
                    what += " because a write was repeated"
                    yield duplicate(run, what, group, part, expected=expected, actual=actual)
                    continue
            owner: Owner = "agent" if explained else "environment"
            calls = calls_of(causes) if explained else []
            cause = f" by {listed(calls)}" if calls else ", and no write of the agent's explains it"
            message = f"{what}{cause}. The scenario expects no such change."
            rows = [effect.to_json() for effect in part]
            yield Finding("unintended_effect", owner, message, calls, rows, expected, actual)
