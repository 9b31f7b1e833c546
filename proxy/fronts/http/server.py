"""Runs an ASGI app on uvicorn, inside the caller's event loop."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from lostreply.proxy.fronts.http.exchange import SOCKET, ClientSocket, Receive, Scope, Send
from lostreply.record.errors import InputError

App = Callable[[Scope, Receive, Send], Awaitable[None]]

_KEEP_ALIVE = 600
"""Longer than clients keep theirs: closing first would race a request, a fault of our own."""


class _Protocol(HttpToolsProtocol, ClientSocket):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watchers: set[Callable[[], None]] = set()
        self._is_lost = False

    def on_message_begin(self) -> None:
        super().on_message_begin()
        cast(Scope, self.scope)[SOCKET] = self

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._is_lost = True
        while self._watchers:
            self._watchers.pop()()

    def watch(self, on_lost: Callable[[], None]) -> None:
        if self._is_lost:
            on_lost()
        else:
            self._watchers.add(on_lost)
            self.flow.resume_reading()  # A large body has paused it, which would hide the end.

    def unwatch(self, on_lost: Callable[[], None]) -> None:
        self._watchers.discard(on_lost)

    def hang_up(self) -> None:
        self.transport.close()


def address(text: str, option: str) -> tuple[str, int]:
    """`[HOST:]PORT`."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise InputError(f"{text!r} is not [HOST:]PORT, such as 8000 or 0.0.0.0:8000.", option)
    return host.strip("[]") or "127.0.0.1", int(port)


@contextlib.asynccontextmanager
async def listening(app: App, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Serve `app`, and give the base URL."""
    options: dict[str, Any] = {"lifespan": "off", "ws": "none", "interface": "asgi3"}
    config = Config(
        app,
        http=_Protocol,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE,
        **options,
    )
    config.load()
    state = ServerState()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        text = f"cannot listen on {host}:{port}: {error.strerror}. Choose another address."
        raise InputError(text) from None
    # Accepted sockets inherit this, and asyncio's own loop would not set it on them.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    bound = listener.getsockname()[1]
    server = await asyncio.get_running_loop().create_server(
        lambda: _Protocol(config=config, server_state=state, app_state={}),
        sock=listener,
        backlog=2048,
    )
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{bound}"
    finally:
        server.close()
        if state.tasks:  # Responses that are complete need a moment to be written.
            await asyncio.wait(state.tasks, timeout=0.05)
        for connection in list(state.connections):
            connection.transport.close()
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=0.2)
