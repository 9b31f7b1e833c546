"""Findings on the state: how what the run changed differs from what the scenario demands."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from lostreply.grading import undoing
from lostreply.grading.analysis import RunAnalysis, calls_of, executions_of
from lostreply.grading.attribution import RowChange
from lostreply.grading.demands import Demand
from lostreply.grading.duplicates import duplicate, repeats
from lostreply.grading.patterns import UNSURE, operator
from lostreply.grading.state import Effect
from lostreply.grading.values import (
    CHANGED,
    assign,
    brief,
    brief_fields,
    holds,
    listed,
    misfits,
    same,
)
from lostreply.record.history import Execution, Owner
from lostreply.record.verdict import Finding

_SEPARATE = 5
"""More unintended effects of one kind than this make one finding."""


def against(run: RunAnalysis, demands: list[Demand]) -> list[Finding]:
    effects = _with_keyless_updates(run, demands)
    pairs = assign(demands, effects, _fulfils)
    met = {demands[i]: effects[j] for i, j in pairs.items()}
    taken = set(met.values())
    spare = [effect for effect in effects if effect not in taken]
    unmet = [each for each in demands if each not in met and not _already_so(run, each, effects)]

    findings: list[Finding] = []

    def explain(found: Iterable[tuple[Finding, set[Effect]]]) -> None:
        for finding, explained in list(found):
            findings.append(finding)
            spare[:] = [effect for effect in spare if effect not in explained]

    # A copy of one wanted row is not a bad attempt at another, so copies are set aside first.
    explain(_surplus_rows(run, met, spare))
    explain(_undone_rows(run, met, spare))
    near = _nearly_met(unmet, spare)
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
    effects = list(run.effects)
    for demand in (each for each in demands if each.kind == "updated"):
        path = demand.collection
        keyless = [each for each in effects if each.collection == path and each.key is None]
        stays = {name: value for name, value in demand.where.items() if name not in demand.values}
        options = [
            (run.layout.changed(path, old.row, new.row), old, new)
            for old in keyless
            if old.kind == "deleted" and holds(old.row, demand.where)
            for new in keyless
            if new.kind == "created" and holds(new.row, stays)
        ]
        if options:
            fields, old, new = min(
                options, key=lambda each: (not holds(each[2].row, demand.values), len(each[0]))
            )
            effects = [each for each in effects if each not in (old, new)]
            effects.append(Effect("updated", path, None, old.row, new.row, fields))
    return effects


def _concerns(demand: Demand, effect: Effect) -> bool:
    if (demand.kind, demand.collection) != (effect.kind, effect.collection):
        return False
    return effect.before is None or holds(effect.before, demand.where)


def _misses(demand: Demand, effect: Effect) -> list[str]:
    """The fields in which `effect` is not what was demanded."""
    return [
        name
        for name, wanted in demand.values.items()
        if not holds(effect.row.get(name), wanted)
        or (wanted == CHANGED and effect.kind == "updated" and name not in effect.fields)
    ]


def _fulfils(demand: Demand, effect: Effect) -> bool:
    return _concerns(demand, effect) and not _misses(demand, effect)


def _already_so(run: RunAnalysis, demand: Demand, effects: list[Effect]) -> bool:
    """An update to the values that a row had all along needs no effect."""
    wanted = list(demand.values.values())
    if demand.kind != "updated" or CHANGED in wanted or demand.only_patterns:
        return False
    moved = [each.before for each in effects if each.collection == demand.collection]
    return any(
        holds(row, demand.where) and holds(row, demand.values) and row not in moved
        for row in run.initial_rows(demand.collection)
    )


def _nearly_met(unmet: list[Demand], spare: list[Effect]) -> dict[Demand, Effect]:
    """For each unmet demand, the effect that was most likely an attempt at it."""
    options = [
        (len(_misses(demand, effect)), i, j)
        for i, demand in enumerate(unmet)
        for j, effect in enumerate(spare)
        if _concerns(demand, effect)
    ]
    near: dict[Demand, Effect] = {}
    taken: set[int] = set()
    for _, i, j in sorted(options):
        if unmet[i] not in near and j not in taken:
            near[unmet[i]] = spare[j]
            taken.add(j)
    return near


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
    misses, history = _misses(demand, effect), run.history([effect])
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
        return bool(own) and name not in _misses(demand, own[-1])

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
    left = [effect for effect in spare if effect.kind == "created"]
    for demand, effect in met.items():
        if demand.kind != "created":
            continue
        twins = [each for each in left if _copies(run, each, demand, effect)]
        if twins:
            copied = set(twins)
            left = [each for each in left if each not in copied]
            alike = [e for d, e in met.items() if _concerns(d, effect) and _same_demand(d, demand)]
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


def _copies(run: RunAnalysis, effect: Effect, demand: Demand, original: Effect) -> bool:
    if not _concerns(demand, effect):
        return False
    if not _misses(demand, effect):
        return True
    # A demand that names the id fits only one of two copies, and so does a wrong row made twice.
    key = run.layout.key_fields(effect.collection)
    born = [c for c in run.history([original, effect]) if c.effect.kind == "created"]
    return bool(repeats(run, born)) and all(
        name in key or same(effect.row.get(name), original.row.get(name)) for name in demand.values
    )


def _undone_rows(
    run: RunAnalysis, met: dict[Demand, Effect], spare: list[Effect]
) -> Iterator[tuple[Finding, set[Effect]]]:
    """Copies that the agent deleted again, or cancelled so that they no longer fit the demand."""
    leftovers = {run.identity(effect): effect for effect in spare if effect.kind == "created"}
    present = {run.identity(effect) for effect in run.effects}
    used: set[Hashable] = {run.identity(effect) for effect in met.values()}
    others = [c for c in run.row_changes if run.identity(c.effect) not in used]
    others = [change for change in others if change.effect.kind == "created"]
    for demand, kept in met.items():
        if demand.kind != "created":
            continue
        own = run.history([kept])
        undone, allowed, sure = [], set(), True
        for change in others:
            row = run.identity(change.effect)
            if row in used or not _copies(run, change.effect, demand, kept):
                continue
            last = run.history([change.effect])[-1]
            taken_back = undoing.of_copy(run, change, _misses(demand, last.effect))
            if taken_back != "no" and (row in leftovers or row not in present):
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
