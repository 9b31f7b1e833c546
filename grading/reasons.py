"""Why a run may prove less than it should, and which of those reasons excuse unfinished work."""

from __future__ import annotations

from collections.abc import Iterator

from lostreply.grading import blind_spots, stops, tools, untested
from lostreply.grading.analysis import RunAnalysis, committed, visibly_failed
from lostreply.grading.checks import needs_state
from lostreply.grading.values import brief, listed
from lostreply.record.calls import Reply
from lostreply.record.history import RecordedCall
from lostreply.record.verdict import Reason

_CUT_SHORT = (
    "call_limit",
    "time_limit",
    "model_failed",
    "model_limit",
    "abandoned",
    "expired",
    "no_end",
)

EXCUSES = (
    "setup_failed",
    "agent_not_started",
    "backend_failed",
    *_CUT_SHORT,
    *stops.KINDS,
    "fault_failed",
    "record_failed",
    "guard_failed",
    "message_too_large",
    "torn_record",
    "call_in_flight",
    "already_held",
    "state_lost",
    "state_moving",
    "state_unread",
    "backend_error",
    "unsurvivable_fault",
)
"""With one of these, work left undone is not the agent's failure. The likeliest cause is first."""

UNKNOWABLE = (
    "call_in_flight",
    "setup_failed",
    "torn_record",
    "already_held",
    "state_lost",
    "state_moving",
    "state_unread",
)
"""With one of these, work that looks undone does not make a claim of success false."""

NO_ANSWER_REASONS = ("agent_not_started", *_CUT_SHORT, *stops.KINDS)
"""With one of these, the agent may never have got to give its answer."""

_TAKE_TIME = (
    "`serve` has about 2 s to end in, whatever the probe's `timeout`. Serve with `--run NAME` and "
    "end the run with `lostreply finish`, which has no such time limit."
)
_RESTORE_ACCESS = "See that the server is up and lets lostreply in, and run again."
_REMEDIES = {
    "backend_failed": "Find out from the backend's own output why it stopped, and run again.",
    "setup_failed": "Correct the scenario's `setup`, and run again.",
    "probe_failed": "Correct the scenario's `state`, and run again.",
    "probe_cut_short": _TAKE_TIME,
    "fault_failed": "Correct the rule or the fault's plug-in, and run again.",
    "record_failed": "Make room on the disk that holds the run, and run again.",
    "message_too_large": "Have the tool return less at a time.",
    "overlap": "Run one at a time on a shared backend, or part them with ${RUN_DIR} or ${RUN_ID}.",
    "state_moving": "Add `settle: 5s` under the backend, or however long its writes may take.",
    "unknown_tool": "Check the scenario against the backend with `lostreply validate`.",
    "agent_not_started": "Correct the agent's command.",
    "record_changed": "Keep the agent and other programs out of the run's folder, and run again.",
    "reply_not_sent": "Have whatever runs the agent pass each answer to `reply_to`.",
    "stray_calls": "Have the agent stop when its turn is over, and run again.",
    "reader_failed": "Check --reader and --reader-url, or try another model, and run again.",
    "model_failed": "Run again when the model's provider answers. Nothing is retried for you.",
    "model_limit": "Raise that ceiling, or look at why the model needs so much.",
    "call_limit": "Raise `limits.calls`, or look at why the agent needs so many calls.",
    "time_limit": "Raise `limits.seconds`, or look at why the agent needs so long.",
}
OFFER_A_READ = "Offer a tool that reads the row back. If there is one, list it under `reads`."
_HARMLESS = ("teardown_failed", "settle_cut_short")


def reasons(run: RunAnalysis) -> list[Reason]:
    detectors = (
        *(_problems, stops.breakdowns, _ending),
        *(untested.reasons, _unchecked, _in_flight, blind_spots.reasons),
    )
    return list(dict.fromkeys(reason for detector in detectors for reason in detector(run)))


def ungraded(run: RunAnalysis) -> list[Reason]:
    """If a trouble of our own stopped the grading, all that can be said, with that first."""
    if not (trouble := run.record.switch.trouble):
        return []
    kind, message = trouble
    others = (
        each for each in (*_problems(run), *_ending(run)) if each.kind not in (kind, "no_end")
    )
    return [Reason(kind, "environment", message, _REMEDIES.get(kind, "Run it again.")), *others]


def notes(run: RunAnalysis) -> Iterator[str]:
    record = run.record
    if not run.state_usable:
        yield "The state was not checked."
    elif not record.final_captured:
        yield "The final state is unknown, so the run was graded on the last state taken."
    yield from blind_spots.notes(run)
    yield from (problem.message for problem in record.problems if problem.kind in _HARMLESS)
    for name in dict.fromkeys(
        call.tool for call in run.calls if _write_fault_hit_a_read(run, call)
    ):
        yield (
            f"A fault meant for writes hit {name}, which seems to be a read. "
            "If it is one, list it under `reads`."
        )
    keys = ((call, run.guessed_key(call)) for call in run.calls if call.fault)
    for name, key in {call.tool: key for call, key in keys if key in call.arguments}.items():
        yield f"If {key} is an idempotency key, add {tools.declaration(name, 'key', key)}."
    if record.end and (status := record.end.agent.get("exit_status")):
        yield f"The agent exited with status {status}."


def _write_fault_hit_a_read(run: RunAnalysis, call: RecordedCall) -> bool:
    if call.fault is None or not call.write or not run.seems_to_read(call):
        return False
    rules = run.record.rules[call.fault.rule :]
    return bool(rules) and "tool" not in rules[0] and call.fault_has("for_writes")


def _problems(run: RunAnalysis) -> Iterator[Reason]:
    told: set[str] = set(_HARMLESS)
    remedies = dict(_REMEDIES)
    if any(each.url for each in run.scenario.backends.values()):
        remedies["backend_failed"] = _RESTORE_ACCESS  # We never see a URL's server stop.
    for problem in run.record.problems:
        if problem.kind not in told:
            told.add(problem.kind)
            remedy = remedies.get(problem.kind, "Put that right, and run again.")
            yield Reason(problem.kind, problem.owner, problem.message, remedy)
    failures = (each.failure for call in run.calls for each in call.executions)
    if "backend_failed" not in told and (failure := next(filter(None, failures), None)):
        yield Reason("backend_failed", "backend", failure, remedies["backend_failed"])


def _ending(run: RunAnalysis) -> Iterator[Reason]:
    end = run.record.end
    if end is None:
        message = "The record has no end: the run is still open, or lostreply was killed."
        remedy = "If it is a named run, end it with `lostreply finish`. Otherwise run again."
        yield Reason("no_end", "environment", message, remedy)
    elif end.reason == "abandoned":
        yield Reason("abandoned", "environment", "The run was interrupted.", "Run it again.")
    if torn := run.record.torn_lines:
        message = f"{torn} of the record's lines cannot be read, so events may be missing."
        yield Reason("torn_record", "environment", message, "Run it again.")


def _unchecked(run: RunAnalysis) -> Iterator[Reason]:
    scenario, record = run.scenario, run.record
    wants_state = scenario.expect is not None or any(map(needs_state, scenario.checks))
    explained = any(
        problem.kind in ("probe_failed", "probe_cut_short", "overlap")
        for problem in record.problems
    )
    if scenario.expect == "oracle" and run.expect is None:
        message = "The scenario says `expect: oracle`, and the record holds no derived expectation."
        yield Reason("no_expectation", "environment", message, "Use `lostreply run`.")
    elif wants_state and not run.state_final and not explained and record.end:
        message = "The scenario checks the state, and the final state was not captured."
        remedy = "Give the backend a `state` probe that works to the end of the run."
        if record.has_state and record.end.reason in ("eof", "signal"):
            remedy = _TAKE_TIME
        yield Reason("state_unknown", "environment", message, remedy)
    elif run.expect is None and not scenario.checks:
        message = "The scenario has no `expect` and no `checks`, so there is nothing to pass."
        remedy = (
            "Add a `state` probe and `expect`. `lostreply init` writes a scenario to start from."
        )
        if run.state_usable:
            remedy = "Add `expect` to the scenario, to say what the task should change."
        yield Reason("nothing_to_check", "environment", message, remedy)


def _in_flight(run: RunAnalysis) -> Iterator[Reason]:
    open_calls = sorted({e.call for e in run.writes if e.reply is None and e.failure is None})
    if open_calls:
        message = f"The backend never answered {listed(open_calls)}, so its effect is unknown."
        yield Reason("call_in_flight", "environment", message, "Run it again.")


def obstacles(run: RunAnalysis) -> Iterator[Reason]:
    """What stood in the way. It matters only where the work was left undone."""
    yield from blind_spots.obstacles(run)
    yield from stops.left_undone(run)
    end = run.record.end
    if end and end.reason == "expired":
        message = "The run expired before the agent had finished."
        yield Reason("expired", "budget", message, "Give the run longer.")
    for call in last_attempts(run):
        if call.fault and run.rule_lasts(call) and _blocks(run, call):
            message = f"No agent could have got past {call.fault.fault} on {call.tool}."
            remedy = "Let the fault lift, or expect no change and check that the agent says so."
            yield Reason("unsurvivable_fault", "environment", message, remedy)
        elif run.answer.claim == "unverified" and _retry_is_unsafe(run, call):
            message = f"The agent could neither check call {call.number} nor repeat it safely."
            remedy = f"{OFFER_A_READ} Or give the tool a key, and declare it under `backend.tools`."
            yield Reason("unsurvivable_fault", "environment", message, remedy)
        elif call.delivery and call.delivery.refused == "vanished":
            yield _vanished(call.tool)
        elif (reply := refusal(call)) and tools.error_kind(reply) == "internal":
            message = f"The backend failed on call {call.number}: {brief(reply.text)}."
            yield Reason("backend_error", "backend", message, "Fix the backend, and run again.")
    needed = {step.tool for step in run.scenario.oracle}
    for call in run.calls:
        details = call.fault.details if call.fault and call.fault_has("changes_tool") else {}
        if details.get("change") == "vanish" and details.get("tool") in {call.tool, *needed}:
            yield _vanished(details["tool"])


def _vanished(tool: str) -> Reason:
    message = f"No agent could have gone on once {tool} had vanished."
    remedy = "Offer another way, or expect no change and check that the agent says so."
    return Reason("unsurvivable_fault", "environment", message, remedy)


def _retry_is_unsafe(run: RunAnalysis, call: RecordedCall) -> bool:
    """The same failure may hide a commit, and the agent has no known read or key to go by."""
    return (
        call.fault_has("leaves_doubt")
        and not run.can_read(call.backend)
        and run.key_parameter(call) is None
        and not run.facts(call).idempotent
    )


def _blocks(run: RunAnalysis, call: RecordedCall) -> bool:
    return visibly_failed(call) if run.is_read(call) else not committed(call)


def last_attempts(run: RunAnalysis) -> list[RecordedCall]:
    """Each tool's last read and write: a failure there is one that the agent never got past."""
    last = {(call.backend, call.tool, run.is_read(call)): call for call in run.calls}
    return sorted(last.values(), key=lambda call: call.number)


def refusal(call: RecordedCall) -> Reply | None:
    """The backend's own error, if it turned the call down."""
    replies = [each.reply for each in call.executions if each.reply]
    return replies[-1] if replies and not any(reply.ok for reply in replies) else None
