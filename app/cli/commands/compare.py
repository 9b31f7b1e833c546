"""`lostreply compare`."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import click

from lostreply.cli.options import output_options
from lostreply.grading.gates import GATES


@click.command("compare")
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("candidate", type=click.Path(path_type=Path))
@click.option(
    "--fail-on",
    type=click.Choice(GATES),
    default="regression",
    show_default=True,
    help="A fall that chance does not explain; or any fall in passes, or new kind of finding.",
)
@output_options(html="CANDIDATE/compare.html")
def command(base: Path, candidate: Path, fail_on: str, form: str, output: Path | None) -> None:
    """Say whether CANDIDATE does better or worse than BASE on the scenarios that both ran.

    Exits with 1 on what --fail-on names, 2 if a scenario or a file has changed, and otherwise 0.
    """
    from lostreply.cli.reporting import write_output
    from lostreply.report.comparison import compared, outline
    from lostreply.report.plain import as_markdown, as_text

    both = compared(base, candidate)
    if form == "json":
        write_output([json.dumps(both.to_json(), indent=2), "\n"], output, form)
    elif form == "html":
        from lostreply.report.pages import compare_page

        write_output(compare_page(both), output or both.surveys[1].path / "compare.html", form)
    else:
        write_output(
            [(as_markdown if form == "markdown" else as_text)(outline(both))], output, form
        )
    gate = both.result.gate(fail_on)
    if not gate and not both.result.regression:
        click.echo("This fails --fail-on drop.", err=True)
    sys.exit(gate.exit_status)
