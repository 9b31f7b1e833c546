from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import canonical


@register
class StaleRead(Fault):
    """The backend has moved on, and the agent gets an answer from before the last write.

    It lasts for `times` reads, for a duration with `for`, or for ever with `times: always`. Only
    reads whose answer has changed use it up. On your own server, it needs an earlier answer to the
    same call: the agent's own, or one from `prime` or a `replica`.
    """

    name = "stale_read"
    traits = ("misleads",)
    suits = "reads"
    needs_past = True

    frozen: bool = setting(False, "Stay at the moment first served, whatever is written later.")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        fresh = await forward()
        earlier = await context.earlier_answer(frozen=self.frozen)
        if earlier is None or _substance(earlier) == _substance(fresh):
            return fresh
        context.fire()
        return Reply(earlier.result, earlier.error, earlier.rejected)


def _substance(reply: Reply) -> bytes:
    """The answer, less what differs between eras or from one call to the next."""
    result = {"isError": False, **(reply.result or {})}
    for key in ("_meta", "resultType"):
        result.pop(key, None)
    return canonical([result, reply.error])
