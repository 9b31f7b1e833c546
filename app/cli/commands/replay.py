"""`lostreply replay`: make stored runs' calls again, and confirm that they come out the same."""

from __future__ import annotations

import asyncio
import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lostreply.cli.warning import warn
from lostreply.record.errors import InputError, damaged_record
from lostreply.record.hidden import visible
from lostreply.record.reader import DAMAGE, find_runs, read_events
from lostreply.report.text_safety import one_line

if TYPE_CHECKING:
    from lostreply.experiments.replay.origin import Origin
    from lostreply.experiments.replay.replaying import Replayed


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one result a line, as JSON.")
@click.option("--trust", is_flag=True, help="Run a command that only the record vouches for.")
@click.option("--allow-shared", is_flag=True, help="Write to a backend that may hold real data.")
def command(path: Path, as_json: bool, trust: bool, allow_shared: bool) -> None:
    """Make the calls of the runs at or below PATH again, with the same faults, and compare.

    Exits with 0 if all came out the same, 1 if any differs, 2 if a record cannot be read, and 3 if
    some cannot be replayed. A run's own pass or fail does not matter.
    """
    from lostreply.experiments.replay.replaying import replay
    from lostreply.runs.oracle import refuse_shared

    counts: Counter[str] = Counter()
    runs = _origins(path, counts)
    _confirm_untrusted(runs, trust)
    for origin in runs.values():
        refuse_shared(origin.scenario, "`replay`", allow_shared)
    for folder, origin in runs.items():
        try:
            result = asyncio.run(replay(folder, origin))
        except InputError as error:
            _unread(error, counts)
            continue
        counts[result.outcome] += 1
        click.echo(json.dumps(asdict(result), default=str) if as_json else _described(result))
    if not as_json:
        click.echo(
            f"\n{counts['same']} of {counts.total()} runs replayed exactly, "
            f"{counts['differs']} differed, {counts['unreplayable']} could not be replayed"
        )
    sys.exit(
        2 if counts["unread"] else 1 if counts["differs"] else 3 * bool(counts["unreplayable"])
    )


def _origins(path: Path, counts: Counter[str]) -> dict[Path, Origin]:
    from lostreply.experiments.replay.origin import Origins

    origins, runs = Origins(), {}
    for folder in find_runs(path):
        try:
            runs[folder] = origins.of(next(read_events(folder)))
        except InputError as error:
            _unread(error, counts)
        except DAMAGE as error:
            _unread(damaged_record(error, folder), counts)
    if not runs and not counts:
        raise InputError("no runs here. A run is a folder that holds record.jsonl.", str(path))
    return runs


def _confirm_untrusted(runs: dict[Path, Origin], trust: bool) -> None:
    actions = dict.fromkeys(action for origin in runs.values() for action in origin.unvouched)
    if not actions:
        return
    click.echo("No scenario on this machine matches the record. On its word, this will:", err=True)
    for action in actions:
        click.echo(f"  {visible(action)}", err=True)
    if not trust and not (sys.stdin.isatty() and click.confirm("Go ahead?", err=True)):
        raise InputError("nothing was run. If you trust all of the above, give --trust.")


def _unread(error: InputError, counts: Counter[str]) -> None:
    counts["unread"] += 1
    warn(str(error))


def _described(result: Replayed) -> str:
    label = {"same": "same", "differs": "DIFFERS", "unreplayable": "cannot be replayed"}
    lines = [f"{label[result.outcome]}  {result.folder}"]
    if result.why:
        lines.append(f"  {result.why}")
    if found := result.difference:
        lines.append(f"  first difference: {found.what}{', at ' * bool(found.path)}{found.path}")
        lines.append(f"    recorded: {json.dumps(found.recorded, ensure_ascii=False)}")
        lines.append(f"    replayed: {json.dumps(found.replayed, ensure_ascii=False)}")
    return "\n".join(one_line(line, 800) for line in lines)
