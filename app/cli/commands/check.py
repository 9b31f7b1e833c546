"""`lostreply check`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lostreply.cli.backend_options import CommandAfterDashes, scenario_for, server_options
from lostreply.cli.options import output_options
from lostreply.record.errors import InputError

if TYPE_CHECKING:
    from lostreply.report.check_results import ServerCheck


@click.command("check", cls=CommandAfterDashes)
@click.argument("name", metavar="[SCENARIO]", required=False)
@server_options
@click.option(
    "--from",
    "records",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="PATH",
    help="Take arguments from the calls in these runs.",
)
@click.option("--skip", multiple=True, metavar="GLOB", help="Tools that must not be called.")
@click.option("--seed", type=int, default=0, metavar="N", help="The seed for made-up arguments.")
@click.option("--yes", is_flag=True, help="Write to a backend that may hold real data.")
@output_options("junit", html="check.html")
def command(form: str, output: Path | None, **options: Any) -> None:
    """Find out whether a server is safe to retry. It needs no agent, and its writes are real.

    Exits with 0 if the server keeps its promises, 1 if it breaks one, and 3 if nothing could be
    tried.
    """
    from lostreply.cli.reporting import write_output
    from lostreply.report.check import HTML_FILE, rendered

    result = checked(**options)
    default = Path(HTML_FILE) if form == "html" else None
    write_output(rendered(result, form), output or default, form)
    sys.exit(result.exit_status)


def checked(
    name: str | None,
    records: tuple[Path, ...],
    skip: tuple[str, ...],
    seed: int,
    yes: bool,
    **of_server: Any,
) -> ServerCheck:
    """What the command's options come to."""
    from lostreply.checking import REAL_WRITES, check_scenario
    from lostreply.record.platform import run_async

    scenario = scenario_for(name, **of_server)
    if name is None:
        scenario = replace(scenario, id="The server")
    if any(of_server.get(each) for each in ("server", "url", "url_from")):
        # What made the scenario's own server safe to write to says nothing of this one.
        backends = {
            label: replace(each, isolated=False, env=each.env if each.command else {})
            for label, each in scenario.backends.items()
        }
        scenario = replace(scenario, backends=backends)
    if scenario.shared and not yes:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise InputError(f"{REAL_WRITES} Keep its state under ${{RUN_DIR}}, or give --yes.")
        if not _agreed(f"lostreply {REAL_WRITES} Go on?"):
            raise InputError("nothing was called.")
    return run_async(check_scenario(scenario, records, seed=seed, skip=skip))


def _agreed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # Click would exit with 1, which says that a promise was broken.
        return False
