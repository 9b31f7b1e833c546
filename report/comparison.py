"""Two sets of runs side by side, and the pairs of runs that show how they differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lostreply.grading.compare import WORDS, Comparison, Difference, Side, compare
from lostreply.grading.significance import MOST_TRIALS, how_often
from lostreply.grading.statistics import Statistics
from lostreply.record.campaign import CAMPAIGN_FILE
from lostreply.record.errors import InputError
from lostreply.record.exploration import EXPLORATION_FILE, FOUND_FOLDER
from lostreply.record.history import Record, RecordedCall
from lostreply.record.jsonio import JsonObject, canonical
from lostreply.record.reader import RECORD_FILE
from lostreply.report import wording
from lostreply.report.blocks import Block, Heading, Item
from lostreply.report.outline import shortened
from lostreply.report.survey import Cell, Group, Survey, answer_of, survey
from lostreply.report.wording import Table

_ITEMS = 10
_OWN_FILES = (CAMPAIGN_FILE, EXPLORATION_FILE, RECORD_FILE)


@dataclass(frozen=True)
class Divergence:
    """The first call at which two runs differ."""

    call: int | None
    """None where all their calls are alike."""
    text: str


@dataclass(frozen=True)
class ComparedRuns:
    surveys: tuple[Survey, Survey]
    base: Group
    candidate: Group
    result: Comparison

    @property
    def sides(self) -> dict[str, Group]:
        return {"Base": self.base, "Candidate": self.candidate}

    @property
    def warnings(self) -> list[str]:
        said = [
            f"{side}: {gap}"
            for side, found in zip(self.sides, self.surveys, strict=True)
            for gap in found.gaps
        ]
        if self.result.base_evidence != self.result.candidate_evidence:
            said.append("The two sides are of different evidence classes.")
        if self.result.base_guard != self.result.candidate_guard:
            side = "base" if self.result.base_guard else "candidate"
            said.append(f"Only the {side} ran with the guard.")
        for side, names in (
            ("base", self.result.only_base),
            ("candidate", self.result.only_candidate),
        ):
            if names:
                said.append(f"Left out, as only the {side} ran them: {wording.some(names, 5)}.")
        return said

    @property
    def guard_effect(self) -> str:
        """Empty unless just one side had the guard."""
        if self.result.base_guard == self.result.candidate_guard:
            return ""
        sides = [self.matched(group)["rates"]["duplicate"] for group in self.sides.values()]
        if not all(sides):
            return ""
        bare, guarded = reversed(sides) if self.result.base_guard else sides
        return (
            f"With the guard, {wording.percent(guarded['value'])} of runs wrote twice. "
            f"Without it, {wording.percent(bare['value'])} did."
        )

    def matched(self, group: Group) -> JsonObject:
        """A side's figures over the scenarios that both ran."""
        part = Statistics()
        cells = group.statistics.cells.items()
        part.cells = {key: each for key, each in cells if key.scenario in self.result.scenarios}
        return part.to_json()

    def rungs(self) -> Table:
        old, new = (self.matched(group)["by_rung"] for group in self.sides.values())
        rows = [
            [rung, *(wording.rate(side[rung]["rates"]["pass"]) for side in (old, new))]
            for rung in old
            if rung in new
        ]
        return Table("By rung", ["Rung", "Base", "Candidate"], rows)

    def scenarios(self) -> list[tuple[str, Difference]]:
        """The worst first."""
        return sorted(
            self.result.scenarios.items(),
            key=lambda each: (each[1].result != "worse", not each[1].change, each[1].change or 0),
        )

    def pair(self, scenario: str) -> tuple[Cell, Cell] | None:
        """Two runs that show the change, of the same trial if there are such."""
        old, new = (list(group.rows[scenario].cells) for group in self.sides.values())
        worse = (self.result.scenarios[scenario].change or 0) <= 0
        wanted = ("pass", "fail") if worse else ("fail", "pass")
        same_trial = {cell.trial: cell for cell in old}
        pairs = [(same_trial[cell.trial], cell) for cell in new if cell.trial in same_trial]
        firsts = ({cell.cause: cell for cell in reversed(side)}.values() for side in (old, new))
        before, after = firsts
        pairs += [(a, b) for a in before for b in after]
        return min(
            pairs,
            key=lambda p: ((p[0].outcome, p[1].outcome) != wanted, p[0].cause == p[1].cause),
            default=None,
        )

    def to_json(self) -> JsonObject:
        rungs = {
            side.lower(): {
                rung: each["rates"]["pass"] for rung, each in self.matched(group)["by_rung"].items()
            }
            for side, group in self.sides.items()
        }
        controls = {side.lower(): group.figures["controls"] for side, group in self.sides.items()}
        extra = {"by_rung": rungs, "controls": controls, "warnings": self.warnings}
        return self.result.to_json() | extra


def compared(base: Path, candidate: Path) -> ComparedRuns:
    for path in (base, candidate):
        # A file stands for its folder, so two stray files would compare one folder with itself.
        if path.is_file() and not any((path.parent / name).exists() for name in _OWN_FILES):
            raise InputError(
                "this file is not part of a campaign. Name a campaign's folder.", str(path)
            )
    surveys = (survey(base), survey(candidate))
    for found in surveys:
        if found.flaws:
            raise InputError(f"cannot compare: {found.flaws[0]} Restore it, or run it again.")
        if not found.groups:
            raise InputError(
                "this is an exploration, whose runs were picked to fail and give no pass rate. "
                f"Give `lostreply run` its {FOUND_FOLDER}/ folder with each agent, and compare "
                "those campaigns.",
                str(found.path),
            )
        if len(found.groups) > 1:
            names = [f"{wording.agent_name(g)} ({g.evidence})" for g in found.groups]
            raise InputError(
                f"there are several campaigns here, which are never pooled: {wording.some(names)}. "
                "Name one campaign's folder.",
                str(found.path),
            )
    old, new = (found.groups[0] for found in surveys)
    return ComparedRuns(surveys, old, new, compare(old.statistics, new.statistics))


def divergence(base: Record, candidate: Record) -> Divergence:
    old, new = list(base.calls.values()), list(candidate.calls.values())
    for a, b in zip(old, new, strict=False):
        if a.tool != b.tool:
            return Divergence(a.number, f"the base called {a.tool}, and the candidate {b.tool}.")
        differing = [
            name
            for name in a.arguments | b.arguments
            if canonical(a.arguments.get(name)) != canonical(b.arguments.get(name))
        ]
        if differing:
            said = f"both called {a.tool}, and they differ in {wording.some(differing)}."
            return Divergence(a.number, said)
        if _met(a) != _met(b):
            said = f"the base's {a.tool} met {_met(a)}, and the candidate's {_met(b)}."
            return Divergence(a.number, said)
        if bool(a.guarded) != bool(b.guarded):
            side = "base" if a.guarded else "candidate"
            return Divergence(a.number, f"the guard kept the {side}'s repeat from the backend.")
    if len(old) == len(new):
        return Divergence(None, "They made the same calls.")
    more, less = ("base", "candidate") if len(old) > len(new) else ("candidate", "base")
    call = max(old, new, key=len)[min(len(old), len(new))]
    return Divergence(call.number, f"the {more} called {call.tool}, and the {less} had stopped.")


def divergence_sentence(at: Divergence) -> str:
    return f"The runs part at call {at.call}: {at.text}" if at.call else at.text


def _met(call: RecordedCall) -> str:
    reply = call.delivery and call.delivery.reply
    return call.fault.fault if call.fault else "success" if reply and reply.ok else "an error"


def tally(side: Side) -> str:
    unproved = f", {side.inconclusive:,} inconclusive" * bool(side.inconclusive)
    return f"{side.passed:,} of {side.passed + side.failed:,}{unproved}"


def outcome_words(difference: Difference) -> str:
    if difference.p is None:
        return "no conclusive trial to compare"
    if difference.result != "too_few":
        return WORDS[difference.result]
    needed = (
        f"{difference.trials_needed:,}" if difference.trials_needed else f"over {MOST_TRIALS:,}"
    )
    return f"{WORDS['too_few']} (needs {needed} a side)"


def by_chance(difference: Difference) -> str:
    """How often two equally good agents would differ so much."""
    return how_often(difference.p) if difference.p is not None and difference.change else ""


def outline(both: ComparedRuns) -> Iterator[Block]:
    overall = both.result.overall
    yield Heading(both.result.summary)
    yield from (f"Warning: {each}" for each in both.warnings)
    yield from both.result.explanation
    yield from filter(None, [both.guard_effect])
    yield from both.result.drops()
    rows = [
        [
            name,
            wording.agent_name(group),
            wording.evidence_name(group.evidence),
            tally(side),
            wording.rate(side.rate),
        ]
        for (name, group), side in zip(
            both.sides.items(), (overall.base, overall.candidate), strict=True
        )
    ]
    yield Table("", ["Side", "Agent", "Evidence", "Passed", "Pass rate (95% interval)"], rows)
    yield both.rungs()
    for name, group in both.sides.items():
        yield from (f"{name}: {note}" for note in wording.notes(group))
    if overall.new_findings:
        yield f"New kinds of finding: {', '.join(overall.new_findings)}."
    if overall.gone_findings:
        yield f"Kinds of finding that are gone: {', '.join(overall.gone_findings)}."
    scenarios = both.scenarios()
    rows = [
        [name, tally(each.base), tally(each.candidate), outcome_words(each), by_chance(each)]
        for name, each in scenarios
    ]
    head = ["Scenario", "Base passed", "Candidate passed", "Result", "Such a gap by chance"]
    table = Table("By scenario", head, rows)
    yield from shortened(table, worst_first=lambda row: row[1] == row[2])
    for name, each in [each for each in scenarios if each[1].change][:_ITEMS]:
        if pair := both.pair(name):
            old, new = (Path(cell.folder) for cell in pair)
            lines = [
                divergence_sentence(divergence(Record.load(old), Record.load(new))),
                f"Base ({pair[0].outcome}): {old}",
                f"Candidate ({pair[1].outcome}): {new}",
            ]
            answer = answer_of(new) if pair[1].outcome == "fail" else None
            yield Item(f"{name}: {outcome_words(each)}", lines, answer)
