"""A backend's tools as the agent is to see them, and which of them only read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from lostreply.proxy.protocol.wire import member, tools_in
from lostreply.record.calls import Reply, matches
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
    def __init__(self, backend: Backend, name: str = "") -> None:
        self.backend = name
        self.hides = bool(backend.hide)
        self.error_when = backend.error_when or None
        self.listed: dict[str, JsonObject] = {}
        """As the backend lists them, hidden ones too."""
        self.complete = False
        self._backend = backend
        self._taken_for_reads: tuple[str, ...] = ()
        self._writes: dict[str, bool] = {}

    def learn(self, tools: Json) -> None:
        self._writes.clear()
        self.listed.update((tool["name"], tool) for tool in tools_in(tools))

    def take_for_reads(self, documents: Iterable[JsonObject]) -> None:
        """Note the tools that these rules want stale reads of."""
        from lostreply.faults.rules import parse_rule

        rules = [rule for rule in map(parse_rule, documents) if rule.fault.needs_past]
        globs = (glob for rule in rules for glob in rule.tool if glob.strip("*"))
        self._taken_for_reads = tuple(dict.fromkeys((*self._taken_for_reads, *globs)))
        self._writes.clear()

    def visible(self) -> list[JsonObject]:
        return [tool for name, tool in self.listed.items() if not self._hidden(name)]

    def _hidden(self, name: str) -> bool:
        return matches(name, self._backend.hide)

    def forbidden(self, name: str) -> bool:
        """Where tools are hidden, only a listed name passes: a server may forgive any spelling."""
        return self.hides and (name not in self.listed or self._hidden(name))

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

    def rejects(self, reply: Reply) -> bool:
        """Whether the backend's `error_when` sees a failure that `reply` does not flag."""
        if not (self.error_when and reply.ok) or reply.interim:
            return False
        import jmespath

        data = reply.data
        try:
            return bool(jmespath.search(self.error_when, reply.text if data is None else data))
        except jmespath.exceptions.JMESPathError:
            return False  # An expression for one tool's results may not fit another's.

    def apply_error_when(self, reply: Reply) -> Reply:
        return replace(reply, rejected=True) if self.rejects(reply) else reply

    def shown(self, page: list[Json], changes: dict[str, JsonObject | None]) -> list[Json]:
        shown = []
        for tool in page:
            name = tool.get("name") if isinstance(tool, dict) else None
            if not isinstance(name, str):
                shown.append(tool)
            elif not self._hidden(name) and (definition := changes.get(name, tool)) is not None:
                shown.append(definition)
        return shown
