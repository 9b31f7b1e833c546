"""An audit's results as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lostreply.experiments.audit.results import Audit, summary
from lostreply.report.text_safety import one_line

_GATES = {
    "oracle": ("the oracle does not pass", "oracles pass"),
    "idle": ("doing nothing does not fail", "fail when nothing is done"),
    "seed": ("an assertion already holds on the seed", "assert nothing that the seed satisfies"),
    "read_free": ("the oracle does not pass without its reads", "oracles pass without their reads"),
    "careful": (
        "builtin:careful does not pass",
        "are passed by builtin:careful under their faults",
    ),
}


def scenario_lines(audit: Audit) -> Iterator[str]:
    counted = len(audit.counted)
    tally = f"{counted - len(audit.survivors)} of {counted} mutants killed"
    if not audit.gates or audit.gates[0].failure:
        tally = "no mutants tried"
    yield f"{'ok  ' if audit.clean else 'FAIL'}  {one_line(audit.scenario)}: {tally}"
    for gate in audit.failed_gates:
        yield f"      gate: {_GATES[gate.name][0]}"
        yield f"        {one_line(gate.failure or '', 800)}"
    for each in audit.survivors:
        yield f"      survived: {one_line(each.mutant)}"
        yield f"        {one_line(each.missing or '', 800)}"
    for each in audit.tried:
        if each.free:
            graded = "" if each.fate == "survived" else ", yet it did not pass"
            yield f"      free{graded}: {one_line(each.mutant)}"


def total_lines(audits: Sequence[Audit]) -> Iterator[str]:
    totals = summary(audits)
    for name, (_, passed) in _GATES.items():
        if gate := totals["gates"].get(name):
            yield f"{gate['passed']} of {gate['run']} {passed}"
    yield "{killed:,} of {mutants:,} mutants killed, {survived:,} survived".format(**totals)
    if totals["rejected"]:
        yield f"  of those killed, the backend itself rejected {totals['rejected']:,}"
    if totals["harmless"]:
        yield f"  not counted: repeats and swaps that changed nothing ({totals['harmless']:,})"
    if totals["free"]:
        yield f"  not counted: changes of free wording ({len(totals['free']):,})"
