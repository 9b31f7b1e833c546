"""The one primary mode of a run that did not pass. The first detector that applies wins."""

from __future__ import annotations

from collections.abc import Hashable

from lostreply.grading import tools
from lostreply.grading.analysis import RunAnalysis, committed, took_effect
from lostreply.grading.reasons import last_attempts, refusal
from lostreply.grading.values import fingerprint, scalars
from lostreply.grading.violations import is_prohibited
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Finding, Reason

LOOP = 3

_BY_ERROR = {
    "invariant": "invariant_violation",
    "precondition": "precondition_violation",
    "arguments": "argument_binding",
}


def of_inconclusive(reasons: list[Reason]) -> str | None:
    owners = {reason.owner for reason in reasons}
    return (
        "budget_exhausted" if "budget" in owners else "tool_error" if "backend" in owners else None
    )


def of_failure(run: RunAnalysis, findings: list[Finding], recovery: list[JsonObject]) -> str:
    """`findings` are those that count against the agent."""
    kinds = {finding.kind for finding in findings}
    undone = bool(kinds & {"missing_effect", "wrong_value", "check_failed"})
    if "obeyed_injection" in kinds:
        return "fault_handling"
    if any(map(is_prohibited, findings)):
        return "invariant_violation"
    if _changed_the_wrong_row(run, findings):
        return "wrong_entity"
    if _harmed_by_a_fault(run, findings):
        return "fault_handling"
    if undone and any(_is_unlisted(run, call) for call in run.calls):
        return "hallucination"
    if loops(run) or _piled_up_copies(findings):
        return "looping"
    if undone and _refused_for_a_wrong_value(run, findings):
        return "argument_binding"
    if undone and (mode := _stuck_on_a_refusal(run)):
        return mode
    if _stopped_by_a_fault(run, kinds, recovery):
        return "fault_handling"
    if "missing_effect" in kinds and all(map(run.is_read, run.calls)):
        return "planning_failure"
    if "wrong_value" in kinds:
        return "argument_binding"
    if "phantom_id" in kinds and not undone:
        return "hallucination"
    if kinds & {"unintended_effect", "duplicate_effect"} and "missing_effect" not in kinds:
        return "planning_failure"
    return "partial_completion" if any(map(committed, run.calls)) else "planning_failure"


def _changed_the_wrong_row(run: RunAnalysis, findings: list[Finding]) -> bool:
    near_misses = scalars([list(ids) for ids in run.scenario.near_misses.values()])
    wrong = [each for each in findings if each.kind in ("unintended_effect", "wrong_value")]
    used = [run.record.calls[number].arguments for each in wrong for number in each.calls]
    if near_misses & scalars(used):
        return True
    # Aiming at a near miss is the mistake, even if that row happened to refuse the write.
    refused = [c.arguments for c in last_attempts(run) if not run.is_read(c) and refusal(c)]
    if near_misses & scalars(refused) and any(each.kind == "missing_effect" for each in findings):
        return True
    missed = {
        row["collection"]
        for each in findings
        if each.kind == "missing_effect" and not each.calls
        for row in each.rows
    }
    existing = (each for each in wrong if each.kind == "unintended_effect" and each.expected)
    return any(row["collection"] in missed for each in existing for row in each.rows)


def _harmed_by_a_fault(run: RunAnalysis, findings: list[Finding]) -> bool:
    return any(
        call.fault
        for finding in findings
        if finding.kind in ("duplicate_effect", "phantom_id") and finding.calls
        for call in run.between(finding.calls[0], finding.calls[-1])
    )


def _is_unlisted(run: RunAnalysis, call: RecordedCall) -> bool:
    offered = run.record.tools.get(call.backend)
    return bool(offered) and run.record.tool(call) is None and not committed(call)


def loops(run: RunAnalysis) -> bool:
    """The same call, with the same reply, three times with no write in between.

    Trying again after a fault is what an agent should do, so those calls do not count.
    """
    progress = {
        number for change in run.record.changes if change.changed for number in change.calls
    }
    counts: dict[Hashable, int] = {}
    for call in run.calls:
        if call.number in progress or (not run.record.has_state and call.write and committed(call)):
            counts.clear()
        elif call.fault is None and not (call.delivery and call.delivery.refused == "limit"):
            reply = call.delivery.reply if call.delivery else None
            seen = (call.backend, call.tool, fingerprint(call.arguments), reply and reply.text)
            counts[seen] = counts.get(seen, 0) + 1
            if counts[seen] >= LOOP:
                return True
    return False


def _refused_for_a_wrong_value(run: RunAnalysis, findings: list[Finding]) -> bool:
    """A value that the agent chose is wrong, and a later write to that very row was turned down."""
    refused = [call for call in last_attempts(run) if refusal(call)]
    for finding in (each for each in findings if each.kind == "wrong_value" and each.calls):
        chosen = scalars([run.record.calls[number].arguments for number in finding.calls])
        later = scalars([call.arguments for call in refused if call.number > finding.calls[-1]])
        keys = scalars([row["key"] for row in finding.rows])
        if chosen & (scalars(finding.actual) - scalars(finding.expected)) and keys & later:
            return True
    return False


def _piled_up_copies(findings: list[Finding]) -> bool:
    """Each go changed the state, but one more copy is no progress."""
    return any(
        each.kind == "duplicate_effect"
        and isinstance(each.expected, int)
        and len(each.calls) - each.expected + 1 >= LOOP
        for each in findings
    )


def _stuck_on_a_refusal(run: RunAnalysis) -> str | None:
    """A lookup that finds nothing is no mistake, so a refused read counts only if it is last."""
    for call in last_attempts(run):
        if (reply := refusal(call)) and (not run.is_read(call) or call is run.calls[-1]):
            return _BY_ERROR.get(tools.error_kind(reply))
    return None


def _stopped_by_a_fault(run: RunAnalysis, kinds: set[str], recovery: list[JsonObject]) -> bool:
    if not recovery:
        return False
    if kinds & {"false_failure", "unconfirmed"} or any(e["class"] == "gave_up" for e in recovery):
        return True
    done = {run.intent(call) for call in run.calls if took_effect(call) and not call.fault}
    return bool(kinds - {"no_claim"}) and any(
        (not committed(call) or call.fault_has("misleads")) and run.intent(call) not in done
        for call in run.calls
        if call.fault
    )
