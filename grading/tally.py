"""Counts of verdicts, in memory that grows with the scenarios and never with the runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from lostreply.record.verdict import Verdict


class Key(NamedTuple):
    """All that figures are ever split by."""

    evidence: str
    agent: str
    scenario: str
    scenario_hash: str | None
    faults: tuple[str, ...]
    tags: tuple[str, ...]
    control: bool
    guard: bool
    claim_request: bool = True


@dataclass(slots=True)
class Counts:
    """Counts of runs by (what, which), such as ("outcome", "pass") or ("mode", "looping")."""

    of: Counter[tuple[str, str]] = field(default_factory=Counter)
    runs: int = 0
    cost: float = 0.0
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By mode, the scenario and run of the first that showed it."""

    @property
    def passed(self) -> int:
        return self.of["outcome", "pass"]

    @property
    def failed(self) -> int:
        return self.of["outcome", "fail"]

    @property
    def conclusive(self) -> int:
        return self.passed + self.failed

    def named(self, what: str) -> dict[str, int]:
        """The counts of one sort, the largest first."""
        found = [(which, count) for (sort, which), count in self.of.items() if sort == what]
        return dict(sorted(found, key=lambda each: (-each[1], each[0])))

    def add(self, verdict: Verdict) -> None:
        outcome = verdict.outcome
        marks: set[tuple[str, str]] = {("outcome", outcome)}
        for finding in verdict.findings:
            if finding.compensated:
                marks.add(("compensated", finding.kind))
                continue
            marks.add(("finding", finding.kind))
            if finding.owner == "agent":
                marks.add(("charged", finding.kind))
        if outcome == "pass" and not any(kind == "duplicate_effect" for _, kind in marks):
            marks.add(("run", "exactly_once"))
        if outcome == "inconclusive":
            marks = {mark for mark in marks if mark[0] != "compensated"}
            marks.add(("owner", _owner(verdict)))
        elif verdict.escalated:
            marks.add(("run", "escalated"))
        if outcome == "fail":
            marks.add(("owner", "agent"))
        marks.update(("reason", reason.kind) for reason in verdict.reasons)
        marks.update(("recovery", met["class"]) for met in verdict.recovery)
        if verdict.mode:
            marks.add(("mode", verdict.mode))
            self.examples.setdefault(verdict.mode, (verdict.scenario, verdict.run))
        if verdict.claim_source:
            marks.add(("claim_source", verdict.claim_source))
        if verdict.model:
            marks.add(("model", verdict.model))
        if verdict.cost_usd is not None:
            marks.add(("run", "costed"))
            self.cost += verdict.cost_usd
        self.runs += 1
        for mark in marks:
            self.of[mark] += 1
        for name, amount in (verdict.usage or {}).items():
            if name in _USAGE and type(amount) is int:
                self.of["usage", name] += amount


_USAGE = frozenset({"input_tokens", "output_tokens", "total_tokens", "requests"})


def _owner(verdict: Verdict) -> str:
    owners = {reason.owner for reason in verdict.reasons}
    return next((each for each in ("budget", "backend") if each in owners), "environment")


def merged(parts: Iterable[Counts]) -> Counts:
    total = Counts()
    for part in parts:
        total.of.update(part.of)
        total.runs += part.runs
        total.cost += part.cost
        total.examples = part.examples | total.examples
    return total


Cells = dict[Key, Counts]


def by_scenario(cells: Cells) -> dict[str, Counts]:
    parts: dict[str, list[Counts]] = {}
    for key, counts in cells.items():
        parts.setdefault(key.scenario, []).append(counts)
    return {name: merged(parts[name]) for name in sorted(parts)}


class Tally:
    """The counts of many verdicts, by `Key`."""

    def __init__(self, verdicts: Iterable[Verdict] = ()) -> None:
        self.cells: Cells = {}
        self.abandoned = 0
        """Attempts that were interrupted. They count in no total."""
        for verdict in verdicts:
            self.add(verdict)

    def add(self, verdict: Verdict, *, agent: str | None = None) -> None:
        """`agent` names the agent, where the caller knows better than the verdict."""
        if verdict.abandoned:
            self.abandoned += 1
            return
        key = Key(
            verdict.evidence,
            agent or verdict.agent or "",
            verdict.scenario,
            verdict.scenario_hash,
            tuple(verdict.planned_faults),
            tuple(verdict.tags),
            verdict.control,
            verdict.guard,
            verdict.claim_request,
        )
        if key not in self.cells:
            self.cells[key] = Counts()
        self.cells[key].add(verdict)

    @property
    def trials(self) -> Cells:
        return {key: counts for key, counts in self.cells.items() if not key.control}
