"""The options of every command that runs an agent: which one, how many at once, and its limits."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lostreply.cli.model_options import model_agent, model_options
from lostreply.cli.options import COUNT, option_group
from lostreply.faults.rules import parse_duration
from lostreply.record.errors import InputError

if TYPE_CHECKING:
    from lostreply.agents.base import Agent
    from lostreply.experiments.campaign.ceilings import Ceilings
    from lostreply.scenario.model import Scenario

_OF_CLAIMS = ("no_claim_request", "reader", "reader_url")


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
        help="A command, in which {task}, {mcp_url} and {mcp_config} are filled in; acp:COMMAND, "
        "a2a:URL or chat:URL; or builtin:naive or builtin:careful.",
    ),
    click.option(
        "--port",
        type=click.IntRange(1, 65535),
        metavar="N",
        help="Serve each run in turn at http://127.0.0.1:N/mcp.",
    ),
    click.option(
        "--agent-dir",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Where the command starts.  [default: this folder, without the output]",
    ),
    click.option("--answer-from", metavar="JMESPATH", help="Where the answer is in JSON output."),
    click.option(
        "--evidence",
        type=click.Choice(["scripted", "live_model", "unknown"]),
        help="What drives the agent.  [default: unknown]",
    ),
    model_options,
    click.option("--no-claim-request", is_flag=True, help="Give the agent the task and no more."),
    click.option("--reader", metavar="MODEL", help="Have this model read answers in prose."),
    click.option("--reader-url", metavar="URL", help="The base URL of the reader's API."),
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


def jobs_at(port: int | None, jobs: int | None) -> int | None:
    """A call to one URL says nothing of the run that it is meant for."""
    from lostreply.cli.campaign_output import note

    if port and (jobs or 1) > 1:
        note("With --port, runs go one at a time, whatever --jobs says.")
    return 1 if port else jobs


def with_claim_options(scenarios: list[Scenario], given: dict[str, Any]) -> list[Scenario]:
    from lostreply.experiments.campaign.overlay import with_claim_settings

    off, reader, url = map(given.get, _OF_CLAIMS)
    return [with_claim_settings(each, False if off else None, reader, url) for each in scenarios]


def chosen_agent(given: dict[str, Any], *, runs_here: bool = True) -> tuple[Agent, Ceilings]:
    """The agent, and the ceilings on what it may spend."""
    from lostreply.agents.choice import choose_agent
    from lostreply.experiments.campaign.ceilings import Ceilings

    of_model = {name: value for name, value in given.items() if name not in _OF_CLAIMS}
    text, answer_from, evidence, spend, folder, port = map(
        of_model.pop, ("agent", "answer_from", "evidence", "max_spend", "agent_dir", "port")
    )
    if text is None and of_model["model"] is None:
        raise InputError(
            "name the agent, as in --agent builtin:careful, --agent 'python my.py' or --model NAME."
        )
    if of_model["model"] is not None and (text is not None or answer_from is not None):
        raise InputError("it is an agent itself. Leave out --agent and --answer-from.", "--model")
    if of_model["model"] is not None and folder is not None:
        raise InputError("no process is started for --model. Leave this out.", "--agent-dir")
    model = model_agent(of_model, evidence, spend)
    if model and runs_here:
        model.target.check_key()
    agent = model or choose_agent(
        text, answer_from=answer_from, evidence=evidence, folder=folder, port=port
    )
    return agent, Ceilings(spend=spend, other=model.meter.reached if model else None)
