"""`lostreply shrink`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from lostreply.cli.backend_options import with_settings
from lostreply.cli.exploration import exploration_options, run_exploration
from lostreply.experiments.explore.defaults import SHRINK_BUDGET
from lostreply.record.errors import InputError


@click.command("shrink")
@click.argument("path", metavar="RUN", type=click.Path(path_type=Path))
@exploration_options(SHRINK_BUDGET)
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="A variable whose value the record masks."
)
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header whose value the record masks.",
)
def command(path: Path, env: tuple[str, ...], headers: tuple[str, ...], **given: Any) -> None:
    """Cut a failed run's faults down to the fewest that cause the same failure.

    This starts the backend that the run names, and its agent unless you give another. The exit
    status is 1 if the failure came back, and 3 if it did not.
    """
    from lostreply.cli.campaign_output import note
    from lostreply.experiments.explore.stored_run import failed_run, is_masked, recorded_agent
    from lostreply.report.text_safety import one_line

    run, scenario, failure = failed_run(path)
    scenario = with_settings(scenario, env, headers) if env or headers else scenario
    if is_masked(scenario):
        raise InputError(
            "the record masks some of the scenario's values, and its file was not found. Put that "
            "back, or give them again with --env or --header.",
            str(run),
        )
    if given["agent"] is None and given["model"] is None and (recorded := recorded_agent(run)):
        note(f"The run's agent: {one_line(recorded['agent'])}")
        given |= {name: given[name] or value for name, value in recorded.items()}
    run_exploration(scenario, given, SHRINK_BUDGET, failure=failure)
