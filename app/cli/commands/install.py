"""`lostreply install`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from lostreply.cli import config_changes
from lostreply.cli.backend_options import scenario_for
from lostreply.desktop import edits, entries, sandbox
from lostreply.desktop.clients import CLIENTS, Client, locate
from lostreply.faults.rules import parse_spec
from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.record.files import usable_folder
from lostreply.record.hidden import visible
from lostreply.record.jsonio import JsonObject
from lostreply.runs.listing import check_rule_tools
from lostreply.runs.named import NamedRunStore
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN, expand, referenced
from lostreply.worlds.registry import WORLDS


@click.command()
@click.argument("client_name", metavar="CLIENT", required=False)
@click.argument("source", metavar="[SCENARIO]", required=False)
@click.option("--wrap", metavar="NAME", help="Stand before a server that the client has already.")
@click.option("--fault", "faults", metavar="SPEC", multiple=True, help="Add a rule or a preset.")
@click.option("--config", type=Path, metavar="FILE", help="Edit this file, not the client's own.")
@click.option("--name", help="The server's name, which the model sees.  [default: the world's]")
@click.option(
    "--out", type=Path, metavar="DIR", help="Where runs are kept.  [default: your data folder]"
)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--report-outcome", is_flag=True, help="Offer that tool though no claim is required.")
@click.option("--allow-shared", is_flag=True, help="Let `expect: oracle` write to real data.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def command(
    client_name: str | None,
    source: str | None,
    wrap: str | None,
    faults: tuple[str, ...],
    config: Path | None,
    name: str | None,
    out: Path | None,
    seed: int,
    report_outcome: bool,
    allow_shared: bool,
    yes: bool,
) -> None:
    """Add a scenario to a client as a server, or wrap one of its servers.

    CLIENT is claude-desktop, claude-code, cursor or vscode. With --config it may be left out.
    """
    if config and source is None and wrap is None and client_name not in CLIENTS:
        client_name, source = None, client_name
    client, path = locate(client_name, config)
    if (source is None) == (wrap is None):
        raise InputError("give either a scenario, such as booking/lost-reply, or --wrap NAME.")
    options = entries.Options(
        out=usable_folder(out or platform.default_out(), "--out"),
        faults=faults,
        seed=seed,
        report_outcome=report_outcome,
        allow_shared=allow_shared,
    )
    scenario = None
    if wrap is not None:
        if name is not None:
            raise InputError("a wrapped server keeps its name. Leave this out.", "--name")
        for spec in faults:
            parse_spec(spec)
        changes = config_changes.apply_edit(
            path, lambda file: edits.wrap(file, client, wrap, options), yes=yes
        )
    else:
        scenario = chosen = _checked(scenario_for(source, faults=faults), allow_shared)
        options = replace(options, report_outcome=report_outcome or _needs_answer(chosen))
        changes = config_changes.apply_edit(
            path, lambda file: edits.add(file, client, chosen, name, options), yes=yes
        )
    if all(each.before == each.after for each in changes):
        click.echo(f"{path} has this already.")
    config_changes.note_open_runs(changes)
    entry = changes[-1].after or {}
    if any(sandbox.is_on(each.after or {}) for each in changes):
        options.out.mkdir(parents=True, exist_ok=True)  # Its parent is closed to the server.
    _next_steps(client, scenario, entry, options)
    for caution in _cautions(entry):
        click.echo(f"\nNote: {caution}")


def _needs_answer(scenario: Scenario) -> bool:
    """A chat client has no standard output."""
    reads_answer = any(check.of == "answer" for check in scenario.checks)
    return scenario.claim != "optional" or reads_answer or scenario.report_outcome


def _checked(scenario: Scenario, allow_shared: bool) -> Scenario:
    """What would stop `serve` is said now, since a client buries its servers' errors in a log."""
    if scenario.expect == "oracle" and scenario.shared and not allow_shared:
        raise InputError(
            "its backend may hold real data, and `expect: oracle` would write to it whenever the "
            "client starts. Point the backend at ${RUN_DIR}, or pass --allow-shared.",
            scenario.source,
        )
    worlds = {name: each.world for name, each in scenario.backends.items() if each.world}
    if len(worlds) == len(scenario.backends):
        tools = {name: WORLDS.get(world).definitions for name, world in worlds.items()}
        check_rule_tools(scenario, {name: [each["name"] for each in tools[name]] for name in tools})
    return scenario


def _next_steps(
    client: Client, scenario: Scenario | None, entry: JsonObject, options: entries.Options
) -> None:
    click.echo(f"\nNext:\n1. {client.restart}")
    finish = config_changes.finish_command(entry)
    if scenario is None or not scenario.task.strip():
        click.echo("2. Use the server as usual. Its calls are real, and are recorded.")
        click.echo(f"3. End the run, and see where its record is:\n\n{finish}")
        return
    own = NamedRunStore(options.out, entries.option(entry, "--run")[0]).variables()
    if not own and OF_THE_RUN.keys() & referenced(scenario.task):
        click.echo(
            "2. Repeat this command for the task: it names a folder or an id made at that restart."
        )
    else:
        task = expand(scenario.task, {**os.environ, **own}).strip()
        task = visible(task, keep_lines=True)
        closing = " When you have finished, call report_outcome." * options.report_outcome
        click.echo(f"2. Paste this task into a new chat:\n\n{task}{closing}\n")
    click.echo(f"3. When it has answered, get the verdict:\n\n{finish}")


def _cautions(entry: JsonObject) -> list[str]:
    python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    package = Path(entries.__file__).parents[2]
    passing = "archive-v" in sys.executable or package in [Path(e).absolute() for e in python_path]
    cautions = {
        "this copy of lostreply is in a cache or on PYTHONPATH, where the client may not find it. "
        "Install it with `uv tool install` or `pipx install`, and repeat this command.": passing,
        "the client's own sign-in cannot pass through a proxy. If this server needs one, run "
        "`lostreply login URL` with its URL before you restart the client.": bool(
            entries.option(entry, "--url-from")
        )
        and not entries.option(entry, "--header-from"),
        "this server's sandbox now lets it write to the folder after --out. Once the client has "
        "closed, `finish` may start what that folder names, outside the sandbox. Do not wrap a "
        "server that you do not trust.": sandbox.is_on(entry),
    }
    return [text for text, applies in cautions.items() if applies]
