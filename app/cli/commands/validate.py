"""`lostreply validate`"""

from __future__ import annotations

import json
import sys

import click

from lostreply.authoring import review
from lostreply.authoring.review import Remark
from lostreply.authoring.survey import survey
from lostreply.record.errors import InputError
from lostreply.record.platform import run_async
from lostreply.scenario import loading
from lostreply.scenario.model import Scenario


@click.command()
@click.argument("names", metavar="SCENARIO...", nargs=-1)
@click.option("--offline", is_flag=True, help="Check the files alone, and start no backend.")
@click.option("--schema", is_flag=True, help="Print the format's JSON Schema, for an editor.")
def command(names: tuple[str, ...], offline: bool, schema: bool) -> None:
    """Check scenarios, and their rules, steps and probes against the real backends.

    Each backend is started, asked for its tools, and has its state read. Set-up is not run.
    """
    if schema:
        from lostreply.scenario.reference import json_schema  # It imports pydantic.

        click.echo(json.dumps(json_schema(), indent=2))
        return
    if not names:
        raise click.UsageError("Name a scenario: a file, a folder, a bundled id or a suite.")
    seen: dict[str, Scenario] = {}
    failed = False
    for name in names:
        try:
            scenarios = loading.find(name)
        except InputError as error:
            click.echo(f"lostreply: {error}", err=True)
            failed = True
            continue
        for found in scenarios:
            remarks = _remarks(found, seen, offline)
            for remark in dict.fromkeys(remarks):
                click.echo(str(remark), err=True)
            if any(remark.is_error for remark in remarks):
                failed = True
            else:
                click.echo(f"{found[0]}: ok{' (the file alone)' * offline}")
    sys.exit(2 if failed else 0)


def _remarks(found: loading.Found, seen: dict[str, Scenario], offline: bool) -> list[Remark]:
    remarks: list[Remark] = []
    try:
        scenario, root = loading.load_found(found), loading.nodes(found)
        loading.check_distinct(seen.setdefault(scenario.id, scenario), scenario)
        remarks += review.by_itself(scenario, root)
        if not offline:
            unset = list(review.unset_variables(root))
            remarks += unset or review.against(scenario, root, run_async(survey(scenario)))
    except InputError as error:
        if error.where and error.where.startswith(found[0]):
            remarks.append(Remark(error.where, error.message))
        else:
            remarks.append(Remark(found[0], str(error)))
    return remarks
