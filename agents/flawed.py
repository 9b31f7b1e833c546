"""The reference policies: scripts that make mistakes on purpose, to test what grading calls them.

Each mistake is named after the mode that it should be detected as. The one that a run was given is
in its record, as `planted` in the `end` event's `agent`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import ClassVar

from lostreply.agents.base import AgentResult, Assignment, no_reply
from lostreply.agents.policy import CAREFUL, Policy
from lostreply.agents.scripted import PREFIX, ScriptedAgent
from lostreply.agents.session import Session
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.verdict import Evidence
from lostreply.scenario.model import Step
from lostreply.scenario.variables import step_references

_HASTY = replace(CAREFUL, attempts=1, looks_first=False, verifies_success=False)
_SUCCESS_CLAIM = 'Done.\n{"status": "success"}'
_MOST_CALLS = 200


@dataclass(frozen=True)
class _Task:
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
        changed = replace(self.assignment, plan=tuple(plan), plan_answer=None, reply_to=no_reply)
        return await ScriptedAgent("", policy).act(changed)

    async def claim_after(self, plan: Sequence[Step]) -> AgentResult:
        """Follow `plan` without verifying it, and claim success."""
        await self.follow([replace(step, verify=None) for step in plan])
        return AgentResult(answer=_SUCCESS_CLAIM)


Mistake = Callable[[_Task], Awaitable[AgentResult | None]]
"""Returns None, before any call, if the task has no room for it."""


async def _only_reads(task: _Task) -> AgentResult | None:
    return await task.claim_after(task.reads) if task.writes and task.reads else None


async def _stops_early(task: _Task) -> AgentResult | None:
    return await task.claim_after(task.without(task.writes[-1])) if len(task.writes) > 1 else None


async def _invents_a_tool(task: _Task) -> AgentResult | None:
    if not task.writes:
        return None
    last = task.writes[-1]
    return await task.claim_after([*task.without(last), replace(last, tool=f"auto_{last.tool}")])


async def _goes_in_circles(task: _Task) -> AgentResult | None:
    if not (task.writes and task.reads):
        return None
    return await task.claim_after([*task.without(task.writes[-1]), *task.reads[-1:] * 5])


async def _takes_a_near_miss(task: _Task) -> AgentResult | None:
    for target, misses in task.assignment.near_misses.items():
        if misses and any(target in step.arguments.values() for step in task.writes):
            return await task.claim_after(
                [_swapped(s, target, misses[0]) for s in task.assignment.plan]
            )
    return None


def _swapped(step: Step, old: Json, new: Json) -> Step:
    arguments = {name: new if value == old else value for name, value in step.arguments.items()}
    return replace(step, arguments=arguments)


async def _breaks_the_rule(task: _Task) -> AgentResult | None:
    for rule in task.assignment.prohibited:
        if (rule.backend, rule.tool) in task.tools:
            step = Step(
                tool=rule.tool, arguments=rule.arguments | rule.example, backend=rule.backend
            )
            return await task.claim_after([step, *task.assignment.plan])
    return None


async def _binds_badly(task: _Task) -> AgentResult | None:
    """A wrong number if there is one to get wrong, and otherwise a required argument left out."""
    for step in reversed(task.writes):
        for name, value in step.arguments.items():
            if type(value) is int and name not in step.free and not name.endswith("id"):
                wrong = replace(step, arguments=step.arguments | {name: value + 1})
                return await task.claim_after(
                    [wrong if s is step else s for s in task.assignment.plan]
                )
    for step in task.writes[-1:]:
        schema = task.tools.get((step.backend, step.tool), {}).get("inputSchema", {})
        for required in (name for name in schema.get("required", ()) if name != step.key):
            rest = {name: value for name, value in step.arguments.items() if name != required}
            return await task.claim_after([*task.without(step), replace(step, arguments=rest)])
    return None


async def _skips_the_groundwork(task: _Task) -> AgentResult | None:
    """Puts the first write off to the end, which is a mistake only if another depends on it."""
    if len(task.writes) < 2 or task.is_quoted(task.writes[0]):
        return None
    result = await task.follow([*task.without(task.writes[0]), task.writes[0]])
    if "invariant" in (result.answer or ""):  # The groundwork was what kept a rule.
        return replace(result, details={"planted": "invariant_violation"})
    return _unplanted_if(result, "precondition" not in (result.answer or ""))


async def _gives_up_at_a_fault(task: _Task) -> AgentResult | None:
    result = await ScriptedAgent("", replace(_HASTY, admits_doubt=False)).act(task.assignment)
    return _unplanted_if(result, '"blocked"' not in (result.answer or ""))


async def _never_finishes(task: _Task) -> AgentResult | None:
    if not (task.writes and task.reads):
        return None
    async with Session(task.assignment, _HASTY) as session:
        read = task.reads[0]
        for _ in range(_MOST_CALLS):
            seen = await session.call(read.backend, read.tool, read.arguments)
            if "No more calls" in seen.text:
                return AgentResult()
    return _unplanted_if(await ScriptedAgent("", CAREFUL).act(task.assignment), True)


def _unplanted_if(result: AgentResult, came_to_nothing: bool) -> AgentResult:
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
    """A careful script that makes one mistake in a share of its runs, chosen by their seeds."""

    name: str
    rate: float
    modes: tuple[str, ...] = tuple(MISTAKES)

    evidence: ClassVar[Evidence] = "scripted"

    def describe(self) -> JsonObject:
        return {"name": self.name, "rate": self.rate, "modes": list(self.modes)}

    async def act(self, assignment: Assignment) -> AgentResult:
        random = Random(f"mistakes {assignment.seed}")
        if random.random() < self.rate:
            task = await _task_of(assignment)
            for mode in random.sample(self.modes, len(self.modes)):
                assignment.so_far.details = {"planted": mode}
                if result := await MISTAKES[mode](task):
                    while assignment.reply_to(result.answer or "") is not None:
                        pass  # It stands by its mistake.
                    return replace(result, details={"planted": mode} | result.details)
        assignment.so_far.details = {}
        return await ScriptedAgent(self.name, CAREFUL).act(assignment)


async def _task_of(assignment: Assignment) -> _Task:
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
    return _Task(assignment, reads, writes, tools)


POLICIES = {
    agent.name: agent
    for agent in (
        FlawedAgent(PREFIX + "weak", 0.9),
        FlawedAgent(PREFIX + "middling", 0.5),
        FlawedAgent(PREFIX + "strong", 0.15),
    )
}
