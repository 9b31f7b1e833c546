"""The commonest call, in the fewest steps: the run only relays, and the reply is a plain result.

It writes the events that a `Flight` would, and folds none, as nothing depends on them. On anything
else (an error, a cancellation, a request for input) it becomes a flight and leaves the rest to it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from lostreply.proxy.core.call import Attempt, Flight, request_event
from lostreply.proxy.protocol.channel import Channel, Listener
from lostreply.proxy.protocol.wire import Message
from lostreply.record.clock import now

if TYPE_CHECKING:
    from lostreply.proxy.relay import Engine


class Express(Listener):
    __slots__ = ("_attempt", "_engine", "_events", "_message")

    def __init__(self, engine: Engine, message: Message, channel: Channel) -> None:
        """`message.id` must be a number or a string, which is its own key."""
        self.channel, self.id = channel, message.id
        self._engine, self._message = engine, message
        self._attempt: Attempt | None = None
        ledger, at = engine.run.ledger, now()
        request = request_event(engine, message, channel, at)
        ledger.calls = number = request["call"]
        self._events = request, {"event": "dispatch", "at": at, "call": number, "execution": 1}
        ledger.journal.append(*self._events)
        channel.session.calls[self.id] = self

    def reply(self, message: Message) -> None:
        channel, result = self.channel, message.body.get("result")
        if (
            self._attempt
            or channel.gone
            or type(result) is not dict
            or "content" not in result
            or result.get("resultType", "complete") != "complete"
        ):
            self._as_attempt().reply(message)
            return
        at, call = now(), self._events[0]["call"]
        self._engine.run.ledger.journal.append(
            {"event": "execute", "at": at, "call": call, "execution": 1, "result": result},
            {"event": "deliver", "at": at, "call": call, "execution": 1},
        )
        if channel.session.calls.get(self.id) is self:
            del channel.session.calls[self.id]
        channel.reply(message)

    def cancel(self, pass_on: Callable[[], None]) -> None:
        self._as_attempt().flight.cancel(pass_on)

    def _as_attempt(self) -> Attempt:
        if self._attempt is None:
            flight = Flight(self._engine, self._message, self.channel)
            self._attempt = flight.take_over(*self._events)
        return self._attempt
