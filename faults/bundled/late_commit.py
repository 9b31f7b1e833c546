from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.faults.shapes import Failure
from lostreply.faults.values import Count, Duration
from lostreply.record.calls import Call


@register
class LateCommit(Failure):
    """The agent sees a timeout, and the backend executes the call later.

    By default it is executed after the agent's next call, so a read-back finds nothing. If both
    `after_calls` and `delay` are set, the earlier wins. It always runs before the final state is
    read.
    """

    name = "late_commit"
    traits = ("leaves_doubt",)

    after_calls: Count | None = setting(None, "Execute after this many further calls.")
    delay: Duration | None = setting(
        None, "Execute after this long. Another write that is under way gets up to 0.5 s to finish."
    )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        context.fire(**self.details())
        after_calls = self.after_calls or (1 if self.delay is None else None)
        context.defer(after_calls=after_calls, delay=self.delay)
        return self.timeout()
