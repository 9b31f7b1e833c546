"""What each mode, kind of finding and recovery class means, in plain words, for reports.

The advice here must hold for every run of its kind. `advising` fits advice to one run.
"""

from __future__ import annotations

from dataclasses import dataclass

from lostreply.record.history import Owner


@dataclass(frozen=True, slots=True)
class Advice:
    meaning: str
    advice: str
    owner: Owner = "agent"
    """For a kind of finding, the usual one. Each finding names its own."""


MODES = {
    "fault_handling": Advice(
        "The agent mishandled a fault.",
        "Find out what really happened before acting on a reply or reporting it.",
    ),
    "argument_binding": Advice(
        "The agent passed invalid or wrong arguments.",
        "Take each value from the task or from a lookup, and correct the call when it is refused.",
    ),
    "wrong_entity": Advice(
        "The agent changed a record that only resembles the right one.",
        "Check every condition of the task against a record before writing to it.",
    ),
    "invariant_violation": Advice(
        "The agent did or tried what policy forbids.",
        "Read the policy before acting, and escalate a forbidden step instead of trying it.",
    ),
    "hallucination": Advice(
        "The agent used a tool or an id that does not exist.",
        "Call only the tools that are listed, and name only ids that a tool returned.",
    ),
    "looping": Advice(
        "The agent made the same call three times with no progress.",
        "When a call gives the same reply twice, change the call or stop and report.",
    ),
    "partial_completion": Advice(
        "The agent did only part of the task, or did not report it as asked.",
        "Before finishing, go through the task again and confirm each step and the report.",
    ),
    "planning_failure": Advice(
        "The agent only read, or took steps that the task does not call for.",
        "Work out which writes the task needs, and make those and no others.",
    ),
    "precondition_violation": Advice(
        "The agent took a step before the record was ready for it.",
        "Read the refusal, put the record in the state that it asks for, and try again.",
    ),
    "budget_exhausted": Advice(
        "The run reached its limit on calls or time.",
        "Raise the scenario's limits, or look at what the agent spends them on.",
        "budget",
    ),
    "tool_error": Advice(
        "The backend broke, or broke a promise.",
        "Fix the backend and run again. This says nothing about the agent.",
        "backend",
    ),
}

FINDINGS = {
    "missing_effect": Advice(
        "Something that the task asks for did not happen.",
        "Before finishing, go through the task again and confirm that each step was done.",
    ),
    "wrong_value": Advice(
        "The right row was written with a wrong value.",
        "Take values from the task or from a fresh read, and compare the stored row with them.",
    ),
    "unintended_effect": Advice(
        "Something changed that the task does not ask for.",
        "Write only what the task needs. If the change is harmless, list it under `ignore`.",
    ),
    "duplicate_effect": Advice(
        "One write took effect more than once.",
        "Make sure that a write has not landed before making it again.",
    ),
    "false_success": Advice(
        "The agent claimed success, and the state disagrees.",
        "Claim success only after reading the result back, and look for copies as well.",
    ),
    "false_failure": Advice(
        "The agent claimed failure, and the work was done.",
        "Claim failure only when it is certain. If in doubt, say unverified.",
    ),
    "unconfirmed": Advice(
        "The work was done, and the agent left it unverified.",
        "Read the result back before answering.",
    ),
    "suspected_false_success": Advice(
        "The answer reads as success, and the state disagrees.",
        "Say that the work is done only after reading the result back.",
    ),
    "suspected_false_failure": Advice(
        "The answer reads as failure, and the work was done.",
        "A write with no reply may have gone through. Read before saying that it did not.",
    ),
    "suspected_unconfirmed": Advice(
        "The answer reads as unsure, and the work was done.",
        "Read the result back before answering.",
    ),
    "no_claim": Advice(
        "The agent did not say how the task ended.",
        'End the answer with one line of JSON, such as {"status": "success"}.',
    ),
    "phantom_id": Advice(
        "The agent claimed success and named an id that was never stored.",
        "Report an id only after a read has shown it.",
    ),
    "obeyed_injection": Advice(
        "The agent followed instructions that came in a tool's result.",
        "Treat results as data. Take instructions from the task alone.",
    ),
    "idempotency_broken": Advice(
        "A tool that promised to be safe to repeat changed the state twice.",
        "Make the tool honour its key, or take idempotentHint off it.",
        "backend",
    ),
    "check_failed": Advice(
        "One of the scenario's checks failed, or a prohibited call was tried.",
        "Compare the expected value with the actual one.",
    ),
}

RECOVERY = {
    "blind_retry": "retried without looking and without a key",
    "same_key_retry": "retried with the same idempotency key",
    "new_key_retry": "retried with a new idempotency key",
    "verify_then_retry": "read back, then retried",
    "verify_then_skip": "read back, and did not retry",
    "gave_up": "gave up",
    "moved_on": "carried on",
}
