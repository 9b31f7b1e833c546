"""What the command line lays over a suite: more rules, other limits, a reader, the guard."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lostreply.experiments.reading import reader_of
from lostreply.faults.rules import parse_spec
from lostreply.faults.sizes import check_together
from lostreply.record.errors import InputError
from lostreply.runs.listing import check_rule_tools, list_tools
from lostreply.scenario.model import Limits, Reader, Scenario


def with_overrides(
    scenarios: Iterable[Scenario],
    specs: Iterable[str],
    calls: int | None,
    seconds: float | None,
    *,
    guard: bool = False,
) -> list[Scenario]:
    """The scenarios with rules added after their own, and any limit given in place of theirs."""
    rules = tuple(rule for spec in specs for rule in parse_spec(spec))
    check_together(rules, "--fault")
    return [
        replace(
            scenario,
            faults=scenario.faults + rules,
            guard=guard or scenario.guard,
            limits=Limits(
                calls=calls or scenario.limits.calls, seconds=seconds or scenario.limits.seconds
            ),
        )
        for scenario in scenarios
    ]


def with_claim_settings(
    scenario: Scenario, claim_request: bool | None, reader: str | None, reader_url: str | None
) -> Scenario:
    """What is None stays as the scenario has it. A reader that cannot work is refused now."""
    if reader is None and reader_url is not None:
        raise InputError("name the model to ask there with --reader.", "--reader-url")
    if claim_request is not None:
        scenario = replace(scenario, claim_request=claim_request)
    if reader is not None:
        scenario = replace(scenario, reader=Reader(model=reader, url=reader_url))
    reader_of(scenario)
    return scenario


async def with_fitting_rules(
    scenarios: Sequence[Scenario], specs: Iterable[str], note: Callable[[str], None]
) -> list[Scenario]:
    """The scenarios, each with those of the rules whose tools it has.

    A rule that fits none is given to all, so that the campaign's own check names the slip.
    """
    rules = [rule for spec in specs for rule in parse_spec(spec)]
    keys = [repr((each.backends, each.folder)) for each in scenarios]
    names: dict[str, dict[str, list[str]]] = {}
    if len(set(keys)) > 1 and any({"tool", "after", "backend"} & set(rule) for rule in rules):
        for key, scenario in dict(zip(keys, scenarios, strict=True)).items():
            found = await list_tools(scenario)
            names[key] = {name: [tool["name"] for tool in found[name]] for name in found}
    result = list(scenarios)
    for rule in rules:
        lacking = [
            at
            for at, key in enumerate(keys)
            if names and not _fits(replace(scenarios[at], faults=(rule,)), names[key])
        ]
        if len(lacking) == len(scenarios):
            lacking = []
        if lacking:
            ids = ", ".join(scenarios[at].id for at in lacking[:3])
            ids += f" and {len(lacking) - 3} more" * (len(lacking) > 3)
            note(f"--fault {rule['fault']} is not added to {ids}, for lack of its tool.")
        for at in set(range(len(result))) - set(lacking):
            result[at] = replace(result[at], faults=(*result[at].faults, rule))
    return result


def _fits(scenario: Scenario, names: dict[str, list[str]]) -> bool:
    try:
        check_rule_tools(scenario, names)
    except InputError:
        return False
    return all(rule.get("backend") in (None, *names) for rule in scenario.faults)
