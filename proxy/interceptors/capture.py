"""Captures the backends' state into the record: whole at first, and from then on as changes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from lostreply.proxy.backends.client import BackendError
from lostreply.record.calls import Reply
from lostreply.record.changes import difference
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject

if TYPE_CHECKING:
    from lostreply.proxy.relay import Engine
    from lostreply.runs.run import Run

_FAILED = object()


async def state_of(engine: Engine, earlier: Json = None) -> Json:
    """One backend's state. Raises BackendError."""
    launch = engine.connection.launch
    probe = launch.backend.state
    try:
        if probe is None or probe.tool:
            await engine.start()
    except InputError as error:
        raise BackendError(str(error)) from None
    if probe is None:
        return engine.connection.state()
    from lostreply.proxy.probes import ProbeError, read_state

    async def call(tool: str, arguments: JsonObject) -> Reply:
        return engine.apply_error_when(await engine.voice.call(tool, arguments, patience=None))

    try:
        env = {"RUN_DIR": str(engine.run.scratch), **launch.backend.env}
        return await read_state(probe, folder=launch.folder, env=env, call=call, earlier=earlier)
    except ProbeError as error:
        raise BackendError(str(error)) from None


class StateKeeper:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = asyncio.Lock()
        backends = run.scenario.backends.items()
        self.probed = [name for name, backend in backends if backend.world or backend.state]

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Set-up and captures take turns, between processes too. The agent's calls never wait."""
        share = self._run.share
        async with self._lock, share.turn() if share else contextlib.nullcontext():
            yield

    async def begin(self) -> None:
        if self.probed and (state := await self._read()) is not _FAILED:
            self._run.ledger.note("state", phase="initial", state=state)

    async def check_joined(self) -> None:
        """A process that joins a run starts its own server, which must find the run's state."""
        run, ledger = self._run, self._run.ledger
        backends = [run.scenario.backends[name] for name in self.probed]
        if not any(b.command and b.state and b.state.tool and not b.uses_run_dir for b in backends):
            return
        state = await self._read()
        with ledger:
            settled = ledger.has_state and not (ledger.running_writes or ledger.uncaptured_writes)
            if settled and state is not _FAILED and state != ledger.state:
                text = (
                    "A second copy of the server does not have the state that the first one left. "
                    "A server that keeps its state in memory can be shared only through --http."
                )
                run.problem("probe_failed", "environment", text)

    async def capture(self, execution: tuple[int, int] | None) -> None:
        """After a write's execution, or with None at the end."""
        ledger = self._run.ledger
        if not ledger.has_state or ledger.journal.failure:
            return
        async with self.turn():
            state = await self._read()
            if state is _FAILED:
                return
            with ledger:
                writes = ledger.running_writes | ledger.uncaptured_writes
                ledger.note(
                    "state",
                    phase="change" if execution else "final",
                    edits=difference(ledger.state, state),
                    executions=sorted(writes | {execution} if execution else writes),
                )

    async def _read(self) -> Json:
        run = self._run
        try:
            states = {
                name: self._in_shape(name, await state_of(run.engines[name], self._earlier(name)))
                for name in self.probed
            }
        except BackendError as error:
            run.problem("probe_failed", "environment", f"The state could not be read: {error}")
            return _FAILED
        return run.redactor.state(states.get("", states))

    def _earlier(self, name: str) -> Json:
        ledger = self._run.ledger
        if not ledger.has_state:
            return None
        return ledger.state[name] if name else ledger.state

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
