"""A run's life cycle in one process, as one transition table.

    UNOPENED ─open─▶ UNPREPARED ─prepare─▶ PREPARING ─prepared─▶ SERVING ─end─▶ ENDING ─▶ ENDED

The record is opened at the first tool call. Preparing lists the tools, runs set-up and takes the
first state; a run that only relays skips it, until it is given rules. Ending carries out late
commits, takes the last state and runs teardown. Another process may end a named run at any time.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Literal


class Phase(Enum):
    UNOPENED = auto()
    UNPREPARED = auto()
    PREPARING = auto()
    SERVING = auto()
    ENDING = auto()
    ENDED = auto()


Step = Literal["open", "skip", "prepare", "prepared", "first_rules", "fail", "end", "ended"]

TRANSITIONS: dict[Phase, dict[Step, Phase]] = {
    Phase.UNOPENED: {"open": Phase.UNPREPARED},
    Phase.UNPREPARED: {
        "skip": Phase.SERVING,
        "prepare": Phase.PREPARING,
        "first_rules": Phase.UNPREPARED,
        "end": Phase.ENDING,
        "ended": Phase.ENDED,
    },
    Phase.PREPARING: {
        "prepared": Phase.SERVING,
        "first_rules": Phase.PREPARING,
        "fail": Phase.UNPREPARED,
        "end": Phase.ENDING,
        "ended": Phase.ENDED,
    },
    Phase.SERVING: {"first_rules": Phase.UNPREPARED, "end": Phase.ENDING, "ended": Phase.ENDED},
    Phase.ENDING: {"first_rules": Phase.ENDING, "fail": Phase.UNPREPARED, "ended": Phase.ENDED},
    # What was under way when another process ended the run still comes to its own end.
    Phase.ENDED: dict.fromkeys(("first_rules", "prepared", "fail", "end", "ended"), Phase.ENDED),
}


def after(phase: Phase, step: Step) -> Phase:
    if step not in TRANSITIONS[phase]:
        raise RuntimeError(f"a run that is {phase.name.lower()} cannot take the step {step!r}")
    return TRANSITIONS[phase][step]
