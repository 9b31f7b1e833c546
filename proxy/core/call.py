"""One tool call's state machine, from the agent's request to what the agent is given.

    requested ─▶ execute ─▶ replied ─▶ (the reply is delivered)
                 execute, awaited ─▶ replied ─▶ ... ─▶ resolved ─▶ (the outcome is carried out)

`cancelled` and `client_gone` can come at any point. Each input returns commands for the relay.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from lostreply.proxy.core.commands import (
    Append,
    Command,
    Deliver,
    Drop,
    FollowTask,
    PassOnCancellation,
    Resume,
    Send,
)
from lostreply.proxy.core.tools import Tools
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel
from lostreply.proxy.protocol.wire import Head, Message
from lostreply.record import events
from lostreply.record.calls import Call, Reply, is_interim, is_modern
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome
    from lostreply.faults.schedule import Turn


class ToolCall:
    """What the agent asked for, and what admission made of it. Interceptors are given this."""

    number = 0
    write = True
    matched: Sequence[int] = ()
    """The rules that count it."""
    turn: Turn | None = None
    """The rule that takes it."""
    faulted = False
    """Whether that rule's fault has taken effect."""
    continues = False
    """Whether it brings the input that an earlier request of the same call was asked for."""
    late = False
    """Whether this is a late commit, for which no agent waits."""

    tool: str
    arguments: JsonObject
    backend: str
    protocol: str | None

    def go_on_with(self, request: events.Request) -> None:
        self.continues, self.number, self.write = True, request["call"], request["write"]
        self.arguments, self.protocol = request["arguments"], request["protocol"]
        self.matched = request.get("matched", ())

    def as_call(self) -> Call:
        return Call(self.number, self.tool, self.arguments, self.write, self.backend, self.protocol)


class CallMachine(ToolCall):
    executions = 0
    """The number of the call's latest execution."""
    gone = False
    is_cancelled = False
    is_silenced = False
    """Whether the agent got nothing, and so has yet to give up on the call."""
    _first = 0
    """The execution that goes under the agent's own id."""
    _cancellation_waits = False
    _awaited: frozenset[int] = frozenset()
    _replies: tuple[tuple[Reply, Message], ...] = ()
    """What interceptors have been handed."""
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

    def requested(self, at: int, channel: Channel) -> list[Command]:
        """The call has been admitted."""
        reserved = (events.reserve(at, self.number, self.turn.rule),) if self.turn else ()
        if self.continues:
            return [Append(reserved)]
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
        )
        return [Append((request, *reserved))]

    def execute(
        self, at: int, arguments: JsonObject | None = None, awaited: bool = False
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
        dispatch = events.dispatch(at, self.number, number, arguments, self.late)
        commands: list[Command] = [Append((dispatch,)), Send(message, number, awaited)]
        return commands + self.cancelled(at) if self._cancellation_waits else commands

    def replied(self, at: int, execution: int, message: Message) -> list[Command]:
        """The backend has answered an execution, or `message` says that it failed to."""
        result = message.body.get("result")
        if message.failure:
            event = events.unanswered(at, self.number, execution, message.failure)
        else:
            event = self._execute_event(at, execution, message, result)
        if "interim" in event and execution == self._first and not self.late:
            handle = event["result"]
            task = handle.get("taskId") or wire.member(handle, "task").get("taskId")
            if task is not None:
                delivery = self._relayed(at, execution, message, interim=True, ends=True)
                return [Append((event,)), FollowTask(execution, wire.key(task)), *delivery]
        return self._finished(at, event, message)

    def polled(
        self, at: int, execution: int, message: Message, nested: bool, *, gone: bool
    ) -> list[Command]:
        """A poll has brought the task's result, which may be `nested` in a status."""
        self.id, self.gone, holder = message.id, gone, message
        if nested:
            holder = Message(b"", status := wire.member(message.body, "result"))
            self._task = {k: v for k, v in status.items() if k not in ("result", "error")}
        event = self._execute_event(at, execution, holder, holder.body.get("result"))
        return self._finished(at, event, message, ends=True)

    def resolved(
        self, at: int, outcome: Outcome, usual_meta: JsonObject, refused: str | None = None
    ) -> list[Command]:
        """The interceptors, or admission, have decided what the agent gets."""
        from lostreply.faults.base import BrokenFrame, Disconnect, SessionLost, Silence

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
                return [*self._record_delivery(withheld), Deliver(cut, ends=True)]
        for reply, message in self._replies:
            if outcome is reply and reply.execution:
                return self._relayed(at, reply.execution, message, reply.interim, ends=True)
        message, content = self._made(outcome, usual_meta)
        if refused:
            content["refused"] = refused
        # An edited success hides nothing by its progress.
        after = self._replies[0][0].execution if outcome.ok and self._replies else None
        event = events.made(at, self.number, **content)
        return [*self._record_delivery(event), Deliver(message, after, ends=True)]

    def cancelled(self, at: int) -> list[Command]:
        """The agent has given up. A reply that comes all the same is recorded and passed on."""
        if not (self._first or self.is_silenced):  # The cancellation must not overtake its call.
            self._cancellation_waits = True
            return []
        self.is_cancelled, self.is_silenced, self._cancellation_waits = True, False, False
        cancel = Append((events.cancel(at, self.number),))
        return [cancel, PassOnCancellation(), Drop("cancelled"), *self.stop_waiting()]

    def stop_waiting(self) -> list[Command]:
        """The interceptors are to wait for no reply any more."""
        waiting, self._awaited = sorted(self._awaited), frozenset()
        return [Resume(execution, None) for execution in waiting]

    def client_gone(self) -> None:
        """It is certain that a reply would no longer reach the agent."""
        self.gone = True

    def _execute_event(
        self, at: int, execution: int, message: Message, result: object
    ) -> events.Execute:
        if type(result) is not dict:
            return events.errored(at, self.number, execution, message.reply().error or {})
        rejected = self.tools.error_when is not None and self.tools.rejects(Reply(result))
        return events.answered(at, self.number, execution, result, rejected, is_interim(result))

    def _finished(
        self, at: int, event: events.Execute, message: Message, *, ends: bool = False
    ) -> list[Command]:
        execution, interim = event["execution"], "interim" in event
        if execution not in self._awaited:
            return [Append((event,)), *self._relayed(at, execution, message, interim, ends)]
        self._awaited -= {execution}
        error = message.reply().error if message.failure else event.get("error")
        reply = Reply(event.get("result"), error, "rejected" in event, execution)
        self._replies += ((reply, message),)
        final = not (message.failure or interim or self.gone)
        return [Append((event,)), Resume(execution, reply, final)]

    def _relayed(
        self, at: int, execution: int, message: Message, interim: bool, ends: bool
    ) -> list[Command]:
        """Give the agent an execution's reply, byte for byte."""
        if message.failure:
            error = message.body["error"]
            event = events.made(at, self.number, error=error, refused="backend_failed")
        else:
            event = events.relayed(at, self.number, execution, interim)
        if execution != self._first:
            message = message.changed(id=self.id)
        return [*self._record_delivery(event), Deliver(message, execution, ends)]

    def _dropped(
        self, at: int, how: Literal["silence", "disconnect", "session_lost"]
    ) -> list[Command]:
        return [*self._record_delivery(events.withheld(at, self.number, how)), Drop(how)]

    def _record_delivery(self, event: events.Deliver) -> list[Command]:
        if self.gone:
            event = events.withheld(event["at"], self.number, "disconnect", "interim" in event)
        if not self._cancellation_waits:
            self.is_silenced = event.get("kind") == "silence"
            return [Append((event,))]
        self._cancellation_waits = False
        return [Append((events.cancel(event["at"], self.number), event)), PassOnCancellation()]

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
