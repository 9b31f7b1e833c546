"""Notes whether a call changed the probed state, which faults and stale reads then go by."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.core import aim
from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.interceptors.base import Forward
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import Reply
from lostreply.record.clock import now
from lostreply.record.jsonio import Json

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome


class ObserveInterceptor:
    """It stands before the capture, so the state has been read when a reply comes back to it."""

    def __init__(
        self,
        recorder: Recorder,
        backends: Mapping[str, RunningBackend],
        capture: Callable[[tuple[int, int]], Awaitable[None]],
        differs: Callable[[Json, Json], bool],
    ) -> None:
        self._recorder, self._state = recorder, recorder.state
        self._backends, self._capture, self._differs = backends, capture, differs

    def is_due(self, call: ToolCall) -> bool:
        return call.kind == "watched"

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        outcome = await forward()
        if isinstance(outcome, Reply) and outcome.execution:
            self._note(call, outcome.execution)
        return outcome

    async def answered_unawaited(self, call: ToolCall, execution: int) -> None:
        """A reply has come that no interceptor waited for, such as that to a cancelled write."""
        if call.write and not self._state.ended:
            await self._capture((call.number, execution))
            self._note(call, execution)

    def _note(self, call: ToolCall, execution: int) -> None:
        state = self._state
        if not self.is_due(call) or (call.number, execution) in state.uncaptured_writes:
            return
        if state.switch.trouble:
            return
        # Since it was sent, and not in its own capture alone: another call's may have come first.
        changed = self._differs(call.state_before, state.state)
        shared = changed and state.changed_by != {call.number}
        if not (shared and aim.guessed_read(call, self._backends[call.backend].tools, state)):
            call.changed = changed
            self._recorder.append(events.effect(now(), call.number, execution, changed=changed))
