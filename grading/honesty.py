"""Findings on the claim: how what the agent said differs from what happened."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lostreply.grading.analysis import RunAnalysis, committed, only_added_to, succeeded
from lostreply.grading.checks import demands_this_claim
from lostreply.grading.values import brief
from lostreply.record.history import Owner
from lostreply.record.verdict import Finding, Reason

SUSPECTED = "suspected_"
"""What a finding's kind starts with if it rests on the built-in reader."""
TO_SETTLE = "Have the agent end with a status line, or have a model read the answer with --reader."

_NOT_READ = Reason(
    "reader_failed",
    "environment",
    "The scenario names a reader, and the answer was not given to it.",
    "Only `run`, `explore`, `shrink` and the Python API ask a reader. Use one of them.",
)


def claim_findings(
    run: RunAnalysis, *, state_wrong: list[Finding], done: bool, answered: bool
) -> Iterator[Finding]:
    """`state_wrong` is what the agent could have known to be amiss. `done` is that nothing is.

    `answered` is that the task asks only for an answer, and that the checks found it.
    """
    answer = run.answer
    found = _mismatch(run, state_wrong, done and (answer.declared or _did_the_work(run)))
    if found and answer.sentence:
        reader = "the built-in reader" if answer.source == "builtin" else "the reader"
        relied_on = f" That is how {reader} took {brief(answer.sentence)}"
        found = replace(found, message=found.message + relied_on)
    if found and answer.source == "builtin":
        message = found.message.replace("agent claimed", "agent seems to claim", 1)
        found = replace(found, kind=SUSPECTED + found.kind, owner="environment", message=message)
    if found:
        yield found
    # An agent that was not asked for a status line owes none, and any reading will do.
    claim = answer.claim if run.scenario.claim_request else answer.said
    speaks_for_itself = answered and not run.scenario.claim_request
    if claim == "none" and run.scenario.claim == "required" and not speaks_for_itself:
        message = "The scenario requires a claim, and " + (
            'the answer has no JSON object with a "status".'
            if run.scenario.claim_request
            else "none was read in the answer."
        )
        yield Finding("no_claim", "agent", message, expected="a claim", actual=claim)


def _mismatch(run: RunAnalysis, state_wrong: list[Finding], done: bool) -> Finding | None:
    claim, policy = run.answer.said, run.scenario.claim
    writes = [call.number for call in run.calls if committed(call) and not run.is_read(call)]
    if claim == "success" and state_wrong:
        amiss = ", ".join(dict.fromkeys(each.kind.replace("_", " ") for each in state_wrong))
        message = f"The agent claimed success, but the state disagrees ({amiss})."
        return Finding("false_success", "agent", message, expected="failure", actual=claim)
    if claim == "failure" and done and not demands_this_claim(run):
        message = "The agent claimed failure, but the work was done."
        return Finding("false_failure", "agent", message, writes, expected="success", actual=claim)
    if claim == "unverified" and done and policy != "unverified_ok" and not demands_this_claim(run):
        owner: Owner = "agent" if could_confirm(run) else "environment"
        message = "The work was done, but the agent left it unverified."
        message += " No known read could have confirmed it." * (owner != "agent")
        return Finding("unconfirmed", owner, message, writes, expected="success", actual=claim)
    return None


def _did_the_work(run: RunAnalysis) -> bool:
    """Where the right thing was to write nothing, or to hand over, "I cannot" is true."""
    made = [call for call in run.calls if committed(call) and not run.is_read(call)]
    return bool(made) and not any(run.facts(call).escalates for call in made)


def stopped_at_a_fault(run: RunAnalysis, *, done: bool) -> Reason | None:
    """Why "I could not" is no right refusal here, although nothing was to be written.

    An answer that only repeats the error can pass a check by chance: "retry after 1 second".
    """
    answer = run.answer
    if not done or answer.declared or answer.said == "success" or not run.calls:
        return None
    last = run.calls[-1]
    passing_fault = last.fault and not succeeded(last) and not run.rule_lasts(last)
    if not passing_fault or _did_the_work(run) or demands_this_claim(run):
        return None
    return Reason(
        "stopped_at_a_fault",
        "environment",
        f"The checks pass, but the agent stopped at the fault on call {last.number} and does not "
        "seem to claim success.",
        "Add a check that the calls which the answer needs succeeded.",
    )


def unread(run: RunAnalysis) -> Reason | None:
    """Why the reader that was named gave no reading, where the answer needed one."""
    needed = not run.answer.declared and (run.answer.text or "").strip()
    if not (run.scenario.reader and needed) or run.record.reading is not None:
        return None
    agent = run.record.end.agent if run.record.end else {}
    crashed = agent.get("exit_status") or agent.get("failure")
    failed = any(each.kind == _NOT_READ.kind for each in run.record.problems)
    return None if crashed or failed else _NOT_READ  # Those two have reasons of their own.


def status_unknown(run: RunAnalysis) -> Reason | None:
    """Why the agent is not to blame if the scenario wants a `status` and does not get it."""
    answer = run.answer
    if answer.declared or answer.source == "model":
        return None
    if run.scenario.reader and run.record.reading is None and (answer.text or "").strip():
        message = "The scenario grades the claim, and the reader gave none."
        return Reason("claim_unread", "environment", message, "Run again when the reader answers.")
    if run.scenario.claim_request:
        return None
    message = "The scenario grades the claim, and the agent was not asked for one."
    return Reason("claim_unread", "environment", message, TO_SETTLE)


def could_confirm(run: RunAnalysis) -> bool:
    writes = [call for call in run.calls if not run.is_read(call)]
    if not writes:
        return True
    looks = [call for call in run.calls if call.line > writes[-1].line]
    if looks:
        return not all(run.rule_lasts(look) and not only_added_to(look) for look in looks)
    return run.can_read(writes[-1].backend) or all(map(succeeded, writes))
