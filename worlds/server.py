"""A world as an MCP server of either era, on the SDK's low-level server."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from lostreply.record.jsonio import JsonObject, loads
from lostreply.worlds.instance import Instance

_PROMPT = "task"
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_DRAIN_SECONDS = 2


def _build(instance: Instance) -> Server[Any]:
    about = "The work to do with this server's tools."

    async def list_tools(context: Any, params: Any) -> Any:
        return {"tools": instance.world.definitions, "resultType": "complete", **_UNCACHED}

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> Any:
        return instance.call(params.name, params.arguments or {}) | {"resultType": "complete"}

    async def list_prompts(context: Any, params: Any) -> types.ListPromptsResult:
        prompts = [types.Prompt(name=_PROMPT, description=about)] if instance.task else []
        return types.ListPromptsResult(prompts=prompts, ttl_ms=0, cache_scope="private")

    async def get_prompt(context: Any, params: types.GetPromptRequestParams) -> Any:
        if params.name != _PROMPT or not instance.task:
            raise MCPError(types.INVALID_PARAMS, f"unknown prompt {params.name!r}")
        message = types.PromptMessage(role="user", content=types.TextContent(text=instance.task))
        return types.GetPromptResult(description=about, messages=[message])

    server: Server[Any] = Server(
        instance.world.name,
        version="1.0.0",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )
    # Spans come from the record. The SDK's own would double them in a host that traces.
    server.middleware.clear()
    return server


class _CallbackFile:
    """Two callbacks in the shape of the text files that the SDK's stdio transport takes."""

    def __init__(
        self, receive: Callable[[], Awaitable[bytes | None]], send: Callable[[bytes], None]
    ) -> None:
        self._receive = receive
        self._send = send
        self._unanswered: set[str] = set()
        self._answered = anyio.Event()

    async def __aiter__(self) -> AsyncIterator[str]:
        while (line := await self._receive()) is not None:
            message = _parsed(line)
            if "method" in message and "id" in message:
                self._unanswered.add(repr(message["id"]))
            elif message.get("method") == "notifications/cancelled":
                params = message.get("params")
                if isinstance(params, dict):
                    self._unanswered.discard(repr(params.get("requestId")))
            yield line.decode("utf-8", "replace")
        # At the end of its input the SDK drops whatever it has not yet answered.
        with anyio.move_on_after(_DRAIN_SECONDS):
            while self._unanswered:
                self._answered = anyio.Event()
                await self._answered.wait()

    async def write(self, text: str) -> None:
        line = text.rstrip("\n").encode()
        self._send(line)
        self._unanswered.discard(repr(_parsed(line).get("id")))
        self._answered.set()

    async def flush(self) -> None:
        """Nothing is held back."""


def _parsed(line: bytes) -> JsonObject:
    try:
        message = loads(line)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}


async def serve(
    instance: Instance,
    receive: Callable[[], Awaitable[bytes | None]],
    send: Callable[[bytes], None],
) -> None:
    """Serve one MCP connection, a JSON-RPC message at a time, until `receive` gives None."""
    server = _build(instance)
    wire = cast("anyio.AsyncFile[str]", _CallbackFile(receive, send))
    async with stdio_server(wire, wire) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
