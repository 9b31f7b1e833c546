"""How an open run stands, for those who steer or replay it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lostreply.proxy.recorder import Recorder
from lostreply.record.clock import now
from lostreply.record.jsonio import JsonObject


class Status(NamedTuple):
    rules: Sequence[JsonObject]
    """Those in force, or before the first call those that will be."""
    seconds_left: float | None
    """Of the rules' ttl."""
    faults_on: bool
    timed_commits: list[int]
    """The calls whose late commit waits for its time."""
    capturing: bool
    write_failure: str | None


def status_of(recorder: Recorder, rules: Sequence[JsonObject], *, faults_on: bool) -> Status:
    """`rules` and `faults_on` are what the record will start with, if it is not open yet."""
    with recorder:
        state, at = recorder.state, now()
    if state.opened:
        rules, faults_on = [] if state.expired(at) else state.rules, state.faults_on
    return Status(
        rules=rules,
        seconds_left=(state.expires - at) / 1e6 if state.expires and state.expires > at else None,
        faults_on=faults_on,
        timed_commits=[n for n, each in state.deferred.items() if each["due"] is not None],
        capturing=bool(state.uncaptured_writes),
        write_failure=recorder.journal.failure,
    )
