"""The options of every command that runs an agent: which one, how many at once, and its limits."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import click

from lostreply.cli.model_options import model_agent, model_options
from lostreply.cli.options import COUNT, option_group
from lostreply.faults.rules import parse_duration
from lostreply.record.errors import InputError

if TYPE_CHECKING:
    from lostreply.agents.base import Agent
    from lostreply.experiments.campaign.ceilings import Ceilings


def seconds(_: click.Context, option: click.Parameter, text: str | None) -> float | None:
    try:
        duration = None if text is None else parse_duration(text)
    except InputError as error:
        raise InputError(error.message, option.opts[0]) from None
    if duration == 0:
        raise InputError("it must be more than 0.", option.opts[0])
    return duration


def _dollars(_: click.Context, __: click.Parameter, amount: float | None) -> float | None:
    if amount is not None and not 0 < amount < math.inf:
        raise InputError("it must be an amount of more than 0, such as 2.50.", "--max-spend")
    return amount


agent_options = option_group(
    click.option(
        "--agent",
        metavar="COMMAND",
        help="A command, in which {task}, {mcp_url} and {mcp_config} are filled in; or "
        "builtin:naive or builtin:careful.",
    ),
    click.option("--answer-from", metavar="JMESPATH", help="Where the answer is in JSON output."),
    click.option(
        "--evidence",
        type=click.Choice(["scripted", "live_model", "unknown"]),
        help="What drives the agent.  [default: unknown]",
    ),
    model_options,
    click.option("--jobs", type=COUNT, metavar="N", help="Runs at once.  [default: 1]"),
    click.option(
        "--max-calls", type=COUNT, metavar="N", help="End a run after so many tool calls."
    ),
    click.option(
        "--max-seconds", callback=seconds, metavar="TIME", help="End a run after so long."
    ),
    click.option(
        "--max-spend",
        type=float,
        callback=_dollars,
        metavar="USD",
        help="Stop short of this cost, over all runs.",
    ),
)
"""The command takes `jobs`, `max_calls` and `max_seconds`. The rest is for `chosen_agent`."""


def chosen_agent(given: dict[str, Any], *, runs_here: bool = True) -> tuple[Agent, Ceilings]:
    """The agent, and the ceilings on what it may spend."""
    from lostreply.agents.choice import choose_agent
    from lostreply.experiments.campaign.ceilings import Ceilings

    of_model = dict(given)
    text, answer_from, evidence, spend = map(
        of_model.pop, ("agent", "answer_from", "evidence", "max_spend")
    )
    if text is None and of_model["model"] is None:
        raise InputError(
            "name the agent, as in --agent builtin:careful, --agent 'python my.py' or --model NAME."
        )
    if of_model["model"] is not None and (text is not None or answer_from is not None):
        raise InputError("it is an agent itself. Leave out --agent and --answer-from.", "--model")
    model = model_agent(of_model, evidence, spend)
    if model and runs_here:
        model.target.check_key()
    agent = model or choose_agent(text, answer_from=answer_from, evidence=evidence)
    return agent, Ceilings(spend=spend, other=model.meter.reached if model else None)
