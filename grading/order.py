"""Findings on the order of the rows of a collection that the scenario lists under `ordered`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from lostreply.grading import state
from lostreply.grading.analysis import RunAnalysis, calls_of, executions_of
from lostreply.grading.demands import Demand
from lostreply.grading.row_index import RowIndex
from lostreply.grading.values import brief, fingerprint, holds, paired
from lostreply.record.history import Owner
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Finding


def misordered(run: RunAnalysis, demands: list[Demand]) -> Iterator[Finding]:
    """New rows must stand as `expect` lists them, and the others as they stood."""
    layout = run.layout
    final = state.collections(run.record.state, layout) if layout.ordered else {}
    for path, rows in final.items():
        if not layout.orders(path) or path in layout.whole or layout.ignores(path):
            continue
        effects = [each for each in run.effects if each.collection == path]
        made = {fingerprint(each.row) for each in effects if each.kind == "created"}
        new = [row for row in rows if fingerprint(row) in made]
        wanted = [each for each in demands if (each.kind, each.collection) == ("created", path)]
        index = RowIndex(new)
        all_there = len(paired([index.fitting(each.values) for each in wanted])) == len(wanted)
        later = iter(new)
        if all_there and not all(any(holds(row, d.values) for row in later) for d in wanted):
            expected = [each.written for each in wanted]
            message = f"The new rows of {path} are not in the order {brief(expected)}."
            calls = calls_of(executions_of(run.history(effects)))
            yield Finding("wrong_value", "agent", message, calls, expected=expected, actual=new)
        before, after = (_names(run, path, side) for side in (run.initial_rows(path), rows))
        before, after = _shared(before, after), _shared(after, before)
        if before != after:
            message = f"The rows of {path} were put in another order. The scenario expects none."
            calls = calls_of(run.writes)
            owner: Owner = "agent" if calls else "environment"
            yield Finding("unintended_effect", owner, message, calls, [], before, after)


def _names(run: RunAnalysis, path: str, rows: list[JsonObject]) -> list[JsonObject]:
    return [run.layout.key(path, row) or run.layout.visible(row, path) for row in rows]


def _shared(rows: list[JsonObject], others: list[JsonObject]) -> list[JsonObject]:
    """The rows that stand once in both lists: of twins, nobody can say which moved."""
    ours, theirs = (Counter(map(fingerprint, side)) for side in (rows, others))
    return [row for row in rows if ours[fingerprint(row)] == theirs[fingerprint(row)] == 1]
