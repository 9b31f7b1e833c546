"""A run's tools under names that model APIs accept. A call is made once, and shown as it went."""

from __future__ import annotations

import re

from lostreply.agents.base import Assignment
from lostreply.agents.clients import Clients
from lostreply.proxy.fronts.local import NoReply
from lostreply.record.calls import Reply
from lostreply.record.jsonio import JsonObject, dumps

_LONGEST_NAME = 64


class ModelTools(Clients):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._origins: dict[str, tuple[str, str]] = {}
        self._names: dict[tuple[str, str], str] = {}

    async def listed(self) -> dict[str, JsonObject]:
        """Asked afresh for each turn, since tools may change."""
        tools = {}
        for backend in self._assignment.servers:
            for tool in await (await self._client(backend)).list_tools():
                tools[self._name(backend, tool["name"])] = tool
        return tools

    def _name(self, backend: str, tool: str) -> str:
        if (backend, tool) not in self._names:
            several = len(self._assignment.servers) > 1
            name = wanted = re.sub(r"[^\w-]", "_", f"{backend}__" * several + tool, flags=re.ASCII)
            while not name or len(name) > _LONGEST_NAME or name in self._origins:
                wanted += "_"
                name = f"{wanted[: _LONGEST_NAME - 8]}_{len(self._origins) + len(wanted)}"
            self._names[backend, tool], self._origins[name] = name, (backend, tool)
        return self._names[backend, tool]

    def _origin(self, name: str) -> tuple[str, str]:
        """A tool that the model made up is called too, so that the record shows it."""
        if name in self._origins:
            return self._origins[name]
        backend, mark, tool = name.partition("__")
        servers = self._assignment.servers
        return (backend, tool) if mark and backend in servers else (next(iter(servers)), name)

    async def call(self, name: str, arguments: JsonObject) -> tuple[str, bool]:
        """What the model is to read, and whether the call succeeded."""
        backend, tool = self._origin(name)
        try:
            reply = await (await self._client(backend)).call(tool, arguments)
        except NoReply as error:
            self._clients.pop(backend, None)
            return f"No reply came from the server ({error}).", False
        return _shown(reply), reply.ok


def _shown(reply: Reply) -> str:
    if reply.result is None:
        data = (reply.error or {}).get("data")
        return reply.text if data is None else f"{reply.text} {dumps(data).decode()}"
    content = reply.result.get("content")
    blocks = [each for each in content if isinstance(each, dict)] if type(content) is list else []
    parts = [reply.text or ("" if reply.data is None else dumps(reply.data).decode())]
    for block in blocks:
        resource = block.get("resource")
        if isinstance(resource, dict) and isinstance(resource.get("text"), str):
            parts.append(resource["text"])
        elif block.get("type") == "resource_link":
            parts.append(dumps(block).decode())
        elif block.get("type") != "text":
            parts.append(f"[{block.get('type')} not shown]")
    return "\n".join(filter(None, parts)) or "(no content)"
