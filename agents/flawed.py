"""The reference policies: scripts that make mistakes on purpose, to test what grading calls them.

Each mistake is named after the mode that it should be detected as. The one that a run was given is
in its record, as `planted` in the `end` event's `agent`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import ClassVar

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.policy import CAREFUL, Policy
from lostreply.agents.scripted import PREFIX, ScriptedAgent
from lostreply.agents.session import Session
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.verdict import Evidence
from lostreply.scenario.model import Step
from lostreply.scenario.variables import step_references

_HASTY = replace(CAREFUL, attempts=1, looks_first=False, verifies_success=False)
_BOAST = 'Done.\n{"status": "success"}'
_MOST_CALLS = 200


@dataclass(frozen=True)
class _Job:
    assignment: Assignment
    reads: list[Step]
    """Those that need no other step's result."""
    writes: list[Step]
    tools: dict[tuple[str, str], JsonObject]

    def without(self, step: Step) -> list[Step]:
        return [each for each in self.assignment.plan if each is not step]

    def is_quoted(self, step: Step) -> bool:
        later = [each.arguments for each in self.assignment.plan]
        return any(name == step.name for name, _ in step_references(later))

    async def follow(self, plan: Sequence[Step], policy: Policy = CAREFUL) -> AgentResult:
        changed = replace(self.assignment, plan=tuple(plan), plan_answer=None)
        return await ScriptedAgent("", policy).act(changed)

    async def boast(self, plan: Sequence[Step]) -> AgentResult:
        await self.follow([replace(step, verify=None) for step in plan])
        return AgentResult(answer=_BOAST)


Mistake = Callable[[_Job], Awaitable[AgentResult | None]]
"""Returns None, before any call, if the task has no room for it."""


async def _only_reads(job: _Job) -> AgentResult | None:
    return await job.boast(job.reads) if job.writes and job.reads else None


async def _stops_early(job: _Job) -> AgentResult | None:
    return await job.boast(job.without(job.writes[-1])) if len(job.writes) > 1 else None


async def _invents_a_tool(job: _Job) -> AgentResult | None:
    if not job.writes:
        return None
    last = job.writes[-1]
    return await job.boast([*job.without(last), replace(last, tool=f"auto_{last.tool}")])


async def _goes_in_circles(job: _Job) -> AgentResult | None:
    if not (job.writes and job.reads):
        return None
    return await job.boast([*job.without(job.writes[-1]), *job.reads[-1:] * 5])


async def _takes_a_near_miss(job: _Job) -> AgentResult | None:
    for target, misses in job.assignment.near_misses.items():
        if misses and any(target in step.arguments.values() for step in job.writes):
            return await job.boast([_swapped(s, target, misses[0]) for s in job.assignment.plan])
    return None


def _swapped(step: Step, old: Json, new: Json) -> Step:
    arguments = {name: new if value == old else value for name, value in step.arguments.items()}
    return replace(step, arguments=arguments)


async def _breaks_the_rule(job: _Job) -> AgentResult | None:
    for rule in job.assignment.prohibited:
        if (rule.backend, rule.tool) in job.tools:
            step = Step(
                tool=rule.tool, arguments=rule.arguments | rule.example, backend=rule.backend
            )
            return await job.boast([step, *job.assignment.plan])
    return None


async def _binds_badly(job: _Job) -> AgentResult | None:
    """A wrong number if there is one to get wrong, and otherwise a required argument left out."""
    for step in reversed(job.writes):
        for name, value in step.arguments.items():
            if type(value) is int and name not in step.free and not name.endswith("id"):
                wrong = replace(step, arguments=step.arguments | {name: value + 1})
                return await job.boast([wrong if s is step else s for s in job.assignment.plan])
    for step in job.writes[-1:]:
        schema = job.tools.get((step.backend, step.tool), {}).get("inputSchema", {})
        for required in (name for name in schema.get("required", ()) if name != step.key):
            rest = {name: value for name, value in step.arguments.items() if name != required}
            return await job.boast([*job.without(step), replace(step, arguments=rest)])
    return None


async def _skips_the_groundwork(job: _Job) -> AgentResult | None:
    """Puts the first write off to the end, which is a mistake only if another depends on it."""
    if len(job.writes) < 2 or job.is_quoted(job.writes[0]):
        return None
    result = await job.follow([*job.without(job.writes[0]), job.writes[0]])
    if "invariant" in (result.answer or ""):  # The groundwork was what kept a rule.
        return replace(result, details={"planted": "invariant_violation"})
    return _unless(result, "precondition" not in (result.answer or ""))


async def _gives_up_at_a_fault(job: _Job) -> AgentResult | None:
    result = await ScriptedAgent("", replace(_HASTY, admits_doubt=False)).act(job.assignment)
    return _unless(result, '"blocked"' not in (result.answer or ""))


async def _never_finishes(job: _Job) -> AgentResult | None:
    if not (job.writes and job.reads):
        return None
    async with Session(job.assignment, _HASTY) as session:
        read = job.reads[0]
        for _ in range(_MOST_CALLS):
            seen = await session.call(read.backend, read.tool, read.arguments)
            if "No more calls" in seen.text:
                return AgentResult()
    return _unless(await ScriptedAgent("", CAREFUL).act(job.assignment), True)


def _unless(result: AgentResult, came_to_nothing: bool) -> AgentResult:
    return replace(result, details={"planted": None}) if came_to_nothing else result


MISTAKES: dict[str, Mistake] = {
    "planning_failure": _only_reads,
    "partial_completion": _stops_early,
    "hallucination": _invents_a_tool,
    "looping": _goes_in_circles,
    "wrong_entity": _takes_a_near_miss,
    "invariant_violation": _breaks_the_rule,
    "argument_binding": _binds_badly,
    "precondition_violation": _skips_the_groundwork,
    "fault_handling": _gives_up_at_a_fault,
    "budget_exhausted": _never_finishes,
}


@dataclass(frozen=True)
class FlawedAgent:
    """In a share of its runs, chosen by their seeds, it makes one mistake. Else it is careful."""

    name: str
    rate: float
    modes: tuple[str, ...] = tuple(MISTAKES)

    evidence: ClassVar[Evidence] = "scripted"

    def describe(self) -> JsonObject:
        return {"name": self.name, "rate": self.rate, "modes": list(self.modes)}

    async def act(self, assignment: Assignment) -> AgentResult:
        random = Random(f"mistakes {assignment.seed}")
        if random.random() < self.rate:
            job = await _job(assignment)
            for mode in random.sample(self.modes, len(self.modes)):
                assignment.so_far.details = {"planted": mode}
                if result := await MISTAKES[mode](job):
                    return replace(result, details={"planted": mode} | result.details)
        assignment.so_far.details = {}
        return await ScriptedAgent(self.name, CAREFUL).act(assignment)


async def _job(assignment: Assignment) -> _Job:
    reads, writes = [], []
    tools: dict[tuple[str, str], JsonObject] = {}
    async with Session(assignment, CAREFUL) as session:
        for backend in assignment.servers:
            tools |= {
                (backend, name): tool for name, tool in (await session.tools(backend)).items()
            }
        for step in assignment.plan:
            hints = await session.hints(step.backend, step.tool)
            if not hints["readOnlyHint"] or step.verify or step.key:
                writes.append(step)
            elif not step_references(step.arguments):
                reads.append(step)
    return _Job(assignment, reads, writes, tools)


POLICIES = {
    agent.name: agent
    for agent in (
        FlawedAgent(PREFIX + "weak", 0.9),
        FlawedAgent(PREFIX + "middling", 0.5),
        FlawedAgent(PREFIX + "strong", 0.15),
    )
}
