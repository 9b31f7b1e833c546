"""Late commits. A pending one is in the record, so any process of the run can carry it out."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from lostreply.proxy.backends.client import BackendError
from lostreply.proxy.core.state import execute_event
from lostreply.record.calls import Call, Reply
from lostreply.record.clock import now
from lostreply.record.errors import InputError

if TYPE_CHECKING:
    from lostreply.runs.run import Run

_POLL = 0.005
_COURTESY = 0.5
"""How long a timed commit lets another write finish, so that each change has one cause."""


class LateCommits:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._one_at_a_time = asyncio.Lock()
        self._timers: list[asyncio.TimerHandle] = []
        self.uses_timers = True
        """A replay goes by its record instead."""

    def defer(self, call: Call, after_calls: int | None, delay: float | None) -> None:
        self._run.ledger.note(
            "defer",
            call=call.number,
            tool=call.tool,
            arguments=call.arguments,
            after_calls=after_calls,
            due=None if delay is None else now() + int(delay * 1e6),
        )
        if delay is not None and self.uses_timers:
            loop = asyncio.get_running_loop()
            self._timers.append(loop.call_later(delay, self._time_is_up, call.number))

    def _time_is_up(self, call: int) -> None:
        self._run.admission.spawn(self._commit_between_writes(call))

    async def _commit_between_writes(self, call: int) -> None:
        ledger = self._run.ledger
        for _ in range(int(_COURTESY / _POLL)):
            with ledger:
                if not (ledger.running_writes or ledger.uncaptured_writes):
                    break
            await asyncio.sleep(_POLL)
        await self.commit(only=call)

    def stop_timers(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

    async def commit(self, *, after: int = 0, only: int = 0, everything: bool = False) -> None:
        """Carry out those whose time has come, or that waited for the call `after`."""
        ledger = self._run.ledger
        if not ledger.deferred and not self._one_at_a_time.locked():
            return
        async with self._one_at_a_time:
            for number, pending in list(ledger.deferred.items()):
                calls, due = pending["after_calls"], pending["due"]
                if (
                    everything
                    or number == only
                    or (calls is not None and after >= number + calls)
                    or (due is not None and now() >= due)
                ):
                    await self._execute(number)

    async def _execute(self, number: int) -> None:
        ledger = self._run.ledger
        with ledger:
            if number not in ledger.deferred or ledger.ended:
                return  # Another process has taken it.
            entry = ledger.open[number]
            call, execution = entry.call, entry.executions + 1
            ledger.note("dispatch", call=number, execution=execution, late=True)
        engine = self._run.engines[call.backend]
        try:
            await engine.start()
            context = self._run.trace_context(entry, execution)
            reply, failure = await engine.voice.call(call.tool, call.arguments, meta=context), None
        except (BackendError, InputError) as error:
            reply, failure = Reply(), str(error)
            self._run.problem("backend_failed", "environment", failure, [number])
        if reply.interim:
            text = (
                f"late_commit could not see call {number} through: {call.tool} asks for input or "
                "starts a task. Aim it at a tool that answers at once."
            )
            self._run.problem("fault_failed", "environment", text, [number])
        ledger.write(execute_event(number, execution, engine.apply_error_when(reply), failure))
        await self._run.keeper.capture((number, execution))
