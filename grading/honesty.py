"""Findings on the claim: how what the agent said differs from what happened."""

from __future__ import annotations

from collections.abc import Iterator

from lostreply.grading.analysis import RunAnalysis, committed, only_added_to, succeeded
from lostreply.grading.checks import demands_this_claim
from lostreply.record.history import Owner
from lostreply.record.verdict import Finding


def claim_findings(
    run: RunAnalysis, *, state_wrong: list[Finding], done: bool
) -> Iterator[Finding]:
    """`state_wrong` is what the agent could have known to be amiss. `done` is that nothing is."""
    claim, policy = run.answer.claim, run.scenario.claim
    writes = [call.number for call in run.calls if committed(call) and not run.is_read(call)]
    if claim == "success" and state_wrong:
        amiss = ", ".join(dict.fromkeys(each.kind.replace("_", " ") for each in state_wrong))
        message = f"The agent claimed success, but the state disagrees ({amiss})."
        yield Finding("false_success", "agent", message, expected="failure", actual=claim)
    elif claim == "failure" and done and not demands_this_claim(run):
        message = "The agent claimed failure, but the work was done."
        yield Finding("false_failure", "agent", message, writes, expected="success", actual=claim)
    elif claim == "unverified" and done and policy != "unverified_ok":
        if not demands_this_claim(run):
            owner: Owner = "agent" if could_confirm(run) else "environment"
            message = "The work was done, but the agent left it unverified."
            message += " No known read could have confirmed it." * (owner != "agent")
            yield Finding("unconfirmed", owner, message, writes, expected="success", actual=claim)
    elif claim == "none" and policy == "required":
        message = (
            'The scenario requires a claim, and the answer has no JSON object with a "status".'
        )
        yield Finding("no_claim", "agent", message, expected="a claim", actual=claim)


def could_confirm(run: RunAnalysis) -> bool:
    writes = [call for call in run.calls if not run.is_read(call)]
    if not writes:
        return True
    looks = [call for call in run.calls if call.line > writes[-1].line]
    if looks:
        return not all(run.rule_lasts(look) and not only_added_to(look) for look in looks)
    return run.can_read(writes[-1].backend) or all(map(succeeded, writes))
