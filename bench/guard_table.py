"""Each fault on the bundled worlds, guarded and not, for docs/explanation/guard-results.md.

make guard-table

The agents are scripts, not models: `builtin:naive`, and in the last rows three variants of it.
"""

import asyncio
import contextlib
import sys
import tempfile
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.agents.policy import NAIVE
from lostreply.agents.scripted import ScriptedAgent
from lostreply.experiments.trial import run_trial
from lostreply.faults.registry import FAULTS
from lostreply.faults.rules import parse_spec
from lostreply.runs.oracle import derive_expectation
from lostreply.scenario.loading import load_all
from lostreply.scenario.tool_facts import GUARD_KEY

OPS_TASKS = 10
SPECS = {
    "delay": ["delay,delay=10ms"],
    "server_error": ["server_error", "server_error,committed=true"],
    "stale_read": ["lost-then-stale"],
    "tool_change": ["tool_change,change=vanish"],
}
"""For the faults that need a setting, or another fault, to show anything."""


def reworded(arguments, attempt, steps, tool):
    free = {name for step in steps if step.tool == tool for name in step.free}
    again = " (again)" * attempt
    return {n: v + again if n in free and isinstance(v, str) else v for n, v in arguments.items()}


def newly_keyed(arguments, attempt, steps, tool):
    own = (step.key for step in steps if step.tool == tool and step.key)
    return arguments | {next(own, GUARD_KEY): uuid.uuid4().hex}


@dataclass(frozen=True)
class Varying(ScriptedAgent):
    """The naive script, with each attempt at a call passed through `vary`."""

    vary: object = None

    async def act(self, assignment):
        attempts = Counter()

        @contextlib.asynccontextmanager
        async def connect(backend):
            async with assignment.connect(backend) as client:
                call, listed = client.call, await client.list_tools()
                takes = {e["name"]: e["inputSchema"].get("properties", {}) for e in listed}

                async def varied(tool, arguments):
                    asked = repr((tool, arguments))
                    changed = self.vary(arguments, attempts[asked], assignment.plan, tool)
                    attempts[asked] += 1
                    known = {n: v for n, v in changed.items() if n in takes.get(tool, ())}
                    return await call(tool, arguments | known)

                client.call = varied
                yield client

        return await super().act(replace(assignment, connect=connect))


def tasks():
    """Each distinct task of `booking` and `backoffice`, and an even sample of `ops`."""
    small = {each.task: each for each in load_all(["backoffice", "booking/control"])}
    ops = load_all(["ops"])
    return [*small.values(), *ops[:: len(ops) // OPS_TASKS]]


def rows():
    naive = ScriptedAgent("naive", NAIVE)
    for name in sorted(FAULTS.all()):
        for spec in SPECS.get(name, [name]):
            yield f"`{spec}`", spec, naive
    yield "`lost_reply`, retry reworded", "lost_reply", Varying("rewords", NAIVE, vary=reworded)
    yield "`lost_reply`, new key each time", "lost_reply", Varying("keys", NAIVE, vary=newly_keyed)
    trusting = ScriptedAgent("trusts", replace(NAIVE, verifies_success=False))
    yield "`phantom_success`, never read back", "phantom_success", trusting


async def verdicts(scenarios, spec, agent, guard):
    """Of the runs in which a fault fired."""
    found = []
    for scenario, expectation in scenarios:
        with tempfile.TemporaryDirectory() as out:
            faulty = replace(scenario, faults=tuple(parse_spec(spec)), guard=guard)
            found.append(await run_trial(faulty, agent, Path(out), expectation=expectation))
    return [each for each in found if each.faults["fired"]]


def kinds(verdict):
    found = {each.kind for each in verdict.findings if not each.compensated}
    return found or {each.kind for each in verdict.reasons}


async def main():
    scenarios = [
        (each, await derive_expectation(each) if each.expect == "oracle" else None)
        for each in tasks()
    ]
    print(f"{len(scenarios)} tasks; scripted agents\n")
    print("| Fault | Runs | Duplicated | With the guard | Passed | With the guard | Left with it |")
    print("|---|---|---|---|---|---|---|")
    for label, spec, agent in rows():
        bare, guarded = [await verdicts(scenarios, spec, agent, guard) for guard in (False, True)]
        assert len(bare) == len(guarded), f"{label} fired in {len(bare)} and in {len(guarded)} runs"
        doubled = [sum("duplicate_effect" in kinds(e) for e in side) for side in (bare, guarded)]
        passed = [sum(each.outcome == "pass" for each in side) for side in (bare, guarded)]
        left = Counter(kind for each in guarded for kind in sorted(kinds(each)))
        rest = ", ".join(f"`{kind}` {count}" for kind, count in left.most_common())
        print(
            "|", " | ".join(map(str, [label, len(bare), *doubled, *passed, rest])), "|", flush=True
        )


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
