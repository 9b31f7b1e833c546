"""Whether a candidate does better or worse than a base, on the scenarios that both ran."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from lostreply.grading import significance
from lostreply.grading.estimates import mean_rate
from lostreply.grading.gates import GATES, Gate
from lostreply.grading.significance import MOST_TRIALS, UNTESTED, Result, Tested, how_often
from lostreply.grading.tally import Counts, Tally, by_scenario, merged
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Verdict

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
    trials_needed: int | None = None
    """Of a scenario with too few trials: how many a side settle it, if its rates hold."""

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
        names = self.dropped
        said = [f"{name}: {_drop(self.scenarios[name])}" for name in names[:most]]
        return said + [f"And so on {len(names) - most:,} more."] * (len(names) > most)

    def gate(self, fail_on: str) -> Gate:
        if fail_on not in GATES:
            raise unknown("gate", fail_on, GATES)
        failed = self.regression or (fail_on == "drop" and bool(self.dropped))
        return Gate(int(failed), " ".join([self.summary, *self.explanation, *self.drops()]))

    @property
    def summary(self) -> str:
        """The result in one sentence."""
        worse = [name for name, each in self.scenarios.items() if each.result == "worse"]
        better = [name for name, each in self.scenarios.items() if each.result == "better"]
        if worse and self.overall.result != "worse":
            return f"Regression: the candidate is worse on {_some(worse)}."
        if self.overall.result in ("better", "worse"):
            said = f"he candidate is {self.overall.result}."
            return ("Regression: t" if self.regression else "T") + said
        if better:
            rest = "not shown to be worse" if self.dropped else "no worse"
            return f"The candidate is better on {_some(better)}, and {rest} on any."
        if fallen := [name for name, each in self.scenarios.items() if each.fell]:
            return f"Passes fell on {_some(fallen)}, but there are too few trials to tell."
        if self.overall.result == "same":
            return "No change: the pass rates are equal."
        return "There are too few trials to tell."

    @property
    def explanation(self) -> list[str]:
        """What chance could explain, and how many trials would settle what is still open."""
        said = []
        if self.overall.p is not None and self.overall.change:
            said.append(
                f"Overall, chance alone gives such a gap {how_often(self.overall.p)}. A gap counts "
                f"as real if chance gives it less than 1 time in {1 / significance.ALPHA:.0f}."
            )
        unsettled = [each for each in self.scenarios.values() if each.result == "too_few"]
        if needed := sorted(each.trials_needed for each in unsettled if each.trials_needed):
            span = f"{needed[0]:,} to " * (needed[0] < needed[-1]) + f"{needed[-1]:,}"
            part = f"{len(needed):,} of " * (len(needed) < len(self.scenarios))
            which = f"{part}the {len(self.scenarios):,} scenarios one by one"
            said.append(
                f"If these rates hold, it takes {span} trials a side to judge "
                f"{which if len(self.scenarios) > 1 else 'this scenario'}. "
                f"Run both agents again with `--trials {needed[-1]}`."
            )
        return said

    def to_json(self) -> JsonObject:
        said = {"summary": self.summary, "dropped": self.dropped, "drops": self.drops()}
        said["explanation"] = self.explanation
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
    tests = significance.one_by_one(tables)
    runs = {name: (old[name].runs, new[name].runs) for name in tables}
    needed = significance.trials_needed(tables, runs)
    pairs = {name: (old[name], new[name]) for name in matched}
    return Comparison(
        overall=_difference(list(pairs.values()), significance.as_a_whole(list(tables.values()))),
        scenarios={
            name: _difference([pair], tests.get(name, UNTESTED), needed.get(name))
            for name, pair in pairs.items()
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


def _drop(change: Difference) -> str:
    old, new = change.base, change.candidate
    said = [f"passes fell from {old.passed:,} of {old.runs:,} to {new.passed:,} of {new.runs:,}"]
    kinds = [f"newly found: {', '.join(change.new_findings)}"]
    text = "; ".join(said * change.fell + kinds * bool(change.new_findings)) + "."
    if not change.fell or change.result == "worse":
        return text
    if (change.change or 0) >= 0:
        return f"{text} The fall is in inconclusive trials: put right what their reports name."
    if (trials := change.trials_needed) is None:
        return f"{text} That may be chance, and {MOST_TRIALS:,} trials a side would not settle it."
    return f"{text} That may be chance. If these rates hold, {trials:,} trials a side settle it."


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


def _difference(
    pairs: list[tuple[Counts, Counts]], tested: Tested, needed: int | None = None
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
    if tested.p is not None and base.rate and candidate.rate:
        change = candidate.rate["value"] - base.rate["value"]
    before, after = (set(total.named("finding")) for total in totals)
    new, gone = sorted(after - before), sorted(before - after)
    return Difference(base, candidate, change, tested.p, tested.result, new, gone, needed)
