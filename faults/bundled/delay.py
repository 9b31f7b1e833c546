import asyncio

from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.faults.values import Duration
from lostreply.record.calls import Call


@register
class Delay(Fault):
    """The backend executes the call at once, and the agent gets the reply late."""

    name = "delay"
    traits = ("delays",)
    suits = "any"

    delay: Duration = setting(2.0, "How long the reply is held back.")
    jitter: Duration = setting(0.0, "Up to this much more, drawn from the seed.")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        seconds = round(self.delay + context.random.random() * self.jitter, 6)
        reply = await forward()
        if seconds:
            context.fire(delay=seconds)
            await asyncio.sleep(seconds)
        return reply
