"""`lostreply guard`."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from lostreply.cli.backend_options import CommandAfterDashes, connection_options, scenario_for
from lostreply.cli.environment import from_environment, withhold
from lostreply.cli.sidecar_options import size
from lostreply.faults import conditions
from lostreply.faults.rules import parse_duration
from lostreply.proxy.interceptors.guard import GuardSettings
from lostreply.proxy.protocol.wire import MESSAGE_LIMIT
from lostreply.record import credentials, platform
from lostreply.record.errors import InputError
from lostreply.runs.run import Run
from lostreply.runs.series import Series
from lostreply.scenario.model import Backend, DeclaredTool
from lostreply.scenario.variables import expand


def _seconds(_: click.Context, option: click.Parameter, text: str) -> float:
    try:
        return 0 if text.strip() in ("0", "0s") else parse_duration(text)
    except InputError as error:
        raise InputError(error.message, option.opts[0]) from None


@from_environment
@click.command("guard", cls=CommandAfterDashes)
@click.option(
    "--store", type=Path, metavar="FILE", required=True, help="The SQLite file. It may be shared."
)
@click.option(
    "--window",
    metavar="TIME",
    default="5m",
    show_default=True,
    callback=_seconds,
    help="For how long an identical call with no key is a retry. With 0, none is.",
)
@click.option(
    "--keep",
    metavar="TIME",
    default="24h",
    show_default=True,
    callback=_seconds,
    help="For how long a key, or an unknown outcome, is remembered.",
)
@click.option(
    "--reads",
    multiple=True,
    metavar="TOOL[=WHEN]",
    help="This tool or glob only reads: always, or when JMESPath on its arguments holds.",
)
@click.option(
    "--writes", multiple=True, metavar="TOOL", help="This tool or glob writes, whatever it claims."
)
@click.option(
    "--key",
    multiple=True,
    metavar="TOOL=ARGUMENT",
    help="This argument is the tool's own idempotency key.",
)
@connection_options
@click.option("--http", metavar="[HOST:]PORT", help="Serve Streamable HTTP at /mcp, not stdio.")
@click.option("--allow-host", multiple=True, help="A further name for Host and Origin to have.")
@click.option("--mcp-token", metavar="TOKEN", help="With --http, require this bearer token.")
@click.option(
    "--caller-header", multiple=True, metavar="NAME", help="A header that tells callers apart."
)
@click.option("--max-message", metavar="SIZE", help="Refuse a larger message.  [default: 64MiB]")
def command(
    store: Path,
    window: float,
    keep: float,
    reads: tuple[str, ...],
    writes: tuple[str, ...],
    key: tuple[str, ...],
    http: str | None,
    allow_host: tuple[str, ...],
    mcp_token: str | None,
    caller_header: tuple[str, ...],
    max_message: str | None,
    **backend: Any,
) -> None:
    """Make a server's writes safe to retry. It injects no faults, and keeps no record.

    The server is a --url, or the command after `--`. Each option has an environment variable, such
    as LOSTREPLY_STORE for --store.
    """
    withhold(command)
    if not (backend["server"] or backend["url"] or backend["url_from"]):
        raise InputError("there is no server to guard. Give --url URL, or a command after `--`.")
    if mcp_token is not None and not (http and (mcp_token := mcp_token.strip())):
        raise InputError("it is empty." if http else "it needs --http.", "--mcp-token")
    if not keep:
        raise InputError("with 0, no key would be remembered. Give a time, such as 24h.", "--keep")
    scenario = scenario_for(None, over_http=http is not None, **backend)
    server = replace(scenario.backends[""], tools=_declared(reads, writes, key))
    if server.uses_run_dir:
        raise InputError("${RUN_DIR} belongs to a run, and a guard has none. Name a folder.")
    scenario = replace(scenario, backends={"": server}, guard=True)
    store = _prepared(store)
    settings = GuardSettings(
        store=store,
        window=window,
        keep=keep,
        caller_headers=caller_header,
        server_context=(str(scenario.folder.resolve()),) if server.command else (),
        server_secrets=_secrets_of(expand(server, os.environ)),
    )
    limit = size(max_message, "--max-message") if max_message else MESSAGE_LIMIT

    def new_run(_: Run | None) -> Run:
        return Run(
            scenario, store.parent, limit=limit, traced=False, recorded=False, guard=settings
        )

    async def over_stdio(descriptors: tuple[int, int]) -> None:
        from lostreply.runs.serving import serve_stdio

        await serve_stdio(Series(new_run), "", descriptors)

    async def over_http(text: str) -> None:
        from lostreply.proxy.fronts.http.server import address
        from lostreply.runs.serving_http import serve_http

        host, port = address(text, "--http")
        await serve_http(Series(new_run), host, port, allow_host, mcp_token)

    if http is None:
        from lostreply.proxy.streams import take_over

        platform.run_async(over_stdio(take_over()))
    else:
        platform.run_async(over_http(http))


def _secrets_of(server: Backend) -> tuple[str, ...]:
    """Those in its URL or command, and those that it inherits, as from a client's `env`."""
    argv = server.command or ()
    found = credentials.in_environment(os.environ if argv else {})
    for text in (server.url or "", *argv):
        found.update(text[slice(*each)] for each in credentials.in_urls(text))
    return tuple(sorted(found | credentials.in_arguments(argv)))


def _prepared(store: Path) -> Path:
    store = store.expanduser()
    with contextlib.suppress(OSError):  # Then writes are refused, and the guard says why.
        if store.is_dir():
            raise InputError(f"this is a folder. Name a file, such as {store}/guard.db.", "--store")
        store.parent.mkdir(0o700, parents=True, exist_ok=True)
    return store


def _declared(
    reads: tuple[str, ...], writes: tuple[str, ...], keys: tuple[str, ...]
) -> dict[str, DeclaredTool]:
    tools = dict.fromkeys(writes, DeclaredTool(reads=False))
    for text in reads:
        tool, conditional, when = text.partition("=")
        if tool in tools:
            raise InputError(f"{tool!r} is declared twice. Keep one of the two.", "--reads")
        if conditional:
            conditions.check(when)
        tools[tool] = DeclaredTool(reads=when or True)
    for text in keys:
        tool, _, argument = text.partition("=")
        if not (tool and argument):
            raise InputError("write it as TOOL=ARGUMENT, such as place_order=request_id.", "--key")
        tools[tool] = replace(tools.get(tool, DeclaredTool()), key=argument)
    return tools
