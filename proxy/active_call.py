"""A tool call under way: feeds its state machine, and carries out the machine's commands."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from lostreply.proxy.backends.client import BackendClient
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.client import BackendError
from lostreply.proxy.core.call import CallMachine, ToolCall
from lostreply.proxy.core.commands import Command, Resume
from lostreply.proxy.interceptors.base import Unfinished
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.wire import Head, Message, key
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.calls import Reply, is_modern
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome

_HELD_KEPT = 1000
_TASKS_KEPT = 10_000
_TASK_PATIENCE = 60.0
"""For how many seconds a task's handle is kept back while the task runs."""

Tasks = dict[Hashable, tuple["ActiveCall", int]]
"""By task id, the calls that a backend runs as tasks, each with its execution."""

Traceparent = Callable[[int, int, Json], str | None]
"""Given a call, an execution and the agent's `traceparent`, the one for the backend."""


class ActiveCall(Listener):
    """It hears the backend's response itself, unless an interceptor waits for that."""

    recorder: Recorder
    """That of the run which admits it."""
    traceparent: Traceparent | None = None
    on_unawaited: Callable[[ToolCall, int], None] | None = None
    """Told of an execution's reply that came after its interceptors had stopped waiting."""
    _early_polls: tuple[Callable[[], None], ...] = ()
    """Those that were answered while the interceptors still worked on the first."""

    def __init__(
        self, backend: RunningBackend, tasks: Tasks, message: Message, channel: Channel
    ) -> None:
        self.backend, self._tasks, self.channel = backend, tasks, channel
        self.id = identifier = message.id
        self.in_batch = False
        """Whether it goes to the backend inside a batch, which another sends."""
        self._executions: dict[int, _Execution] | None = None
        self.machine = CallMachine(message, channel.session.protocol, backend.tools)
        if identifier is not None:
            self._key = identifier if type(identifier) is int else key(identifier)
            channel.session.calls[self._key] = self

    def reply(self, message: Message, execution: int = 0) -> None:
        machine = self.machine
        if self.channel.gone:
            machine.client_gone()
        self.carry_out(machine.replied(now(), execution or machine.executions, message))

    def cancel(self, pass_on: Callable[[], None], keep_back: Callable[[], None]) -> None:
        self._pass_on, self._keep_back = pass_on, keep_back
        self.carry_out(self.machine.cancelled(now()))

    def finish_task(self, execution: int, poll: Message, channel: Channel, *, nested: bool) -> None:
        """The answer to a poll has brought the result, and is where the reply goes out."""
        machine = self.machine
        if machine.was_polled and machine.turn and not machine.is_resolved:
            again = functools.partial(self.finish_task, execution, poll, channel, nested=nested)
            self._early_polls += (again,)
            return
        self.channel, unawaited = channel, machine.is_resolved and not machine.was_polled
        self.carry_out(machine.polled(now(), execution, poll, nested=nested, gone=channel.gone))
        if unawaited and self.on_unawaited:
            self.on_unawaited(machine, execution)

    def resolve(self, outcome: Outcome, refused: str | None = None) -> None:
        if self.channel.gone:
            self.machine.client_gone()
        usual_meta = self.backend.client.usual_meta
        self.carry_out(self.machine.resolved(now(), outcome, usual_meta, refused))
        early, self._early_polls = self._early_polls, ()
        for answer in early:
            answer()

    def fail(self, text: str) -> None:
        if not self.machine.is_cancelled:
            error = {"code": wire.INTERNAL_ERROR, "message": text}
            self.resolve(Reply(error=error), refused="backend_failed")

    def answer_unrecorded(self, message: Message) -> None:
        """For a call that is not admitted."""
        self._close()
        self.channel.reply(message)

    async def forward(self, arguments: JsonObject | None = None) -> Reply:
        """The end of the interceptors' chain: execute the call once more."""
        machine, state = self.machine, self.recorder.state
        with self.recorder:
            if state.ended:  # It would reach the name's next run, and no record.
                self.fail(wire.STOPPED)
                raise Unfinished(None)
            if machine.late and machine.number not in state.deferred:
                raise Unfinished(None)  # Another process has taken it.
            if machine.state_before is None:
                machine.state_before = state.state
            machine.executions = max(machine.executions, state.executions(machine.number))
            self.carry_out(machine.execute(now(), arguments, awaited=True))
        _, _, reply, final = await self._resumed(machine.executions)
        if reply and reply.interim and machine.withholds_task and not machine.late:
            reply, final = await self._see_task_through(reply)
        if reply is None or not final:
            raise Unfinished(reply)
        return reply

    async def _see_task_through(self, handle: Reply) -> tuple[Reply | None, bool]:
        """Poll in the agent's place. If no result comes of that, the agent gets the handle."""
        machine, execution = self.machine, handle.execution or 0
        if not (task := wire.task_in(handle.result or {})):
            return handle, False
        nested = is_modern(machine.protocol)
        method, params = "tasks/get" if nested else "tasks/result", {"taskId": task["taskId"]}
        with contextlib.suppress(TimeoutError, BackendError):
            async with asyncio.timeout(_TASK_PATIENCE):
                while task.get("status") != "input_required":
                    answer = await self.backend.client.exchange(method, params, None)
                    if wire.ends_task(answer, nested=nested):
                        *commands, last = machine.fetched(now(), execution, answer, nested=nested)
                        self.carry_out(commands)
                        assert last[0] == "resume"
                        return last[2], last[3]
                    task = wire.member(answer.body, "result")
                    if task.get("status") != "working":
                        break
                    interval = task.get("pollIntervalMs")
                    await asyncio.sleep(interval / 1000 if type(interval) is int else 0.1)
        self._follow(execution, key(params["taskId"]))
        return handle, False

    async def _resumed(self, execution: int) -> Resume:
        assert self._executions is not None
        return await self._executions[execution].resumed

    def carry_out(self, commands: list[Command]) -> None:
        for command in commands:
            if command[0] == "append":
                self.recorder.append_all(command[1])
            elif command[0] == "send":
                self._send(command[1], command[2], command[3])
            elif command[0] == "deliver":
                self._close()
                if self._executions and command[2] in self._executions:
                    self._executions[command[2]].show_held()
                self.channel.reply(command[1])
                if command[3]:
                    self.channel.end()
            elif command[0] == "drop":
                self._drop(command[1])
            elif command[0] == "pass_on_cancellation":
                self._close()
                self._pass_on()
            elif command[0] == "keep_back_cancellation":
                self._close()
                self._keep_back()
            elif command[0] == "follow_task":
                self._follow(command[1], command[2])
                if self.machine.on_task:
                    self.machine.on_task(Reply(command[3]))
            elif self._executions:
                self._executions[command[1]].resume(command)

    def _drop(self, how: str) -> None:
        if not self.machine.is_silenced:
            self._close()
        if how == "silence":
            self.channel.stay_silent()
        elif how == "cancelled":
            self.channel.give_up()
        else:
            self.channel.drop(session_too=how == "session_lost")

    def _follow(self, execution: int, task: Hashable) -> None:
        self._tasks[task] = (self, execution)
        if len(self._tasks) > _TASKS_KEPT:
            oldest = self._tasks.pop(next(iter(self._tasks)))[0]
            oldest.carry_out(oldest.machine.stop_waiting())

    def _send(self, message: Message, execution: int, awaited: bool) -> None:
        listener: Listener = self
        if awaited:
            self._executions = self._executions or {}
            listener = self._executions[execution] = _Execution(self, execution, message.id)
        if self.in_batch:
            return
        if self.traceparent:
            message = self._traced(message, execution)
        if self.id is None:
            self.backend.connection.notify(message, self.channel)
        else:
            self.backend.connection.request(message, listener)

    def _traced(self, message: Message, execution: int) -> Message:
        number = self.machine.number
        request = self.recorder.state.open.get(number)
        agents = request.get("traceparent") if request else None
        parent = self.traceparent and self.traceparent(number, execution, agents)
        if parent and type(message.params.get("_meta", {})) is dict:
            return message.with_params(_meta=message.meta | {"traceparent": parent})
        return message

    def _close(self) -> None:
        """The agent can no longer cancel it."""
        calls = self.channel.session.calls
        if self.id is not None and calls.get(self._key) is self:
            del calls[self._key]


class _Execution(Listener):
    """Hears the response to an execution that an interceptor waits for."""

    def __init__(self, call: ActiveCall, number: int, identifier: Json) -> None:
        super().__init__(call.channel, identifier)
        self.resumed: asyncio.Future[Resume] = asyncio.get_running_loop().create_future()
        # Under a rule, progress and even the response's headers would tell that it has run.
        self.direct = call.machine.turn is None
        self._call, self._number = call, number
        self._head: Head | None = None
        self._held: list[Message] = []
        self._given_up = False

    def begin(self, head: Head) -> None:
        # With 408 and 499, a gateway may have given up on a request that it had passed on.
        if 400 <= head.status < 500 and head.status not in (408, 499):
            self._call.machine.turned_away |= {self._number}
        if self.direct:
            self.channel.begin(head)
        else:
            self._head = head

    def relay(self, message: Message) -> None:
        if self.direct:
            self.channel.relay(message)
        elif message.is_request:  # The call cannot go on until the agent has answered it.
            self.channel.relay(Message(message.raw, message.data))
        elif len(self._held) < _HELD_KEPT:
            self._held.append(message)

    def show_held(self) -> None:
        head, held, self._head, self._held = self._head, self._held, None, []
        if head:
            self._call.channel.begin(head)
        for message in held:
            self._call.channel.relay(message)

    def reply(self, message: Message) -> None:
        call, unawaited = self._call, self.resumed.done()
        call.reply(message, self._number)
        if unawaited and call.on_unawaited and not message.failure:
            call.on_unawaited(call.machine, self._number)

    def resume(self, command: Resume) -> None:
        if not self.resumed.done():
            self._given_up = command[2] is None
            self.resumed.set_result(command)

    def end(self) -> None:
        if self._given_up or (self.direct and not self.resumed.done()):
            self.channel.end()


class LateCall(ActiveCall):
    """A late commit. Its client may be long gone, so it goes as a request of the proxy's own."""

    def __init__(
        self,
        backend: RunningBackend,
        request: events.Request,
        origin: tuple[Message, Channel] | None,
    ) -> None:
        params = {"name": request["tool"], "arguments": request["arguments"]}
        message = wire.request(None, "tools/call", params)
        super().__init__(backend, {}, message, Channel(Session("pipe")))
        self.machine.go_on_with(request)
        self._client = backend.client
        if origin:  # That one speaks as the latest caller, who may be another user.
            self._client = BackendClient(backend.connection)
            self._client.follow(*origin)
        self.machine.late, self.machine.headers = True, self._client.headers

    def fail(self, text: str) -> None:
        """There is no agent to tell."""

    def _send(self, message: Message, execution: int, awaited: bool) -> None:
        self._params = self._traced(message, execution).params

    async def _resumed(self, execution: int) -> Resume:
        machine = self.machine
        try:
            await self.backend.start()
            answer = await self._client.exchange("tools/call", self._params)
        except (BackendError, InputError) as error:
            answer = wire.failure(None, str(error))
        if answer.failure:
            self.recorder.problem("backend_failed", answer.failure, [machine.number])
        elif answer.reply().interim:
            text = (
                f"late_commit could not see call {machine.number} through: {machine.tool} asks for "
                "input or starts a task. Aim it at a tool that answers at once."
            )
            self.recorder.problem("fault_failed", text, [machine.number])
        *commands, resumed = machine.replied(now(), execution, answer)
        self.carry_out(commands)
        assert resumed[0] == "resume"
        return resumed
