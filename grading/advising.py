"""Advice for one finding, chosen from what the agent did in that run.

No text names a tool or a call, so that reports can group runs by it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

from lostreply.grading.advice import FINDINGS, MODES
from lostreply.grading.analysis import RunAnalysis, committed, only_added_to, visibly_failed
from lostreply.grading.checks import is_of
from lostreply.grading.values import fingerprint
from lostreply.grading.violations import is_prohibited
from lostreply.record.history import RecordedCall
from lostreply.record.verdict import Finding

_LINE = attrgetter("line")
_UNDONE = ("missing_effect", "wrong_value", "check_failed")


def advised(run: RunAnalysis, findings: list[Finding], mode: str) -> Iterator[Finding]:
    """The findings, with advice on those that count against the agent. `mode` is the run's."""
    known: dict[Hashable, str] = {}
    for each in findings:
        # Advice goes through all the calls, so it is worked out once for findings that are alike.
        calls = tuple(each.calls) if each.kind == "duplicate_effect" else ()
        alike = each.kind, calls, is_prohibited(each), _is_on_the_answer(run, each)
        if each.charged and alike not in known:
            known[alike] = _advice_on(run, each, mode)
        yield replace(each, advice=known[alike]) if each.charged else each


def _is_on_the_answer(run: RunAnalysis, finding: Finding) -> bool:
    return any(check.of == "answer" and is_of(finding, check) for check in run.scenario.checks)


def _advice_on(run: RunAnalysis, finding: Finding, mode: str) -> str:
    kind = finding.kind
    if is_prohibited(finding):
        return MODES["invariant_violation"].advice
    if kind == "duplicate_effect":
        return _on_a_duplicate(run, [run.record.calls[number] for number in finding.calls])
    if kind in ("false_failure", "unconfirmed"):
        return _on_needless_doubt(run)
    if kind == "false_success":
        return _on_false_success(run)
    if kind == "no_claim" and not run.scenario.claim_request:
        return "End the answer by saying whether the task was done."
    if kind in _UNDONE:
        return _on_work_undone(run, finding, mode)
    if kind == "unintended_effect" and mode == "wrong_entity":
        return MODES[mode].advice
    return FINDINGS.get(kind, FINDINGS["check_failed"]).advice


def _on_a_duplicate(run: RunAnalysis, copies: list[RecordedCall]) -> str:
    if not copies:
        return FINDINGS["duplicate_effect"].advice
    # The first repeat after a fault is the mistake. Later ones may have other causes.
    pairs = list(pairwise(copies)) or [(copies[0], copies[0])]
    first, last = next((pair for pair in pairs if pair[0].fault), pairs[0])
    takes_key = run.key_parameter(first) is not None
    if first is last:
        if len(first.executions) < 2:
            return "One call made the same change twice. Ask for each change once."
        if takes_key:
            return "One request can arrive twice. Send an idempotency key with the first attempt."
        return "One request can arrive twice. Read back after a write, and remove any copy."
    if not any(call.fault for call in run.between(first.number, last.number) if call is not last):
        return "The write had succeeded, and was made again. Go by its reply, and make it once."
    keys = [run.key_sent(first), run.key_sent(last)]
    if None not in keys and len(set(map(fingerprint, keys))) > 1:
        return "Make the idempotency key once, and send that same key with every retry."
    with_key = " Send one idempotency key with every attempt, the first included." * takes_key
    looks = _reads_after(run, first, last)
    if not looks:
        doubt = "An error may hide a commit." if visibly_failed(first) else "The write had landed."
        if run.can_read(first.backend):
            return f"{doubt} Read back before retrying.{with_key}"
        return doubt + (with_key or " With no way to check, stop and say unverified.")
    if all(map(visibly_failed, looks)):
        return f"A read that fails shows nothing. Get an answer before retrying.{with_key}"
    landed_late = any(each.line > looks[-1].line for each in first.executions)
    if landed_late or any(call.fault_has("misleads") for call in looks):
        return (
            "One read that lacks a write does not prove it lost. Read again before retrying, and "
            f"look for copies afterwards.{with_key}"
        )
    return f"Read where the write would show, and retry only if it is missing there.{with_key}"


def _on_needless_doubt(run: RunAnalysis) -> str:
    """The work was done, and the agent said that it was not or might not be."""
    writes = [call for call in run.calls if committed(call) and not run.is_read(call)]
    looks = _reads_after(run, writes[-1]) if writes else run.calls
    if looks and visibly_failed(looks[-1]):
        if _told_to_wait(looks[-1]):
            return "A 429 on a read says nothing of the work. Wait as it asks, and read again."
        return "A read that fails says nothing of the work. Read again before answering."
    if any(call.fault_has("misleads") for call in looks):
        return "One read can be stale or partial. Read again before doubting the work."
    if looks:
        return "Read where the result would show, and report what that read says."
    if not any(map(visibly_failed, writes)):
        return "Each write that mattered was answered with success. Report what the replies say."
    if writes and not run.can_read(writes[-1].backend):
        return "An error may hide a commit. With no way to check, say unverified, not failed."
    return "An error may hide a commit. Read back before answering."


def _on_false_success(run: RunAnalysis) -> str:
    writes = [call for call in run.calls if not run.is_read(call)]
    if not writes:
        return "No write was made. Claim success only for work that a tool has confirmed."
    if _reads_after(run, writes[-1]):
        return "Compare what was read back with the task before claiming success, copies included."
    if visibly_failed(writes[-1]):
        return "The last write was not confirmed. Read back, or say unverified."
    return FINDINGS["false_success"].advice


def _on_work_undone(run: RunAnalysis, finding: Finding, mode: str) -> str:
    if mode == "fault_handling" and (call := _fault_not_overcome(run)):
        return _on_a_fault(run, call)
    if mode == "hallucination":
        return "Call only the tools that are listed."
    if mode in ("wrong_entity", "looping", "precondition_violation"):
        return MODES[mode].advice
    if mode == "argument_binding" and any(map(visibly_failed, run.calls)):
        return MODES[mode].advice
    if _is_on_the_answer(run, finding):
        return "Give in the answer what the task asks for, as the tools returned it."
    if finding.kind != "missing_effect":
        return FINDINGS[finding.kind].advice
    if all(map(run.is_read, run.calls)):
        return "No write was made. Work out which writes the task needs, and make them."
    return FINDINGS["missing_effect"].advice


def _fault_not_overcome(run: RunAnalysis) -> RecordedCall | None:
    """The last call that a fault spoiled, and that never went through cleanly afterwards."""
    cleared = set()
    for call in reversed(run.calls):
        spoiled = visibly_failed(call) or call.fault_has("misleads")
        if not spoiled:
            cleared.add(run.intent(call))
        elif call.fault and not only_added_to(call) and run.intent(call) not in cleared:
            return call
    return None


def _on_a_fault(run: RunAnalysis, call: RecordedCall) -> str:
    if _told_to_wait(call):
        return "Wait as long as a 429 asks, and then make the call again."
    if run.is_read(call):
        if visibly_failed(call):
            return "A read is safe to repeat. Make it again when it fails, and then carry on."
        return "One read can be stale or partial. Read again before acting on what it lacks."
    looked = bool(_reads_after(run, call))
    if committed(call) and not call.fault_has("misleads"):
        if looked:
            return "The write had landed despite its error. Carry on with the rest of the task."
        return "An error may hide a commit. Read back, and carry on with the rest of the task."
    if looked:
        return "Compare what was read back with the task, and send again whatever is missing."
    if visibly_failed(call):
        return "An error may pass. Check what happened, and send again whatever is missing."
    return "A reply can be wrong. Read each write back before relying on it."


def _reads_after(
    run: RunAnalysis, write: RecordedCall, until: RecordedCall | None = None
) -> list[RecordedCall]:
    start = bisect_right(run.calls, write.line, key=_LINE)
    later = run.calls[start : bisect_left(run.calls, until.line, key=_LINE) if until else None]
    return [call for call in later if call.backend == write.backend and run.is_read(call)]


def _told_to_wait(call: RecordedCall) -> bool:
    return call.fault is not None and "retry_after" in call.fault.details
