"""`lostreply report`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from lostreply.cli.options import output_options
from lostreply.record.errors import InputError


@click.command("report")
@click.argument("path", type=click.Path(path_type=Path))
@output_options("junit", html="PATH/report.html")
def command(path: Path, form: str, output: Path | None) -> None:
    """Report on a run, a campaign, or any folder above runs.

    Exits with 0 if all passed, 1 if any failed, 2 if a file has changed or cannot be read, and
    otherwise 3.
    """
    from lostreply.cli.reporting import write_output
    from lostreply.cli.warning import warn
    from lostreply.report.campaign import HTML_FILE, rendered
    from lostreply.report.survey import survey
    from lostreply.report.wording import warnings

    found = survey(path)
    if found.flaws and not (found.groups or found.explorations):
        raise InputError(found.flaws[0])
    if form == "html":
        from lostreply.report.pages import report_page

        write_output(report_page(found), output or found.path / HTML_FILE, form)
    else:
        write_output(rendered(found, form), output, form)
    if form != "text" or output:
        warn(*warnings(found))
    sys.exit(found.exit_status)
