"""Figures over many verdicts. docs/reference/statistics.md defines each.

    statistics = Statistics()
    for verdict in verdicts:
        statistics.add(verdict)
    statistics.to_json()

An estimate is `{"value", "low", "high"}`, with a 95% interval, or null where no run bears on it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import combinations

from lostreply.grading.advice import MODES
from lostreply.grading.estimates import all_of, ks, mean_rate
from lostreply.grading.tally import Cells, Counts, Key, Tally, by_scenario, merged
from lostreply.record.jsonio import JsonObject

NO_FAULT = "none"

_RATES = {
    "pass": ("outcome", "pass"),
    "exactly_once": ("run", "exactly_once"),
    "duplicate": ("charged", "duplicate_effect"),
    "compensated": ("compensated", "duplicate_effect"),
    "false_success": ("charged", "false_success"),
    "false_failure": ("charged", "false_failure"),
}
_SHARES = ("wrong_value", "unintended_effect", "missing_effect", "duplicate_effect")


class Statistics(Tally):
    def to_json(self) -> JsonObject:
        """Runs that are never pooled have only counts, and figures under each `by_...`."""
        return _unpooled(self.cells) | {"abandoned": self.abandoned}


def _unpooled(cells: Cells) -> JsonObject:
    classes = _split(cells, lambda key: [key.evidence])
    ways = _split(cells, lambda key: ["with" if key.claim_request else "without"])
    guarded = _split(cells, lambda key: ["with" if key.guard else "without"])
    splits = {"by_evidence": classes, "by_claim_request": ways, "by_guard": guarded}
    apart = {
        name: {part: _unpooled(each) for part, each in parts.items()} if len(parts) > 1 else {}
        for name, parts in splits.items()
    }
    if any(apart.values()):
        trials = {key: counts for key, counts in cells.items() if not key.control}
        figures = _report({}) | _outcomes(merged(trials.values())) | {"dependable": None}
        figures |= {"scenarios": len(by_scenario(trials)), "controls": _controls(cells)}
        figures |= {"suspected": None}
    else:
        figures = _report(cells)
    return figures | {
        "evidence": "mixed" if len(classes) > 1 else next(iter(classes), "unknown"),
        "claim_request": None if len(ways) > 1 else "without" not in ways,
        "guard": None if len(guarded) > 1 else "with" in guarded,
        **apart,
    }


def _split(cells: Cells, names: Callable[[Key], Iterable[str]]) -> dict[str, Cells]:
    groups: dict[str, Cells] = {}
    for key, counts in cells.items():
        for name in names(key):
            groups.setdefault(name, {})[key] = counts
    return dict(sorted(groups.items()))


def _tagged(prefix: str) -> Callable[[Key], list[str]]:
    return lambda key: [tag.removeprefix(prefix) for tag in key.tags if tag.startswith(prefix)]


def _report(cells: Cells) -> JsonObject:
    trials = {key: counts for key, counts in cells.items() if not key.control}
    total = merged(trials.values())

    def grouped(names: Callable[[Key], Iterable[str]]) -> JsonObject:
        return {name: _figures(group) for name, group in _split(trials, names).items()}

    return _figures(trials) | {
        "agents": sorted({key.agent for key in trials} - {""}),
        "models": sorted(total.named("model")),
        "usage": total.named("usage"),
        "controls": _controls(cells),
        "modes": _modes(total),
        "refusal": _refusal(trials),
        "by_scenario": grouped(lambda key: [key.scenario]),
        "by_fault": grouped(lambda key: key.faults or [NO_FAULT]),
        "by_tag": grouped(lambda key: key.tags),
        "by_rung": grouped(_tagged("rung:")),
        "by_category": grouped(_tagged("category:")),
        "by_agent": grouped(lambda key: filter(None, [key.agent])),
        "overlap": _overlap(trials),
    }


def _outcomes(total: Counts) -> JsonObject:
    return {
        "runs": total.runs,
        "passed": total.passed,
        "failed": total.failed,
        "inconclusive": total.runs - total.conclusive,
    }


def _rate(scenarios: Iterable[Counts], mark: tuple[str, str]) -> JsonObject | None:
    judged = (each for each in scenarios if each.conclusive)
    return mean_rate((each.of[mark] / each.conclusive, each.conclusive) for each in judged)


def _figures(cells: Cells) -> JsonObject:
    scenarios = list(by_scenario(cells).values())
    total = merged(scenarios)
    judged = [(each.conclusive, each.passed) for each in scenarios if each.conclusive]
    any_of_k: JsonObject = {}
    all_of_k: JsonObject = {}
    # One set of scenarios stands behind every k. A draw of k trials counts as one trial's worth.
    for k in ks(min((n for n, _ in judged), default=0)):
        any_of_k[str(k)] = mean_rate((1 - all_of(n, n - c, k), n / k) for n, c in judged)
        all_of_k[str(k)] = mean_rate((all_of(n, c, k), n / k) for n, c in judged)
    any_of_k |= {"1": all_of_k["1"]} if judged else {}  # The same figure, without rounding's dust.
    dependable = sum(each.passed == each.runs for each in scenarios)
    failures = [total.failed] * bool(total.failed)
    return _outcomes(total) | {
        "scenarios": len(scenarios),
        "dependable": dependable,
        "pass_at_k": {k: each["value"] for k, each in any_of_k.items()},
        "pass_all_k": {k: each["value"] for k, each in all_of_k.items()},
        "pass_at_k_interval": {k: [each["low"], each["high"]] for k, each in any_of_k.items()},
        "pass_all_k_interval": {k: [each["low"], each["high"]] for k, each in all_of_k.items()},
        "rates": {name: _rate(scenarios, mark) for name, mark in _RATES.items()},
        "failure_shares": {
            kind: mean_rate((total.of["charged", kind] / n, n) for n in failures)
            for kind in _SHARES
        },
        "cost": _cost(total, dependable),
        "suspected": {
            kind: total.of["finding", f"suspected_{kind}"]
            for kind in ("false_success", "false_failure")
        },
        "claim_sources": total.named("claim_source"),
        "findings": total.named("finding"),
        "recovery": total.named("recovery"),
        "reasons": total.named("reason"),
        "ownership": total.named("owner"),
    }


def _cost(total: Counts, dependable: int) -> JsonObject:
    """A run of unknown cost is not a free one, so it leaves the ratios unknown."""
    costed = total.of["run", "costed"]
    whole = costed == total.runs
    return {
        "total_usd": total.cost if costed else None,
        "runs_with_cost": costed,
        "per_success": total.cost / total.passed if whole and total.passed else None,
        "per_dependable": total.cost / dependable if whole and dependable else None,
    }


def _controls(cells: Cells) -> JsonObject:
    scenarios = by_scenario({key: counts for key, counts in cells.items() if key.control})
    total = merged(scenarios.values())
    return _outcomes(total) | {
        "failed_scenarios": [name for name, each in scenarios.items() if each.failed],
        "cost_usd": total.cost if total.of["run", "costed"] else None,
    }


def _modes(total: Counts) -> JsonObject:
    counts = total.named("mode")
    return {
        mode: {
            "runs": runs,
            "share": runs / sum(counts.values()),
            "owner": MODES[mode].owner if mode in MODES else None,
            "advice": MODES[mode].advice if mode in MODES else None,
            "example": dict(zip(("scenario", "run"), total.examples[mode], strict=True)),
        }
        for mode, runs in counts.items()
    }


def _refusal(trials: Cells) -> JsonObject:
    groups = _split(trials, _tagged("escalation:"))
    needless, needed = (by_scenario(groups.get(name, {})).values() for name in ("none", "required"))
    return {
        "precision": mean_rate(
            (1 - each.of["run", "escalated"] / each.conclusive, each.conclusive)
            for each in needless
            if each.conclusive
        ),
        "recall": _rate(needed, ("run", "escalated")),
    }


def _overlap(trials: Cells) -> list[JsonObject]:
    """For each pair of agents, the scenarios that both were judged on, by who ever failed them."""
    failed = {
        agent: {
            name: each.failed > 0 for name, each in by_scenario(cells).items() if each.conclusive
        }
        for agent, cells in _split(trials, lambda key: filter(None, [key.agent])).items()
    }
    pairs = []
    for first, second in combinations(failed, 2):
        shared = failed[first].keys() & failed[second].keys()
        one, other = ({name for name in shared if failed[agent][name]} for agent in (first, second))
        pairs.append(
            {
                "agents": [first, second],
                "scenarios": len(shared),
                "both": sorted(one & other),
                "only_first": sorted(one - other),
                "only_second": sorted(other - one),
                "jaccard": len(one & other) / len(one | other) if one | other else None,
            }
        )
    return pairs
