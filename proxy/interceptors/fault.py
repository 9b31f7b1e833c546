"""Applies the fault of the rule that has taken a call."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lostreply.proxy.active_faults import ActiveFaults
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.core import aim
from lostreply.proxy.core.admission import rules_in_turn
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


_SILENCE_LASTS = 60.0
"""A client need not say that it has given up on a reply, so after this long it is taken to have."""


@dataclass(frozen=True)
class FaultLimits:
    active: ActiveFaults
    most_active: int | None
    enforce_stops: Callable[[], None]
    """Switches the faults off if a stop condition has just been met."""


class _Spared(Exception):
    """Stops a fault that is about to act on a call which it does not suit."""


class FaultInterceptor:
    def __init__(
        self,
        recorder: Recorder,
        backends: Mapping[str, RunningBackend],
        canary: str,
        defer: Defer,
        limits: FaultLimits,
    ) -> None:
        self._recorder, self._backends = recorder, backends
        self._canary, self._defer, self._limits = canary, defer, limits

    def is_due(self, call: ToolCall) -> bool:
        return call.turn is not None

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        recorder, turn = self._recorder, call.turn
        if turn is None or recorder.state.switch.trouble:
            return await forward()
        backend, waiting = self._backends[call.backend], None
        reply: Reply | None = None
        while turn:
            context = _Context(
                call, turn, forward, recorder, backend, self._canary, self._defer, self._limits
            )
            try:
                return await context.apply(reply)
            except _Spared:
                reply = context.replies[0] if context.replies else reply
            except Unfinished as unfinished:
                if context.replies and unfinished.reply and unfinished.reply.interim:
                    return context.replies[0]  # A copy's task is none of the agent's business.
                raise
            finally:
                context.ended_at = time.monotonic()
                if not call.faulted:
                    why, capped = context.spared, context.capped
                    recorder.append(
                        events.release(now(), call.number, turn.rule, why, capped=capped)
                    )
            call.withholds_task = False
            with recorder:
                waiting = self._rules_after(call, turn, waiting, executed=reply is not None)
                turn = self._reserve(call, waiting)
        return reply or await forward()

    def _rules_after(
        self, call: ToolCall, turn: Turn, waiting: list[int] | None, *, executed: bool
    ) -> list[int]:
        """The rules that may still take a call which one has spared."""
        if (schedule := self._recorder.state.schedule) is None:
            return []
        return [
            number
            for number in rules_in_turn(call, schedule)
            if number != turn.rule
            and (waiting is None or number in waiting)
            and not (executed and schedule.rules[number].fault.suits != "reads")
        ]

    def _reserve(self, call: ToolCall, rules: list[int]) -> Turn | None:
        schedule = self._recorder.state.schedule
        if schedule and (turn := schedule.turn(rules, now(), counted=True)):
            call.turn = turn
            self._recorder.append(events.reserve(now(), call.number, turn.rule))
            return turn
        return None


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
        limits: FaultLimits,
    ) -> None:
        self._limits = limits
        self.capped = False
        self.ended_at: float | None = None
        self.canary, self.random = canary, turn.random
        self.replies: list[Reply] = []
        self._call, self._turn, self._rest, self._defer = call, turn, forward, defer
        self._recorder, self._state, self._backend = recorder, recorder.state, backend
        self._details: JsonObject = {}
        self._executed: Reply | None = None
        self._sent = self._acting = self._stopped = self._begun = False
        self.spared: events.Ground | None = None

    async def apply(self, executed: Reply | None) -> Outcome:
        """`executed` is the reply that an earlier rule got, for the first `forward` to give."""
        from lostreply.faults.base import Outcome

        call, fault, self._executed = self._call, self._turn.fault, executed
        if call.kind != "watched":  # Executing it would show nothing more.
            self._act()
        try:
            outcome = await fault.apply(call.as_call(), self._forward, self)
            if not isinstance(outcome, Outcome):
                raise TypeError(f"it returned {type(outcome).__name__}, not an outcome")
            if not call.faulted and not any(outcome is reply for reply in self.replies):
                self.fire()  # Whatever the fault thinks, the agent sees something else.
            if not call.faulted:
                self._act()  # A fault that found nothing to do may leave the call to another.
            return outcome
        except (Unfinished, _Spared):
            raise
        except Exception as error:
            text = f"The fault {fault.name} crashed: {error!r}"
            text = error.message if isinstance(error, InputError) else text
            self._recorder.problem("fault_failed", text, [call.number])
        self._acting = True
        return self.replies[0] if self.replies else await self._forward()

    def _act(self) -> None:
        """Called before all that a fault does beyond executing the call once. The first decides."""
        if not (self._acting or self._stopped):
            call, rule, tools = self._call, self._turn.definition, self._backend.tools
            self.spared = aim.why_spared(call, rule, tools, self._state)
            self._stopped = self.spared is not None
            if rule.only_reads and call.write and self._state.aims_by_call:
                unseen = call.kind == "watched" and not self._sent
                reads = aim.guessed_read if unseen else aim.is_read
                self._stopped = not reads(call, tools, self._state)
            # A call that seemed to read shares its rule with one that came beside it.
            if (schedule := self._state.schedule) and schedule.has_fired_enough(self._turn.rule):
                self._stopped = True
            self._acting = not self._stopped
        if not self._acting:
            raise _Spared

    def _begin(self) -> None:
        """Called before all that cannot be taken back. Up to here, the limits still stop it."""
        self._act()
        if not self._begun:
            self._limits.enforce_stops()  # Outside the lock, which the sidecar's other runs share.
            with self._recorder:
                if self._state.switch.why_off(now()):
                    raise _Spared
            if not self._limits.active.admit(self._is_active, self._limits.most_active):
                self.capped = True
                raise _Spared
            self._begun = True

    def _is_active(self) -> bool:
        """Whether the agent still waits because of it, or its late commit has yet to land."""
        if self.ended_at is None:
            return True
        waits = self._call.is_silenced and time.monotonic() < self.ended_at + _SILENCE_LASTS
        return not self._state.ended and (waits or self._call.number in self._state.deferred)

    async def _forward(self, arguments: JsonObject | None = None) -> Reply:
        if self._sent or arguments is not None:
            self._begin()
        self._sent = True
        executed, self._executed = self._executed, None
        reply = executed if executed and arguments is None else await self._rest(arguments)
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

        self._begin()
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
        if not aim.is_read(self._call, backend.tools, self._state):
            return None
        snapshots = backend.snapshots
        if call.write:
            snapshots = backend.replica if self._is_safe_to_repeat() else None
            call = replace(call, write=False)
        version = (snapshots.version if snapshots else past.version[call.backend]) - 1
        if frozen:
            version = past.frozen_at.get(self._turn.rule, version)
        if version < 0:
            return None
        if snapshots:
            reply = await snapshots.call_at(version, call)
        else:
            reply = past.answer(call, version, self._own_callers)
        if reply is None or reply.result is None:
            return None
        self._details["version"] = version
        modern = is_modern(call.protocol)
        result = wire.for_protocol(reply.result, backend.client.usual_meta, modern=modern)
        return backend.tools.apply_error_when(Reply(result))

    @property
    def _own_callers(self) -> int | None:
        """The rule, if it must not hand on what a caller outside it was answered."""
        rule = self._turn.rule
        return rule if self._backend.keeps_apart(self._turn.definition) else None

    def _is_safe_to_repeat(self) -> bool:
        """A replica's proof sends it to the server again, and a queued write looks like a read."""
        sure = aim.guessed_read if self._call.kind == "watched" else aim.wanted_stale
        return sure(self._call, self._backend.tools, self._state)

    def withhold_task(self) -> None:
        self._call.withholds_task = True

    def earlier_success(self) -> tuple[JsonObject, Reply] | None:
        return self._state.past.success(self._call.as_call(), self._own_callers)

    def defer(self, *, after_calls: int | None, delay: float | None) -> None:
        self._begin()
        self._defer(self._call, after_calls, delay)

    def change_tool(self, name: str, definition: JsonObject | None) -> None:
        self._begin()
        self._recorder.append(events.tool_change(now(), self._backend.name, name, definition))
        self._backend.announce_tool_change()
