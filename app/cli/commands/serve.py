from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from lostreply.cli.backend_options import CommandAfterDashes, backend_options, scenario_for
from lostreply.cli.environment import from_environment, withhold
from lostreply.cli.sidecar_options import sidecar_options, size, take_sidecar_settings
from lostreply.proxy.protocol.wire import MESSAGE_LIMIT
from lostreply.record import platform
from lostreply.record.errors import InputError, unknown
from lostreply.record.files import usable_folder
from lostreply.runs.run import Run
from lostreply.runs.series import Series
from lostreply.scenario.model import Scenario


@from_environment
@click.command(cls=CommandAfterDashes)
@click.argument("scenario", nargs=-1)
@backend_options
@click.option(
    "--max-active-faults",
    type=click.IntRange(min=1),
    metavar="N",
    help="Fire no fault while this many are active.",
)
@click.option(
    "--stop-when",
    multiple=True,
    metavar="KEY=VALUE",
    help="Turn all faults off at duplicates=N, error_rate=SHARE or a failing health=URL.",
)
@click.option("--out", type=Path, help="Where runs are kept.  [default: your data folder]")
@click.option("--run", "name", help="Share one run with every process given this name.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--http", metavar="[HOST:]PORT", help="Serve Streamable HTTP at /mcp, not stdio.")
@click.option("--allow-host", multiple=True, help="A further name for Host and Origin to have.")
@click.option("--mcp-token", metavar="TOKEN", help="With --http, require this bearer token.")
@click.option("--backend", help="Over stdio, which of the scenario's backends to serve.")
@click.option("--report-outcome", is_flag=True, help="Offer a tool that carries the claim.")
@click.option(
    "--allow-shared", is_flag=True, help="Let `expect: oracle` write to a shared backend."
)
@click.option(
    "--max-message",
    metavar="SIZE",
    help="Refuse a larger message: bytes, or such as 512KiB or 100MB.  [default: 64MiB]",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), help="[default: text]")
@sidecar_options
def command(
    scenario: tuple[str, ...],
    max_active_faults: int | None,
    stop_when: tuple[str, ...],
    out: Path | None,
    name: str | None,
    seed: int,
    http: str | None,
    allow_host: tuple[str, ...],
    mcp_token: str | None,
    backend: str | None,
    report_outcome: bool,
    allow_shared: bool,
    max_message: str | None,
    log_format: str | None,
    **given: Any,
) -> None:
    """Relay and record between a client and a backend, with faults if there are rules.

    The backend is the SCENARIO's, a --url, or the command after `--`. With --control, several
    scenarios, folders or suites can be named. Each option has an environment variable, such as
    LOSTREPLY_MAX_RUNS for --max-runs.
    """
    if log_format == "json":
        from lostreply.record.logs import use_json

        use_json()
    token = withhold(command)
    sidecar = take_sidecar_settings(given)
    if mcp_token is not None and not (mcp_token := mcp_token.strip()):
        raise InputError("it is empty.", "--mcp-token")
    descriptors = None
    if http is None:
        if sidecar or mcp_token:
            raise InputError("it needs --http.", "--control" if sidecar else "--mcp-token")
        from lostreply.proxy.streams import take_over

        descriptors = take_over()
    scenarios = [
        scenario_for(each, over_http=http is not None, **given)
        for each in _named(scenario, several=bool(sidecar))
    ]
    if report_outcome:
        scenarios = [replace(each, report_outcome=True) for each in scenarios]
    if max_active_faults:
        scenarios = [replace(each, max_active_faults=max_active_faults) for each in scenarios]
    if stop_when:
        from lostreply.scenario.stop_when import with_options

        scenarios = [replace(s, stop_when=with_options(s.stop_when, stop_when)) for s in scenarios]
    chosen = scenarios[0]
    folder = usable_folder(out or platform.default_out(), "--out")
    limit = size(max_message, "--max-message") if max_message else MESSAGE_LIMIT
    if descriptors:
        backend = _one_of(list(chosen.backends), backend)
    else:
        from lostreply.proxy.fronts.http.server import address

        host, port = address(http or "", "--http")
    if sidecar:
        from lostreply.sidecar import serving
        from lostreply.sidecar.settings import Settings

        settings = Settings(
            scenarios=tuple(scenarios),
            out=folder,
            http=(host, port),
            token=token,
            mcp_token=mcp_token,
            seed=seed,
            allowed_hosts=allow_host,
            max_message=limit,
            allow_shared=allow_shared,
            name=Settings.name if name is None else name,
            **sidecar,
        )
        platform.run_async(serving.serve(settings))
        return

    async def serve() -> None:
        expectation = None
        if chosen.expect == "oracle":
            from lostreply.runs.oracle import derive_expectation

            expectation = await derive_expectation(chosen, allow_shared=allow_shared)
        series = Series(
            lambda ended: Run(
                chosen,
                folder,
                seed=seed,
                name=name,
                entry_of=backend if descriptors else None,
                after=ended,
                expectation=expectation,
                limit=limit,
                in_traffic=True,
                tokens=filter(None, (token, mcp_token)),
            )
        )
        if descriptors:
            from lostreply.runs.serving import serve_stdio

            await serve_stdio(series, backend or "", descriptors)
        else:
            from lostreply.runs.serving_http import serve_http

            await serve_http(series, host, port, allow_host, mcp_token)

    platform.run_async(serve())


def _named(names: tuple[str, ...], *, several: bool) -> Sequence[str | Scenario | None]:
    if names and several:
        from lostreply.scenario.loading import load_all

        return load_all(names)
    if len(names) > 1:
        raise InputError(
            f"{names[1]!r} is one argument too many. Put a server's command after `--`. Several "
            "scenarios need --control."
        )
    return names or [None]


def _one_of(names: list[str], wanted: str | None) -> str:
    if wanted is None and len(names) > 1:
        raise InputError(
            f"stdio carries one backend, and this scenario has {', '.join(names)}. Use --http, or "
            "start one process for each with --backend NAME and the same --run."
        )
    if wanted is not None and wanted not in names:
        raise unknown("backend", wanted, filter(None, names), "--backend")
    return wanted or names[0]
