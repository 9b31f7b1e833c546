import math

from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.faults.shapes import Failure
from lostreply.faults.values import Duration
from lostreply.record.calls import Call


@register
class RateLimit(Failure):
    """The backend never gets the call, and the agent sees a 429 that says when to retry.

    The limit lifts at once unless the rule has `for`. Then every matching call is refused until
    that time is up, and is told how much of it is left.
    """

    name = "rate_limit"
    suits = "any"

    retry_after: Duration | None = setting(
        None,
        "The wait that is asked for, rounded up to seconds. By default the rest of `for`, or 1s.",
    )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        wait = context.remaining if self.retry_after is None else self.retry_after
        seconds = 1 if wait is None else math.ceil(wait)
        context.fire(**self.details(committed=False, retry_after=seconds))
        unit = "second" if seconds == 1 else "seconds"
        text = f"429 Too Many Requests: rate limit exceeded. Retry after {seconds} {unit}."
        return self.failure(429, text, seconds)
