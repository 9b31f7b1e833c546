"""Takes through the calls that need more than relaying: a fault, a capture or a late commit."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from random import Random

from lostreply.faults.base import (
    BrokenFrame,
    Disconnect,
    Outcome,
    SessionLost,
    Silence,
    recorded_traits,
)
from lostreply.proxy.core.call import Attempt, Flight, Unfinished
from lostreply.proxy.core.state import of_backend
from lostreply.proxy.interceptors.prime import prime
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import Reply
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject


class Escort:
    """Also the `Context` that a fault is given."""

    def __init__(self, flight: Flight) -> None:
        self._flight = flight
        self._engine = flight.engine
        self._run = flight.engine.run
        self._ledger = flight.ledger
        self._call = flight.call
        self._fired = False
        self._details: JsonObject = {}
        self._replies: list[tuple[Reply, Attempt]] = []
        self._priming: asyncio.Task[None] | None = None
        self._random = Random(0)
        if flight.rule is not None and (schedule := self._ledger.schedule):
            self._fault = schedule.rules[flight.rule].fault
            self._random = schedule.random(flight.rule)

    async def see_through(self) -> None:
        try:
            await self._see_through()
        except asyncio.CancelledError:
            self._release()
            if self._run.share:  # Its client outlives the run.
                self._fail(wire.STOPPED)
            raise
        except Exception as error:
            self._release()
            text = f"The call could not be handled: {error!r}"
            self._run.problem("fault_failed", "environment", text, [self._call.number])
            self._fail("Internal error.")

    def _fail(self, text: str) -> None:
        if not self._flight.cancelled:
            error = {"code": wire.INTERNAL_ERROR, "message": text}
            self._flight.deliver_made(Reply(error=error), refused="backend_failed")

    def _release(self) -> None:
        rule, self._flight.rule = self._flight.rule, None
        if rule is not None and not self._fired:
            self._ledger.note("release", call=self._call.number, rule=rule)

    async def _see_through(self) -> None:
        flight, outcome = self._flight, None
        if self._ledger.journal.failure:
            flight.rule = None  # Its reservation was not recorded.
        await self._run.late.commit()
        try:
            outcome = await self._outcome()
        except Unfinished as unfinished:
            if unfinished.attempt and self._replies and unfinished.attempt.result.interim:
                outcome = self._replies[0][0]  # A copy's task is none of the agent's business.
            elif unfinished.attempt:
                outcome = self._untouched(unfinished.attempt)
        self._release()
        if not (self._ledger.ended or (isinstance(outcome, Reply) and outcome.interim)):
            await self._run.late.commit(after=self._call.number)
        if outcome is not None and not (flight.cancelled and self._fired):
            self._carry_out(outcome)

    async def _outcome(self) -> Outcome:
        if self._flight.rule is not None:
            try:
                outcome = await self._fault.apply(self._call, self.forward, self)
                if not isinstance(outcome, Outcome):
                    raise TypeError(f"it returned {type(outcome).__name__}, not an outcome")
                if not self._fired and not any(outcome is reply for reply, _ in self._replies):
                    self.fire()  # Whatever the fault thinks, the agent sees something else.
                return outcome
            except Unfinished:
                raise
            except Exception as error:
                text = f"The fault {self._fault.name} crashed: {error!r}"
                text = error.message if isinstance(error, InputError) else text
                self._run.problem("fault_failed", "environment", text, [self._call.number])
        return self._replies[0][0] if self._replies else await self.forward()

    async def forward(self, arguments: JsonObject | None = None) -> Reply:
        if self._call.write and self._run.admission.wants_priming(self._engine):
            self._priming = self._priming or asyncio.create_task(prime(self._engine))
            await self._priming
        with self._ledger:
            if self._ledger.ended:  # It would reach the name's next run, and no record.
                self._fail(wire.STOPPED)
                raise Unfinished(None)
        attempt = self._flight.send(arguments, awaited=True)
        if attempt.done is None:
            raise Unfinished(None)
        await attempt.done
        if self._call.write and not self._ledger.ended:
            await self._run.keeper.capture((self._call.number, attempt.number))
        if attempt.message.failure or attempt.result.interim or self._flight.channel.gone:
            raise Unfinished(attempt)
        return self._untouched(attempt)

    def _untouched(self, attempt: Attempt) -> Reply:
        self._replies.append((replace(attempt.result, execution=attempt.number), attempt))
        return self._replies[-1][0]

    def _carry_out(self, outcome: Outcome) -> None:
        flight = self._flight
        match outcome:
            case Silence():
                flight.delivering(kind="silence")
                flight.channel.stay_silent()
            case Disconnect() | SessionLost():
                lost = isinstance(outcome, SessionLost)
                flight.delivering(kind="session_lost" if lost else "disconnect")
                flight.channel.drop(session_too=lost)
            case BrokenFrame(reply):
                raw = flight.made(reply)[0].raw
                flight.delivering(kind="broken_frame")
                cut = raw[: len(raw) * 2 // 3].decode(errors="ignore").encode()
                flight.channel.reply(Message(cut, None))
                flight.channel.end()
            case Reply():
                self._answer(outcome)

    def _answer(self, outcome: Reply) -> None:
        for reply, attempt in self._replies:
            if outcome is reply:
                self._flight.deliver(attempt)
                self._flight.channel.end()
                return
        if outcome.ok and self._replies:  # An edited success hides nothing by its progress.
            self._replies[0][1].show_held()
        self._flight.deliver_made(outcome)

    @property
    def tool(self) -> JsonObject:
        return self.listed_tool(self._call.tool) or {}

    def listed_tool(self, name: str) -> JsonObject | None:
        tools = self._engine.tools
        listed = self._ledger.tool_changes.get((self._engine.name, name), tools.listed.get(name))
        return None if tools.forbidden(name) else listed

    @property
    def random(self) -> Random:
        return self._random

    @property
    def canary(self) -> str:
        return self._run.canary

    @property
    def remaining(self) -> float | None:
        schedule, rule = self._ledger.schedule, self._flight.rule
        return schedule.remaining(rule, now()) if schedule and rule is not None else None

    def fire(self, **details: Json) -> None:
        self._fired = True
        self._ledger.note(
            "fault",
            call=self._call.number,
            rule=self._flight.rule,
            fault=self._fault.name,
            traits=recorded_traits(self._fault),
            details=self._details | details,
        )

    async def earlier_answer(self, *, frozen: bool = False) -> Reply | None:
        past, call = self._ledger.past, self._call
        snapshots = self._engine.connection.snapshots or self._engine.replica
        version = (snapshots.version if snapshots else past.version[call.backend]) - 1
        if frozen and self._flight.rule is not None:
            version = past.frozen_at.get(self._flight.rule, version)
        if version < 0:
            return None
        reply = await snapshots.call_at(version, call) if snapshots else past.answer(call, version)
        if reply is None or reply.result is None:
            return None
        self._details["version"] = version
        return self._engine.apply_error_when(
            Reply(self._engine.for_protocol(reply.result, modern=call.modern))
        )

    def earlier_success(self) -> tuple[JsonObject, Reply] | None:
        return self._ledger.past.successes.get((self._call.backend, self._call.tool))

    def defer(self, *, after_calls: int | None, delay: float | None) -> None:
        self._run.late.defer(self._call, after_calls, delay)

    def change_tool(self, name: str, definition: JsonObject | None) -> None:
        backend = of_backend(self._engine.name)
        self._ledger.note("tool_change", name=name, definition=definition, **backend)
        self._engine.announce_tool_change()
