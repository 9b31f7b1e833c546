"""All that the page of one run shows."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from lostreply.grading.advice import RECOVERY
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.state import Effect
from lostreply.record import exploration
from lostreply.record.errors import InputError, damaged_record
from lostreply.record.history import Record, RecordedCall
from lostreply.record.jsonio import Json, canonical
from lostreply.record.switch import NO_RULES
from lostreply.record.verdict import VERDICT_FILE, Finding, Reason, Verdict
from lostreply.report.causes import advice_for, cause_of, leading
from lostreply.report.fixes import Fix, Rerun, absolute, fix_for, rerun_for_found
from lostreply.report.grounds import Kind, grounds, guard_effect
from lostreply.report.survey import verdict_of
from lostreply.report.timeline import Step, timeline

_MOST_EFFECTS = 60


@dataclass
class RunDetail:
    folder: Path
    record: Record
    verdict: Verdict
    """Of an open run, what the record comes to so far."""
    is_open: bool
    steps: list[Step]
    task: str
    answer: str | None
    effects: list[tuple[Effect, list[str]]]
    """Each with the kinds of finding that name its row."""
    more_effects: int = 0
    expected: list[tuple[str, str, Json]] = field(default_factory=list)
    """What the scenario asks for: a kind of effect, a collection and values."""
    grounds: dict[Kind, list[str]] = field(default_factory=dict)
    sentence: str = ""
    """The one in the answer that a reader took for the claim."""
    has_stopped: bool = False
    """It is open, and the process that would have ended it has gone."""
    is_default: bool = False
    """It is behind a sidecar's plain `/mcp`."""

    @property
    def name(self) -> str:
        """What `--run` called it. A sidecar's own names for its runs only repeat their ids."""
        name = str(self.record.header.get("name", ""))
        return "" if name.endswith(f".{self.record.run}") else name

    @property
    def title(self) -> str:
        if self.is_open:
            return "This run stopped without an end." if self.has_stopped else "This run is open."
        if cause := cause_of(self.verdict):
            unproved = cause.outcome != "fail"
            return (
                f"This run proves nothing: {cause.kind.replace('_', ' ')}."
                if unproved
                else cause.title
            )
        survived = ", despite the fault" * bool(self.faulted) + "s" * (len(self.faulted) > 1)
        return f"The agent passed{survived}."

    @property
    def faults_off(self) -> str:
        """Why no fault could fire at the end. Empty if that needs no saying."""
        off = self.record.switch.why_off(self.record.last_at)
        return "" if off is None or off is NO_RULES else off.message

    @property
    def lead(self) -> Finding | Reason | None:
        return None if self.is_open or self.verdict.outcome == "pass" else leading(self.verdict)

    @property
    def advice(self) -> str:
        return advice_for(self.verdict) if self.lead else ""

    @property
    def fix(self) -> Fix | None:
        return fix_for(self.folder, self.verdict, self.record) if self.lead else None

    @property
    def faulted(self) -> list[RecordedCall]:
        return [call for call in self.record.calls.values() if call.fault]

    @property
    def reactions(self) -> list[str]:
        classes = (met["class"] for met in self.verdict.recovery)
        return [RECOVERY.get(name, name) for name in dict.fromkeys(classes)]

    @property
    def shown_calls(self) -> set[int]:
        return {step.call.number for step in self.steps if step.call}

    @property
    def command(self) -> str:
        return shlex.join(["lostreply", "replay", absolute(self.folder)])

    @property
    def guard_effect(self) -> str:
        return guard_effect(self.record) if self.verdict.guard else ""

    @property
    def rerun(self) -> Rerun | None:
        """For the run that shows one of an exploration's failures."""
        home = exploration.home_of(self.folder)
        try:
            document = exploration.load(home) if home else {}
        except InputError:
            return None
        found = (each for each in document.get("found", ()) if each["run"] == self.folder.name)
        failure = next(found, None)
        return rerun_for_found(home, document, failure) if home and failure else None


def detail(folder: Path, *, live: bool = False) -> RunDetail:
    record = Record.load(folder)
    verdict = verdict_of(folder, record)
    is_open = live and record.end is None and not (folder / VERDICT_FILE).exists()
    try:
        return _detail(folder, record, verdict, is_open)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise damaged_record(error, folder) from None


def _detail(folder: Path, record: Record, verdict: Verdict, is_open: bool) -> RunDetail:
    analysis = RunAnalysis(record)
    named: dict[bytes, dict[str, None]] = {}
    for finding in verdict.findings:
        for row in finding.rows:
            named.setdefault(canonical(row), {})[finding.kind] = None
    effects = [
        (effect, list(named.get(canonical(effect.to_json()), ())))
        for effect in (analysis.effects if record.has_state else ())
    ]
    effects.sort(key=lambda each: not each[1])
    expected: list[tuple[str, str, Json]] = []
    if expect := analysis.expect:
        expected += [("created", at, row) for at, rows in expect.created.items() for row in rows]
        for at, updates in expect.updated.items():
            expected += [("updated", at, {"where": u.where, "set": u.set}) for u in updates]
        expected += [("deleted", at, row) for at, rows in expect.deleted.items() for row in rows]
    return RunDetail(
        folder,
        record,
        verdict,
        is_open,
        timeline(record, verdict, analysis.layout),
        analysis.scenario.task,
        analysis.answer.text,
        effects[:_MOST_EFFECTS],
        max(0, len(effects) - _MOST_EFFECTS),
        expected[:_MOST_EFFECTS],
        {} if is_open else grounds(analysis, verdict),
        analysis.answer.sentence,
    )
