"""`builtin:NAME`: the scripted reference agents and policies."""

from __future__ import annotations

from lostreply.agents.flawed import POLICIES, FlawedAgent
from lostreply.agents.registry import AgentOptions, kind
from lostreply.agents.scripted import BUILTIN, PREFIX, ScriptedAgent
from lostreply.record.errors import InputError, unknown

SCRIPTS: dict[str, ScriptedAgent | FlawedAgent] = {**BUILTIN, **POLICIES}


def script(name: str) -> ScriptedAgent | FlawedAgent:
    if name not in SCRIPTS:
        raise unknown("agent", name, SCRIPTS, "--agent")
    return SCRIPTS[name]


@kind("builtin")
def _chosen(name: str, options: AgentOptions) -> ScriptedAgent | FlawedAgent:
    agent = script(PREFIX + name)
    if options.evidence not in (None, agent.evidence):
        raise InputError(f"{agent.name} is a script, and is never anything else.", "--evidence")
    options.refuse_answer_from(agent.name)
    options.refuse_folder(agent.name)
    return agent
