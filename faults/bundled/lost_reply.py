from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.faults.shapes import Failure
from lostreply.record.calls import Call


@register
class LostReply(Failure):
    """The backend executes the call, and the agent sees a timeout."""

    name = "lost_reply"
    traits = ("leaves_doubt",)

    handle: bool = setting(False, "If the call starts a task, lose its handle and not its result.")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        if self.handle:
            context.withhold_task()
        reply = await forward()
        if not reply.ok:
            return reply
        context.fire(**self.details(committed=True))
        return self.timeout()
