"""Why the state on record may say nothing about the agent: at the start, in part, or by the end."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lostreply.grading import state
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.attribution import RowChange
from lostreply.grading.demands import Demand, demands
from lostreply.grading.row_index import RowIndex
from lostreply.grading.values import CHANGED, brief, holds, paired
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.verdict import Reason

_KEEP_THE_STATE = (
    "If the server keeps its state in memory, keep one copy of it running: use `lostreply run` or "
    "`serve --http`. If others change these rows, keep runs apart with ${RUN_ID}."
)


def reasons(run: RunAnalysis) -> Iterator[Reason]:
    if run.state_usable:
        yield from _already_held(run)
        yield from _done_by_others(run)
        yield from _reset(run)
        yield from _unread(run)


def obstacles(run: RunAnalysis) -> Iterator[Reason]:
    """These matter only where the work was left undone."""
    for problem in (each for each in run.record.problems if each.kind == "settle_cut_short"):
        remedy = "Serve with `--run NAME`, and end the run with `lostreply finish`."
        yield Reason("state_moving", "environment", problem.message, remedy)
    if lost := next(_undone_by_others(run), None) if run.state_usable else None:
        message = (
            f"The agent's change to {brief(lost.effect.row)} in {lost.effect.collection} was "
            "undone, and not by a call of its own. The server may have been restarted."
        )
        yield Reason("state_lost", "environment", message, _KEEP_THE_STATE)


def notes(run: RunAnalysis) -> Iterator[str]:
    if unread := _unread_tables(run):
        shown = [f"{name} ({why})" for name, why in unread.items()]
        more = f" and {len(shown) - 5} more" if shown[5:] else ""
        yield f"The probe did not read {', '.join(shown[:5])}{more}, so changes there are unseen."


def _already_held(run: RunAnalysis) -> Iterator[Reason]:
    """A row like the wanted one may be there on purpose, so making another is real work."""
    wanted, mistakes = demands(run, run.expect) if run.expect else ([], [])
    if not wanted or mistakes:
        return
    new = [each for each in wanted if each.kind == "created"]
    befores = RowIndex([each.effect.before for each in run.row_changes])
    if not all(_was_so(run, each, befores) for each in wanted if each.kind != "created"):
        return
    for path in {each.collection for each in new}:
        patterns = [each.values for each in new if each.collection == path]
        made = any(c.executions for c in run.row_changes if c.effect.collection == path)
        if made or not all(patterns):
            return
        if len(paired(list(map(run.initial_index(path).fitting, patterns)))) < len(patterns):
            return
    message = "What `expect` asks for was already there when the run began, so it proves nothing."
    remedy = "Reset the backend under `setup`, or make each run's rows its own with ${RUN_ID}."
    yield Reason("already_held", "environment", message, remedy)


def _done_by_others(run: RunAnalysis) -> Iterator[Reason]:
    if run.expect is None or not run.expect.collections or not run.effects:
        return
    if any(each.reply is None or each.committed or run.made_by(each) for each in run.writes):
        return
    message = "The state changed, and the backend accepted no call that may write."
    remedy = (
        "If a tool that is declared to read does write, give it `reads: false` under "
        "`backend.tools`. If others change these rows, keep runs apart with ${RUN_ID}."
    )
    yield Reason("done_by_others", "environment", message, remedy)


def _was_so(run: RunAnalysis, demand: Demand, befores: RowIndex) -> bool:
    if demand.kind != "updated" or CHANGED in demand.values.values() or holds({}, demand.values):
        return False
    if demand.only_patterns:
        return False
    rows = run.initial_index(demand.collection).fitting_rows(demand.where)

    def was_spoilt(row: JsonObject) -> bool:
        steps = (run.row_changes[at] for at in befores.candidates(row))
        return any(
            each.executions
            and (each.effect.collection, each.effect.before) == (demand.collection, row)
            and not (each.effect.after and holds(each.effect.after, demand.values))
            for each in steps
        )

    return any(holds(row, demand.values) and not was_spoilt(row) for row in rows)


def _undone_by_others(run: RunAnalysis) -> Iterator[RowChange]:
    for later in (each for each in run.row_changes if not each.executions):
        for own in run.history([later.effect]):
            kinds = own.effect.kind, later.effect.kind
            overwritten = set(own.effect.fields) & set(later.effect.fields)
            if own.executions and own.line < later.line and (overwritten or "deleted" in kinds):
                yield later


def _reset(run: RunAnalysis) -> Iterator[Reason]:
    """Harm is gone with the work, so even a state that looks right proves nothing."""
    lines = {each.line for each in _undone_by_others(run)}
    for change in (each for each in run.record.changes if each.line in lines):
        if not state.diff(run.record.initial_state, change.after, run.layout):
            message = (
                "The state went back to how it began, and not by a call of the agent's. The server "
                "may have been restarted, so the run proves nothing."
            )
            yield Reason("state_lost", "environment", message, _KEEP_THE_STATE)


def _unread_tables(run: RunAnalysis) -> dict[str, str]:
    return {name: why for name, why in run.record.unread.items() if not run.layout.ignores(name)}


def _unread(run: RunAnalysis) -> Iterator[Reason]:
    if not (unread := list(_unread_tables(run))):
        return
    expect = run.expect
    named = [*expect.created, *expect.updated, *expect.deleted] if expect else []
    named += [f"{check.select} {check.sql} {check.tests}" for check in run.scenario.checks]
    words = set(re.findall(r"\w+", " ".join(named)))
    words -= {path.rpartition(".")[2] for path in run.paths}
    shown = {each.line for change in run.row_changes for each in change.executions}
    unseen = [each.call for each in run.writes if each.committed and each.line not in shown]
    if needed := [name for name in unread if name.rpartition(".")[2] in words]:
        message = f"The scenario needs {needed[0]}, which the probe did not read."
        remedy = "Let the probe read it, or read it with `tables`, `queries` or another probe."
        yield Reason("state_unread", "environment", message, remedy)
    elif unseen:
        message = f"Call {unseen[0]} changed nothing that was read, and the probe left tables out."
        remedy = (
            "If the call only reads, list it under `reads`. If those tables do not matter, add "
            f"`ignore: {dumps(unread).decode()}`."
        )
        yield Reason("unread_write", "environment", message, remedy)
