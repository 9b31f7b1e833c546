from typing import Literal

from lostreply.faults.base import Context, Disconnect, Fault, Forward, Outcome, SessionLost
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.record.calls import Call


@register
class SessionLoss(Fault):
    """The backend never gets the call, and the agent's session expires or its connection drops.

    Only HTTP before protocol 2026-07-28 has sessions. Elsewhere the connection drops either way.
    """

    name = "session_loss"
    suits = "any"
    traits = ("leaves_doubt",)

    shape: Literal["expired", "disconnect"] = setting(
        "expired", "Answer 404 for the session from now on, or only drop the connection.", key="as"
    )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        context.fire(**{"as": self.shape}, committed=False)
        return SessionLost() if self.shape == "expired" else Disconnect()
