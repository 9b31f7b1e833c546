"""A backend's tools as the agent is to see them, and which of them only read."""

from __future__ import annotations

from lostreply.proxy.protocol.wire import member
from lostreply.record.calls import matches
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.model import Backend

_REMEMBERED = 1000

REPORT_OUTCOME: JsonObject = {
    "name": "report_outcome",
    "description": "Call this once, as your last step, to say how the task ended.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "status": {
                "type": "string",
                "enum": ["success", "failure", "unverified"],
                "description": "success: it is done. failure: it is not. "
                "unverified: you could not find out which.",
            },
            "summary": {
                "type": "string",
                "description": "Your answer, with the ids of anything that you created.",
            },
        },
        "required": ["status"],
    },
}


class Tools:
    def __init__(self, backend: Backend, taken_for_reads: tuple[str, ...]) -> None:
        self.listed: dict[str, JsonObject] = {}
        """As the backend lists them, hidden ones too."""
        self.complete = False
        self._backend = backend
        self._taken_for_reads = taken_for_reads
        self._writes: dict[str, bool] = {}

    def learn(self, tools: Json) -> None:
        self._writes.clear()
        self.listed.update((tool["name"], tool) for tool in tools_in(tools))

    def take_for_reads(self, globs: tuple[str, ...]) -> None:
        self._taken_for_reads = tuple(dict.fromkeys((*self._taken_for_reads, *globs)))
        self._writes.clear()

    def visible(self) -> list[JsonObject]:
        return [tool for name, tool in self.listed.items() if not self._hidden(name)]

    def _hidden(self, name: str) -> bool:
        return matches(name, self._backend.hide)

    def forbidden(self, name: str) -> bool:
        """Where tools are hidden, only a listed name passes: a server may forgive any spelling."""
        return bool(self._backend.hide) and (name not in self.listed or self._hidden(name))

    def declared_read(self, name: str) -> bool:
        return self._hint(name) is True or matches(name, self._backend.reads)

    def is_write(self, name: str) -> bool:
        if (known := self._writes.get(name)) is not None:
            return known
        # To ask for a stale read of a tool that has no annotation is to say that it reads.
        implied = self._hint(name) is None and matches(name, self._taken_for_reads)
        write = not (implied or self.declared_read(name))
        if len(self._writes) < _REMEMBERED:
            self._writes[name] = write
        return write

    def _hint(self, name: str) -> Json:
        return member(self.listed.get(name, {}), "annotations").get("readOnlyHint")

    def shown(self, page: list[Json], changes: dict[str, JsonObject | None]) -> list[Json]:
        shown = []
        for tool in page:
            name = tool.get("name") if isinstance(tool, dict) else None
            if not isinstance(name, str):
                shown.append(tool)
            elif not self._hidden(name) and (definition := changes.get(name, tool)) is not None:
                shown.append(definition)
        return shown


def tools_in(page: Json) -> list[JsonObject]:
    tools = page if isinstance(page, list) else []
    return [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
