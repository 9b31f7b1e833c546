"""What a client, and the user, are told when an HTTP server turns a request away."""

from __future__ import annotations

import functools

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Head, Message
from lostreply.record.logs import log

HOW_TO_GET_IN = (
    "If it uses OAuth, run `lostreply login URL` with its URL, and in a scenario add "
    "`oauth: login` to the backend. If it takes a key, give a valid one with --header or `headers`."
)


@functools.cache
def warn_once(text: str) -> None:
    log("backend_denied", text, level="error")


def explained(body: Message, head: Head, identifier: object, advice: str) -> Message:
    """An HTTP refusal as a JSON-RPC error. The server's own error is kept where it gave one."""
    error = wire.member(body.body, "error")
    challenges = [
        value.decode("latin-1") for name, value in head.headers if name == b"www-authenticate"
    ]
    if error and not challenges:
        if head.status == 401:
            warn_once(f"The server answered HTTP 401. {advice}")
        same = body.id == identifier
        return Message(wire.one_line(body.raw), body.data) if same else body.changed(id=identifier)
    data: dict[str, object] = {"status": head.status}
    text = f"The server answered HTTP {head.status}."
    if head.status == 401:
        text += f" {advice}"
    if challenges:
        data["www-authenticate"] = ", ".join(challenges)
        text += f" WWW-Authenticate: {data['www-authenticate']}"
    if retry := wire.header(head.headers, b"retry-after"):
        data["retry-after"] = retry
    if body.raw:
        data["body"] = body.raw[:2000].decode(errors="replace")
    return wire.error(identifier, wire.INTERNAL_ERROR, text, data)
