"""What `explore` and `shrink` share: their options, their progress and their ending."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lostreply.cli.agent_options import (
    agent_options,
    chosen_agent,
    jobs_at,
    seconds,
    with_claim_options,
)
from lostreply.cli.options import COUNT, Decorator, option_group
from lostreply.record import exploration
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.experiments.explore.explorer import ExplorationRequest
    from lostreply.scenario.model import Scenario

_CEILINGS = {"budget": "--budget", "max_spend": "--max-spend", "max_requests": "--max-requests"}


def exploration_options(budget: int) -> Decorator:
    """The options of `explore` and `shrink`. All of their values are for `run_exploration`."""
    return option_group(
        click.option(
            "--budget",
            type=COUNT,
            metavar="RUNS",
            help=f"The most runs, of every kind.  [default: {budget}]",
        ),
        click.option(
            "--max-time", callback=seconds, metavar="TIME", help="Start no run after so long."
        ),
        click.option(
            "--out",
            type=click.Path(path_type=Path),
            metavar="DIR",
            help="For the runs, the report and found/.  [default: a new one in ./lostreply-runs]",
        ),
        click.option("--resume", is_flag=True, help="Continue what is in --out."),
        click.option(
            "--seed", type=int, metavar="N", help="Each run's seed derives from it.  [default: 0]"
        ),
        click.option("--allow-shared", is_flag=True, help="Let every run write to real data."),
        agent_options,
    )


def run_exploration(scenario: Scenario, given: dict[str, Any], budget: int, **asked: Any) -> None:
    """Run an exploration, report on it and exit.

    `asked` has further fields of the request. What is None is as before a resume, or usual.
    """
    from lostreply.agents.choice import check_agent
    from lostreply.cli.campaign_output import note
    from lostreply.experiments.campaign.overlay import with_overrides
    from lostreply.experiments.campaign.store import new_out
    from lostreply.experiments.explore.explorer import ExplorationRequest

    given = dict(given)
    out, resume, port = given.pop("out"), given.pop("resume"), given["port"]
    jobs = jobs_at(port, given.pop("jobs"))
    (scenario,) = with_overrides([scenario], (), given.pop("max_calls"), given.pop("max_seconds"))
    (scenario,) = with_claim_options([scenario], given)
    asked |= {name: given.pop(name) for name in ("budget", "seed", "allow_shared")}
    asked["seconds"] = given.pop("max_time")
    agent, ceilings = chosen_agent(given)
    check_agent(agent, [scenario])
    if resume and out is None:
        raise InputError("name the folder to continue with --out.", "--resume")
    out = out or new_out()
    settings: dict[str, Any] = {"budget": budget}
    if resume and (out / exploration.EXPLORATION_FILE).exists():
        stored = exploration.load(out)
        settings |= {name: stored[name] for name in ("budget", "seed", "depth", "faults")}
    settings |= {name: value for name, value in asked.items() if value is not None}
    if scenario.shared and settings["allow_shared"] and (jobs or 1) > 1:
        note("A backend may hold real data, so runs go one at a time, whatever --jobs says.")
    question = ExplorationRequest(
        scenario=scenario, agent=agent, ceilings=ceilings, jobs=jobs or 1, port=port, **settings
    )
    document = _run_with_progress(question, out, resume)
    _conclude(document, out)
    sys.exit(document["status"])


def _run_with_progress(question: ExplorationRequest, out: Path, resume: bool) -> JsonObject:
    from lostreply.cli.campaign_output import interrupt_on_signals, progress_bar
    from lostreply.experiments.explore.explorer import explore
    from lostreply.record.platform import run_async
    from lostreply.report.text_safety import one_line

    async def work() -> JsonObject:
        with progress_bar(question.budget) as (say, draw):

            def watch(used: int, phase: str) -> None:
                draw(used, phase)
                if used % 10 == 0 and not sys.stderr.isatty():
                    say(f"{used} of at most {question.budget} runs.")

            return await explore(
                question,
                out,
                resume=resume,
                interrupt=interrupt_on_signals(),
                watch=watch,
                announce=lambda text: say(one_line(text)),
            )

    return run_async(work())


def _conclude(document: JsonObject, out: Path) -> None:
    from lostreply.cli.campaign_output import crash_hint, note
    from lostreply.cli.reporting import report_on_campaign

    if page := report_on_campaign(out):
        click.echo(f"Report: {page}")
    stop = document["stop"]
    if stop["run"] and (hint := crash_hint(out / exploration.RUNS_FOLDER / stop["run"])):
        note(hint)
    if stop["reason"] in (*_CEILINGS, "max_time", "interrupted"):
        raised = f"a higher {option} and " if (option := _CEILINGS.get(stop["reason"])) else ""
        note(f"To go on, repeat the command with {raised}--resume --out {out}")
