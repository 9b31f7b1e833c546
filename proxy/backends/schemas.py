"""The tools' schemas, which say what a bridged modern call must repeat in `Mcp-Param` headers."""

from __future__ import annotations

import asyncio
import contextlib

from lostreply.proxy.backends.base import Connection
from lostreply.proxy.backends.client import BackendClient
from lostreply.proxy.backends.upstream import Response
from lostreply.proxy.client import BackendError
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel
from lostreply.proxy.protocol.headers import made_for
from lostreply.proxy.protocol.wire import Message
from lostreply.record.jsonio import JsonObject

_PATIENCE = 10.0


class Schemas:
    """A client that has cached the list of tools never shows it to us, so we may have to ask."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._fetched: dict[str, JsonObject] | None = None
        self._fetching = asyncio.Lock()

    def of(self, message: Message) -> JsonObject | None:
        name = _tool_called(message)
        if name is None:
            return None
        return (self._fetched or {}).get(name) or self._connection.tool(name)

    async def ensure(self, message: Message, channel: Channel) -> None:
        if _tool_called(message) is not None and self.of(message) is None:
            async with self._fetching:
                if self._fetched is None:
                    await self._fetch(message, channel)

    async def mended(
        self, response: Response, message: Message, used: JsonObject | None, channel: Channel
    ) -> bool:
        """Whether the call was refused for its headers, and a fresh schema gives other ones."""
        if response.head.status != 400 or _tool_called(message) is None:
            return False
        if wire.member((await response.peek()).body, "error").get("code") != wire.HEADER_MISMATCH:
            return False
        async with self._fetching:
            await self._fetch(message, channel)
        return made_for(message, self.of(message)) != made_for(message, used)

    async def _fetch(self, message: Message, channel: Channel) -> None:
        client, tools = BackendClient(self._connection), self._fetched or {}
        client.follow(message, channel)
        with contextlib.suppress(BackendError, TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                tools = {tool["name"]: tool for tool in await client.list_tools()}
        self._fetched = tools


def _tool_called(message: Message) -> str | None:
    name = message.params.get("name")
    return (
        name if message.version and message.method == "tools/call" and type(name) is str else None
    )
