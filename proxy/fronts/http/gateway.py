"""The agent's port: it routes each path to a run's backend, and shows nothing else."""

from __future__ import annotations

import os
from collections.abc import Mapping

from lostreply.proxy.fronts.http.endpoint import Endpoint
from lostreply.proxy.fronts.http.exchange import Receive, Scope, Send, refuse
from lostreply.proxy.fronts.http.guard import Guard, Token
from lostreply.proxy.router import Router

CHALLENGE = [(b"www-authenticate", b"Bearer")]


class Gateway:
    def __init__(self, guard: Guard | None = None, token: str | None = None) -> None:
        self._guard = guard or Guard()
        self._token = Token(token) if token else None
        self._endpoints: dict[str, Endpoint] = {}

    def add(self, routers: Mapping[str, Router], path: str | None = None) -> dict[str, str]:
        """Each backend's path. By default it cannot be guessed, and says nothing of the run."""
        base = path or f"/{os.urandom(16).hex()}/mcp"
        paths = {name: f"{base}/{name}".rstrip("/") for name in routers}
        for name, router in routers.items():
            self._endpoints[paths[name]] = Endpoint(router)
        return paths

    def remove(self, paths: Mapping[str, str]) -> None:
        """Take out what `add` gave."""
        for path in paths.values():
            if endpoint := self._endpoints.pop(path, None):
                endpoint.close()

    def was_reached(self, paths: Mapping[str, str]) -> bool:
        """Whether any request has come to what `add` gave."""
        return any(self._endpoints[path].was_reached for path in paths.values())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if await self.admits(scope, send):
            await self.route(scope, receive, send)

    async def admits(self, scope: Scope, send: Send) -> bool:
        """If not, the refusal has been sent. Our token is taken out, so no backend gets it."""
        headers = scope["headers"]
        if objection := self._guard.objection(headers):
            await refuse(send, 403, objection)
            return False
        if self._token:
            scope["headers"] = [each for each in headers if not self._token.borne_by(each)]
            if len(scope["headers"]) == len(headers):
                await refuse(send, 401, "Send this endpoint's token as a Bearer token.", CHALLENGE)
                return False
        return True

    async def route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if endpoint := self._endpoints.get(scope["path"].rstrip("/")):
            await endpoint(scope, receive, send)
        else:
            await refuse(send, 404, "Not found")
