"""What `run` shows before, during and after a campaign. Progress and notes go to stderr."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from lostreply.agents.program import STDERR_FILE
from lostreply.experiments.campaign.ceilings import Ceilings
from lostreply.experiments.campaign.executor import Summary
from lostreply.experiments.campaign.plan import Plan
from lostreply.experiments.campaign.store import Store
from lostreply.record.credentials import printable
from lostreply.record.hidden import visible
from lostreply.record.history import Record
from lostreply.record.platform import on_stop_signals
from lostreply.record.verdict import Verdict
from lostreply.report.wording import counted


def note(text: str) -> None:
    click.echo(visible(printable(text), keep_lines=True), err=True)


def interrupt_on_signals() -> asyncio.Event:
    """An event that Ctrl-C sets. A second one ends the process, which `--resume` can mend."""
    interrupt, first = asyncio.Event(), math.inf

    def signalled() -> None:
        nonlocal first
        # Launchers pass on a signal that the terminal has sent already.
        if time.monotonic() - first > 1:
            os._exit(3)
        first = min(first, time.monotonic())
        interrupt.set()

    on_stop_signals(signalled)
    return interrupt


def note_shared(plan: Plan, jobs: int | None) -> None:
    if plan.shared and jobs and jobs > 1:
        note("A backend may hold real data, so runs go one at a time, whatever --jobs says.")
    for scenario in plan.scenarios:
        if scenario.faults and not plan.has_control(scenario):
            note(
                f"{scenario.id}: its backend may hold real data, so it gets no control run. "
                "Pass --allow-shared to have one."
            )


def show_plan(plan: Plan, store: Store, ceilings: Ceilings) -> None:
    """Print what would run, for `--dry-run`."""
    left = {scenario.id: [0, 0] for scenario in plan.scenarios}
    for slots in (plan.control_slots(), plan.trial_slots()):
        for slot in slots:
            left[slot.scenario.id][slot.trial is not None] += not store.is_done(slot)
    width = max(map(len, left))
    for scenario in plan.scenarios:
        controls, trials = left[scenario.id]
        faults = ", ".join(rule["fault"] for rule in scenario.faults) or "no faults"
        runs = counted(trials, "trial") + " and a control" * controls
        click.echo(f"{scenario.id:{width}}  {runs}  ({faults})")
    controls, trials = map(sum, zip(*left.values(), strict=True))
    shard = ", as shard {}/{}".format(*plan.shard) if plan.shard else ""
    click.echo(
        f"\nWould run {counted(trials, 'trial')} and {counted(controls, 'control')}{shard}, "
        f"with seed {plan.seed}.\n"
        f"Agent: {plan.agent.describe()['name']} (evidence: {plan.agent.evidence})"
    )
    if done := store.totals.finished:
        click.echo(f"Kept from before: {counted(done, 'run')}.")
    if ceilings.runs is not None:
        click.echo(f"Ceiling: {counted(ceilings.runs, 'run')}, controls included.")
    if ceilings.spend is not None:
        click.echo(f"Ceiling: ${ceilings.spend:g}.")


@contextlib.contextmanager
def progress(plan: Plan, *, resume: bool) -> Iterator[Callable[[Store, Verdict | None], None]]:
    """A watcher for `run_campaign`. It draws a bar only on a terminal."""
    crash_told = False

    def watch(store: Store, verdict: Verdict | None) -> None:
        nonlocal crash_told
        totals = store.totals
        if verdict is None and resume:
            say(f"Resuming: {totals.finished:,} of {counted(plan.size, 'run')} are kept.")
        if verdict and verdict.outcome != "pass" and not verdict.calls and not crash_told:
            crash_told = True
            if hint := crash_hint(store.folder / verdict.run):
                say(hint)
        tally = [f"{count:,} {outcome}" for outcome, count in sorted(totals.outcomes.items())]
        draw(
            totals.finished, ", ".join(tally + [f"${totals.cost_usd:.2f}"] * bool(totals.cost_usd))
        )

    with progress_bar(plan.size) as (say, draw):
        yield watch


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[tuple[Callable[[str], None], Callable[[int, str], None]]]:
    if not sys.stderr.isatty():
        yield note, lambda done, tally: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
    console = Console(stderr=True, markup=False, highlight=False)
    with bars.Progress(*columns, "{task.description}", console=console, transient=True) as bar:
        task = bar.add_task("", total=total)
        yield console.print, lambda done, tally: bar.update(task, completed=done, description=tally)


def crash_hint(run: Path) -> str | None:
    """A note on an agent that died before its first call, which is most likely set up wrongly."""
    end = Record.load(run).end
    status = end.agent.get("exit_status") if end else None
    if not status or status < 0:
        return None
    hint = f"The agent exited with status {status} before it called any tool."
    if not (file := run / STDERR_FILE).exists():
        return hint
    lines = file.read_text(encoding="utf-8").strip().splitlines() or [""]
    last = "".join(filter(str.isprintable, lines[-1]))[:200]
    return f"{hint} {file} ends: {last}"


def conclude(summary: Summary, out: Path) -> None:
    from lostreply.cli.reporting import report_on_campaign

    totals = summary.totals
    tally = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(totals.outcomes.items()))
    page = report_on_campaign(summary.folder) if totals.finished else None
    click.echo(f"{counted(totals.trials, 'trial')}: {tally or 'none has run'}")
    if page:
        click.echo(f"Report: {page}")
    note(f"The runs are in {summary.folder}")
    if summary.stop:
        raised = "a higher ceiling and " * summary.stop.reason.startswith("max_")
        note(summary.stop.message)
        note(f"To go on, repeat the command with {raised}--resume --out {out}")
