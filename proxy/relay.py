"""Takes a run's tool calls: each is sent in the same callback, or through the interceptors."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lostreply.proxy.active_call import ActiveCall, LateCall, Traceparent
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.core.admission import Admission, Refusal
from lostreply.proxy.core.call import CallMachine, ToolCall
from lostreply.proxy.core.life_cycle import Phase
from lostreply.proxy.interceptors.base import Interceptor, ToolEditor, Unfinished
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel
from lostreply.proxy.protocol.wire import Message
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import Reply, is_modern
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome

_LAST_WRITES = 2.0
"""How long a write that is under way at the end has to land."""
_STATUSES = ("success", "failure", "unverified", "completed", "blocked")
_SERVING = Phase.SERVING


class Relay:
    def __init__(
        self,
        recorder: Recorder,
        backends: Mapping[str, RunningBackend],
        admission: Admission,
        open_record: Callable[[], None],
        prepare: Callable[[Message | None], Awaitable[None]],
        traceparent: Traceparent | None,
    ) -> None:
        self.recorder, self.admission, self.open_record = recorder, admission, open_record
        self.over_budget = asyncio.Event()
        self.successor: Callable[[], Awaitable[object]] | None = None
        """Starts the name's next run, which then takes over, if there is to be one."""
        self.answered_unawaited: Callable[[ToolCall, int], Coroutine[Any, Any, None]] | None = None
        """What to do when an execution is answered after its interceptors have finished."""
        self.tasks: set[asyncio.Task[object]] = set()
        self._state, self._backends = recorder.state, backends
        self._prepare_run, self._traceparent = prepare, traceparent
        self._interceptors: Sequence[Interceptor] = ()
        self._waiting: list[ActiveCall] = []
        """Until the run is prepared."""
        self._held: list[ActiveCall] = []
        """Until a named run has ended, for the next one."""
        self._holding: asyncio.Task[None] | None = None
        self._next: Relay | None = None

    def intercept_with(self, interceptors: Sequence[Interceptor]) -> None:
        """The first is nearest to the agent."""
        self._interceptors = interceptors
        self.admission.due = [each.is_due for each in interceptors]
        editors = [each.offered for each in interceptors if isinstance(each, ToolEditor)]
        for backend in self._backends.values():
            backend.tools.editors = editors

    @property
    def busy(self) -> bool:
        return bool(self.tasks or self._held)

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[object]) -> None:
        self.tasks.discard(task)
        self.recorder.changes.notify()

    def take(self, call: ActiveCall) -> None:
        """Admit a call, have it wait, or turn it away, by where the run is in its life cycle."""
        recorder, state = self.recorder, self._state
        if state.phase is _SERVING and not recorder.sharing:
            self._admit(call)
            return
        if self._next:  # The call waited here while the name moved on.
            self._next.take(call)
            return
        self.open_record()
        with recorder:
            if self._held or self._is_ending() or state.ended:
                self._hold(call)
            elif state.phase is _SERVING:
                self._admit(call)
            else:
                self._waiting.append(call)
                self._begin_preparing(call.machine.message)

    def is_passthrough(self, backend: RunningBackend, message: Message, channel: Channel) -> bool:
        """Whether this call is sure to be relayed and recorded, and no more."""
        self.open_record()
        if self._state.phase is not _SERVING or self.recorder.sharing:
            return False
        call = CallMachine(message, None, backend.tools)
        return self.admission.is_passthrough(call, backend.tools, now(), channel)

    def _admit(self, call: ActiveCall) -> None:
        machine, at = call.machine, now()
        call.recorder, call.traceparent = self.recorder, self._traceparent
        params = machine.message.params
        if ("requestState" in params or "inputResponses" in params) and (
            request := self._state.take_continued(machine.backend, machine.tool, params)
        ):
            machine.go_on_with(request)
            machine.executions = self._state.executions(machine.number)
        handling = self.admission.decide(machine, machine.tools, at, call.id is None, call.channel)
        if handling == "send":
            call.carry_out(machine.requested(at, call.channel, True))
        elif handling == "report":
            self._report(call)
        else:
            call.carry_out(machine.requested(at, call.channel))
            if handling == "intercept":
                self.spawn(self._intercept(call))
            else:
                self._refuse(call, handling)

    def _refuse(self, call: ActiveCall, why: Refusal) -> None:
        text = f"Unknown tool: {call.machine.tool}"
        if why == "limit":
            text = "No more calls are accepted."
            if not self.over_budget.is_set():
                reached = f"The limit of {self.admission.limit} calls was reached."
                self.recorder.problem("call_limit", reached, [call.machine.number], "budget")
                self.over_budget.set()
        if call.id is None:
            call.channel.end()
        else:
            call.resolve(Reply(_text_result(text, failed=True)), refused=why)

    def _report(self, call: ActiveCall) -> None:
        machine = call.machine
        valid = machine.arguments.get("status") in _STATUSES
        if valid:
            self.recorder.append(events.reported(now(), machine.arguments))
        text = "Noted." if valid else "status must be success, failure or unverified."
        usual_meta, modern = call.backend.client.usual_meta, is_modern(machine.message.version)
        result = wire.for_protocol(_text_result(text, failed=not valid), usual_meta, modern=modern)
        call.answer_unrecorded(wire.result(call.id, result))

    def _unawaited(self, call: ToolCall, execution: int) -> None:
        if self.answered_unawaited and self._state.phase is _SERVING:
            self.spawn(self.answered_unawaited(call, execution))

    async def _intercept(self, call: ActiveCall) -> None:
        call.on_unawaited, call.machine.headers = self._unawaited, call.channel.headers
        if call.channel.passes_http:
            call.machine.origin = call.machine.message, call.channel
        try:
            try:
                outcome: Outcome | None = await _Chain(call, self._interceptors)()
            except Unfinished as unfinished:
                outcome = unfinished.reply
            if outcome is not None:
                call.resolve(outcome)
        except asyncio.CancelledError:
            if self.recorder.sharing:  # Its client outlives the run.
                call.fail(wire.STOPPED)
            raise
        except Exception as error:
            text = f"The call could not be handled: {error!r}"
            self.recorder.problem("fault_failed", text, [call.machine.number])
            call.fail("Internal error.")

    async def execute_late(self, request: events.Request, deferred: ToolCall | None) -> None:
        """`deferred` is the call itself, if it came through this process."""
        backend = self._backends[request.get("backend", "")]
        call = LateCall(backend, request, deferred.origin if deferred else None)
        call.recorder, call.traceparent = self.recorder, self._traceparent
        with contextlib.suppress(Unfinished):
            await _Chain(call, self._interceptors)()

    def _begin_preparing(self, first: Message | None) -> None:
        if self._state.phase is Phase.UNPREPARED:
            self._state.step("prepare")
            self.spawn(self._prepare(first))

    async def _prepare(self, first: Message | None) -> None:
        failure = await _failure_of(self._prepare_run(first))
        if self._state.phase is not Phase.ENDING:
            self._state.step("fail" if failure else "prepared")
            waiting, self._waiting = self._waiting, []
            self._take_again(waiting, failure)

    def _take_again(self, calls: list[ActiveCall], failure: Exception | None) -> None:
        if isinstance(failure, InputError):
            self._turn_away(calls, str(failure), str(failure))
        elif failure:
            self._turn_away(calls, f"The run could not be prepared: {failure!r}", "Internal error.")
        else:
            for call in calls:
                self.take(call)

    def _turn_away(self, calls: list[ActiveCall], reason: str, text: str) -> None:
        self.recorder.problem("setup_failed", reason)
        for call in calls:
            call.answer_unrecorded(wire.failure(call.id, text))

    def _is_ending(self) -> bool:
        sharing = self.recorder.sharing
        return self._state.phase is Phase.ENDING or bool(sharing and sharing.ending)

    def _hold(self, call: ActiveCall) -> None:
        """Once a run is ending, a call would miss the last state, or mix with teardown."""
        if not self.recorder.sharing or (self._state.ended and not self.successor):
            call.answer_unrecorded(wire.failure(call.id, wire.STOPPED))
            return
        if not self._held:
            self._holding = asyncio.create_task(self._release_held())
        self._held.append(call)

    async def _release_held(self) -> None:
        await self.recorder.until(lambda: self._state.ended or not self._is_ending())
        ended = self._state.ended
        failure = await _failure_of(self.successor()) if ended and self.successor else None
        held, self._held = self._held, []
        self._take_again(held, failure)
        self.recorder.changes.notify()

    def hand_over(self, successor: Relay) -> None:
        """The name's next run takes the calls that were held for it, and sees the rest out."""
        self.tasks |= successor.tasks
        successor.tasks, self._next = self.tasks, successor
        held, self._held = self._held, []
        for call in held:
            successor.take(call)

    async def prepare(self) -> None:
        """Have the run prepared now, and not at its first call."""
        self._begin_preparing(None)
        await self.recorder.until(lambda: self._state.phase is not Phase.PREPARING)

    async def settle(self, *, patiently: bool) -> bool:
        """Take no more calls, and be done with those under way. Says if the run was prepared."""
        state = self._state
        if patiently:
            await self.prepare()  # Without a call there is still a state to grade.
        prepared = state.phase is _SERVING
        state.step("end")
        if patiently:
            named = self.recorder.sharing is not None
            await self.recorder.until(
                lambda: not (self.tasks or (named and state.writing)), _LAST_WRITES
            )
        await self._stop(*self.tasks)
        if waiting := self._waiting:
            self._waiting = []
            self._turn_away(waiting, "The run had to end before set-up was done.", wire.STOPPED)
        return prepared

    async def stop(self) -> None:
        self._held = []
        await self._stop(*self.tasks, *filter(None, [self._holding]))
        if self._state.phase is Phase.PREPARING:
            self._state.step("fail")

    @staticmethod
    async def _stop(*tasks: asyncio.Task[object]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Chain:
    """The interceptors that a call has yet to pass: what each is given as `forward`."""

    def __init__(
        self, call: ActiveCall, rest: Sequence[Interceptor], changed: JsonObject | None = None
    ) -> None:
        self._call, self._rest, self._changed = call, rest, changed

    @property
    def arguments(self) -> JsonObject:
        return self._call.machine.arguments if self._changed is None else self._changed

    async def __call__(self, arguments: JsonObject | None = None) -> Outcome:
        call, changed = self._call, self._changed if arguments is None else arguments
        if not self._rest:
            return await call.forward(changed)
        return await self._rest[0](call.machine, _Chain(call, self._rest[1:], changed))


def _text_result(text: str, *, failed: bool) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": failed}


async def _failure_of(work: Awaitable[object]) -> Exception | None:
    try:
        await work
    except Exception as error:
        return error
    return None
