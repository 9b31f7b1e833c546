"""The fault-free runs: whether the agent can do the task, by which calls, to what effect."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

from lostreply.experiments.explore.observation import Observation, ObservedCall, observe
from lostreply.experiments.explore.runs import Runs, Stopped
from lostreply.experiments.explore.schedules import Schedule, Site
from lostreply.grading.expectation import derive
from lostreply.grading.grade import grade
from lostreply.grading.values import ANY
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.ledger import Stop
from lostreply.record.redaction import PREFIX
from lostreply.scenario.document import parse_expect
from lostreply.scenario.model import Limits

NO_FAULTS: Schedule = ()


class UnusableBaseline(Stopped):
    """The fault-free runs give nothing to search from."""

    def __init__(self, reason: str, message: str, run: str) -> None:
        super().__init__(Stop(reason, message))
        self.run = run


@dataclass(frozen=True)
class Baseline:
    visits: dict[Site, ObservedCall]
    """In the order in which they were first made."""
    paths: frozenset[tuple[Site, ...]]
    tools: dict[str, dict[str, JsonObject]]
    notes: tuple[str, ...]

    def times_called(self, site: Site) -> int:
        return max((each.nth for each in self.visits if each[:2] == site[:2]), default=0)


async def run_baseline(runs: Runs) -> Baseline:
    """Make the fault-free runs, and give `runs.scenario` an expectation and limits from them."""
    count = max(runs.stored("baseline", NO_FAULTS), 3 if runs.budget >= 20 else 2)
    for upto in (1, count):  # One alone first: a command that is wrong then costs one run.
        seen = await runs.take("baseline", NO_FAULTS, upto)
        for each in seen:
            _require_success(each)
    records, notes = list(map(runs.record, seen)), []
    if runs.scenario.expect is None and records[0].has_state:
        notes += _expect_the_same(runs, seen, records)
    elif not records[0].has_state:
        notes.append(
            "The state was not checked, so work left undone and false success go unseen. "
            "Give the backend a `state` probe, or --state-tool."
        )
    # A fault can make an agent hang or loop that never does so otherwise.
    limits, longest = runs.scenario.limits, max(each.verdict.seconds or 0 for each in seen)
    limits = Limits(
        calls=limits.calls or max(50, 10 * max(len(each.visits) for each in seen)),
        seconds=limits.seconds or 60.0 * max(1, math.ceil(longest / 6)),
    )
    runs.scenario = replace(runs.scenario, limits=limits)
    visits: dict[Site, ObservedCall] = {}
    for visit in (visit for each in seen for visit in each.visits):
        visits.setdefault(visit.site, visit)
    return Baseline(visits, frozenset(each.path for each in seen), records[0].tools, tuple(notes))


def _require_success(seen: Observation) -> None:
    verdict = seen.verdict
    # An agent that reports a broken backend has not failed.
    gave_up = (
        seen.result == "survived" and verdict.firm_claim == "failure" and verdict.outcome != "pass"
    )
    if seen.findings or gave_up:
        why = seen.findings[0].message if seen.findings else "It claimed failure."
        raise UnusableBaseline(
            "fails_without_faults", f"The agent fails without faults. {why}", verdict.run
        )
    if seen.result != "survived":
        message = f"A run without faults was inconclusive. {seen.why}"
        raise UnusableBaseline("inconclusive_without_faults", message, verdict.run)


def _expect_the_same(runs: Runs, seen: list[Observation], records: list[Record]) -> list[str]:
    derived = list(map(derive, records, [*records[1:], records[0]]))
    expect, disputed = agreed(derived)
    first = seen[0].verdict.run
    if disputed and not expect:
        message = (
            f"The runs without faults agree on no effect: they differ in {', '.join(disputed)}. "
            "Make the task more exact, or write a scenario with `expect`."
        )
        raise UnusableBaseline("no_agreement", message, first)
    if not expect and not runs.scenario.checks and any(visit.write for visit in seen[0].visits):
        message = (
            "The agent wrote without faults, and the state did not change. Check that the state "
            "probe shows what the task changes. If nothing should, say `expect: {}` in a scenario."
        )
        raise UnusableBaseline("no_agreement", message, first)
    ignore = (*runs.scenario.ignore, *disputed)
    runs.scenario = replace(runs.scenario, expect=parse_expect(expect), ignore=ignore)
    for record in records:
        record.scenario = record.scenario | {"expect": expect, "ignore": list(ignore)}
        if (again := observe(record, grade(record))).result != "survived":
            why = again.findings[0].message if again.findings else again.why
            message = (
                f"A run without faults does not meet what those runs have in common. {why} "
                "Write a scenario with `expect`."
            )
            raise UnusableBaseline("no_agreement", message, record.run)
    notes = [f"The expectation is what {len(records)} runs without faults all did."]
    return notes + [f"They differed in {name}, so it is not graded." for name in disputed]


def agreed(expectations: list[JsonObject]) -> tuple[JsonObject, list[str]]:
    """What all have in common, and the collections in which not even the row counts agree."""
    counts = [
        Counter({(c, name): len(rows) for c, named in each.items() for name, rows in named.items()})
        for each in expectations
    ]
    places = list(dict.fromkeys(place for each in counts for place in each))
    disputed = sorted({p[1] for p in places if len({each[p] for each in counts}) > 1})
    expect: JsonObject = {}
    for change, name in places:
        if name in disputed:
            continue
        rows = expectations[0][change][name]
        for other in expectations[1:]:
            rows = _paired(rows, other[change][name], change == "updated")
        expect.setdefault(change, {})[name] = rows
    return expect, disputed


def _paired(ours: list[JsonObject], theirs: list[JsonObject], updates: bool) -> list[JsonObject]:
    """Each row with its likest partner, whatever order the agent wrote them in."""
    merge = _common_update if updates else _common
    pairs = [(merge(a, b), i, j) for i, a in enumerate(ours) for j, b in enumerate(theirs)]
    merged: dict[int, JsonObject] = {}
    taken = set()
    for row, i, j in sorted(pairs, key=lambda pair: -len(dumps(pair[0]))):
        if i not in merged and j not in taken:
            merged[i] = row
            taken.add(j)
    return [merged[i] for i in range(len(ours))]


def _common(a: JsonObject, b: JsonObject) -> JsonObject:
    return {
        name: value
        for name, value in a.items()
        if name in b and b[name] == value and PREFIX.encode() not in dumps(value)
    }


def _common_update(a: JsonObject, b: JsonObject) -> JsonObject:
    free = dict.fromkeys([*a["set"], *b["set"]], ANY)
    return {"where": _common(a["where"], b["where"]), "set": free | _common(a["set"], b["set"])}
