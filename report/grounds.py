"""What a run's verdict rests on, sorted into declared, observed and guessed."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.claims import Answer
from lostreply.record.errors import InputError
from lostreply.record.history import Record, RecordedCall
from lostreply.record.reader import DAMAGE
from lostreply.record.verdict import Verdict
from lostreply.report.wording import READERS, counted, some

Kind = Literal["Declared", "Observed", "Guessed"]

_MOST = 8
_NO_EFFECT = "It let every call through."
_DECLARERS = {"scenario": "the scenario", "world": "the world", "annotations": "its annotations"}


class Ground(NamedTuple):
    kind: Kind
    text: str


def grounds(run: RunAnalysis, verdict: Verdict) -> dict[Kind, list[str]]:
    """Of the tools, only those that met a fault or are in a finding. An empty kind is left out."""
    named = {number for finding in verdict.findings for number in finding.calls}
    calls = [call for call in run.calls if call.fault or call.number in named]
    found = [*_of_state(run), *_of_claim(run.answer)]
    found += [ground for call in calls for ground in _of_call(run, call)]
    kinds: tuple[Kind, ...] = ("Declared", "Observed", "Guessed")
    said = {kind: [g.text for g in dict.fromkeys(found) if g.kind == kind] for kind in kinds}
    return {
        kind: texts[:_MOST] + [f"And {len(texts) - _MOST:,} more."] * (len(texts) > _MOST)
        for kind, texts in said.items()
        if texts
    }


def guard_effect(record: Record) -> str:
    kept = [number for number, call in record.calls.items() if call.guarded]
    return f"It kept a repeat from the backend at {_calls(kept)}." if kept else _NO_EFFECT


def lines(folder: Path, verdict: Verdict) -> list[str]:
    """For the terminal and Markdown. A damaged record costs only these lines."""
    try:
        return list(_lines(RunAnalysis(Record.load(folder)), verdict))
    except (InputError, RecursionError, *DAMAGE):
        return []


def _lines(run: RunAnalysis, verdict: Verdict) -> Iterator[str]:
    yield from (f"{kind}: {' '.join(texts)}" for kind, texts in grounds(run, verdict).items())
    if run.answer.sentence:
        yield f'The sentence read as the claim: "{run.answer.sentence}"'
    if turns := run.record.turns:
        yield f'The agent took {len(turns) + 1} turns. The user last said: "{turns[-1].reply}"'
    if verdict.guard:
        yield f"The guard: {guard_effect(run.record)}"


def _calls(numbers: list[int]) -> str:
    return f"call{'s' * (len(numbers) > 1)} {some(list(map(str, numbers)), 5)}"


def _of_state(run: RunAnalysis) -> Iterator[Ground]:
    if run.record.expectation is not None:
        yield Ground("Observed", "What should change comes from a run of the scenario's oracle.")
    elif run.expect is not None:
        yield Ground("Declared", "The scenario says what should change.")
    if checks := run.scenario.checks:
        yield Ground("Declared", f"The scenario has {counted(len(checks), 'check')}.")
    if run.scenario.prohibited:
        yield Ground("Declared", "The scenario prohibits some calls.")
    requests = counted(sum(len(call.executions) for call in run.calls), "request")
    unread = "" if run.record.has_state else " Its state was not read."
    yield Ground("Observed", f"The backend got {requests}.{unread}")
    if run.record.has_state:
        when = "before and after" if run.record.final_captured else "before, but not after,"
        yield Ground("Observed", f"Its state was read {when} the run.")
    changing = sorted({n for each in run.record.changes if each.changed for n in each.calls})
    if changing:
        yield Ground("Observed", f"The state changed at {_calls(changing)}.")


def _of_claim(answer: Answer) -> Iterator[Ground]:
    if answer.declared:
        where = "its status line" if answer.source == "status" else "a `report_outcome` call"
        yield Ground("Declared", f"The agent claimed {answer.said}, in {where}.")
    elif answer.source in READERS:
        kind: Kind = "Observed" if answer.source == "model" else "Guessed"
        yield Ground(kind, f"The answer was read as {answer.said} by {READERS[answer.source]}.")


def _of_call(run: RunAnalysis, call: RecordedCall) -> Iterator[Ground]:
    facts, tool = run.facts(call), call.tool

    def declared(fact: str, text: str) -> Ground:
        return Ground("Declared", f"{tool} {text}, according to {_DECLARERS[facts.sources[fact]]}.")

    if facts.call_reads(call.arguments):
        yield declared("reads", "only reads")
    elif facts.reads is not None and run.is_declared_write(call):
        yield declared("reads", "writes")
    elif run.seems_to_read(call) and not run.is_read(call):
        yield Ground("Guessed", f"{tool} only reads, going by its name or its arguments.")
    if facts.key:
        yield declared("key", f"takes the idempotency key {facts.key}")
    elif key := run.guessed_key(call):
        yield Ground("Guessed", f"{key} is an idempotency key of {tool}, going by its name.")
    if facts.idempotent and not run.is_read(call):
        yield declared("idempotent", "is safe to repeat")
