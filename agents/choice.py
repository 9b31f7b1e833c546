"""Turns what a user types after `--agent` into an agent, and checks that it can run."""

from __future__ import annotations

from collections.abc import Iterable

from lostreply.agents.base import Agent
from lostreply.agents.command import CommandAgent
from lostreply.agents.flawed import POLICIES, FlawedAgent
from lostreply.agents.scripted import BUILTIN, PREFIX, ScriptedAgent
from lostreply.record.errors import InputError, unknown
from lostreply.record.verdict import Evidence
from lostreply.scenario.model import Scenario

_SCRIPTS: dict[str, ScriptedAgent | FlawedAgent] = {**BUILTIN, **POLICIES}


def _script(name: str) -> ScriptedAgent | FlawedAgent:
    if name not in _SCRIPTS:
        raise unknown("agent", name, _SCRIPTS, "--agent")
    return _SCRIPTS[name]


def choose_agent(
    text: str, *, answer_from: str | None = None, evidence: Evidence | None = None
) -> Agent:
    if not text.strip().startswith(PREFIX):
        return CommandAgent(text, answer_from=answer_from, evidence=evidence or "unknown")
    agent = _script(text.strip())
    if evidence not in (None, agent.evidence):
        raise InputError(f"{agent.name} is a script, and is never anything else.", "--evidence")
    if answer_from is not None:
        raise InputError(f"{agent.name} does not wrap its answer. Leave this out.", "--answer-from")
    return agent


def check_agent(agent: Agent, scenarios: Iterable[Scenario], *, runs_here: bool = True) -> None:
    """Raise `InputError` now for what would otherwise stop the first run, or a later one."""
    if isinstance(agent, CommandAgent) and runs_here and "{" not in agent.argv[0]:
        try:
            agent.program()
        except InputError:
            if PREFIX + agent.argv[0] in _SCRIPTS:
                _script(agent.argv[0])
            raise
    if isinstance(agent, ScriptedAgent | FlawedAgent):
        for scenario in scenarios:
            if not scenario.oracle:
                raise InputError(
                    f"{agent.name} follows the scenario's `oracle`, and this one has none. "
                    "Add one, or give --agent a command.",
                    scenario.source or scenario.id,
                )
