"""One tool call, from the agent's request through its executions to what the agent is given."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from lostreply.proxy.core.state import execute_event
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener
from lostreply.proxy.protocol.wire import Head, Message, key
from lostreply.record.calls import Call, Reply
from lostreply.record.clock import now
from lostreply.record.jsonio import JsonObject
from lostreply.record.reader import StoredEvent

if TYPE_CHECKING:
    from lostreply.proxy.relay import Engine

_HELD_KEPT = 1000
_TASKS_KEPT = 10_000


class Unfinished(Exception):
    """An execution gave no result that a fault could work on."""

    def __init__(self, attempt: Attempt | None) -> None:
        self.attempt = attempt
        """The one whose reply the agent is to get as it is. None if the agent has cancelled."""


class Flight:
    def __init__(self, engine: Engine, message: Message, channel: Channel) -> None:
        self.engine = engine
        self.message = message
        self.channel = channel
        self.id = message.id
        self.rule: int | None = None
        self.attempts: list[Attempt] = []
        self.cancelled = False
        self.silenced = False
        self.pass_on_cancel: Callable[[], None] | None = None
        self.in_task: JsonObject | None = None
        """The task's status, where the reply goes out inside the answer to a poll."""
        if self.id is not None:
            channel.session.calls[key(self.id)] = self

    def admit(self, *, faults: bool = True) -> str | None:
        """Record the request and reserve a due rule. Says why, if the call is to be refused."""
        self.ledger = ledger = self.engine.run.ledger
        at, schedule = now(), ledger.schedule if faults and self.id is not None else None
        params = self.message.params
        entry = ledger.continued(self.engine.name, params["name"], params)
        refusal = None
        if entry is None:
            request = request_event(self.engine, self.message, self.channel, at)
            refusal = self._refusal(request)
            if schedule and not refusal:
                call = Call(0, params["name"], request["arguments"], request["write"])
                if matched := schedule.matching(replace(call, backend=self.engine.name), at):
                    request["matched"] = matched
            ledger.write(request)
            entry = ledger.open[request["call"]]
        self.entry, self.call = entry, entry.call
        if schedule and entry.matched and (rule := schedule.due(entry.matched, at)) is not None:
            self.rule = rule
            ledger.note("reserve", call=entry.call.number, rule=rule)
        return refusal

    def take_over(self, request: StoredEvent, dispatch: StoredEvent) -> Attempt:
        """Go on with a call whose events were written and not folded."""
        self.ledger = self.engine.run.ledger
        self.ledger.fold(request)
        self.entry = self.ledger.open[request["call"]]
        self.call = self.entry.call
        self.ledger.fold(dispatch)
        self.attempts.append(Attempt(self, 1, self.id))
        return self.attempts[0]

    def _refusal(self, request: StoredEvent) -> str | None:
        limit = self.engine.run.scenario.limits.calls
        if limit is not None and request["call"] > limit:
            return "limit"
        if self.engine.tools.forbidden(request["tool"]):
            return "hidden"
        if self.ledger.tool_changes.get((self.engine.name, request["tool"]), {}) is None:
            return "vanished"
        return None

    def refuse(self, why: str) -> None:
        limited = why == "limit"
        text = "No more calls are accepted." if limited else f"Unknown tool: {self.call.tool}"
        if self.id is None:
            self.channel.end()
        else:
            content = [{"type": "text", "text": text}]
            self.deliver_made(Reply({"content": content, "isError": True}), refused=why)

    def dispatch(self, arguments: JsonObject | None = None) -> tuple[Attempt, Message]:
        """Record one more execution. The caller sends the message."""
        number, message = self.entry.executions + 1, self.message
        event = {"event": "dispatch", "at": now(), "call": self.call.number, "execution": number}
        if arguments is not None:
            event["arguments"] = arguments
            message = message.with_params(arguments=arguments)
        if self.attempts:  # A server may ignore an id that it has seen.
            message = message.changed(id=wire.own_id())
        self.ledger.write(event)
        self.attempts.append(Attempt(self, number, message.id))
        return self.attempts[-1], message

    def send(self, arguments: JsonObject | None = None, *, awaited: bool = False) -> Attempt:
        attempt, message = self.dispatch(arguments)
        if awaited and not self.pass_on_cancel:
            attempt.done = asyncio.get_running_loop().create_future()
        context = self.engine.run.trace_context(self.entry, attempt.number)
        if context and type(message.params.get("_meta", context)) is dict:
            message = message.with_params(_meta=message.meta | context)
        if self.id is None:
            self.engine.connection.notify(message, self.channel)
        else:
            self.engine.connection.request(message, attempt)
        if self.pass_on_cancel:
            self.cancel(self.pass_on_cancel)
        return attempt

    def cancel(self, pass_on: Callable[[], None]) -> None:
        if not (self.attempts or self.silenced):  # It must not overtake its call.
            self.pass_on_cancel = pass_on
            return
        self.cancelled, self.pass_on_cancel = True, None
        self._close()
        self.ledger.note("cancel", call=self.call.number)
        pass_on()
        self.channel.give_up()
        for attempt in self.attempts:
            attempt.give_up()

    def _close(self) -> None:
        calls = self.channel.session.calls
        if calls.get(key(self.id)) is self:
            del calls[key(self.id)]

    def delivering(self, **fields: object) -> None:
        """Record what the agent is about to get."""
        if self.channel.gone:
            fields = {"kind": "disconnect"} | ({"interim": True} if "interim" in fields else {})
        self.silenced = fields.get("kind") == "silence"
        if self.pass_on_cancel or not self.silenced:  # Else the agent has yet to give up on it.
            self._close()
        event = {"event": "deliver", "at": now(), "call": self.call.number, **fields}
        if pass_on := self.pass_on_cancel:
            self.pass_on_cancel = None
            self.ledger.note("cancel", call=self.call.number)
            pass_on()
        self.ledger.write(event)

    def deliver(self, attempt: Attempt) -> None:
        """Give the agent an execution's reply, byte for byte."""
        message = attempt.message
        if message.failure:
            self.delivering(error=message.body["error"], refused="backend_failed")
        elif attempt.interim:
            self.delivering(execution=attempt.number, interim=True)
        else:
            self.delivering(execution=attempt.number)
        if not attempt.direct:
            attempt.show_held()
        if attempt.id is not self.id:
            message = message.changed(id=self.id)
        self.channel.reply(message)

    def made(self, reply: Reply) -> tuple[Message, JsonObject]:
        """A reply of our making as a message, and as the record has it."""
        content: JsonObject = {"error": reply.error}
        if reply.result is not None:
            content = {"result": self.engine.for_protocol(reply.result, modern=self.call.modern)}
        if self.in_task is None:
            message = Message.of({"jsonrpc": "2.0", "id": self.id} | content)
        else:
            status = {"status": "completed" if "result" in content else "failed"}
            message = wire.result(self.id, self.in_task | status | content)
        if reply.status:
            message.head = Head(reply.status, wire.encoded(reply.headers))
            content = content | {"status": reply.status}
        return message, content

    def deliver_made(self, reply: Reply, **fields: object) -> None:
        message, content = self.made(reply)
        self.delivering(**content, **fields)
        self.channel.reply(message)
        self.channel.end()


def request_event(engine: Engine, message: Message, channel: Channel, at: int) -> StoredEvent:
    session = channel.session
    tool = message.params["name"]
    event = {
        "event": "request",
        "at": at,
        "call": engine.run.ledger.calls + 1,
        "tool": tool,
        "arguments": arguments_of(message),
        "write": engine.tools.is_write(tool),
        "id": message.id,
        "protocol": message.version or session.protocol,
        "transport": session.transport,
    }
    if engine.name:
        event["backend"] = engine.name
    if session.id:
        event["session"] = session.id
    trace = message.meta.get("traceparent")
    if trace is None and channel.headers:
        trace = wire.header(channel.headers, b"traceparent")
    if type(trace) is str:
        event["traceparent"] = trace
    return event


def arguments_of(message: Message) -> JsonObject:
    arguments = message.params.get("arguments")
    if type(arguments) is dict:
        return arguments
    return {} if arguments is None else {"(not an object)": arguments}


class Attempt(Listener):
    """One execution. Unless someone awaits `done`, its reply goes straight to the agent."""

    def __init__(self, flight: Flight, number: int, identifier: object) -> None:
        super().__init__(flight.channel, identifier)
        self.flight = flight
        self._head: Head | None = None
        self._held: list[Message] = []
        self.number = number
        self.done: asyncio.Future[None] | None = None
        # Under a rule, progress and even the response's headers would tell that it has run.
        self.direct = flight.rule is None

    def begin(self, head: Head) -> None:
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
            self.flight.channel.begin(head)
        for message in held:
            self.flight.channel.relay(message)

    def reply(self, message: Message) -> None:
        self._record(message, message.reply())
        flight = self.flight
        result = (self.result.result if self.interim else None) or {}
        task = result.get("taskId") or wire.member(result, "task").get("taskId") if result else None
        if task is not None and self is flight.attempts[0]:
            tasks = flight.engine.tasks
            tasks[key(task)] = self
            if len(tasks) > _TASKS_KEPT:
                tasks.pop(next(iter(tasks))).give_up()
            flight.deliver(self)
            flight.channel.end()
        else:
            self._finish()

    def finish_task(self, message: Message, channel: Channel, *, nested: bool) -> None:
        flight = self.flight
        flight.channel, flight.id, reply = channel, message.id, message.reply()
        self.id = message.id
        if nested:
            status = wire.member(message.body, "result")
            reply = Message(b"", status).reply()
            flight.in_task = {k: v for k, v in status.items() if k not in ("result", "error")}
        self._record(message, reply)
        awaited = self.done is not None
        self._finish()
        if not awaited:
            channel.end()

    def _record(self, message: Message, reply: Reply) -> None:
        flight = self.flight
        self.message, self.result = message, flight.engine.apply_error_when(reply)
        number = flight.call.number
        event = execute_event(number, self.number, self.result, message.failure)
        self.interim = "interim" in event
        flight.ledger.write(event)

    def _finish(self) -> None:
        if self.done is None:
            self.flight.deliver(self)
            self.flight.attempts.clear()  # Or the two would wait for the cycle collector.
        elif not self.done.done():
            self.done.set_result(None)

    def give_up(self) -> None:
        """Stop waiting. A reply that comes all the same is recorded and passed on."""
        if self.done is not None and not self.done.done():
            self.done.set_exception(Unfinished(None))
            self.done = None

    def end(self) -> None:
        if self.done is None or (self.direct and not self.done.done()):
            self.channel.end()
