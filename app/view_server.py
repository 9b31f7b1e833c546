"""The server behind `lostreply view`."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.responses import PlainTextResponse

from lostreply.proxy.fronts.http.exchange import Receive, Scope, Send
from lostreply.proxy.fronts.http.guard import Guard
from lostreply.proxy.fronts.http.server import listening
from lostreply.record.errors import InputError
from lostreply.report.live import LiveView
from lostreply.runs.finishing import finish_named
from lostreply.runs.named import NamedRunStore, open_names
from lostreply.runs.verdicts import graded


@contextlib.asynccontextmanager
async def serve_view(path: Path, port: int = 0) -> AsyncIterator[str]:
    """Serve the runs at or below `path` on loopback, and give the address."""
    view = LiveView(
        path,
        finish=_finish,
        can_finish=lambda run: _shared_name(run) is not None,
        finish_stopped=graded,
    )
    guard = Guard()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if guard.objection(scope["headers"]):
            said = "Only pages on this machine may use the view. Open the address that it printed."
            await PlainTextResponse(said, 403)(scope, receive, send)
        elif scope["path"] != "/":
            await PlainTextResponse("Not found.", 404)(scope, receive, send)
        else:
            await view(scope, receive, send)

    async with listening(app, port=port) as base:
        yield f"{base}/"


def _shared_name(run: Path) -> str | None:
    """Only a run that was given a name waits for `finish`. Any other ends with its process."""
    out = run.parent
    return next(
        (name for name in open_names(out) if NamedRunStore(out, name).record() == run), None
    )


async def _finish(run: Path, answer: str | None) -> None:
    if (name := _shared_name(run)) is None:
        raise InputError("This run has already finished.")
    await finish_named(run.parent, name, answer)
