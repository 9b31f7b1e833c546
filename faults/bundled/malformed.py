from typing import Literal

from lostreply.faults import results
from lostreply.faults.base import BrokenFrame, Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.results import STRUCTURED
from lostreply.faults.schemas import Output
from lostreply.faults.settings import setting
from lostreply.record.calls import Call
from lostreply.record.jsonio import Json, JsonObject


@register
class Malformed(Fault):
    """The backend executes the call, and the agent gets a reply that is cut short.

    When the text is cut, `structuredContent` is dropped too. Clients would refuse that from a tool
    with an `outputSchema`, so there it is kept with its strings emptied, if the schema allows.
    """

    name = "malformed"
    traits = ("garbles", "misleads")

    part: Literal["text", "frame"] = setting(
        "text", "Cut the result's text, or the JSON-RPC frame so that it cannot be parsed."
    )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        reply = await forward()
        if not reply.ok or reply.result is None:
            return reply
        if self.part == "frame":
            context.fire(part=self.part)
            return BrokenFrame(reply)
        for path, text in results.texts(reply.result):
            if len(text) > 1:
                cut = text[: len(text.rstrip()) // 2]
                edited = results.put(reply.result, path, cut)
                edited["content"] = edited["content"][: int(str(path[1])) + 1]
                edited.pop(STRUCTURED, None)
                context.fire(part=self.part)
                return reply.edited({**edited, **_remains(reply.result, context.tool, text, cut)})
        return reply


def _remains(result: JsonObject, tool: JsonObject, text: str, cut: str) -> JsonObject:
    output = Output(tool, result)
    if not output.root or result.get(STRUCTURED) is None:
        return {}

    def emptied(value: Json, path: results.Path) -> Json:
        if isinstance(value, dict):
            return {key: emptied(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [emptied(each, (*path, index)) for index, each in enumerate(value)]
        if not isinstance(value, str) or output.constrains(path):
            return value
        if any(part.get("minLength") or "pattern" in part for part in output.at(path[1:])):
            return value
        return cut if value == text else ""

    remains = {STRUCTURED: emptied(result[STRUCTURED], (STRUCTURED,))}
    return remains if remains[STRUCTURED] != result[STRUCTURED] and output.accepts(remains) else {}
