"""Captures the backends' state into the record: whole at first, and from then on as changes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.client import BackendError
from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.interceptors.base import Forward, Unfinished
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import Reply
from lostreply.record.changes import difference
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome

_FAILED = object()


async def state_of(backend: RunningBackend, earlier: Json = None) -> Json:
    """One backend's state. Raises BackendError."""
    launch = backend.launch
    probe = launch.backend.state
    try:
        if probe is None or probe.tool:
            await backend.start()
    except InputError as error:
        raise BackendError(str(error)) from None
    if probe is None:
        return backend.connection.state()
    from lostreply.proxy.probes import ProbeError, read_state

    async def call(tool: str, arguments: JsonObject) -> Reply:
        return backend.tools.apply_error_when(await backend.client.call(tool, arguments, None))

    try:
        env = {"RUN_DIR": str(launch.scratch), **launch.backend.env}
        return await read_state(probe, folder=launch.folder, env=env, call=call, earlier=earlier)
    except ProbeError as error:
        raise BackendError(str(error)) from None


class CaptureInterceptor:
    def __init__(self, recorder: Recorder, backends: Mapping[str, RunningBackend]) -> None:
        self._recorder, self._state = recorder, recorder.state
        self._lock = asyncio.Lock()
        self.probed = {
            name: each
            for name, each in backends.items()
            if each.launch.backend.world or each.launch.backend.state
        }

    def is_due(self, call: ToolCall) -> bool:
        return call.write and self._state.has_state

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        try:
            outcome = await forward()
        except Unfinished as unfinished:
            await self._capture_after(call, unfinished.reply)
            raise
        await self._capture_after(call, outcome)
        return outcome

    async def _capture_after(self, call: ToolCall, outcome: Outcome | None) -> None:
        execution = outcome.execution if isinstance(outcome, Reply) else None
        if execution and (call.write or call.late) and not self._state.ended:
            await self.capture((call.number, execution))

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Set-up and captures take turns, between processes too. The agent's calls never wait."""
        async with self._lock, self._recorder.turn():
            yield

    async def begin(self) -> None:
        if self.probed and (state := await self._read()) is not _FAILED:
            self._recorder.append(events.initial_state(now(), state))

    async def check_joined(self) -> None:
        """A process that joins a run starts its own server, which must find the run's state."""
        state, read = self._state, await self._read()
        with self._recorder:
            if state.has_state and state.captured and read is not _FAILED and read != state.state:
                self._recorder.problem(
                    "probe_failed",
                    "A second copy of the server does not have the state that the first one left. "
                    "A server that keeps its state in memory can be shared only through --http.",
                )

    async def capture(self, execution: tuple[int, int] | None) -> None:
        """After a write's execution, or with None at the end."""
        recorder, state = self._recorder, self._state
        if not state.has_state or recorder.journal.failure:
            return
        async with self.turn():
            read = await self._read()
            if read is _FAILED:
                return
            with recorder:
                writes = state.running_writes | state.uncaptured_writes
                writes |= {execution} if execution else set()
                edits = difference(state.state, read)
                recorder.append(events.later_state(now(), edits, writes, final=not execution))

    async def _read(self) -> Json:
        try:
            states = {
                name: self._in_shape(name, await state_of(backend, self._earlier(name)))
                for name, backend in self.probed.items()
            }
        except BackendError as error:
            self._recorder.problem("probe_failed", f"The state could not be read: {error}")
            return _FAILED
        return self._recorder.redactor.state(states.get("", states))

    def _earlier(self, name: str) -> Json:
        if not self._state.has_state:
            return None
        return self._state.state[name] if name else self._state.state

    def _in_shape(self, name: str, state: Json) -> Json:
        """One line of JSON Lines cannot be told from a lone object, except by an earlier state."""
        earlier = self._earlier(name)
        if isinstance(earlier, list) and isinstance(state, dict):
            return [state]
        if isinstance(earlier, dict) and isinstance(state, list):
            raise BackendError(
                "it was one object and is now a list. If the probe gives JSON Lines, add "
                '`select: "to_array(@)"` under `state`.'
            )
        return state
