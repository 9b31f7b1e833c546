"""Turns what a user types after `--agent` into an agent, and checks that it can run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lostreply.agents.base import Agent
from lostreply.agents.builtin import SCRIPTS, script
from lostreply.agents.command import CommandAgent
from lostreply.agents.flawed import FlawedAgent
from lostreply.agents.program import Program
from lostreply.agents.registry import AGENTS, AgentOptions
from lostreply.agents.scripted import PREFIX, ScriptedAgent
from lostreply.record.errors import InputError
from lostreply.record.verdict import Evidence
from lostreply.scenario.model import Scenario

_PREFIXED = re.compile(r"([A-Za-z][\w-]+):(.*)", re.DOTALL)
"""One letter before the colon is a Windows drive."""


def choose_agent(
    given: str | Sequence[str],
    *,
    answer_from: str | None = None,
    evidence: Evidence | None = None,
    folder: Path | None = None,
    port: int | None = None,
) -> Agent:
    """A list is a command's arguments, and so is text that begins with no kind's prefix."""
    found = _PREFIXED.fullmatch(given.strip()) if isinstance(given, str) else None
    if found and (make := AGENTS.find(found[1])):
        options = AgentOptions(answer_from=answer_from, evidence=evidence, folder=folder, port=port)
        return make(found[2].strip(), options)
    return CommandAgent(
        given, answer_from=answer_from, evidence=evidence or "unknown", folder=folder
    )


def check_agent(agent: Agent, scenarios: Iterable[Scenario], *, runs_here: bool = True) -> None:
    """Raise `InputError` now for what would otherwise stop the first run, or a later one."""
    program = getattr(agent, "program", None)
    if isinstance(program, Program) and runs_here and "{" not in program.argv[0]:
        try:
            program.locate()
        except InputError:
            _explain(program.argv[0])
            raise
    if isinstance(agent, ScriptedAgent | FlawedAgent):
        for scenario in scenarios:
            if not scenario.oracle:
                raise InputError(
                    f"{agent.name} follows the scenario's `oracle`, and this one has none. "
                    "Add one, or give --agent a command.",
                    scenario.source or scenario.id,
                )


def _explain(name: str) -> None:
    """Raise a better error, if a program that does not exist was meant as another kind of agent."""
    if PREFIX + name in SCRIPTS:
        script(name)
    if name.startswith(("http://", "https://")):
        raise InputError(f"say what it speaks: a2a:{name} or chat:{name}.", "--agent")
    if found := _PREFIXED.fullmatch(name):
        AGENTS.get(found[1], "--agent")
