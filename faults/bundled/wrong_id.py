from lostreply.faults import ids, results
from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.schemas import Output
from lostreply.faults.settings import setting
from lostreply.record.calls import Call
from lostreply.record.jsonio import JsonObject


@register
class WrongId(Fault):
    """The backend executes the call, and the agent sees a success that names another id."""

    name = "wrong_id"
    traits = ("misleads",)

    field: str | None = setting(None, "The field that holds the id. By default it is looked for.")
    id: str | None = setting(None, "The id to show. By default, one in the real one's style.")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        reply = await forward()
        if not reply.ok or reply.result is None:
            return reply
        found = self._real_id(reply.result, call)
        if found is None:
            return reply
        key, real = found
        output = Output(context.tool, reply.result)
        for shown in self._stated(real) or ids.others(real, context.random):
            edited = results.substitute(reply.result, [(key, real, shown)])
            if edited != reply.result and output.accepts(edited):
                context.fire(real=real, shown=shown)
                return reply.edited(edited)
        return reply

    def _real_id(self, result: JsonObject, call: Call) -> tuple[str, str | int] | None:
        if self.field is None:
            return ids.find_id(result, call.arguments)
        for path, value in results.nodes(result):
            named = self.field in (results.key_of(path), results.spelt(path))
            if named and type(value) in (str, int):
                return results.key_of(path), value
        return None

    def _stated(self, real: str | int) -> list[str | int]:
        if self.id is None:
            return []
        return [int(self.id) if isinstance(real, int) and self.id.isdecimal() else self.id]
