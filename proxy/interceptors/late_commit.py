"""Late commits. A pending one is in the record, so any process of the run can carry it out."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.interceptors.base import Forward, Unfinished
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import Reply
from lostreply.record.clock import now

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome

_COURTESY = 0.5
"""How long a timed commit lets another write finish, so that each change has one cause."""


class LateCommitInterceptor:
    def __init__(
        self,
        recorder: Recorder,
        execute: Callable[[events.Request, ToolCall | None], Awaitable[None]],
        spawn: Callable[[Coroutine[Any, Any, None]], object],
        *,
        timed: bool = True,
    ) -> None:
        self._recorder, self._state = recorder, recorder.state
        self._execute, self._spawn = execute, spawn
        self._one_at_a_time = asyncio.Lock()
        self._timers: list[asyncio.TimerHandle] = []
        self._calls: dict[int, ToolCall] = {}
        self._timed = timed
        """A replay goes by its record, and not by the clock."""

    def is_due(self, call: ToolCall) -> bool:
        return bool(self._state.deferred)

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        if call.late:
            return await forward()
        await self.commit()
        try:
            outcome = await forward()
        except Unfinished as unfinished:
            await self._commit_after(call, unfinished.reply)
            raise
        await self._commit_after(call, outcome)
        return outcome

    async def _commit_after(self, call: ToolCall, outcome: Outcome | None) -> None:
        if not (self._state.ended or (isinstance(outcome, Reply) and outcome.interim)):
            await self.commit(after=call.number)

    def defer(self, call: ToolCall, after_calls: int | None, delay: float | None) -> None:
        at = now()
        due = None if delay is None else at + int(delay * 1e6)
        self._calls = {n: each for n, each in self._calls.items() if n in self._state.deferred}
        self._calls[call.number] = call
        self._recorder.keep_late(call.number, call.arguments)
        self._recorder.append(
            events.defer(
                at,
                call.number,
                tool=call.tool,
                arguments=call.arguments,
                after_calls=after_calls,
                due=due,
            )
        )
        if delay is not None and self._timed:
            loop = asyncio.get_running_loop()
            self._timers.append(loop.call_later(delay, self._time_is_up, call.number))

    def _time_is_up(self, call: int) -> None:
        self._spawn(self._commit_between_writes(call))

    async def _commit_between_writes(self, call: int) -> None:
        await self._recorder.until(lambda: self._state.captured, _COURTESY)
        await self.commit(only=call)

    def stop_timers(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

    async def commit(self, *, after: int = 0, only: int = 0, everything: bool = False) -> None:
        """Carry out those whose time has come, or that waited for the call `after`."""
        state = self._state
        if not state.deferred and not self._one_at_a_time.locked():
            return
        async with self._one_at_a_time:
            for number, pending in list(state.deferred.items()):
                calls = pending["after_calls"]
                due = pending["due"] if self._timed or number == after else None
                if number in state.deferred and (
                    everything
                    or number == only
                    or (calls is not None and after >= number + calls)
                    or (due is not None and now() >= due)
                ):
                    try:
                        await self._execute(state.open[number], self._calls.get(number))
                    finally:
                        if number not in state.deferred:
                            self._recorder.keep_late(number, None)
