"""Whether a candidate does better or worse than a base, on the scenarios that both ran."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Literal

from lostreply.grading.estimates import Table, exact_test, holm, mean_rate
from lostreply.grading.gates import GATES, Gate
from lostreply.grading.tally import Counts, Tally, by_scenario, merged
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Verdict

ALPHA = 0.05
_MOST_TRIALS = 10_000

Result = Literal["better", "worse", "same", "too_few"]

WORDS: dict[Result, str] = {
    "better": "better",
    "worse": "worse",
    "same": "no change",
    "too_few": "too few trials to tell",
}


@dataclass(frozen=True, slots=True)
class Side:
    passed: int
    failed: int
    inconclusive: int
    rate: JsonObject | None
    """The pass rate: `value`, `low` and `high`."""

    @property
    def runs(self) -> int:
        return self.passed + self.failed + self.inconclusive


@dataclass(frozen=True, slots=True)
class Difference:
    base: Side
    candidate: Side
    change: float | None
    """The candidate's pass rate less the base's. None where either has no conclusive run."""
    p: float | None
    result: Result
    new_findings: list[str]
    """Kinds that only the candidate has."""
    gone_findings: list[str]

    @property
    def fell(self) -> bool:
        """Whether a smaller share of all trials passed. An inconclusive one is no pass."""
        return self.candidate.passed * self.base.runs < self.base.passed * self.candidate.runs


@dataclass(frozen=True, slots=True)
class Comparison:
    overall: Difference
    scenarios: dict[str, Difference]
    only_base: list[str]
    only_candidate: list[str]
    base_evidence: str
    candidate_evidence: str
    base_guard: bool = False
    candidate_guard: bool = False

    @property
    def regression(self) -> bool:
        """A gain elsewhere does not make up for a scenario that got worse."""
        return any(each.result == "worse" for each in (self.overall, *self.scenarios.values()))

    @property
    def dropped(self) -> list[str]:
        """The scenarios with fewer passes or a new kind of finding, by chance or not."""
        return [name for name, each in self.scenarios.items() if each.fell or each.new_findings]

    def drops(self, most: int = 10) -> list[str]:
        """What fell, in plain words."""
        names, tests = self.dropped, len(self.scenarios)
        said = [f"{name}: {_drop(self.scenarios[name], tests)}" for name in names[:most]]
        return said + [f"And so on {len(names) - most:,} more."] * (len(names) > most)

    def gate(self, fail_on: str) -> Gate:
        if fail_on not in GATES:
            raise unknown("gate", fail_on, GATES)
        failed = self.regression or (fail_on == "drop" and bool(self.dropped))
        return Gate(int(failed), " ".join([self.summary, *self.drops()]))

    @property
    def summary(self) -> str:
        """The result in one sentence."""
        worse = [name for name, each in self.scenarios.items() if each.result == "worse"]
        better = [name for name, each in self.scenarios.items() if each.result == "better"]
        if worse and self.overall.result != "worse":
            return f"Regression: the candidate is worse on {_some(worse)}."
        if self.overall.result in ("better", "worse"):
            said = f"he candidate is {self.overall.result} (p = {self.overall.p:.2g})."
            return ("Regression: t" if self.regression else "T") + said
        if better:
            rest = "not shown to be worse" if self.dropped else "no worse"
            return f"The candidate is better on {_some(better)}, and {rest} on any."
        if fallen := [name for name, each in self.scenarios.items() if each.fell]:
            return f"Passes fell on {_some(fallen)}, but there are too few trials to tell."
        if self.overall.result == "same":
            return "No change: the pass rates are equal."
        return "There are too few trials to tell."

    def to_json(self) -> JsonObject:
        said = {"summary": self.summary, "dropped": self.dropped, "drops": self.drops()}
        return {"regression": self.regression, **said, **asdict(self)}


def compare(base: Tally | Iterable[Verdict], candidate: Tally | Iterable[Verdict]) -> Comparison:
    """Raises InputError where the two cannot fairly be compared. Controls are left out."""
    tallies = [side if isinstance(side, Tally) else Tally(side) for side in (base, candidate)]
    evidence = [_evidence(*each) for each in zip(tallies, ("base", "candidate"), strict=True)]
    old, new = (by_scenario(tally.trials) for tally in tallies)
    matched = [name for name in old if name in new]
    if not matched:
        raise InputError("the base and the candidate have no scenario in common.")
    _refuse_changed(tallies, set(matched))

    tables = {
        name: (old[name].passed, old[name].conclusive, new[name].passed, new[name].conclusive)
        for name in matched
        if old[name].conclusive and new[name].conclusive
    }
    tests = {name: exact_test([table]) for name, table in tables.items()}
    # A scenario too small ever to show a difference must not blunt the test of the others.
    telling = [name for name, table in tables.items() if _could_tell([table])]
    for name, p in zip(telling, holm([tests[name][0] for name in telling]), strict=True):
        tests[name] = p, tests[name][1]
    overall = exact_test(list(tables.values())) if tables else None
    return Comparison(
        overall=_difference(
            [(old[name], new[name]) for name in matched], overall, list(tables.values())
        ),
        scenarios={
            name: _difference(
                [(old[name], new[name])], tests.get(name), [tables[name]] if name in tables else []
            )
            for name in matched
        },
        only_base=[name for name in old if name not in new],
        only_candidate=[name for name in new if name not in old],
        base_evidence=evidence[0],
        candidate_evidence=evidence[1],
        base_guard=any(key.guard for key in tallies[0].trials),
        candidate_guard=any(key.guard for key in tallies[1].trials),
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def _drop(change: Difference, tests: int) -> str:
    old, new = change.base, change.candidate
    said = [f"passes fell from {old.passed:,} of {old.runs:,} to {new.passed:,} of {new.runs:,}"]
    kinds = [f"newly found: {', '.join(change.new_findings)}"]
    text = "; ".join(said * change.fell + kinds * bool(change.new_findings)) + "."
    if not change.fell or change.result == "worse":
        return text
    if (change.change or 0) >= 0:
        return f"{text} The fall is in inconclusive trials: put right what their reports name."
    if (trials := trials_to_settle(old, new, tests)) is None:
        return f"{text} That may be chance, and {_MOST_TRIALS:,} trials a side would not settle it."
    return f"{text} That may be chance. If these rates hold, {trials:,} trials a side settle it."


def trials_to_settle(base: Side, candidate: Side, tests: int = 1) -> int | None:
    """With how many trials a side these outcomes would count, as one of so many tests."""
    trials = min(base.runs, candidate.runs) + 1
    while trials <= _MOST_TRIALS:
        (a, b), (c, d) = (
            [
                round(Fraction(n * trials, side.runs))
                for n in (side.passed, side.passed + side.failed)
            ]
            for side in (base, candidate)
        )
        if b and d and exact_test([(a, b, c, d)])[0] * tests < ALPHA:
            return trials
        trials += max(1, trials // 20)
    return None


def _evidence(tally: Tally, side: str) -> str:
    classes = sorted({key.evidence for key in tally.trials})
    if not classes:
        raise InputError(f"the {side} has no graded trials.")
    if len(classes) > 1:
        raise InputError(
            f"the {side} mixes evidence classes ({', '.join(classes)}), which are never pooled. "
            "Name one campaign's folder."
        )
    if len({key.guard for key in tally.trials}) > 1:
        raise InputError(
            f"the {side} mixes runs with and without the guard, which are never pooled. "
            "Name one campaign's folder."
        )
    return classes[0]


def _refuse_changed(tallies: list[Tally], matched: set[str]) -> None:
    keys = [key for tally in tallies for key in tally.trials if key.scenario in matched]
    if len({key.claim_request for key in keys}) > 1:
        raise InputError(
            "some runs asked the agent for a claim and others did not, and the two are never "
            "pooled. Run both agents with --no-claim-request, or both without."
        )
    versions: dict[str, set[object]] = {}
    for key in keys:
        versions.setdefault(key.scenario, set()).add((key.scenario_hash, key.faults))
    if changed := sorted(name for name, seen in versions.items() if len(seen) > 1):
        raise InputError(
            f"the scenario changed between the runs: {_some(changed)}. "
            "Run both agents on the same scenarios, with the same faults and reader."
        )


def _could_tell(tables: list[Table]) -> bool:
    """Whether even the starkest outcome of so many trials would count."""
    return exact_test([(first, first, 0, second) for _, first, _, second in tables])[0] < ALPHA


def _difference(
    pairs: list[tuple[Counts, Counts]], test: tuple[float, int] | None, tables: list[Table]
) -> Difference:
    totals = [merged(pair[at] for pair in pairs) for at in (0, 1)]
    judged = [pair for pair in pairs if all(each.conclusive for each in pair)] or pairs
    base, candidate = (
        Side(
            total.passed,
            total.failed,
            total.runs - total.conclusive,
            mean_rate(
                (pair[at].passed / pair[at].conclusive, pair[at].conclusive)
                for pair in judged
                if pair[at].conclusive
            ),
        )
        for at, total in enumerate(totals)
    )
    change = None
    if test and base.rate and candidate.rate:
        change = candidate.rate["value"] - base.rate["value"]
    result: Result = "too_few"
    if test and test[0] < ALPHA:
        result = "better" if test[1] > 0 else "worse"
    elif tables and all(a * d == c * b for a, b, c, d in tables) and _could_tell(tables):
        result = "same"
    before, after = (set(total.named("finding")) for total in totals)
    p = test[0] if test else None
    return Difference(
        base, candidate, change, p, result, sorted(after - before), sorted(before - after)
    )
