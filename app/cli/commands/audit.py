"""`lostreply audit`: show that a scenario's pass means something."""

from __future__ import annotations

import json
import os
import sys

import click


@click.command()
@click.argument("scenarios", metavar="SCENARIO...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--jobs", type=click.IntRange(1), help="Runs at once. By default, one for each core.")
@click.option("--allow-shared", is_flag=True, help="Write to a backend that may hold real data.")
def command(
    scenarios: tuple[str, ...], as_json: bool, jobs: int | None, allow_shared: bool
) -> None:
    """Check that each scenario passes its oracle and fails every wrong variant of it.

    Exits with 0 if all do, and with 1 if a gate fails or a mutant survives.
    """
    from lostreply.experiments.audit.auditor import audit_all
    from lostreply.experiments.audit.results import summary
    from lostreply.experiments.audit.text import scenario_lines, total_lines
    from lostreply.scenario.loading import load_all

    audits = []
    jobs = jobs or os.cpu_count() or 1
    for audit in audit_all(load_all(scenarios), jobs=jobs, allow_shared=allow_shared):
        audits.append(audit)
        if not as_json:
            click.echo("\n".join(scenario_lines(audit)))
    click.echo(json.dumps(summary(audits)) if as_json else "\n".join(["", *total_lines(audits)]))
    sys.exit(0 if all(audit.clean for audit in audits) else 1)
