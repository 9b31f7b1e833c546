"""Fetches reads before a write, so that a stale rule has a true earlier answer to serve."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.client import BackendError
from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.interceptors.base import Forward
from lostreply.proxy.protocol.wire import member
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import matches
from lostreply.record.clock import now
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome
    from lostreply.faults.rules import Rule


class PrimeInterceptor:
    def __init__(self, recorder: Recorder, backends: Mapping[str, RunningBackend]) -> None:
        self._recorder, self._state, self._backends = recorder, recorder.state, backends
        self._primed: WeakKeyDictionary[ToolCall, asyncio.Task[None]] = WeakKeyDictionary()
        """Once for a call, however often it is executed."""

    def is_due(self, call: ToolCall) -> bool:
        schedule = self._state.schedule
        if (
            not (schedule and schedule.serves_past and call.write)
            or call.late
            or call.kind == "guessed_read"
        ):
            return False
        if not schedule.wants_past(now()) or self._backends[call.backend].snapshots:
            return False
        stale = self._stale_rules(self._backends[call.backend])
        return bool(stale) and self._state.past.wrote(call.as_call()) is not False

    def _stale_rules(self, backend: RunningBackend) -> list[Rule]:
        """A primed read is made as whoever called last, and so serves no rule for some callers."""
        rules = self._state.schedule.rules.values() if self._state.schedule else ()
        return [rule for rule in rules if rule.fault.needs_past and not backend.keeps_apart(rule)]

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        if self.is_due(call):
            if call not in self._primed:
                self._primed[call] = asyncio.create_task(self._prime(self._backends[call.backend]))
            await self._primed[call]
        return await forward()

    async def _prime(self, backend: RunningBackend) -> None:
        for tool, arguments in self._reads(backend):
            try:
                reply = await backend.client.call(tool, arguments)
            except BackendError:
                return  # The write that follows meets the same failure, and records it.
            if (result := reply.result) is not None and not reply.interim:
                self._recorder.append(
                    events.primed(
                        now(), backend.name, tool=tool, arguments=arguments, result=result
                    )
                )

    def _reads(self, backend: RunningBackend) -> list[tuple[str, JsonObject]]:
        reads = [(step.tool, step.arguments) for step in backend.launch.backend.prime]
        stale = self._stale_rules(backend)
        for tool in backend.tools.visible():
            name = tool["name"]
            if (
                not backend.tools.may_write(name, {})
                and not member(tool, "inputSchema").get("required")
                and any(not rule.tool or matches(name, rule.tool) for rule in stale)
                and (name, {}) not in reads
            ):
                reads.append((name, {}))
        return reads
