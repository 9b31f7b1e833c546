"""`lostreply run`."""

from __future__ import annotations

import re
import sys
from dataclasses import replace
from pathlib import Path

import click

from lostreply.cli.agent_options import agent_options, chosen_agent, jobs_at, with_claim_options
from lostreply.cli.options import COUNT, guard_option
from lostreply.record.errors import InputError


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"{text!r} is not I/N with I from 1 to N, such as 2/4.", "--shard")
    return int(found[1]), int(found[2])


@click.command("run")
@click.argument("names", metavar="SCENARIO...", nargs=-1, required=True)
@agent_options
@click.option(
    "--fault", "specs", metavar="SPEC", multiple=True, help="Add a rule to each scenario."
)
@guard_option
@click.option("--trials", type=COUNT, metavar="N", help="Runs of each scenario.  [default: 1]")
@click.option(
    "--seed", type=int, metavar="N", help="Each run's seed derives from it.  [default: 0]"
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The campaign's folder.  [default: a new one in ./lostreply-runs]",
)
@click.option("--max-runs", type=COUNT, metavar="N", help="Stop the campaign at so many runs.")
@click.option(
    "--min-pass",
    metavar="RATE",
    help="Exit with 0 if this share of the trials passes, such as 0.9 or 90%, and else with 1.",
)
@click.option("--resume", is_flag=True, help="Continue the campaign in --out.")
@click.option("--dry-run", is_flag=True, help="Print what would run, and stop.")
@click.option("--shard", callback=_shard, metavar="I/N", help="Run the Ith of N parts.")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
@click.option("--allow-shared", is_flag=True, help="Let controls and oracles write to real data.")
def command(
    names: tuple[str, ...],
    specs: tuple[str, ...],
    guard: bool,
    trials: int | None,
    jobs: int | None,
    seed: int | None,
    out: Path | None,
    max_calls: int | None,
    max_seconds: float | None,
    max_runs: int | None,
    min_pass: str | None,
    resume: bool,
    dry_run: bool,
    shard: tuple[int, int] | None,
    dask: str | None,
    allow_shared: bool,
    port: int | None,
    **of_agent: object,
) -> None:
    """Run an agent through scenarios, and grade each run.

    SCENARIO is a file, a folder, a bundled id or a bundled suite. The exit status is 0 if every
    trial passed, 1 if any failed, and otherwise 3.
    """
    from lostreply.agents.choice import check_agent
    from lostreply.cli import campaign_output
    from lostreply.experiments.campaign import store
    from lostreply.experiments.campaign.cluster import DaskCluster
    from lostreply.experiments.campaign.executor import Summary, run_campaign
    from lostreply.experiments.campaign.overlay import with_fitting_rules, with_overrides
    from lostreply.experiments.campaign.plan import Plan
    from lostreply.experiments.campaign.workers import LocalWorkers
    from lostreply.grading.gates import parse_rate, pass_rate_gate
    from lostreply.record.campaign import Manifest
    from lostreply.record.platform import run_async
    from lostreply.scenario.loading import bundled_ids, load_all

    if port and dask:
        raise InputError("it is a port of this machine, and --dask runs elsewhere.", "--port")
    rate = None if min_pass is None else parse_rate(min_pass, "--min-pass")
    jobs = jobs_at(port, jobs)
    agent, ceilings = chosen_agent(of_agent | {"port": port}, runs_here=not (dry_run or dask))
    if resume and out is None:
        raise InputError("name the campaign's folder with --out.", "--resume")
    folder = out or store.new_out()
    stored = None
    if resume and (begun := store.existing(folder, shard)):
        stored = Manifest.load(begun)
        trials, seed = trials or stored.trials, stored.seed if seed is None else seed

    scenarios = with_overrides(load_all(names), (), max_calls, max_seconds, guard=guard)
    if stored:  # A bundled suite may have grown since the campaign began.
        begun_suites = {name.partition("/")[0] for name in stored.hashes} & set(names)
        grown = {name for name in bundled_ids() if name.partition("/")[0] in begun_suites}
        added = grown - set(stored.hashes)
        scenarios = [each for each in scenarios if each.source not in added]
    scenarios = with_claim_options(scenarios, of_agent)
    plan = Plan(
        scenarios=run_async(with_fitting_rules(scenarios, specs, campaign_output.note))
        if specs
        else scenarios,
        agent=agent,
        trials=trials or 1,
        seed=seed or 0,
        shard=shard,
        allow_shared=allow_shared,
        added_faults=specs,
    )
    check_agent(agent, plan.scenarios, runs_here=dask is None)
    ceilings = replace(ceilings, runs=max_runs)
    campaign_output.note_shared(plan, jobs)
    if dry_run:
        so_far = store.Store(store.locate(folder, plan.manifest(), resume=resume))
        campaign_output.show_plan(plan, so_far, ceilings)
        return

    async def campaign() -> Summary:
        with campaign_output.progress(plan, resume=resume) as watch:
            return await run_campaign(
                plan,
                folder,
                jobs=jobs,
                resume=resume,
                ceilings=ceilings,
                workers=LocalWorkers(port) if dask is None else DaskCluster(dask),
                interrupt=campaign_output.interrupt_on_signals(),
                watch=watch,
            )

    summary = run_async(campaign())
    campaign_output.conclude(summary, folder)
    if rate is None:
        sys.exit(summary.exit_status)
    missing = sum(1 for _ in plan.trial_slots()) - summary.totals.trials
    gate = pass_rate_gate(summary.totals.outcomes, rate, missing)
    click.echo(gate.summary)
    sys.exit(gate.exit_status)
