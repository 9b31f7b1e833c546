import asyncio

from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.faults.values import RuleError
from lostreply.record.calls import Call, Reply

_MOST_COPIES = 100


@register
class DuplicateDelivery(Fault):
    """The backend executes the call more than once, and the agent sees one normal reply."""

    name = "duplicate_delivery"

    copies: int = setting(2, "How many times the backend gets the call.")
    concurrent: bool = setting(False, "Send the copies at once, not in turn.")

    def __post_init__(self) -> None:
        if not 2 <= self.copies <= _MOST_COPIES:
            raise RuleError(
                f"`copies` counts the call itself, so it must be from 2 to {_MOST_COPIES}.",
                "copies",
            )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        if self.concurrent:
            return await self._at_once(forward, context)
        reply = await forward()
        if reply.ok:
            context.fire(copies=self.copies)
            for _ in range(self.copies - 1):
                await forward()
        return reply

    async def _at_once(self, forward: Forward, context: Context) -> Reply:
        # Wait for every copy, so that none is still running when an error passes upwards.
        sends = (forward() for _ in range(self.copies))
        results = await asyncio.gather(*sends, return_exceptions=True)
        for result in results:
            if isinstance(result, Reply) and result.ok:
                context.fire(copies=self.copies)
                return result
        if isinstance(results[0], BaseException):
            raise results[0]
        return results[0]
