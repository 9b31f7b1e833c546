"""Whether a schedule causes a failure: fresh runs of it, against fresh runs without faults."""

from __future__ import annotations

from dataclasses import dataclass

from lostreply.experiments.explore.baseline import NO_FAULTS
from lostreply.experiments.explore.runs import Runs
from lostreply.experiments.explore.shrink import Failure
from lostreply.grading.estimates import exact_test, wilson
from lostreply.record.jsonio import JsonObject

_SIGNIFICANT = 0.05
_LATER_LOOKS = (10, 20)
ENOUGH = _LATER_LOOKS[0]


@dataclass(frozen=True)
class FailureCounts:
    failures: int
    runs: int
    control_failures: int
    controls: int

    @property
    def p(self) -> float:
        if not (self.runs and self.controls):
            return 1.0
        return exact_test([(self.control_failures, self.controls, self.failures, self.runs)])[0]

    @property
    def worse(self) -> bool:
        """Whether it failed more often with the faults than without."""
        return self.failures * max(1, self.controls) > self.control_failures * self.runs

    @property
    def confirmed(self) -> bool:
        return self.worse and self.p < _SIGNIFICANT

    def to_json(self) -> JsonObject:
        rate = None
        if self.runs:
            low, high = wilson(self.failures / self.runs, self.runs)
            rate = {"value": self.failures / self.runs, "low": low, "high": high}
        return {**vars(self), "rate": rate, "p": self.p, "confirmed": self.confirmed}


def first_look(budget: int) -> tuple[int, int]:
    """Runs with the faults, and without. 3 of 3 against 0 of 5 is enough to be significant."""
    return (3, 5) if budget >= 20 else (2, 2) if budget >= 10 else (1, 1)


def evidence(runs: Runs, suspect: Failure) -> FailureCounts:
    """From the runs that there are."""
    counts = []
    for seen in (runs.seen("confirm", suspect.schedule), runs.seen("control", NO_FAULTS)):
        counts += [sum(bool(each.finding(suspect.kind)) for each in seen), len(seen)]
    return FailureCounts(*counts)


async def confirm(runs: Runs, suspect: Failure) -> None:
    """Look up to three times, with more runs each time. The controls serve every suspect."""
    for look, (count, controls) in enumerate(
        [first_look(runs.budget), *((each, each) for each in _LATER_LOOKS)]
    ):
        await runs.take("confirm", suspect.schedule, count)
        await runs.take("control", NO_FAULTS, controls)
        so_far = evidence(runs, suspect)
        if so_far.confirmed or (look and not so_far.worse):
            return
