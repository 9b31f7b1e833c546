"""One verdict in a few plain lines, safe for a terminal."""

from __future__ import annotations

from pathlib import Path

from lostreply.grading.advice import MODES, RECOVERY
from lostreply.record.verdict import Verdict
from lostreply.report import grounds
from lostreply.report.causes import advice_for
from lostreply.report.text_safety import one_line

_MAX_FINDINGS = 12
_MAX_RECOVERIES = 5
_STATE = {True: "state as expected", False: "state not as expected", None: "state not checked"}


def describe(verdict: Verdict, folder: Path | None = None) -> str:
    """Given the run's `folder`, it also says what the verdict rests on."""
    control = " (control)" * verdict.control + " (with the guard)" * verdict.guard
    facts = [
        f"{verdict.calls} call{'s' * (verdict.calls != 1)}",
        _STATE[verdict.state_ok],
        "no claim" if verdict.claim == "none" else f"claimed {verdict.claim}",
    ]
    if verdict.claim_source in ("builtin", "model"):
        facts[-1] += f" in prose ({verdict.claim_source} reader)"
    if planned := verdict.faults.get("planned"):
        facts.insert(1, f"{verdict.faults.get('fired', 0)} of {planned} faults fired")
    lines = [", ".join(facts)]
    for met in verdict.recovery[:_MAX_RECOVERIES]:
        how = RECOVERY.get(met["class"], met["class"])
        lines.append(f"After {met.get('fault', 'a fault')} on call {met['call']}, the agent {how}.")
    for finding in verdict.findings[:_MAX_FINDINGS]:
        whose = "compensated" if finding.compensated else finding.owner
        lines.append(f"{finding.kind} ({whose}): {finding.message}")
    if (more := len(verdict.findings) - _MAX_FINDINGS) > 0:
        lines.append(f"{more} more in verdict.json.")
    told = {finding.message for finding in verdict.findings}
    for reason in verdict.reasons:
        said = "" if reason.message in told else f"{reason.message} "
        lines.append(f"{'Remedy' if not said else reason.kind}: {said}{reason.remedy}")
    lines += verdict.notes
    if verdict.mode in MODES:
        advice = advice_for(verdict) if verdict.outcome == "fail" else MODES[verdict.mode].advice
        lines.append(f"Mode {verdict.mode}. {advice}")
    if folder:
        lines += grounds.lines(folder, verdict)
    title = f"{verdict.outcome.upper()}  {verdict.scenario}{control}  run {verdict.run}"
    return "\n  ".join(one_line(line, 600) for line in (title, *lines))
