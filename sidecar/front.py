"""The agent's port. It finds a request's run, and knows nothing of checks, records or control."""

from __future__ import annotations

from lostreply.proxy.fronts.http.exchange import Receive, Scope, Send, refuse
from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.guard import Token
from lostreply.proxy.protocol import wire
from lostreply.sidecar.runs import Runs, Served

RUN_HEADER = b"lostreply-run"
_RETRY = [(b"retry-after", b"5")]


class Front:
    def __init__(self, runs: Runs, gateway: Gateway, control_token: Token) -> None:
        self._runs = runs
        self._gateway = gateway
        self._control_token = control_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not await self._gateway.admits(scope, send):
            return
        runs = self._runs
        await runs.started.wait()
        served = self._route(scope)
        if served is runs.default:
            await served.settled()  # The call belongs to the next run.
        if served is None or served.finishing:
            await refuse(send, 404, "Not found")
        elif runs.draining:
            await refuse(send, 503, "The server is stopping.", _RETRY)
        elif scope["method"] != "POST":
            await self._gateway.route(scope, receive, send)
        else:
            if runs.disk.full:
                await runs.stop_recording(served)
            served.posts += 1
            served.touch()
            try:
                await self._gateway.route(scope, receive, send)
            finally:
                served.posts -= 1
                runs.changes.notify()
                served.touch()

    def _route(self, scope: Scope) -> Served | None:
        """Makes the path the run's own, and takes out the headers that are meant for us."""
        headers, path = scope["headers"], scope["path"]
        scope["headers"] = [
            each
            for each in headers
            if each[0] != RUN_HEADER and not self._control_token.borne_by(each)
        ]
        first = path.lstrip("/").partition("/")[0]
        if first != "mcp":
            return self._runs.isolated.get(first)
        named = wire.header(headers, RUN_HEADER)
        served = self._runs.default if named is None else self._runs.find(named)
        if served is None or (named == served.run.id and served.run.ended):
            return None
        scope["path"] = served.base + path.removeprefix("/mcp")
        return served
