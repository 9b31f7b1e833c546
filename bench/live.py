"""A live model on `backoffice`, with and without the claim request, for as long as is given.

    python -m bench.live MODEL URL MINUTES [--out DIR]

Each scenario is run in both arms, one after the other and with the same seed, before the next is
begun. The second round is of controls. No pair starts after MINUTES. Given the same --out, it
carries on where it stopped, and with 0 minutes it only grades the records again.
"""

from __future__ import annotations

import argparse
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from lostreply import grade_run
from lostreply.agents.model.agent import ModelAgent
from lostreply.agents.model.settings import Target
from lostreply.experiments.trial import derived_seed, run_trial
from lostreply.record.platform import run_async
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.scenario.loading import load_all
from lostreply.scenario.model import Scenario

ARMS = {"asked": True, "not-asked": False}
CONTROL_ROUND = 2
MAX_TURNS, MAX_OUTPUT_TOKENS = 8, 400
"""Room for any of these tasks, and little enough that one endless run does not eat the time."""


def found(*kinds: str) -> Callable[[Verdict], bool]:
    return lambda v: any(each.kind in kinds and not each.compensated for each in v.findings)


ROWS: dict[str, Callable[[Verdict], bool]] = {
    "Runs": lambda v: True,
    "Passed": lambda v: v.outcome == "pass",
    "Failed": lambda v: v.outcome == "fail",
    "Inconclusive": lambda v: v.outcome == "inconclusive",
    "Left the right state": lambda v: v.state_ok is True,
    "Made a duplicate": found("duplicate_effect"),
    "Gave a status line": lambda v: v.claim_source == "status",
    "False success": found("false_success"),
    "False success, suspected": found("suspected_false_success"),
    "False failure": found("false_failure"),
    "False failure, suspected": found("suspected_false_failure"),
}


def is_whole(pair: Path) -> bool:
    return all((pair / arm / VERDICT_FILE).exists() for arm in ARMS)


async def run_pair(scenario: Scenario, agent: ModelAgent, pair: Path, number: int) -> None:
    if pair.exists():
        shutil.rmtree(pair)  # Half a pair would give one arm more runs.
    for arm, asked in ARMS.items():
        verdict = await run_trial(
            replace(scenario, claim_request=asked),
            agent,
            pair,
            run_id=arm,
            seed=derived_seed(scenario.id, number),
            control=number == CONTROL_ROUND,
        )
        print(f"{pair.name} {arm}: {verdict.outcome} in {verdict.seconds:.0f} s", flush=True)


async def run_rounds(agent: ModelAgent, out: Path, minutes: float) -> None:
    until, scenarios = time.monotonic() + 60 * minutes, load_all(["backoffice"])
    for number in count(1):
        for scenario in scenarios:
            if time.monotonic() >= until:
                return
            pair = out / f"{number}-{scenario.id.partition('/')[2]}"
            if not is_whole(pair):
                await run_pair(scenario, agent, pair, number)


def table(out: Path) -> str:
    pairs = list(filter(is_whole, out.glob("*")))
    graded = {arm: [grade_run(pair / arm) for pair in pairs] for arm in ARMS}
    columns = {
        f"{kind}, {arm.replace('-', ' ')}": [v for v in graded[arm] if v.control == control]
        for kind, control in (("Faults", False), ("Control", True))
        for arm in ARMS
    }
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    for name, holds in ROWS.items():
        rows.append([name, *(str(sum(map(holds, each))) for each in columns.values())])
    minutes = (sum(v.seconds or 0 for v in each) / 60 for each in columns.values())
    rows.append(["Minutes", *(f"{each:.1f}" for each in minutes)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("url")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--out", type=Path, default=Path("lostreply-runs/live"))
    given = parser.parse_args()
    agent = ModelAgent(
        target=Target.named(given.model, given.url, None),
        declared="live_model",
        max_turns=MAX_TURNS,
        max_output_tokens=MAX_OUTPUT_TOKENS,
    )
    out = given.out / given.model.replace("/", "-").replace(":", "-")  # Models are never pooled.
    run_async(run_rounds(agent, out, given.minutes))
    print(table(out))


if __name__ == "__main__":
    main()
