"""Replays one stored run, and says whether it came out the same, or why that cannot be known."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lostreply.experiments.replay.acting import act_again
from lostreply.experiments.replay.comparing import Comparison, Difference, from_stored
from lostreply.experiments.replay.origin import HASH, Origin, restored
from lostreply.grading.grade import grade
from lostreply.record.errors import InputError, damaged_record
from lostreply.record.history import Record, RecordedCall
from lostreply.record.jsonio import Json, JsonObject, dumps, loads
from lostreply.record.reader import DAMAGE, StoredEvent, read_events
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs.listing import require_started
from lostreply.scenario.loading import load_plugins
from lostreply.scenario.variables import OF_THE_RUN, referenced

_UNREPEATABLE_PROBLEMS = (
    "backend_failed",
    "probe_failed",
    "probe_cut_short",
    "state_moving",
    "message_too_large",
    "overlap",
)


@dataclass(frozen=True)
class Replayed:
    folder: Path
    outcome: Literal["same", "differs", "unreplayable"]
    calls: int
    difference: Difference | None = None
    why: str | None = None
    """Why it cannot be replayed. A difference beside this may be owed to that alone."""


async def replay(folder: Path, origin: Origin) -> Replayed:
    """Replay a run. The caller has agreed to `origin.unvouched`, and to writes if it is shared."""
    try:
        events = list(read_events(folder))
        record = Record.from_events(events)
        why = next(_obstacles(record, events, origin), None)
        if why:
            return Replayed(folder, "unreplayable", len(record.calls), why=why)
        verdict, stored = grade(record), _stored(folder)
        return await _compared(folder, record, events, origin, verdict, stored)
    except DAMAGE as error:
        raise damaged_record(error, folder) from None


async def _compared(
    folder: Path,
    record: Record,
    events: Sequence[StoredEvent],
    origin: Origin,
    verdict: Verdict,
    stored: JsonObject | None,
) -> Replayed:
    calls = len(record.calls)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        try:
            load_plugins(origin.scenario)
            again = await act_again(record, events, origin, Path(out))
            if {each.kind for each in again.problems} - {each.kind for each in record.problems}:
                await require_started(origin.scenario, again)
        except InputError as error:
            return Replayed(folder, "unreplayable", calls, why=f"It could not be started: {error}")
    comparison = Comparison(record, again)
    if found := comparison.of_runs() or comparison.of_verdicts(verdict, grade(again)):
        why = next(_doubts(record, origin, found), None)
        return Replayed(folder, "unreplayable" if why else "differs", calls, found, why)
    found = from_stored(stored, verdict) if stored is not None else None
    return Replayed(folder, "differs" if found else "same", calls, found)


def _stored(folder: Path) -> JsonObject | None:
    if not (folder / VERDICT_FILE).exists():
        return None
    Verdict.load(folder)  # Says what is wrong with it, if anything.
    return dict(loads((folder / VERDICT_FILE).read_bytes()))


def _has_hashes(value: Json, origin: Origin) -> bool:
    return bool(HASH.search(dumps(restored(value, origin.originals)).decode()))


def _obstacles(record: Record, events: Sequence[StoredEvent], origin: Origin) -> Iterator[str]:
    """What rules a replay out beforehand."""
    if record.end is None:
        yield "The record has no end: the run is still open, or its process was killed."
    if record.torn_lines or any(each.kind == "record_failed" for each in record.problems):
        yield "Part of the record is torn or was never written."
    if any(event.get("interim") for event in events):
        yield "A call asked for input or ran as a task, and the agent's side of that is not kept."
    for backend in origin.scenario.backends.values():
        reached = [(probe.url, probe.headers) for probe in backend.probes.values()]
        secret = backend.oauth_client and backend.oauth_client.client_secret
        if HASH.search(
            repr((backend.commands, backend.url, backend.env, backend.headers, reached, secret))
        ):
            yield (
                "The backend needs a value that the record keeps out, such as one under `env`. "
                "Put the scenario's file back where it was, or use ${VARIABLES} for such values."
            )
    arguments = [call.arguments for call in record.calls.values()]
    unset = referenced(arguments) & referenced(record.scenario) - {*OF_THE_RUN, *os.environ}
    if unset:
        yield f"The calls hold the value of {min(unset)}. Set that variable as it was."
    if origin.scenario.shared and _has_hashes(arguments, origin):
        yield "Some arguments are redacted, and their hashes must not be written to real data."


def _doubts(record: Record, origin: Origin, found: Difference) -> Iterator[str]:
    """What could explain a difference although neither the backend nor the record has changed."""
    if found.call is None and found.what in ("the rules", "the seeded state"):
        return
    earlier = [c for c in record.calls.values() if found.call is None or c.number <= found.call]
    for call in earlier:
        if _has_hashes(call.arguments, origin):
            yield f"Call {call.number} has redacted arguments, so their hashes were sent instead."
        if (following := record.calls.get(call.number + 1)) and _overlap(call, following):
            yield f"Calls {call.number} and {following.number} overlapped. A replay takes turns."
        if call.capped:
            yield f"The cap on active faults spared call {call.number}. A replay takes turns."
        if call.matched and call.faults_off:
            yield f"The faults went off during call {call.number}. A replay takes turns."
        if any(each.finished_line is None for each in call.executions):
            yield f"The backend never answered call {call.number}."
    for calls in (change.calls for change in record.changes):
        if len(calls) > 1 and calls[0] <= len(earlier):
            yield f"The writes of calls {calls[0]} and {calls[1]} overlapped. A replay takes turns."
    if found.part == "verdict" and _has_hashes([record.scenario, record.expectation], origin):
        yield "The scenario compares redacted values, and its file is not here to give them."
    for problem in record.problems:
        if problem.kind in _UNREPEATABLE_PROBLEMS:
            yield f"The run met trouble that a replay cannot arrange: {problem.message}"


def _overlap(call: RecordedCall, following: RecordedCall) -> bool:
    lines = [each.finished_line or 0 for each in call.executions if not each.late]
    return max([*lines, call.delivery.line if call.delivery else 0]) > following.line
