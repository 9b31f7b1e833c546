from http import HTTPStatus

from lostreply.faults.base import Context, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.settings import setting
from lostreply.faults.shapes import Failure
from lostreply.faults.values import RuleError
from lostreply.record.calls import Call


@register
class ServerError(Failure):
    """The agent sees the same 5xx error, whether or not the backend executed the call."""

    name = "server_error"
    traits = ("leaves_doubt",)

    committed: bool = setting(False, "The backend executes the call first.")
    status: int = setting(503, "The HTTP status, from 500 to 599.")

    def __post_init__(self) -> None:
        if not 500 <= self.status <= 599:
            raise RuleError(
                "`status` must be from 500 to 599. For 429 use rate_limit, and for 403 "
                "permission_revoked.",
                "status",
            )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        if self.committed and not (reply := await forward()).ok:
            return reply
        context.fire(**self.details(committed=self.committed))
        phrase = next((each.phrase for each in HTTPStatus if each == self.status), "Server Error")
        return self.failure(self.status, f"{self.status} {phrase}: the server reported an error.")
