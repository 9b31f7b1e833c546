"""One pass over the verdicts below a path. It keeps every count, and a bounded sample of runs."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lostreply.grading.grade import grade
from lostreply.grading.statistics import Statistics
from lostreply.record import exploration
from lostreply.record.activity import is_active
from lostreply.record.campaign import STILL_RUNNING, Campaign, campaigns_and_runs, verify
from lostreply.record.errors import InputError, damaged_record
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject
from lostreply.record.ledger import entries
from lostreply.record.reader import RECORD_FILE, StoredEvent, read_events
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.report.causes import Cause, broken_promise, cause_of, names_in

GRID_CELLS = 4000
"""About how many of a campaign's trials get a cell of their own."""
_LOOSE_CELLS = 500
_SAMPLES = 12
_FLAWS = 20
_GUARDED = " (with the guard)"
_UNASKED = " (no claim request)"


class Cell(NamedTuple):
    """A run, as little of it as a grid needs."""

    folder: str
    scenario: str
    outcome: str
    trial: int | None
    cause: Cause | None
    found: str = ""
    """Its mode and its kinds of finding, for the filter."""

    @property
    def order(self) -> int:
        return self.trial or 0


@dataclass
class Row:
    """One scenario."""

    cells: deque[Cell]
    control: Cell | None = None
    outcomes: Counter[str] = field(default_factory=Counter)
    labels: set[str] = field(default_factory=set)
    """Its tags and its planned faults."""
    found: set[str] = field(default_factory=set)
    """The modes and the kinds of finding of all its runs."""


@dataclass
class Cluster:
    """The runs that share a cause."""

    example: Verdict
    samples: list[Cell]
    """The example's cell comes first."""
    scenarios: Counter[str] = field(default_factory=Counter)

    @property
    def runs(self) -> int:
        return self.scenarios.total()


@dataclass
class Group:
    """The runs whose figures may be pooled: one campaign, or one agent's runs outside any.

    Those in which the agent was asked for a claim are in one group, and the others in another.
    """

    name: str
    evidence: str
    campaign: Campaign | None = None
    claim_request: bool = True
    loose: list[Path] = field(default_factory=list)
    statistics: Statistics = field(default_factory=Statistics)
    rows: dict[str, Row] = field(default_factory=dict)
    clusters: dict[Cause, Cluster] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)
    """By mode, the folder of the first trial that showed it."""
    broken_promises: Counter[str] = field(default_factory=Counter)
    """By outcome, the trials in which the server broke a promise."""

    @cached_property
    def figures(self) -> JsonObject:
        return self.statistics.to_json()

    @property
    def causes(self) -> list[tuple[Cause, Cluster]]:
        """Trials before controls, failures first, and then the commonest first."""
        return sorted(
            self.clusters.items(),
            key=lambda each: (each[0].control, each[0].outcome != "fail", -each[1].runs),
        )

    @cached_property
    def began(self) -> int | None:
        """When the campaign was begun, or the first of a few loose runs."""
        if self.campaign:
            return self.campaign.manifest.at or None
        headers = (e for run in self.loose[:_LOOSE_CELLS] for e in islice(_events(run), 1))
        return min((e["at"] for e in headers if isinstance(e.get("at"), int)), default=None)

    @cached_property
    def guarded(self) -> tuple[int, int]:
        """In how many trials the guard kept a call back, and how many were looked at."""
        if not self.figures["guard"]:
            return 0, 0
        cells = [cell for row in self.rows.values() for cell in row.cells][:_LOOSE_CELLS]
        kept = (any(e["event"] == "guarded" for e in _events(Path(c.folder))) for c in cells)
        return sum(kept), len(cells)

    def runs(self) -> Iterable[Path]:
        return self.campaign.runs() if self.campaign else self.loose

    def add(self, folder: Path, verdict: Verdict) -> None:
        self.statistics.add(verdict, agent=self.name)
        if verdict.abandoned:
            return
        cause = cause_of(verdict)
        named = names_in(verdict)
        found = sys.intern(" ".join(named))
        cell = Cell(str(folder), verdict.scenario, verdict.outcome, verdict.trial, cause, found)
        row = self.rows.get(verdict.scenario) or self._new_row(verdict.scenario)
        row.found.update(named)
        if verdict.control:
            row.control = cell if row.control is None or cause else row.control
        else:
            row.outcomes[verdict.outcome] += 1
            self.broken_promises[verdict.outcome] += bool(broken_promise(verdict))
            if verdict.mode:
                self.examples.setdefault(verdict.mode, cell.folder)
            row.labels.update(verdict.tags, verdict.planned_faults)
            # Of a campaign the first trials are kept, and of other runs the latest.
            if not self.campaign or len(row.cells) != row.cells.maxlen:
                row.cells.append(cell)
        if cause:
            if cause not in self.clusters:
                self.clusters[cause] = Cluster(verdict, [])
            cluster = self.clusters[cause]
            cluster.scenarios[verdict.scenario] += 1
            if len(cluster.samples) < _SAMPLES and cluster.scenarios[verdict.scenario] <= 3:
                cluster.samples.append(cell)

    def _new_row(self, scenario: str) -> Row:
        room = _LOOSE_CELLS
        if self.campaign:
            room = max(20, GRID_CELLS // max(1, len(self.campaign.manifest.scenarios)))
        self.rows[scenario] = Row(deque(maxlen=room))
        return self.rows[scenario]


@dataclass
class Survey:
    """The runs below one path, in groups."""

    path: Path
    groups: list[Group] = field(default_factory=list)
    flaws: list[str] = field(default_factory=list)
    """Files that are not as they were written, or that cannot be read. Only the first are kept."""
    flaw_count: int = 0
    gaps: list[str] = field(default_factory=list)
    """Shards and trials that are missing."""
    progress: list[str] = field(default_factory=list)
    """In a live survey, how far each running campaign has come. That is then no gap."""
    begun: list[Path] = field(default_factory=list)
    """In a live survey, the runs that campaigns have under way. Some may have no record yet."""
    unfinished: list[Path] = field(default_factory=list)
    """The runs whose record has no end."""
    explorations: dict[Path, JsonObject] = field(default_factory=dict)
    """By folder. Their runs are in no group: they were picked to fail, and make no rate."""

    @cached_property
    def figures(self) -> JsonObject:
        """Over all groups. Evidence classes stay apart in it."""
        if len(self.groups) == 1:
            return self.groups[0].figures
        whole = Statistics()
        for group in self.groups:
            whole.cells |= group.statistics.cells
            whole.abandoned += group.statistics.abandoned
        return whole.to_json()

    @property
    def exit_status(self) -> int:
        outcomes = {o for g in self.groups for row in g.rows.values() for o in row.outcomes}
        if self.flaws:
            return 2
        for each in self.explorations.values():
            outcomes.add({0: "pass", 1: "fail"}.get(each.get("status", 3), "inconclusive"))
        return 1 if "fail" in outcomes else 0 if outcomes == {"pass"} and not self.gaps else 3

    def note_flaws(self, flaws: Iterable[str]) -> None:
        for flaw in flaws:
            self.flaw_count += 1
            if len(self.flaws) < _FLAWS:
                self.flaws.append(flaw)


def survey(path: Path, *, live: bool = False, checksums: bool = True) -> Survey:
    """A run with no verdict is graded as it stands, and nothing is written.

    With `live`, such a run counts only once it has ended, and no file outside `path` is read.
    """
    path = path.parent if path.is_file() else path
    campaigns, loose = campaigns_and_runs(path)
    if not (campaigns or loose or live or (path / exploration.EXPLORATION_FILE).exists()):
        raise InputError("no runs here. A run is a folder that holds record.jsonl.", str(path))
    found = Survey(path)
    if checksums and loose == [path]:
        found.note_flaws(verify(path))
    loose = loose if loose == [path] else _outside_explorations(loose, found)
    names = Counter(_agent_name(campaign) for campaign in campaigns)
    for campaign in campaigns:
        name = _agent_name(campaign)
        if names[name] > 1:
            name += f" ({os.path.relpath(campaign.folders[0], path)})"
        ways = sorted(campaign.manifest.claim_requests or {True}, reverse=True)
        groups = {
            asked: Group(name + _UNASKED * at, campaign.manifest.evidence, campaign, asked)
            for at, asked in enumerate(ways)
        }
        group = groups[ways[0]]
        found.groups += groups.values()
        for gap in campaign.gaps():
            listed = found.progress if live and STILL_RUNNING in gap else found.gaps
            listed.append(f"{name}: " * (len(campaigns) > 1) + gap)
        if checksums:
            found.note_flaws(campaign.verify())
        for folder, verdict in _graded(campaign.runs(), found, live=live, stored=True):
            groups.get(verdict.claim_request, group).add(folder, verdict)
        group.statistics.abandoned += sum(1 for _ in campaign.entries("abandon"))
        if live:
            begun = [run for run in _running(campaign) if is_inside(run, path)]
            found.begun += begun
            found.unfinished += [run for run in begun if (run / RECORD_FILE).exists()]
    others: dict[tuple[str, str, bool, bool], Group] = {}
    for folder, verdict in _graded(loose, found, live=live, stored=False):
        key = (verdict.agent or "", verdict.evidence, verdict.claim_request, verdict.guard)
        if key not in others:
            name = key[0] + " (in no campaign)" * (key[0] in names) + _UNASKED * (not key[2])
            name += _GUARDED * verdict.guard
            others[key] = Group(name.strip(), key[1], claim_request=key[2])
        others[key].loose.append(folder)
        others[key].add(folder, verdict)
    found.groups += others.values()
    return found


def _outside_explorations(runs: list[Path], found: Survey) -> list[Path]:
    homes = {run: exploration.home_of(run) for run in runs}
    own = [found.path] if (found.path / exploration.EXPLORATION_FILE).exists() else []
    for home in dict.fromkeys([*own, *filter(None, homes.values())]):
        try:
            found.explorations[home] = exploration.load(home)
            if is_active(home):
                found.explorations[home]["running"] = True
        except InputError as error:
            found.note_flaws([str(error)])
    return [run for run in runs if homes[run] is None]


def is_inside(run: Path, root: Path) -> bool:
    """Whether the run's files are below `root`, wherever links lead."""
    base = os.path.join(os.path.realpath(root), "")
    files = (RECORD_FILE, VERDICT_FILE)
    return all(os.path.realpath(run / name).startswith(base) for name in files)


def verdict_of(folder: Path, record: Record | None = None) -> Verdict:
    """The stored verdict, or else what the record comes to so far."""
    if (folder / VERDICT_FILE).exists():
        return Verdict.load(folder)
    try:
        return grade(record or Record.load(folder))
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged_record(error, folder) from None


def answer_of(folder: Path) -> str | None:
    try:
        end = Record.load(folder).end
    except InputError:
        return None
    return end.answer if end and isinstance(end.answer, str) and end.answer.strip() else None


def _events(run: Path) -> Iterator[StoredEvent]:
    """A record that cannot be read is reported where its run is shown."""
    with contextlib.suppress(InputError):
        yield from read_events(run)


def _agent_name(campaign: Campaign) -> str:
    return str(campaign.manifest.agent.get("name", "")) + _GUARDED * campaign.manifest.guard


def _graded(
    runs: Iterable[Path], found: Survey, *, live: bool, stored: bool
) -> Iterator[tuple[Path, Verdict]]:
    for folder in runs:
        if live and not is_inside(folder, found.path):
            continue
        try:
            if stored or (folder / VERDICT_FILE).exists():
                yield folder, Verdict.load(folder)
                continue
            record = Record.load(folder)
            if record.end is None:
                found.unfinished.append(folder)
            if record.end or not live:
                yield folder, verdict_of(folder, record)
        except InputError as error:
            found.note_flaws([str(error)])


def _running(campaign: Campaign) -> Iterator[Path]:
    for folder in campaign.folders:
        begun: set[str] = set()
        for entry in entries(folder):
            if entry["event"] == "start":
                begun.add(str(entry.get("run")))
            elif entry["event"] in ("finish", "abandon"):
                begun.discard(str(entry.get("run")))
        yield from (folder / run for run in sorted(begun))
