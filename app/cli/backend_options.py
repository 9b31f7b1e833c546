"""The options that name a backend and rules on the command line, with or without a scenario."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click

from lostreply.cli.oauth_option import oauth_option, with_oauth
from lostreply.cli.options import option_group
from lostreply.record import limits
from lostreply.record.errors import InputError
from lostreply.scenario.model import Backend, Scenario


class CommandAfterDashes(click.Command):
    """A command that takes what follows `--` as `server`, and not for SCENARIO."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.params["server"] = tuple(args[split + 1 :])
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


connection_options = option_group(
    click.option("--url", help="The backend, as a Streamable HTTP or SSE server."),
    click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="Send this header to the --url server.",
    ),
    click.option(
        "--url-from", metavar="VARIABLE", help="Read --url from this environment variable."
    ),
    click.option(
        "--header-from",
        "headers_from",
        multiple=True,
        metavar="NAME=VARIABLE",
        help="Like --header, with the value read from this environment variable.",
    ),
    oauth_option,
    click.option(
        "--env",
        multiple=True,
        metavar="NAME[=VALUE]",
        help="Set a variable for the server. A name alone takes its value from the environment.",
    ),
)

server_options = option_group(
    connection_options,
    click.option(
        "--redact",
        multiple=True,
        metavar="FIELD",
        help="Keep this field's values out of the record.",
    ),
)


backend_options = option_group(
    click.option(
        "--fault",
        "faults",
        multiple=True,
        metavar="NAME[:TOOL][,key=value]...",
        help="Add a rule or a preset, such as lost_reply:create_*,nth=2.",
    ),
    server_options,
)


def scenario_for(
    name: str | Scenario | None,
    *,
    server: tuple[str, ...] = (),
    url: str | None = None,
    faults: tuple[str, ...] = (),
    headers: tuple[str, ...] = (),
    url_from: str | None = None,
    headers_from: tuple[str, ...] = (),
    env: tuple[str, ...] = (),
    redact: tuple[str, ...] = (),
    by_reference: bool = False,
    oauth: str | None = None,
    over_http: bool = False,
) -> Scenario:
    """The named scenario or a bare one. A command or URL given here replaces its backend's.

    With `by_reference`, what comes from a variable stays `${NAME}`, for a scenario to be stored.
    """

    def _variable(name: str, option: str) -> str:
        value = _value_of(name, option)
        return f"${{{name}}}" if by_reference else value

    if url_from is not None:
        if url:
            raise InputError("give either --url or --url-from, not both.")
        url = _variable(url_from, "--url-from")
    for header, variable in _pairs(headers_from, "=", "--header-from", True).items():
        headers += (f"{header}: {_variable(variable, '--header-from')}",)
    env = tuple(f"{e}={_variable(e, '--env')}" if e in os.environ else e for e in env)
    if server and url:
        raise InputError("give either --url or a command after `--`, not both.")
    if isinstance(name, Scenario):
        scenario, name = name, name.source
    elif name is not None:
        from lostreply.scenario.loading import load

        scenario = load(name)
    elif server or url:
        scenario = Scenario(id="relay", backends={"": Backend()})
    else:
        raise InputError(
            "there is no backend. Name a scenario, such as booking/lost-reply, or give --url URL, "
            "or a command after `--`."
        )
    if server or url or headers or env or oauth:
        label, backend = _only_backend(scenario, name)
        if server or url:
            argv = tuple(literal(part) for part in server) or None
            backend = replace(backend, world=None, command=argv, url=url)
            scenario = replace(scenario, folder=Path.cwd() if server else scenario.folder)
        scenario = with_settings(replace(scenario, backends={label: backend}), env, headers)
        backend = with_oauth(
            scenario.backends[label], oauth, url_given=bool(url), over_http=over_http
        )
        scenario = replace(scenario, backends={label: backend})
        if backend.replica and not (backend.command and backend.uses_run_dir):
            raise InputError(
                "this scenario has a replica, which would double every write unless the server "
                "keeps its state under ${RUN_DIR}. Name that folder in the command or with --env.",
                name,
            )
    if faults:
        from lostreply.faults.rules import parse_spec
        from lostreply.faults.sizes import check_together

        added = tuple(rule for spec in faults for rule in parse_spec(spec))
        scenario = replace(scenario, faults=scenario.faults + added)
        check_together(scenario.faults, "--fault")
    limits.check_globs(redact, "--redact")
    return replace(scenario, redact=scenario.redact + redact)


def _value_of(name: str, option: str) -> str:
    if name not in os.environ:
        raise InputError("no such variable is set. Give a variable's name, not its value.", option)
    return os.environ[name].replace("${", "$${")


def with_settings(scenario: Scenario, env: Iterable[str], headers: Iterable[str]) -> Scenario:
    """The scenario with `--env` and `--header` added to its one backend."""
    label, backend = _only_backend(scenario, scenario.source)
    backend = replace(
        backend,
        env=backend.env | _pairs(env, "=", "--env", backend.command),
        headers=backend.headers | _pairs(headers, ":", "--header", backend.url),
    )
    return replace(scenario, backends={label: backend})


def _only_backend(scenario: Scenario, where: str | None) -> tuple[str, Backend]:
    if len(scenario.backends) > 1:
        raise InputError("this scenario has several backends; change them in its file.", where)
    return next(iter(scenario.backends.items()))


def literal(argument: str) -> str:
    """The shell has had its turn at a command line: any other `${` in it is the server's own."""
    return (
        argument.replace("${", "$${")
        .replace("$${RUN_DIR}", "${RUN_DIR}")
        .replace("$${RUN_ID}", "${RUN_ID}")
    )


def _pairs(texts: Iterable[str], mark: str, option: str, target: object) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, found, value = text.partition(mark)
        # The text is not quoted back, as it may be a secret.
        if not (found and name.strip()) or " " in name.strip():
            alone = ", or name a variable that is set" * (option == "--env")
            raise InputError(f"write it as NAME{mark}VALUE{alone}.", option)
        if not target:
            raise InputError(f"it needs {'a command' if mark == '=' else '--url'}.", option)
        pairs[name.strip()] = value.strip() if mark == ":" else value
    return pairs
