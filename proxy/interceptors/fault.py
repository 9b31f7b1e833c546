"""Applies the fault of the rule that has taken a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.interceptors.base import Forward, Unfinished
from lostreply.proxy.protocol import wire
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import Reply, is_modern
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome
    from lostreply.faults.schedule import Turn

Defer = Callable[[ToolCall, int | None, float | None], None]


class FaultInterceptor:
    def __init__(
        self, recorder: Recorder, backends: Mapping[str, RunningBackend], canary: str, defer: Defer
    ) -> None:
        self._recorder, self._backends = recorder, backends
        self._canary, self._defer = canary, defer

    def is_due(self, call: ToolCall) -> bool:
        return call.turn is not None

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        recorder, turn = self._recorder, call.turn
        if turn is None or recorder.journal.failure:  # Then its reservation was not recorded.
            return await forward()
        backend = self._backends[call.backend]
        context = _Context(call, turn, forward, recorder, backend, self._canary, self._defer)
        try:
            return await context.apply()
        except Unfinished as unfinished:
            if context.replies and unfinished.reply and unfinished.reply.interim:
                return context.replies[0]  # A copy's task is none of the agent's business.
            raise
        finally:
            if not call.faulted:
                recorder.append(events.release(now(), call.number, turn.rule))


class _Context:
    """What a fault is lent for one call: see `faults.base.Context`."""

    def __init__(
        self,
        call: ToolCall,
        turn: Turn,
        forward: Forward,
        recorder: Recorder,
        backend: RunningBackend,
        canary: str,
        defer: Defer,
    ) -> None:
        self.canary, self.random = canary, turn.random
        self.replies: list[Reply] = []
        self._call, self._turn, self._rest, self._defer = call, turn, forward, defer
        self._recorder, self._state, self._backend = recorder, recorder.state, backend
        self._details: JsonObject = {}

    async def apply(self) -> Outcome:
        from lostreply.faults.base import Outcome

        call, fault = self._call, self._turn.fault
        try:
            outcome = await fault.apply(call.as_call(), self._forward, self)
            if not isinstance(outcome, Outcome):
                raise TypeError(f"it returned {type(outcome).__name__}, not an outcome")
            if not call.faulted and not any(outcome is reply for reply in self.replies):
                self.fire()  # Whatever the fault thinks, the agent sees something else.
            return outcome
        except Unfinished:
            raise
        except Exception as error:
            text = f"The fault {fault.name} crashed: {error!r}"
            text = error.message if isinstance(error, InputError) else text
            self._recorder.problem("fault_failed", text, [call.number])
        return self.replies[0] if self.replies else await self._forward()

    async def _forward(self, arguments: JsonObject | None = None) -> Reply:
        reply = await self._rest(arguments)
        assert isinstance(reply, Reply), "an interceptor behind the faults must give a reply"
        self.replies.append(reply)
        return reply

    @property
    def tool(self) -> JsonObject:
        return self.listed_tool(self._call.tool) or {}

    def listed_tool(self, name: str) -> JsonObject | None:
        tools, changes = self._backend.tools, self._state.tool_changes(now())
        listed = changes.get((self._backend.name, name), tools.listed.get(name))
        return None if tools.forbidden(name) else listed

    @property
    def remaining(self) -> float | None:
        schedule = self._state.schedule
        return schedule.remaining(self._turn.rule, now()) if schedule else None

    def fire(self, **details: Json) -> None:
        from lostreply.faults.base import recorded_traits

        call, fault = self._call, self._turn.fault
        call.faulted = True
        self._recorder.append(
            events.fault(
                now(),
                call.number,
                rule=self._turn.rule,
                fault=fault.name,
                traits=recorded_traits(fault),
                details=self._details | details,
            )
        )

    async def earlier_answer(self, *, frozen: bool = False) -> Reply | None:
        past, call, backend = self._state.past, self._call.as_call(), self._backend
        snapshots = backend.snapshots
        version = (snapshots.version if snapshots else past.version[call.backend]) - 1
        if frozen:
            version = past.frozen_at.get(self._turn.rule, version)
        if version < 0:
            return None
        reply = await snapshots.call_at(version, call) if snapshots else past.answer(call, version)
        if reply is None or reply.result is None:
            return None
        self._details["version"] = version
        modern = is_modern(call.protocol)
        result = wire.for_protocol(reply.result, backend.client.usual_meta, modern=modern)
        return backend.tools.apply_error_when(Reply(result))

    def earlier_success(self) -> tuple[JsonObject, Reply] | None:
        return self._state.past.success(self._call.as_call())

    def defer(self, *, after_calls: int | None, delay: float | None) -> None:
        self._defer(self._call, after_calls, delay)

    def change_tool(self, name: str, definition: JsonObject | None) -> None:
        self._recorder.append(events.tool_change(now(), self._backend.name, name, definition))
        self._backend.announce_tool_change()
