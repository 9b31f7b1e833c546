"""How an open run stands, for those who steer or replay it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lostreply.proxy.recorder import Recorder
from lostreply.record.clock import now
from lostreply.record.jsonio import JsonObject
from lostreply.record.switch import NO_RULES, Off


class Status(NamedTuple):
    rules: Sequence[JsonObject]
    """Those in force, or before the first call those that will be."""
    seconds_left: float | None
    """Of the rules' ttl."""
    off: Off | None
    """Why no fault may fire."""
    trouble: Off | None
    """What has stopped faults and grading for the rest of the run."""
    timed_commits: list[int]
    """The calls whose late commit waits for its time."""
    capturing: bool
    write_failure: str | None


def status_of(recorder: Recorder, rules: Sequence[JsonObject], switched: Off | None) -> Status:
    """`rules` and `switched` are what the record will start with, if it is not open yet."""
    with recorder:
        state, at = recorder.state, now()
    expires, off = state.switch.expires, switched or (None if rules else NO_RULES)
    if state.opened:
        rules, off = [] if expires and at >= expires else state.rules, state.switch.why_off(at)
    return Status(
        rules=rules,
        seconds_left=(expires - at) / 1e6 if expires and expires > at else None,
        off=off,
        trouble=state.switch.trouble,
        timed_commits=[n for n, each in state.deferred.items() if each["due"] is not None],
        capturing=bool(state.uncaptured_writes),
        write_failure=recorder.journal.failure,
    )
