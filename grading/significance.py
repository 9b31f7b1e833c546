"""Which differences between two sides count, and how many trials the others would take."""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from lostreply.grading.estimates import Table, exact_test, holm

ALPHA = 0.05
MOST_TRIALS = 1_000

Result = Literal["better", "worse", "same", "too_few"]


class Tested(NamedTuple):
    p: float | None
    result: Result


UNTESTED = Tested(None, "too_few")


def one_by_one(tables: dict[str, Table]) -> dict[str, Tested]:
    """Each scenario's test, corrected for their number."""
    tests = {name: _test(table) for name, table in tables.items()}
    # A scenario too small ever to show a difference must not blunt the test of the others.
    telling = [name for name, table in tables.items() if _test(_starkest(table))[0] < ALPHA]
    for name, p in zip(telling, holm([tests[name][0] for name in telling]), strict=True):
        tests[name] = p, tests[name][1]
    return {
        name: _concluded(tests[name], [table], _test(_starkest(table))[0] * max(1, len(telling)))
        for name, table in tables.items()
    }


def as_a_whole(tables: list[Table]) -> Tested:
    if not tables:
        return UNTESTED
    return _concluded(exact_test(tables), tables, exact_test(list(map(_starkest, tables)))[0])


def trials_needed(tables: dict[str, Table], runs: dict[str, tuple[int, int]]) -> dict[str, int]:
    """For each scenario with too few trials, how many a side would give it another result.

    The comparison is made again with more and more trials, at the rates that were seen. `runs`
    counts each side's inconclusive trials too. One that MOST_TRIALS do not settle is left out.
    """
    waiting = {name for name, each in one_by_one(tables).items() if each.result == "too_few"}
    needed, trials = {}, 2
    while waiting and trials <= MOST_TRIALS:
        grown = {name: _grown(table, runs[name], trials) for name, table in tables.items()}
        for name, tested in one_by_one({n: t for n, t in grown.items() if t[1] and t[3]}).items():
            # Rounding can make two rates equal that are not.
            settling = ("same",) if _is_level(tables[name]) else ("better", "worse")
            if name in waiting and tested.result in settling and trials > min(runs[name]):
                needed[name] = trials
                waiting.remove(name)
        trials += max(1, trials // 20)
    return needed


def how_often(p: float) -> str:
    """A p value in plain words."""
    if p > 0.6:
        return "most of the time"
    if p < 1e-6:
        return "less than 1 time in a million"
    # Rounding must not carry a value across the line between what counts and what does not.
    times = min(round(1 / p), round(1 / ALPHA) - 1) if p > ALPHA else round(1 / p)
    return f"about 1 time in {float(f'{times:.2g}'):,.0f}"


def _concluded(test: tuple[float, int], tables: list[Table], least_p: float) -> Tested:
    """Equal rates are no change only if the starkest outcome, with `least_p`, would count."""
    p, lead = test
    if p < ALPHA:
        return Tested(p, "better" if lead > 0 else "worse")
    return Tested(p, "same" if all(map(_is_level, tables)) and least_p < ALPHA else "too_few")


@lru_cache(maxsize=4096)
def _test(table: Table) -> tuple[float, int]:
    return exact_test([table])


def _starkest(table: Table) -> Table:
    return table[1], table[1], 0, table[3]


def _is_level(table: Table) -> bool:
    return table[0] * table[3] == table[2] * table[1]


def _grown(table: Table, runs: tuple[int, int], trials: int) -> Table:
    a, b, c, d = (round(Fraction(n * trials, runs[at // 2])) for at, n in enumerate(table))
    return a, b, c, d
