"""When a run should keep looking at its final state, and what it means if that moves.

The run asks these of its own record before it ends, and stores what it sees.
"""

from __future__ import annotations

from collections.abc import Iterator

from lostreply.grading import state
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.grade import grade
from lostreply.grading.outside import Asked
from lostreply.grading.state import Effect
from lostreply.grading.values import brief
from lostreply.record.history import Execution, Record
from lostreply.record.verdict import Finding
from lostreply.scenario.model import Expect
from lostreply.scenario.tool_facts import hint


def is_worth_watching(record: Record) -> bool:
    """Whether a queued write, or a change that comes by itself, could turn the verdict."""
    run = RunAnalysis(record)
    if not run.state_final:
        return False
    verdict = grade(record)
    charged = [each for each in verdict.findings if each.charged]
    if any(each.kind == "unintended_effect" and not _was_asked_for(run, each) for each in charged):
        return True
    if not (unsettled := _unsettled(run)):
        return False
    if verdict.state_ok is False and any(_may_yet_come(run, each) for each in charged):
        return True
    shown = {each.line for change in run.row_changes for each in change.executions}
    unseen = [each for each in unsettled if each.line not in shown]
    between_calls = {change.line for change in record.changes if not change.executions}
    seen_late = any(c.executions and c.line in between_calls for c in run.row_changes)
    if seen_late or (run.scenario.expect == "oracle" and run.expect is None and not run.effects):
        return True
    working = {run.call_of(each).tool for each in unsettled if each.line in shown}
    return any(run.call_of(e).tool not in working and _marks_its_reads(run, e) for e in unseen)


def still_moving(record: Record) -> str | None:
    """What the watch saw that may be a queued write's doing, in words."""
    run = RunAnalysis(record)
    for effect in _late_effects(run):
        return (
            f"The state was still changing after the run: a row of {effect.collection} was "
            f"{effect.kind}, {brief(effect.row)}."
        )
    return None


def _unsettled(run: RunAnalysis) -> list[Execution]:
    """The writes that were accepted, and that nothing waited for."""
    backends = run.scenario.backends
    waited = {name for name, backend in backends.items() if backend.settle or not backend.state}
    return [e for e in run.writes if e.committed and run.call_of(e).backend not in waited]


def _marks_its_reads(run: RunAnalysis, execution: Execution) -> bool:
    """On any other server, a call that changed nothing is most often a read."""
    offered = run.record.tools.get(run.call_of(execution).backend, {})
    return any(hint(tool, "readOnlyHint") is not None for tool in offered.values())


def _asked(run: RunAnalysis, finding: Finding) -> Asked:
    return Asked(run.record.calls[number].arguments for number in finding.calls)


def _was_asked_for(run: RunAnalysis, finding: Finding) -> bool:
    values = finding.actual or [row["key"] or row["row"] for row in finding.rows]
    return _asked(run, finding).has(values)


def _may_yet_come(run: RunAnalysis, finding: Finding) -> bool:
    if finding.kind == "wrong_value":
        return not _asked(run, finding).has(finding.actual)
    return finding.kind in ("missing_effect", "check_failed")


def _late_effects(run: RunAnalysis) -> Iterator[Effect]:
    unsettled = _unsettled(run)
    asked = Asked(each.arguments for each in unsettled)
    expect = run.expect or Expect()
    names = (*expect.created, *expect.updated, *expect.deleted)
    awaited = {path for name in names for path in run.resolve(name)}
    for change in run.record.watched if unsettled else ():
        for effect in state.diff(change.before, change.after, run.layout):
            own_row = any(earlier.executions for earlier in run.history([effect]))
            named = asked.has(effect.key)
            wanted = not run.scenario.shared and effect.collection in awaited
            related = own_row or named or wanted or asked.fields_of(effect)
            if (related or not run.outside.recurs(effect)) and not run.outside.keeps_changing(
                effect
            ):
                yield effect
