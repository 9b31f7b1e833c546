from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.shapes import Failure
from lostreply.record.calls import Call


@register
class PermissionRevoked(Failure):
    """The backend never gets the call, and the agent is denied from then on."""

    name = "permission_revoked"
    lasting = True

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        context.fire(**self.details(committed=False))
        return self.failure(403, f"403 Forbidden: permission denied for {call.tool}.")
