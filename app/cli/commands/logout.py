"""`lostreply logout`."""

from __future__ import annotations

import click

_OUTCOMES = {
    True: "Logged out. The tokens are revoked and deleted.",
    False: "Logged out. The tokens are deleted, but the authorisation server did not revoke them. "
    "To be sure, withdraw lostreply's access in your account there.",
    None: "There is no login for that URL.",
}


@click.command("logout")
@click.argument("url")
def command(url: str) -> None:
    """Revoke and delete the login to the MCP server at URL."""
    from lostreply.record.platform import run_async
    from lostreply.runs.oauth import log_out

    click.echo(_OUTCOMES[run_async(log_out(url))])
