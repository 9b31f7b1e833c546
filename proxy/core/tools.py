"""A backend's tools as the agent is to see them, and what is declared of a call to each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from lostreply.proxy.protocol.wire import tools_in
from lostreply.record.calls import Reply, matches
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.model import Backend
from lostreply.scenario.tool_facts import ToolFacts, facts_of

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
        self.probed = bool(backend.world or backend.state)
        self.error_when = backend.error_when or None
        self.listed: dict[str, JsonObject] = {}
        """As the backend lists them, hidden ones too."""
        self.complete = False
        self.editors: Sequence[Callable[[JsonObject, Tools], JsonObject]] = ()
        """What interceptors change in a definition before the agent sees it."""
        self._backend = backend
        self._facts: dict[str, ToolFacts] = {}

    def learn(self, tools: Json) -> None:
        self._facts.clear()
        self.listed.update((tool["name"], tool) for tool in tools_in(tools))

    def visible(self) -> list[JsonObject]:
        return [self._edited(tool) for name, tool in self.listed.items() if not self._hidden(name)]

    def _edited(self, tool: JsonObject) -> JsonObject:
        for edit in self.editors:
            tool = edit(tool, self)
        return tool

    def _hidden(self, name: str) -> bool:
        return matches(name, self._backend.hide)

    def forbidden(self, name: str) -> bool:
        """Where tools are hidden, only a listed name passes: a server may forgive any spelling."""
        return self.hides and (name not in self.listed or self._hidden(name))

    def facts(self, name: str) -> ToolFacts:
        if (facts := self._facts.get(name)) is None:
            facts = facts_of(name, self.listed.get(name), self._backend)
            if len(self._facts) < _REMEMBERED:
                self._facts[name] = facts
        return facts

    def may_write(self, name: str, arguments: JsonObject) -> bool:
        """Whether the call is no declared read. This is on every call's path."""
        facts = self._facts.get(name) or self.facts(name)
        return facts.reads is None or not facts.call_reads(arguments)

    def declared_write(self, name: str, arguments: JsonObject) -> bool:
        offered = (self.facts(each) for each in self.listed if not self._hidden(each))
        return self.facts(name).call_writes(arguments, offered)

    def always_writes(self, name: str) -> bool:
        """Whether the scenario says that each call writes, even if the probe does not show it."""
        facts = self.facts(name)
        return facts.reads is False and facts.sources["reads"] == "scenario" and not facts.visible

    def is_primed(self, name: str, arguments: JsonObject) -> bool:
        return any((step.tool, step.arguments) == (name, arguments) for step in self._backend.prime)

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
                shown.append(self._edited(definition))
        return shown
