"""Captures the backends' state into the record: whole at first, and from then on as changes."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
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
from lostreply.scenario.model import StateProbe

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome
    from lostreply.proxy.probes.memory import Reading

_FAILED = object()
_FRESH = 0.5
"""For how many seconds the last look stands for the state just before a write."""
_LOOK_SHARE = 10
"""A slow probe's look stands for this many times what it took, which bounds the cost of looking."""
_HUNG_AFTER, _HUNG_SHARE = 10.0, 10
"""In traffic, a reading has hung after these seconds and this many times the slowest so far."""
_TIMER_SLACK = 0.02
"""The event loop's clock is coarse, so a time-out may come this much early."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25


async def state_of(
    backend: RunningBackend,
    earlier: Json = None,
    unread: dict[str, str] | None = None,
    last: Reading | None = None,
) -> Json:
    """One backend's state. Raises BackendError."""
    launch = backend.launch
    probe = launch.backend.state
    try:
        direct = (p.sql or p.redis or p.files or p.command for p in launch.backend.probes.values())
        if probe is None or launch.backend.copy or not all(direct):
            await backend.start()
    except InputError as error:
        raise BackendError(str(error)) from None
    if probe is None:
        if last:
            last.forget()
        return backend.connection.state()
    from lostreply.proxy.probes import ProbeError, read_state

    async def call(tool: str, arguments: JsonObject) -> Reply:
        return backend.tools.apply_error_when(await backend.client.call(tool, arguments, None))

    async def read_resource(uri: str) -> Reply:
        return await backend.client.request("resources/read", {"uri": uri}, None)

    try:
        env = launch.variables | launch.backend.env
        return await read_state(
            probe,
            folder=launch.folder,
            env=env,
            call=call,
            read_resource=read_resource,
            earlier=earlier,
            unread=unread,
            last=last,
        )
    except ProbeError as error:
        raise BackendError(str(error)) from None


class CaptureInterceptor:
    def __init__(
        self,
        recorder: Recorder,
        backends: Mapping[str, RunningBackend],
        differs: Callable[[Json, Json], bool],
        *,
        in_traffic: bool = False,
    ) -> None:
        """`differs` says whether one state has changed from another in a way that counts.

        `in_traffic`, the callers matter more than the verdict, unless a probe has its `timeout`.
        """
        self._recorder, self._state = recorder, recorder.state
        self._lock = asyncio.Lock()
        self._differs = differs
        self._unread: set[str] = set()
        self._last: Reading | None = None
        """Its `state` is what `_read` gave last, or the record's copy of that."""
        self._fresh_until = self._settled_at = self._reading_took = 0.0
        self._time_lost = 0.0
        """The seconds spent on readings that failed, since the last that did not."""
        self.probed = {
            name: each
            for name, each in backends.items()
            if each.launch.backend.world or each.launch.backend.state
        }
        probes = (p for each in self.probed.values() for p in each.launch.backend.probes.values())
        timeouts = {probe.timeout for probe in probes}
        self._timeout = min(timeouts, default=math.inf)
        self._gives_up_early = in_traffic and timeouts == {StateProbe.timeout}
        self._slowest: float | None = None

    def is_due(self, call: ToolCall) -> bool:
        return call.write and self._state.has_state

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        if (call.write or call.late) and self._is_stale:
            await self._look_first()
        try:
            outcome = await forward()
        except Unfinished as unfinished:
            await self._capture_after(call, unfinished.reply)
            raise
        await self._capture_after(call, outcome)
        return outcome

    async def _capture_after(self, call: ToolCall, outcome: Outcome | None) -> None:
        if not isinstance(outcome, Reply) or not outcome.execution:
            return
        if (call.write or call.late) and not self._state.ended:
            backend = self.probed.get(call.backend) if outcome.ok and not outcome.interim else None
            settle = backend.launch.backend.settle if backend else None
            await self.capture((call.number, outcome.execution), settle or 0)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Set-up and captures take turns, between processes too."""
        async with self._lock, self._recorder.turn():
            yield

    async def begin(self) -> None:
        if self.probed and (state := await self._read()) is not _FAILED:
            self._recorder.append(events.initial_state(now(), state))
            self._note_look()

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

    async def capture(self, execution: tuple[int, int], settle: float = 0) -> None:
        """After a write's execution. With `settle`, waits that long for a change to show."""
        self._settled_at = max(self._settled_at, deadline := time.monotonic() + settle)
        if not self._can_record:
            return
        async with self.turn():
            read = await self._read()
            for pause in _pauses(deadline) if settle else ():
                if read is _FAILED or self._differs(self._state.state, read):
                    break
                await asyncio.sleep(pause)
                read = await self._read()
            self._record(read, {execution})

    async def capture_final(self, patience: float = math.inf) -> None:
        """A write may show in stages, so each gets the whole of its `settle`."""
        if not self._can_record:
            return
        wait = self._settled_at - time.monotonic()
        if self._recorder.sharing and self._state.calls:  # Another process may just have written.
            wait = max(each.launch.backend.settle or 0 for each in self.probed.values())
        if wait > 0:
            await asyncio.sleep(min(wait, patience))
        async with self.turn():
            self._last = None  # The verdict rests on this one, so all of it is read.
            self._record(await self._read(), set(), final=True)
        if wait > patience:
            text = "The process had to end before `settle` had passed for the last write."
            self._recorder.problem("settle_cut_short", text)

    async def watch(self, seconds: float) -> None:
        """Keep looking after the final state, and record what changes."""
        last = self._state.state
        async with self.turn():
            for pause in _pauses(time.monotonic() + seconds):
                await asyncio.sleep(pause)
                if (read := await self._read()) is _FAILED:
                    return
                if edits := difference(last, read):
                    self._recorder.append(events.watch(now(), edits))
                    last = read

    @property
    def _can_record(self) -> bool:
        return self._state.has_state

    @property
    def _is_stale(self) -> bool:
        """Whether the state has had time to change by itself. A world's never does."""
        wrapped = any(each.launch.backend.state for each in self.probed.values())
        return wrapped and self._state.captured and time.monotonic() > self._fresh_until

    async def _look_first(self) -> None:
        """So that what changed since the last look is not taken for the coming write's doing."""
        async with self.turn():
            if self._is_stale and self._can_record:
                self._record(await self._read(), set())

    def _record(self, read: Json, writes: set[tuple[int, int]], *, final: bool = False) -> None:
        if read is _FAILED or not self._can_record:
            return
        with self._recorder:
            state = self._state
            writes = writes | state.running_writes | state.uncaptured_writes
            if (edits := difference(state.state, read)) or writes or final:
                self._recorder.append(events.later_state(now(), edits, writes, final=final))
            if self._last:
                self._last.state = state.state
        self._note_look()

    def _note_look(self) -> None:
        self._fresh_until = time.monotonic() + max(_FRESH, self._reading_took * _LOOK_SHARE)

    async def _read(self) -> Json:
        with self._recorder:
            if self._state.switch.trouble:  # So those who queued behind a hung probe go on at once.
                return _FAILED
        from lostreply.proxy.probes.memory import Reading

        began, states, unread = time.monotonic(), {}, dict[str, str]()
        # It is put back only on success: a reading that was given up may still be changing it.
        last, self._last = self._last or Reading(), None
        total, patience = last.total, self._patience
        try:
            async with asyncio.timeout(patience):
                for name, backend in self.probed.items():
                    tables: dict[str, str] = {}
                    earlier = self._earlier(name)
                    states[name] = await state_of(backend, earlier, tables, last.part(name))
                    unread |= {f"{name}.{each}" if name else each: tables[each] for each in tables}
        except TimeoutError:
            text = (
                f"The state could not be read in {time.monotonic() - began:.0f} s, far longer than "
                "it took before. Set `timeout` under `state` if the traffic may wait longer."
            )
            self._recorder.trouble("probe_failed", text)
            return _FAILED
        except BackendError as error:
            self._note_failure(f"The state could not be read: {error}", time.monotonic() - began)
            return _FAILED
        self._time_lost = 0.0
        if unread.keys() - self._unread:
            self._unread.update(unread)
            self._recorder.append(events.unread(now(), unread))
        self._reading_took = time.monotonic() - began
        self._slowest = max(self._slowest or 0, self._reading_took)
        if last.total != total:
            last.state = self._recorder.redactor.state(states.get("", states))
        self._last = last
        return last.state

    @property
    def _patience(self) -> float | None:
        """The seconds after which a reading is given up, if that is before its `timeout`."""
        if not self._gives_up_early or self._slowest is None:
            return None
        seconds = max(_HUNG_AFTER, self._slowest * _HUNG_SHARE)
        return seconds if seconds < self._timeout else None

    def _note_failure(self, text: str, took: float) -> None:
        """A probe that fails is tried again, until that has cost the traffic its `timeout`."""
        self._time_lost += took
        if self._time_lost + _TIMER_SLACK >= (self._patience or self._timeout):
            self._recorder.trouble("probe_failed", text)
        else:
            self._recorder.problem("probe_failed", text)

    def _earlier(self, name: str) -> Json:
        if not self._state.has_state:
            return None
        return self._state.state[name] if name else self._state.state


def _pauses(deadline: float) -> Iterator[float]:
    """Waits that grow, the last of which ends at the `deadline`."""
    pause = _FIRST_PAUSE
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 2, _LONGEST_PAUSE)
