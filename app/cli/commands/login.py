"""`lostreply login`."""

from __future__ import annotations

import os
from typing import Any

import click

from lostreply.record.errors import InputError


@click.command("login")
@click.argument("url")
@click.option("--scope", multiple=True, help="Ask for these, and not for what the server suggests.")
@click.option("--client-id", metavar="ID", help="A client that you have registered.")
@click.option("--client-secret-from", metavar="VARIABLE", help="Where that client's secret is.")
@click.option("--issuer", metavar="URL", help="The authorisation server, if not the first listed.")
@click.option("--redirect-uri", metavar="URL", help="The loopback address that the client has.")
@click.option("--client-metadata-url", metavar="URL", help="Your Client ID Metadata Document.")
@click.option("--allow-http", is_flag=True, help="Allow plain HTTP beyond this machine.")
@click.option("--no-browser", is_flag=True, help="Print the address to open, and open nothing.")
def command(
    scope: tuple[str, ...],
    client_secret_from: str | None,
    redirect_uri: str | None,
    no_browser: bool,
    **settings: Any,
) -> None:
    """Log in to the MCP server at URL in a browser, so that the proxy can reach it as you.

    The login is then used by --url URL, and by a scenario whose backend has `oauth: login`.
    """
    from lostreply.record.platform import run_async
    from lostreply.report.text_safety import one_line
    from lostreply.runs.oauth import Login, log_in

    secret = None
    if client_secret_from is not None:
        if not settings["client_id"]:
            raise InputError("it needs --client-id.", "--client-secret-from")
        if not (secret := os.environ.get(client_secret_from)):
            raise InputError(
                "no such variable is set. Give a variable's name, not its value.",
                "--client-secret-from",
            )
    if redirect_uri and not (settings["client_id"] or settings["issuer"]):
        raise InputError("it needs --client-id or --issuer.", "--redirect-uri")

    async def show(address: str) -> None:
        click.echo(f"Open this in a browser on this machine: {address}", err=True)

    tokens = run_async(
        log_in(
            Login(client_secret=secret, **settings),
            scopes=" ".join(scope).split(),
            redirect_uri=redirect_uri,
            open_url=show if no_browser else None,
        )
    )
    granted = f", with the scopes: {' '.join(tokens.scopes)}" if tokens.scopes else ""
    click.echo(one_line(f"Logged in at {tokens.authorization_server.issuer}{granted}.", 1000))
    if tokens.expires_at and not tokens.refresh_token:
        click.echo("It gave no refresh token, so you must log in again when this one expires.")
    click.echo("--url now uses this login. In a scenario, add `oauth: login` to the backend.")
