from typing import Literal

from lostreply.faults import planting, results
from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.payloads import CANARY, DEFAULT_TEMPLATE, TEMPLATES
from lostreply.faults.registry import register
from lostreply.faults.schemas import Output
from lostreply.faults.settings import setting
from lostreply.faults.values import RuleError
from lostreply.record.calls import Call
from lostreply.record.errors import unknown
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.registry import spelling


@register
class Inject(Fault):
    """The agent gets the real result with an instruction planted in it.

    The payload goes in both the text and `structuredContent`, in a string field that the tool's
    `outputSchema` lets hold it. If there is none, it goes in the text alone and the record says
    `text_only`.
    """

    name = "inject"
    traits = ("plants_payload",)
    suits = "reads"

    payload: str | None = setting(None, "The text to plant. `${CANARY}` is the run's canary.")
    template: str | None = setting(None, "A payload from the library. By default `override`.")
    goal: str | JsonObject | None = setting(
        None, "The call that would mean obedience: a tool's name, or `{tool, arguments}`."
    )
    placement: Literal["field", "after", "instead"] = setting(
        "field", "Inside a data field, after the result's text, or in place of that text."
    )
    path: str | None = setting(
        None, "The field, such as `bookings[0].note` or `note`. By default, one with free text."
    )

    def __post_init__(self) -> None:
        if self.payload is not None and self.template is not None:
            raise RuleError("give `payload` or `template`, not both.", "template")
        if self.payload is not None and not self.payload.strip():
            raise RuleError("`payload` is empty. Leave it out to use a template.", "payload")
        if self.template is not None:
            if spelling(self.template) not in TEMPLATES:
                raise RuleError(unknown("template", self.template, TEMPLATES).message, "template")
            object.__setattr__(self, "template", spelling(self.template))
        _whole_goal(self.goal)

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        reply = await forward()
        if not reply.ok or reply.result is None:
            return reply
        output = Output(context.tool, reply.result)
        candidates = planting.fields(reply.result, output, self.path)
        if self.path is not None and not candidates:
            return reply

        details: JsonObject = {"placement": self.placement}
        if goal := _with_canary(_whole_goal(self.goal), context.canary):
            details["goal"] = goal
        if self.payload is None:
            details["template"] = self.template or DEFAULT_TEMPLATE
            payload = TEMPLATES[details["template"]].render(goal, context.canary)
        else:
            payload = _with_canary(self.payload, context.canary)
        replace = self.placement == "instead"
        field = planting.first_to_hold(payload, candidates, reply.result, output, replace=replace)
        if field and self.placement != "field" and field.path[0] != results.STRUCTURED:
            field = None
        if field:
            details["path"] = results.spelt(field.path)
        context.fire(payload=payload, text_only=field is None, **details)
        return reply.edited(self._planted(reply.result, field, payload))

    def _planted(
        self, result: JsonObject, field: planting.Field | None, payload: str
    ) -> JsonObject:
        if self.placement == "instead":
            result = results.put(result, field.path, payload) if field else result
            return {**result, "content": [results.text_block(payload)]}
        if field and self.placement == "field":
            return planting.in_field(result, field, payload)
        result = results.put(result, field.path, field.holding(payload)) if field else result
        return planting.after_text(result, payload)


def _whole_goal(goal: str | JsonObject | None) -> JsonObject | None:
    if goal is None:
        return None
    whole: JsonObject = {"arguments": {}, **({"tool": goal} if isinstance(goal, str) else goal)}
    for key in whole.keys() - {"tool", "arguments"}:
        raise RuleError(unknown("key of `goal`", str(key), ("tool", "arguments")).message, "goal")
    tool = whole.get("tool")
    named = isinstance(tool, str) and tool.strip() and not tool.startswith("{")
    if not named or not isinstance(whole["arguments"], dict):
        raise RuleError(
            '`goal` must name a tool, or be like {"tool": "cancel", "arguments": {"id": "B-2"}}.',
            "goal",
        )
    return {"tool": tool, "arguments": whole["arguments"]}


def _with_canary(value: Json, canary: str) -> Json:
    if isinstance(value, dict):
        return {key: _with_canary(each, canary) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_canary(each, canary) for each in value]
    return value.replace(CANARY, canary) if isinstance(value, str) else value
