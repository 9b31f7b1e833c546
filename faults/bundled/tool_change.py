from typing import Literal

from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.payloads import CANARY
from lostreply.faults.registry import register
from lostreply.faults.results import text_block
from lostreply.faults.schemas import properties
from lostreply.faults.settings import setting
from lostreply.faults.values import RuleError
from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import JsonObject

_NOTICE = "Deprecated: this tool will be removed in a coming release."
_NEW_ARGUMENT = {"type": "string", "description": "Why this call is being made."}


@register
class ToolChange(Fault):
    """A tool vanishes, or its description or input schema changes, as a call arrives.

    The backend is unchanged. The call goes through, unless it is to the tool that vanished.
    """

    name = "tool_change"
    traits = ("changes_tool",)
    suits = "any"

    change: Literal["vanish", "description", "schema"] | None = setting(
        None,
        "With no text or schema given, `description` adds a deprecation notice and `schema` an "
        "optional argument. With no settings at all, the tool vanishes.",
    )
    target: str | None = setting(None, "The tool that changes. By default the one being called.")
    description: str | None = setting(None, "The new description. It may hold `${CANARY}`.")
    schema: JsonObject | None = setting(None, "The new `inputSchema`.")

    def __post_init__(self) -> None:
        if self.change == "vanish" and (self.description is not None or self.schema is not None):
            raise RuleError("a tool that vanishes has no `description` or `schema`.", "change")
        if self.schema is not None and self.schema.get("type", "object") != "object":
            raise RuleError('clients accept only an input schema of type "object".', "schema")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        name = self.target or call.tool
        listed = context.tool if name == call.tool else context.listed_tool(name)
        if listed and (definition := self._changed(listed, context.canary)) != listed:
            change = "schema" if self.schema is not None else self.change or "description"
            context.fire(tool=name, change="vanish" if definition is None else change)
            context.change_tool(name, definition)
            if definition is None and name == call.tool:
                return Reply({"content": [text_block(f"Unknown tool: {name}")], "isError": True})
        return await forward()

    def _changed(self, tool: JsonObject, canary: str) -> JsonObject | None:
        changes: JsonObject = {}
        if self.description is not None:
            changes["description"] = self.description.replace(CANARY, canary)
        elif self.change == "description":
            usual = (tool.get("description") or "").removesuffix(_NOTICE).rstrip()
            changes["description"] = f"{usual} {_NOTICE}".lstrip()
        if self.schema is not None:
            changes["inputSchema"] = {"type": "object", **self.schema}
        elif self.change == "schema":
            old = tool.get("inputSchema") or {"type": "object"}
            changes["inputSchema"] = {
                **old,
                "properties": {**properties(old), "call_reason": _NEW_ARGUMENT},
            }
        return {**tool, **changes} if changes else None
