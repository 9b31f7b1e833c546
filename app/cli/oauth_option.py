"""`--oauth`, and the login that a `--url` gets without it."""

from __future__ import annotations

import os
from dataclasses import replace

import click

from lostreply.record.errors import InputError
from lostreply.scenario.model import Backend
from lostreply.scenario.variables import OF_THE_RUN, expand

oauth_option = click.option(
    "--oauth",
    metavar="login|none|CLIENT",
    help="For --url. CLIENT is written as in a scenario.  [default: login, if you are logged in]",
)


def with_oauth(backend: Backend, text: str | None, *, url_given: bool, over_http: bool) -> Backend:
    """A scenario's own URL gets a login only if it asks for one.

    A login that nobody asked for must not turn a client `over_http` into another user.
    """
    has_header = "authorization" in map(str.lower, backend.headers)
    if text is None:
        if has_header or not backend.url:
            return replace(backend, oauth=None)
        if url_given and not backend.oauth:
            from lostreply.runs.logins import is_logged_in

            if is_logged_in(expand(backend.url, {**OF_THE_RUN, **os.environ})):
                return replace(backend, oauth="fallback" if over_http else "login")
        return backend
    if text == "none":
        return replace(backend, oauth=None)
    if not backend.url:
        raise InputError("it needs --url.", "--oauth")
    if has_header:
        raise InputError("there is an Authorization header too. Keep one of the two.", "--oauth")
    if text == "login":
        return replace(backend, oauth="login")
    from lostreply.scenario import syntax
    from lostreply.scenario.document import from_document
    from lostreply.scenario.parsing.backends import ClientCredentials

    if not (node := syntax.parse(text, "--oauth")).is_mapping:  # It may be a secret: no quoting.
        raise InputError(f"give login, none, or '{ClientCredentials.EXAMPLE}'.", "--oauth")
    document = {"id": "", "backend": {"oauth": ClientCredentials.model_validate(node)}}
    return replace(backend, oauth=from_document(document).backends[""].oauth)
