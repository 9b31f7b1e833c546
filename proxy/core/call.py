"""One tool call's state machine, from the agent's request to what the agent is given.

    requested ─▶ execute ─▶ replied ─▶ (the reply is delivered)
                 execute, awaited ─▶ replied ─▶ ... ─▶ resolved ─▶ (the outcome is carried out)

`cancelled` and `client_gone` can come at any point. Each input returns commands for the relay.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from lostreply.proxy.core.commands import Command
from lostreply.proxy.core.tools import Tools
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel
from lostreply.proxy.protocol.wire import Head, Message
from lostreply.record import events
from lostreply.record.calls import Call, Reply, is_interim, is_modern
from lostreply.record.jsonio import Json, JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome
    from lostreply.faults.schedule import Turn


_NONE: frozenset[int] = frozenset()


class ToolCall:
    """What the agent asked for, and what admission made of it. Interceptors are given this."""

    number = 0
    write = True
    """Whether it may write: it is no declared read."""
    kind: events.Kind | None = None
    changed: bool | None = None
    """Whether the probe saw it change the state. None until that is known."""
    state_before: Json = None
    """The state on record when it was first sent."""
    matched: Sequence[int] = ()
    """The rules that count it."""
    turn: Turn | None = None
    """The rule that takes it."""
    faulted = False
    """Whether that rule's fault has taken effect."""
    is_silenced = False
    """Whether the agent got nothing, and so has yet to give up on the call."""
    continues = False
    """Whether it brings the input that an earlier request of the same call was asked for."""
    withholds_task = False
    """Whether the agent is to get no handle if the backend starts a task, until that is done."""
    late = False
    """Whether this is a late commit, for which no agent waits."""
    outlasts_cancellation = False
    """Whether an execution that an interceptor waits for goes on when the agent cancels."""
    on_task: Callable[[Reply], None] | None = None
    """Is given a task's handle as it goes to the agent, while `forward` waits for the result."""
    headers: wire.Headers = ()
    """Those of the HTTP request that brought it, with the caller's credentials."""
    origin: tuple[Message, Channel] | None = None
    """That request, if the backend can tell who sent it."""
    unanswered: frozenset[int] = frozenset()
    """The awaited executions to which the backend gave no reply: their effect is unknown."""
    turned_away: frozenset[int] = frozenset()
    """The awaited executions that never reached an HTTP backend, or that it refused with a 4xx."""

    tool: str
    arguments: JsonObject
    backend: str
    protocol: str | None

    def go_on_with(self, request: events.Request) -> None:
        self.continues, self.number, self.write = True, request["call"], request["write"]
        self.arguments, self.protocol = request["arguments"], request["protocol"]
        self.matched, self.kind = request.get("matched", ()), request.get("kind")

    def as_call(self) -> Call:
        return Call(self.number, self.tool, self.arguments, self.write, self.backend, self.protocol)


class CallMachine(ToolCall):
    executions = 0
    """The number of the call's latest execution."""
    gone = False
    is_cancelled = False
    _first = 0
    """The execution that goes under the agent's own id."""
    _cancellation_waits = False
    _awaited: frozenset[int] = frozenset()
    _replies: tuple[tuple[Reply, Message], ...] = ()
    """What interceptors have been handed."""
    was_polled = False
    is_resolved = False
    _shown: Reply | None = None
    """What the agent was told in place of the result."""
    _lost = False
    """Whether the result was lost on its way, and so can still be fetched."""
    _task: JsonObject | None = None
    """The task's status, where the reply goes out inside the answer to a poll."""

    def __init__(self, message: Message, protocol: str | None, tools: Tools) -> None:
        params = message.params
        self.message, self.id, self.tools = message, message.id, tools
        self.tool, self.backend = params["name"], tools.backend
        self.protocol = message.version or protocol
        if type(arguments := params.get("arguments")) is not dict:
            arguments = {} if arguments is None else {"(not an object)": arguments}
        self.arguments = arguments
        # Every call reads these, and Python finds them sooner here than on the class.
        self.kind = self.turn = None
        self.continues = self.late = self.gone = self.was_polled = False
        self._cancellation_waits, self._awaited, self.matched = False, _NONE, ()
        self.executions = self._first = 0

    def requested(self, at: int, channel: Channel, send: bool = False) -> list[Command]:
        """The call has been admitted. With `send` it is executed too, for the agent alone."""
        recorded: tuple[events.Event, ...] = ()
        if not self.continues:
            session, trace = channel.session, self.message.meta.get("traceparent")
            if trace is None and channel.headers:
                trace = wire.header(channel.headers, b"traceparent")
            request = events.request(
                at,
                self.number,
                self.tool,
                self.arguments,
                self.write,
                self.id,
                self.protocol,
                session.transport,
                self.backend,
                session.id,
                trace if type(trace) is str else None,
                self.matched,
                self.kind,
            )
            recorded = (request,)
        if self.turn:
            recorded += (events.reserve(at, self.number, self.turn.rule),)
        return self.execute(at, None, False, recorded) if send else [("append", recorded)]

    def execute(
        self,
        at: int,
        arguments: JsonObject | None = None,
        awaited: bool = False,
        before: tuple[events.Event, ...] = (),
    ) -> list[Command]:
        """Send the call once more. Unless it is `awaited`, its reply goes straight to the agent."""
        number = self.executions = self.executions + 1
        message = self.message
        if arguments is not None:
            message = message.with_params(arguments=arguments)
        if self._first:  # A server may ignore an id that it has seen.
            message = message.changed(id=wire.own_id())
        else:
            self._first = number
        if awaited:
            self._awaited |= {number}
        recorded = (*before, events.dispatch(at, self.number, number, arguments, self.late))
        commands: list[Command] = [("append", recorded), ("send", message, number, awaited)]
        return commands + self.cancelled(at) if self._cancellation_waits else commands

    def replied(
        self, at: int, execution: int, message: Message, status: JsonObject | None = None
    ) -> list[Command]:
        """The backend has answered, in `message` or in a task's `status`, or has failed to."""
        holder, interim = message.body if status is None else status, False
        if message.failure:
            event = events.unanswered(at, self.number, execution, message.failure)
        elif type(result := holder.get("result")) is not dict:
            event = events.errored(at, self.number, execution, wire.error_in(holder))
        else:
            interim = is_interim(result)
            rejected = self.tools.error_when is not None and self.tools.rejects(Reply(result))
            event = events.answered(at, self.number, execution, result, rejected, interim)
            if interim and execution == self._first and (task := wire.task_in(result)):
                kept = self.withholds_task and execution in self._awaited
                if not (self.late or self.was_polled or kept):
                    handle = self._relayed(at, execution, message, True, True, event)
                    return [("follow_task", execution, wire.key(task["taskId"]), result), *handle]
        if execution not in self._awaited:
            return self._relayed(at, execution, message, interim, self.was_polled, event)
        self._awaited -= {execution}
        if message.unsent:
            self.turned_away |= {execution}
        elif message.failure:
            self.unanswered |= {execution}
        error = wire.error_in(holder) if message.failure else event.get("error")
        reply = Reply(event.get("result"), error, "rejected" in event, execution)
        self._replies += ((reply, message),)
        final = not (message.failure or interim or self.gone)
        return [("append", (event,)), ("resume", execution, reply, final)]

    def polled(
        self, at: int, execution: int, message: Message, *, nested: bool, gone: bool
    ) -> list[Command]:
        """A poll has brought the task's result, which may be `nested` in the task's status."""
        again, self.was_polled = self.was_polled, True
        self.id, self.gone, status = message.id, gone, None
        if nested:
            status = wire.member(message.body, "result")
            self._task = {k: v for k, v in status.items() if k not in ("result", "error")}
        if not again:
            return self.replied(at, execution, message, status)
        if self._shown:  # A task's final status never changes.
            return [("deliver", self._made(self._shown, {})[0], None, True)]
        if self._lost:
            self._lost = gone
            return self._relayed(at, execution, message, False, True)
        return [("deliver", message, None, True)]

    def fetched(self, at: int, execution: int, answer: Message, *, nested: bool) -> list[Command]:
        """The proxy's own poll has brought the result of a task whose handle it has kept back."""
        handle = self._replies[-1][1]
        self._awaited |= {execution}
        status = wire.member(answer.body, "result") if nested else None
        commands = self.replied(at, execution, answer, status)
        # If no fault comes of it, the agent gets the handle, and polls for this result itself.
        self._replies = (*self._replies[:-1], (self._replies[-1][0], handle))
        return commands

    def resolved(
        self, at: int, outcome: Outcome, usual_meta: JsonObject, refused: str | None = None
    ) -> list[Command]:
        """The interceptors, or admission, have decided what the agent gets."""
        from lostreply.faults.base import BrokenFrame, Disconnect, SessionLost, Silence

        self.is_resolved, self._lost = True, self.gone or not isinstance(outcome, Reply)
        if self.is_cancelled and self.faulted:
            return []
        match outcome:
            case Silence():
                return self._dropped(at, "silence")
            case Disconnect():
                return self._dropped(at, "disconnect")
            case SessionLost():
                return self._dropped(at, "session_lost")
            case BrokenFrame(reply):
                raw = self._made(reply, usual_meta)[0].raw
                cut = Message(raw[: len(raw) * 2 // 3].decode(errors="ignore").encode(), None)
                withheld = events.withheld(at, self.number, "broken_frame")
                return self._delivery(withheld, ("deliver", cut, None, True))
        for reply, message in self._replies:
            if outcome is reply and reply.execution:
                return self._relayed(at, reply.execution, message, reply.interim, True)
        message, content = self._made(outcome, usual_meta)
        if outcome.status:
            self._lost = True
        elif self.was_polled and not self._lost:
            self._shown = Reply(content.get("result"), content.get("error"))
        if refused:
            content["refused"] = refused
        # An edited success hides nothing by its progress.
        after = self._replies[0][0].execution if outcome.ok and self._replies else None
        event = events.made(at, self.number, **content)
        return self._delivery(event, ("deliver", message, after, True))

    def cancelled(self, at: int) -> list[Command]:
        """The agent has given up. A reply that comes all the same is recorded and passed on."""
        if not (self._first or self.is_silenced):  # The cancellation must not overtake its call.
            self._cancellation_waits = True
            return []
        self.is_cancelled, self.is_silenced, self._cancellation_waits = True, False, False
        if self.outlasts_cancellation and self._awaited:
            return [("append", (events.cancel(at, self.number),)), ("keep_back_cancellation",)]
        return [
            ("append", (events.cancel(at, self.number),)),
            ("pass_on_cancellation",),
            ("drop", "cancelled"),
            *self.stop_waiting(),
        ]

    def stop_waiting(self) -> list[Command]:
        """The interceptors are to wait for no reply any more."""
        waiting, self._awaited = sorted(self._awaited), frozenset()
        return [("resume", execution, None, False) for execution in waiting]

    def client_gone(self) -> None:
        """It is certain that a reply would no longer reach the agent."""
        self.gone = True

    def _relayed(
        self,
        at: int,
        execution: int,
        message: Message,
        interim: bool,
        ends: bool,
        executed: events.Execute | None = None,
    ) -> list[Command]:
        """Give the agent an execution's reply, byte for byte."""
        if message.failure:
            error = message.body["error"]
            event = events.made(at, self.number, error=error, refused="backend_failed")
        else:
            event = events.relayed(at, self.number, execution, interim)
        if execution != self._first:
            message = message.changed(id=self.id)
        return self._delivery(event, ("deliver", message, execution, ends), executed)

    def _dropped(
        self, at: int, how: Literal["silence", "disconnect", "session_lost"]
    ) -> list[Command]:
        self.is_silenced = how == "silence" and not (self.gone or self._cancellation_waits)
        return self._delivery(events.withheld(at, self.number, how), ("drop", how))

    def _delivery(
        self, event: events.Deliver, command: Command, executed: events.Execute | None = None
    ) -> list[Command]:
        """Record what the agent is about to get, and carry it out."""
        if self.gone:
            event = events.withheld(event["at"], self.number, "disconnect", "interim" in event)
        if not self._cancellation_waits:
            return [("append", (executed, event) if executed else (event,)), command]
        self._cancellation_waits = False  # It never went to the backend.
        cancel = events.cancel(event["at"], self.number)
        return [("append", (cancel, event)), ("pass_on_cancellation",), command]

    def _made(self, reply: Reply, usual_meta: JsonObject) -> tuple[Message, events.Made]:
        """A reply of our making as a message, and as the record has it."""
        content: events.Made = {"error": reply.error}
        if reply.result is not None:
            modern = is_modern(self.protocol)
            content = {"result": wire.for_protocol(reply.result, usual_meta, modern=modern)}
        if self._task is None:
            message = Message.of({"jsonrpc": "2.0", "id": self.id, **content})
        else:
            status = "completed" if "result" in content else "failed"
            message = wire.result(self.id, {**self._task, "status": status, **content})
        if reply.status:
            message.head = Head(reply.status, wire.encoded(reply.headers))
            content["status"] = reply.status
        return message, content
