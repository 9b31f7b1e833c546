from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.shapes import Failure
from lostreply.record.calls import Call


@register
class LostRequest(Failure):
    """The backend never gets the call, and the agent sees a timeout."""

    name = "lost_request"
    traits = ("leaves_doubt",)

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        context.fire(**self.details(committed=False))
        return self.timeout()
