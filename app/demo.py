"""The demonstration: both reference agents on the `booking` suite, a search, and then the guard."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.agents.policy import CAREFUL
from lostreply.agents.scripted import PREFIX, ScriptedAgent, builtin
from lostreply.experiments.campaign.executor import run_campaign
from lostreply.experiments.campaign.plan import Plan
from lostreply.experiments.explore.explorer import ExplorationRequest, explore
from lostreply.experiments.explore.schedules import describe_schedule, site_of
from lostreply.record.campaign import verdicts
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Verdict
from lostreply.report.exploration import reproduction
from lostreply.run_summary import summarise_run
from lostreply.scenario.loading import load_all

AGENTS = ("naive", "careful")
EXPLORED = "explore"
GUARDED = "guarded"

READS_BACK = ScriptedAgent(
    "reads-back", replace(CAREFUL, key="new", reads=1, verifies_success=False, cleans_up=False)
)
_PAIR = ["lost_reply", "stale_read"]
_EXPLORE_INTRODUCTION = """\
A third script reads back before it retries. `lostreply explore` is given only the task and that \
agent, and searches for what breaks it."""

_FIXED = "booking/lost-reply"
_GUARD_INTRODUCTION = """\
Now the fix. `lostreply guard` makes any server safe to retry. Here is the naive script again, \
unchanged, with the same lost reply."""

_FIRST = ("control", "lost-reply", "stale-read", "duplicate-delivery", "injection")
_INTRODUCTION = """\
Two agents get the same task, and lostreply breaks their tool calls. Both agents are scripts, not \
models. The naive one retries blindly and believes what it reads. The careful one sends an \
operation key and reads back."""


@dataclass(frozen=True)
class Demo:
    out: Path
    task: str
    results: dict[str, dict[str, Verdict]]
    """By scenario, and then by agent."""
    exploration: JsonObject
    guarded: Verdict
    """The naive agent's second try at one scenario, with the guard."""

    @property
    def pair(self) -> JsonObject | None:
        """The failure that takes two faults, neither of which breaks the agent alone."""
        found = self.exploration["found"]
        return next((e for e in found if [rule["fault"] for rule in e["rules"]] == _PAIR), None)

    @property
    def as_intended(self) -> bool:
        """The careful agent always passed, and the naive one exactly where nothing went wrong."""
        return (
            self.pair is not None
            and self.guarded.outcome == "pass"
            and all(
                each["careful"].outcome == "pass"
                and each["naive"].outcome == ("fail" if each["naive"].faults["planned"] else "pass")
                for each in self.results.values()
            )
        )

    def lines(self, width: int) -> Iterator[tuple[str, str]]:
        """Each line, with its kind: `text`, `scenario`, or an outcome."""
        for paragraph in (_INTRODUCTION, f"The task: {self.task}"):
            yield "text", textwrap.fill(paragraph, width) + "\n"
        for scenario, by_agent in self.results.items():
            yield "scenario", scenario
            for agent, verdict in by_agent.items():
                yield (
                    verdict.outcome,
                    f"  {agent:8} {verdict.outcome.upper()}  {_why(verdict)}".rstrip(),
                )
                if verdict.outcome == "pass":
                    continue
                yield from _wrapped(
                    summarise_run(Record.load(self.out / agent / verdict.run), verdict), width
                )
            yield "text", ""
        for agent in AGENTS:
            passed = sum(each[agent].outcome == "pass" for each in self.results.values())
            yield "text", f"The {agent} script passed {passed} of {len(self.results)}."
        yield "text", "\n" + textwrap.fill(_EXPLORE_INTRODUCTION, width) + "\n"
        yield from self._discovery(width)
        yield "text", "\n" + textwrap.fill(_GUARD_INTRODUCTION, width) + "\n"
        yield from self._fix()

    def _fix(self) -> Iterator[tuple[str, str]]:
        yield "scenario", f"lostreply run {_FIXED} --agent {PREFIX}naive --guard"
        for label, folder, verdict in (
            ("without the guard", "naive", self.results[_FIXED]["naive"]),
            ("with the guard", GUARDED, self.guarded),
        ):
            record = Record.load(self.out / folder / verdict.run)
            before = record.initial_state["bookings"]
            made = ", ".join(row["id"] for row in record.state["bookings"] if row not in before)
            result = f"  {label:18} {verdict.outcome.upper()}  booked {made}  {_why(verdict)}"
            yield verdict.outcome, result.rstrip()

    def _discovery(self, width: int) -> Iterator[tuple[str, str]]:
        found, runs = self.exploration["found"], self.exploration["runs"]["total"]
        yield "scenario", f"In {runs} runs it found {len(found)} failures. One takes two faults:"
        if not (pair := self.pair):
            return
        alone = {r["site"]: r["cells"] for r in self.exploration["map"]["rows"] if not r["after"]}
        for rule in pair["rules"]:
            cell = alone.get(str(site_of(rule)), {}).get(rule["fault"])
            result = (
                cell["result"] if cell else "no effect: the agent reads back only after an error"
            )
            yield "pass", f"  {describe_schedule((rule,)) + ' alone':39} {result}"
        yield "fail", f"  {'both':39} broke: {pair['kind']}"
        said = [("Really", pair["what"]), ("Rate", reproduction(pair)), ("Fix", pair["prevention"])]
        yield from _wrapped(said, width)
        yield "text", f"    {'File':8} {self.out / EXPLORED / pair['file']}"


def _wrapped(parts: list[tuple[str, str]], width: int) -> Iterator[tuple[str, str]]:
    for heading, text in parts:
        lead = f"    {heading:8} "
        first, *rest = textwrap.wrap(text, width - len(lead), break_on_hyphens=False)
        yield "text", lead + f"\n{' ' * len(lead)}".join([first, *rest])


def _why(verdict: Verdict) -> str:
    kinds = [each.kind for each in verdict.findings] + [each.kind for each in verdict.reasons]
    if verdict.outcome == "pass" and verdict.claim != "success":
        kinds.append(f"it claimed {verdict.claim}")
    return ", ".join(dict.fromkeys(kinds))


async def run_demo(out: Path) -> Demo:
    """Each agent's campaign goes in a folder of its name."""
    scenarios = load_all([*(f"booking/{name}" for name in _FIRST), "booking"])
    results: dict[str, dict[str, Verdict]] = {scenario.id: {} for scenario in scenarios}
    for agent in AGENTS:
        await run_campaign(Plan(scenarios=scenarios, agent=builtin(PREFIX + agent)), out / agent)
        for verdict in verdicts(out / agent):
            if not verdict.control:
                results[verdict.scenario][agent] = verdict
    question = ExplorationRequest(scenario=scenarios[0], agent=READS_BACK)
    exploration = await explore(question, out / EXPLORED)
    fixed = [replace(each, guard=True) for each in scenarios if each.id == _FIXED]
    await run_campaign(Plan(scenarios=fixed, agent=builtin(PREFIX + "naive")), out / GUARDED)
    [guarded] = (each for each in verdicts(out / GUARDED) if not each.control)
    return Demo(out, scenarios[0].task, results, exploration, guarded)
