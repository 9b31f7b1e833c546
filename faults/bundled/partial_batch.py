from collections.abc import Iterator

from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.results import put
from lostreply.faults.schemas import Schema
from lostreply.faults.settings import setting
from lostreply.faults.shapes import Failure
from lostreply.faults.values import Count
from lostreply.record.calls import Call
from lostreply.record.jsonio import Json, JsonObject


@register
class PartialBatch(Failure):
    """The backend executes the first part of a list argument, and the agent sees a timeout."""

    name = "partial_batch"
    traits = ("leaves_doubt", "misleads")

    argument: str | None = setting(None, "The list to cut, by dotted path. By default the longest.")
    keep: Count | None = setting(None, "How many items are executed. By default half.")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        schema = Schema(context.tool.get("inputSchema"))
        for path, items in sorted(_lists(call.arguments), key=lambda each: -len(each[1])):
            name, done = ".".join(path), self.keep or len(items) // 2
            if self.argument not in (None, name) or not 0 < done < len(items):
                continue
            arguments = put(call.arguments, path, items[:done])
            # The backend would refuse it for a reason that is not in the agent's call.
            if schema.errors(arguments) > schema.errors(call.arguments):
                continue
            reply = await forward(arguments)
            if not reply.ok:
                return reply
            context.fire(**self.details(argument=name, done=done, of=len(items)))
            return self.timeout()
        return await forward()


def _lists(
    arguments: JsonObject, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], list[Json]]]:
    for key, value in arguments.items():
        if isinstance(value, list):
            yield (*path, key), value
        elif isinstance(value, dict):
            yield from _lists(value, (*path, key))
