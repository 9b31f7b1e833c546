"""The proxy's one MCP client: opening in either era, listing and calling.

A subclass says where its messages go: to a backend, or into the proxy as an agent's would.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import Reply, is_modern
from lostreply.record.jsonio import JsonObject
from lostreply.record.release import VERSION

PATIENCE = 60.0
_PAGES = 1000
_CLIENT = {"name": "mcp-client", "version": VERSION}


class BackendError(Exception):
    """The backend did not give an answer that the proxy needs."""


class Client(ABC):
    def __init__(self) -> None:
        self.usual_meta: JsonObject = {}
        """What the server puts in the `_meta` of every result."""
        self.may_add_tools = False
        """Whether the server has said that its list of tools can change."""
        self._envelope: JsonObject = {}

    @abstractmethod
    async def request(
        self, method: str, params: JsonObject, patience: float | None = PATIENCE
    ) -> Reply: ...

    @abstractmethod
    async def _send(self, method: str, params: JsonObject, patience: float | None) -> Message: ...

    @abstractmethod
    def _notify(self, message: Message) -> None: ...

    def _speak(self, version: str) -> None:
        modern = {wire.VERSION_KEY: version, wire.CAPABILITIES_KEY: {}}
        self._envelope = modern if is_modern(version) else {}

    async def _greet(self, version: str) -> Message:
        """Open the conversation in this revision. Gives the server's answer."""
        self._speak(version)
        if is_modern(version):
            answer = await self._exchange(wire.DISCOVER, {})
        else:
            params = {"protocolVersion": version, "capabilities": {}, "clientInfo": _CLIENT}
            answer = await self._exchange("initialize", params)
            if "result" in answer.body:
                self._notify(wire.notification(wire.INITIALIZED))
        self.note_capabilities(answer)
        return answer

    def note_capabilities(self, answer: Message) -> None:
        capabilities = wire.member(wire.member(answer.body, "result"), "capabilities")
        self.may_add_tools |= wire.member(capabilities, "tools").get("listChanged") is True

    async def _exchange(
        self, method: str, params: JsonObject, patience: float | None = PATIENCE
    ) -> Message:
        if self._envelope:
            params = params | {"_meta": self._envelope | wire.member(params, "_meta")}
        return await self._send(method, params, patience)

    async def call(
        self, tool: str, arguments: JsonObject | None = None, patience: float | None = PATIENCE
    ) -> Reply:
        params = {"name": tool, "arguments": arguments or {}}
        return await self.request("tools/call", params, patience)

    async def list_tools(self) -> list[JsonObject]:
        """An empty cursor is followed, though many servers mean by it that there is no more."""
        tools: dict[str, JsonObject] = {}
        cursors: list[object] = [None]
        for _ in range(_PAGES):
            cursor = cursors[-1]
            reply = await self.request("tools/list", {} if cursor is None else {"cursor": cursor})
            if reply.result is None:
                if cursor == "":
                    break
                raise BackendError(f"The server did not list its tools: {reply.text}")
            tools |= {tool["name"]: tool for tool in wire.tools_in(reply.result.get("tools"))}
            if server := wire.member(reply.result, "_meta").get(wire.SERVER_KEY):
                self.usual_meta = {wire.SERVER_KEY: server}
            if reply.result.get("nextCursor") in cursors:
                break
            cursors.append(reply.result["nextCursor"])
        return list(tools.values())
