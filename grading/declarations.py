"""What a scenario declares to no effect, and what it has yet to declare."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from lostreply.grading import state
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.demands import demands
from lostreply.grading.matching import EffectIndex
from lostreply.grading.patterns import CREATED, UNSURE, uses
from lostreply.grading.state import Layout
from lostreply.grading.steps import touched
from lostreply.grading.values import misfits, paired
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.verdict import Reason
from lostreply.scenario.free import free_values, is_offered
from lostreply.scenario.model import Step

GLOB_KEYS = ("ignore", "ordered", "unordered")


def notes(run: RunAnalysis) -> Iterator[str]:
    record, scenario = run.record, run.scenario
    if unsure := _unsure(run):
        yield (
            f"{_why_unsure(run)}, so it is not known whether the backend generates "
            f"{', '.join(unsure)}. List those that it does under `ignore`."
        )
    for number, step in enumerate(scenario.oracle, 1):
        tool = record.tools.get(step.backend, {}).get(step.tool)
        for name in unmatched_free(step, tool) if tool else ():
            yield f"`free` names {name!r}, which is no argument of step {number} ({step.tool})."
    for key in GLOB_KEYS if record.has_state else ():
        left = getattr(scenario, key)
        if left and unmatched(left, [record.initial_state, record.state], run.tables):
            between = (after for *_, after in touched(record.changes, Layout(tables=run.tables)))
            for glob in unmatched(left, [record.initial_state, record.state, *between], run.tables):
                yield f"`{key}` has {glob!r}, which matches nothing in this run's state."


def unmatched_free(step: Step, tool: JsonObject) -> list[str]:
    """The names under `free` that neither the step nor its tool has."""
    schema = tool.get("inputSchema")
    described = isinstance(schema, dict) and schema.get("properties")
    return [
        name
        for name in step.free
        if not any(free_values(step.arguments, [name]))
        and not (described and is_offered(name, schema))
    ]


def unmatched(
    globs: Iterable[str], states: Iterable[Json], tables: frozenset[str] = frozenset()
) -> list[str]:
    """The globs that name nothing in any of `states`."""
    given = list(globs)
    # Under a named backend, one glob stands as two: `crm.seen` and `crm.*.seen`.
    left = {glob: [glob, glob.replace(".", ".*.", 1)] for glob in given}
    left = {
        glob: [each for each in forms if each in given]
        for glob, forms in left.items()
        if not any(forms[1] == glob != other for other, forms in left.items())
    }
    seen: set[str] = set()
    visited: set[int] = set()
    for path in (path for each in states for path in _paths("", each, tables, visited)):
        if not left:
            break
        if path not in seen:
            seen.add(path)
            left = {glob: forms for glob, forms in left.items() if not state.named_by(path, forms)}
    return list(left)


def _paths(path: str, value: Json, tables: frozenset[str], visited: set[int]) -> Iterator[str]:
    yield path or state.ROOT
    if not isinstance(value, dict | list) or id(value) in visited:
        return
    visited.add(id(value))  # The states of one run share all that did not change.
    for name, item in value.items() if isinstance(value, dict) else ():
        yield from _paths(f"{path or state.ROOT}.{name}", item, tables, visited)
        if (path or state.ROOT).removeprefix(f"{state.ROOT}.") in tables and isinstance(item, dict):
            yield from _paths(path, dict(item) | {state.KEY: name}, frozenset(), set())
    for item in value if isinstance(value, list) else ():
        yield from _paths(path, item, tables, visited)


def _unsure(run: RunAnalysis) -> list[str]:
    expect = run.expect
    if expect is None:
        return []
    rows = [(name, row) for name, rows in expect.created.items() for row in rows]
    rows += [(name, each.set) for name, updates in expect.updated.items() for each in updates]
    return list(dict.fromkeys(at for name, row in rows for at, _ in uses(row, UNSURE, name)))


def _why_unsure(run: RunAnalysis) -> str:
    unsure = [each[UNSURE] for _, each in uses(run.record.expectation, UNSURE)]
    if unsure and all(any(uses(each, CREATED)) for each in unsure):
        return "In the oracle's runs a number kept step with another new row's id"
    return "The oracle could not be run twice"


def doubts(run: RunAnalysis) -> Iterator[Reason]:
    """A value that is not the oracle's, where one run of it cannot say if that is wrong."""
    if run.expect is None or not run.state_final or not _unsure(run):
        return
    loose, strict = (demands(run, run.expect, trusting=each)[0] for each in (False, True))
    index = EffectIndex(run.effects)
    met, surely = (paired(list(map(index.fitting, each))) for each in (loose, strict))
    if len(surely) < len(met):
        names = dict.fromkeys(
            re.sub(r"\[\d+\]", "", place)
            for i in met.keys() - surely.keys()
            for place in misfits(run.effects[met[i]].row, strict[i].values, strict[i].collection)
        )
        yield Reason(
            "oracle_ran_once",
            "environment",
            f"The run differs from the oracle in {', '.join(names or _unsure(run))}. "
            f"{_why_unsure(run)}, so it is not known whether the backend generates that.",
            "If it does, list it under `ignore`. If not, write `expect` out.",
        )
