"""`lostreply compare`."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import click

from lostreply.cli.options import output_options


@click.command("compare")
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("candidate", type=click.Path(path_type=Path))
@output_options(html="CANDIDATE/compare.html")
def command(base: Path, candidate: Path, form: str, output: Path | None) -> None:
    """Say whether CANDIDATE does better or worse than BASE on the scenarios that both ran.

    Exits with 1 on a regression, 2 if a scenario or a file has changed, and otherwise 0.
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
    sys.exit(int(both.result.regression))
