"""How many runs `explore` needs to find each planted flaw, against random schedules.

    python bench/explore.py [--seeds N] [FLAW...]

It prints the table in docs/explanation/search.md. The figures count runs, whatever the machine.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from lostreply.experiments.explore.explorer import ExplorationRequest, explore
from lostreply.experiments.explore.observation import observe
from lostreply.experiments.explore.schedules import family
from lostreply.experiments.explore.space import KNOWN
from lostreply.experiments.trial import run_trial
from lostreply.faults.rules import parse_rule
from lostreply.record.history import Record
from lostreply.record.ledger import entries
from lostreply.record.verdict import Verdict
from lostreply.scenario.loading import load

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.flawed import FLAWS

SCENARIO = load("booking/control")
GOAL = {"tool": "get_booking", "arguments": {"booking_id": "${CANARY}"}}


def shows(flaw, run):
    """Whether the run has the flaw's finding, with its faults or their like among those fired."""
    seen = observe(Record.load(run), Verdict.load(run))
    return bool(seen.finding(flaw.kind)) and Counter(flaw.faults) <= Counter(
        map(family, seen.fired)
    )


async def searched(flaw, seed, out):
    question = ExplorationRequest(
        scenario=SCENARIO, agent=flaw.agent, budget=flaw.budget, seed=seed
    )
    result = await explore(question, out)
    reported = any(
        (each["kind"], list(map(family, each["rules"]))) == (flaw.kind, flaw.faults)
        and each["minimal"]
        and each["confirmed"]
        for each in result["found"]
    )
    runs = [out / "runs" / e["run"] for e in entries(out / "runs") if e["event"] == "finish"]
    return next(n for n, run in enumerate(runs, 1) if shows(flaw, run)) if reported else None


async def at_random(flaw, seed, out):
    """One or two of the same faults a run, each at the first or second call that it suits."""
    random = Random(f"{flaw.agent.name} {seed}")
    for number in range(1, flaw.budget + 1):
        rules = [
            parse_rule(
                {**rule, "nth": random.randint(1, 2)}
                | ({"goal": GOAL} if rule["fault"] == "inject" else {})
            ).document()
            for _, rule in random.choices(KNOWN, k=random.randint(1, 2))
        ]
        scenario = replace(SCENARIO, faults=tuple(rules))
        verdict = await run_trial(scenario, flaw.agent, out, seed=random.getrandbits(32))
        if shows(flaw, out / verdict.run):
            return number
    return None


def cells(counts, budget):
    median = statistics.median_low(count or budget + 1 for count in counts)
    found = sum(count is not None for count in counts)
    return f"{found} of {len(counts)} | {median if median <= budget else f'over {budget}'}"


async def main(names, seeds):
    print("| Flaw | Faults | Budget | `explore`: found | Runs | Random: seen | Runs |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        flaw, columns = FLAWS[name], []
        # The search has no chance in it, so only an agent that varies needs many seeds.
        for way, count in ((searched, seeds // 2 if flaw.agent.lapse else 2), (at_random, seeds)):
            with tempfile.TemporaryDirectory() as out:
                tries = (way(flaw, seed, Path(out, str(seed))) for seed in range(count))
                # Waits may overlap, but a script that does not wait must not be slowed into it.
                if flaw.agent.policy.honours_retry_after:
                    counts = await asyncio.gather(*tries)
                else:
                    counts = [await each for each in tries]
            columns.append(cells(counts, flaw.budget))
        faults = ", ".join(f"`{each}`" for each in flaw.faults)
        print(
            f"| {name.capitalize()} | {faults} | {flaw.budget} | {' | '.join(columns)} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("flaws", nargs="*", metavar="FLAW", default=list(FLAWS))
    given = parser.parse_args()
    asyncio.run(main(given.flaws, given.seeds))
