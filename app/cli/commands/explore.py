"""`lostreply explore`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from lostreply.cli.backend_options import CommandAfterDashes, literal, scenario_for, server_options
from lostreply.cli.exploration import exploration_options, run_exploration
from lostreply.cli.options import COUNT, guard_option
from lostreply.experiments.explore.defaults import BUDGET, DEPTH
from lostreply.record.errors import InputError
from lostreply.scenario.model import Scenario, StateProbe


@click.command("explore", cls=CommandAfterDashes)
@click.argument("name", metavar="[SCENARIO]", required=False)
@click.option("--task", metavar="TEXT", help="What the agent is to do. It replaces the scenario's.")
@click.option("--state-tool", metavar="TOOL", help="A tool that returns the server's whole state.")
@click.option("--faults", metavar="A,B", multiple=True, help="Try only these faults.")
@click.option(
    "--depth", type=COUNT, metavar="N", help=f"The most faults in one run.  [default: {DEPTH}]"
)
@guard_option
@exploration_options(BUDGET)
@server_options
def command(
    name: str | None,
    task: str | None,
    state_tool: str | None,
    faults: tuple[str, ...],
    depth: int | None,
    guard: bool,
    **given: Any,
) -> None:
    """Search for the smallest schedule of faults that makes an agent fail.

    Name a scenario, whose own faults are left out, or give --task and a server's command after
    `--`. The exit status is 1 if a failure was found, 0 if none was, and 3 if there could be no
    search, as when the agent fails without faults.
    """
    keys = ("server", "url", "url_from", "headers", "headers_from", "oauth", "env", "redact")
    backend = {key: given.pop(key) for key in keys}
    scenario = scenario_for(name and _one_of(name), by_reference=True, **backend)
    if name is None:
        if not (task and task.strip()):
            raise InputError('there is no task to give the agent. Add --task "TEXT".')
        scenario = replace(scenario, id="task")
    scenario = replace(scenario, guard=guard or scenario.guard)
    if task is not None:
        scenario = replace(scenario, task=literal(task))
    if state_tool is not None:
        scenario = _with_probe(scenario, state_tool)
    names = tuple(each.strip() for text in faults for each in text.split(",") if each.strip())
    run_exploration(scenario, given, BUDGET, faults=names if faults else None, depth=depth)


def _one_of(name: str) -> str:
    """A suite that sets one task under different faults stands for its scenario with the fewest."""
    from lostreply.scenario.loading import find, load_all

    if len(find(name)) == 1:
        return name
    suite = load_all([name])
    if any((each.task, each.backends) != (suite[0].task, suite[0].backends) for each in suite):
        return name
    return min(suite, key=lambda each: len(each.faults)).source or name


def _with_probe(scenario: Scenario, tool: str) -> Scenario:
    (label, backend), *others = scenario.backends.items()
    if others or backend.world:
        why = "several backends; set `state` in its file" if others else "a world, which needs none"
        raise InputError(f"this scenario has {why}.", "--state-tool")
    return replace(scenario, backends={label: replace(backend, state=StateProbe(tool=tool))})
