"""Rules that put the agent to no test: they never fired, or were spent on a call that only read."""

from __future__ import annotations

from collections.abc import Iterator

from lostreply.grading import tools
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.outside import Asked
from lostreply.grading.values import brief, listed
from lostreply.record import guesses
from lostreply.record.calls import matches
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Reason

_TO_SWITCH_ON = {
    "switched_off": "Leave the run's faults switched on while the agent works.",
    "all_switched_off": 'Switch faults on again with PUT /faults {"enabled": true}, and run again.',
    "stop_condition": "Look into what met the stop condition, then switch the faults on again.",
    "expired": "Give the rules a longer `ttl`.",
}
_TO_BE_SELECTED = (
    "Check the rule against the calls, headers and client name that the agent sends. Only requests "
    "over HTTP have headers."
)


def reasons(run: RunAnalysis) -> Iterator[Reason]:
    seen = (*(call.faults_off for call in run.calls), run.record.switch.switched)
    stop = next((off for off in seen if off and off.cause == "stop_condition"), None)
    if stop and run.record.planned:
        yield Reason("faults_stopped", "environment", stop.message, _TO_SWITCH_ON[stop.cause])
    for number, rule in run.record.planned.items():
        hit = [call for call in run.calls if call.fault and call.fault.rule == number]
        if not hit:
            why, remedy = _why_unfired(run, number, rule)
            message = f"The fault {rule.get('fault')} never fired: {why}."
            yield Reason("fault_not_fired", "environment", message, remedy)
        elif all(_missed(run, call) for call in hit):
            yield _spent(run, rule, hit)


def _why_unfired(run: RunAnalysis, number: int, rule: JsonObject) -> tuple[str, str]:
    for call in run.calls:
        off = call.faults_off
        if off and off.cause in _TO_SWITCH_ON and _may_have_matched(call, number, rule):
            why = f"faults were off at call {call.number}. {off.message.removesuffix('.')}"
            return why, _TO_SWITCH_ON[off.cause]
    matched = [call for call in run.calls if number in call.matched]
    if capped := [call.number for call in matched if number in call.capped]:
        return (
            f"as many faults as `max_active_faults` allows were active at {listed(capped)}",
            "Raise `max_active_faults`, or run fewer agents at once.",
        )
    spared = [call for call in matched if number in call.spared]
    if spared and not any(run.made_by(each) for call in matched for each in call.executions):
        return _why_spared(spared[-1], spared[-1].spared[number])
    if matched and all(call.fault for call in matched) and (rival := matched[0].fault):
        return (
            f"each call that it matched went to another rule, such as {rival.fault}",
            "A call gets one fault. Aim the rules at different calls, or use one of them.",
        )
    if count := len(matched):
        return (
            f"its rule matched {count} of the calls, but was not due or could change nothing",
            "Check `nth`, `after` and `probability` against the calls that the agent makes.",
        )
    why = "no call matched its rule" + f" for {brief(rule.get('tool'))}" * ("tool" in rule)
    if keys := " and ".join(f"`{key}`" for key in ("header", "client") if key in rule):
        return f"{why}, which is confined by {keys}", _TO_BE_SELECTED
    guessed = [call.tool for call in run.calls if call.kind == "guessed_read"]
    if guessed and "tool" not in rule:
        return f"{why}, with {guessed[-1]} taken for a read", _if_it_writes(guessed[-1])
    return why, "Aim the rule at a call that the agent makes."


def _may_have_matched(call: RecordedCall, number: int, rule: JsonObject) -> bool:
    """While faults are off, the record does not say which rules a call fits."""
    globs = rule.get("tool", "*")
    return number in call.rules and matches(call.tool, [globs] if isinstance(globs, str) else globs)


def _why_spared(call: RecordedCall, ground: str) -> tuple[str, str]:
    if ground == "observed":
        return (
            "it waits for a write, and no call that it matched changed the probed state",
            "If writes are queued, add `settle: 5s` under the backend. If the probe does not show "
            f"what {call.tool} changes, widen `state`, or add "
            f"{tools.declaration(call.tool, 'reads', False)}.",
        )
    why = f"it waits for a write, and call {call.number} was {ground} to be a read"
    if ground == "declared":
        return why, "To put the fault on a read, pick the call with `where`."
    return why, _if_it_writes(call.tool)


def _if_it_writes(tool: str) -> str:
    return f"If {tool} writes, add a `state` probe, or {tools.declaration(tool, 'reads', False)}."


def _missed(run: RunAnalysis, call: RecordedCall) -> bool:
    """Whether a fault for writes hit a call that would have changed nothing, or may not have."""
    if not (call.write and call.fault_has("for_writes")):
        return False
    if run.is_write(call):
        return _saw_a_queued_write(run, call)
    if run.is_read(call):
        return True
    # It was never seen to run. If the work was done all the same, this may have been no part of it.
    if not run.row_changes or any(run.made_by(each) for each in call.executions):
        return False
    same_tool = [
        each for each in run.calls if (each.backend, each.tool) == (call.backend, call.tool)
    ]
    if any(map(run.is_write, same_tool)) and not any(map(run.is_read, same_tool)):
        return guesses.statement_reads(call.tool, call.arguments) is True
    return guesses.statement_reads(call.tool, call.arguments) is not False


def _saw_a_queued_write(run: RunAnalysis, call: RecordedCall) -> bool:
    """Whether the change that came with this call may be the late effect of an earlier one."""
    effects = [change.effect for each in call.executions for change in run.made_by(each)]
    if not effects or run.is_declared_write(call):
        return False
    looks = guesses.seems_to_read(call.tool, call.arguments)
    if not looks and any(map(Asked([call.arguments]).fields_of, effects)):
        return False
    for each in run.writes:
        earlier = run.call_of(each)
        if each.line > call.line or not each.committed or run.made_by(each):
            continue
        wrote = looks and not guesses.seems_to_read(earlier.tool, earlier.arguments)
        named = any(map(Asked([each.arguments]).has, (effect.row for effect in effects)))
        if named and (wrote or run.is_declared_write(earlier)):
            return True
    return False


def _spent(run: RunAnalysis, rule: JsonObject, hit: list[RecordedCall]) -> Reason:
    tool, calls = hit[0].tool, listed([call.number for call in hit])
    what = "changes nothing" if all(map(run.is_read, hit)) else "was never seen to write"
    if queued := any(map(run.is_write, hit)):
        what = "may have only read while an earlier write landed"
    message = f"The fault {rule.get('fault')} is meant for a write, and hit {calls}, which {what}."
    remedy = (
        f"If {tool} only reads, add {tools.declaration(tool, 'reads', True)}. If it writes, give "
        "`reads` false or JMESPath on the arguments, or aim the rule with `where`."
    )
    remedy += " If writes are queued, add `settle: 5s` under the backend." * queued
    return Reason("fault_missed", "environment", message, remedy)
