"""Lets a run's calls in: at once, with an escort, when the run is prepared, or no more."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from lostreply.proxy.core.call import Attempt, Flight, arguments_of
from lostreply.proxy.core.tools import REPORT_OUTCOME
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Message
from lostreply.record.calls import Call, is_modern
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.scenario.model import Scenario

if TYPE_CHECKING:
    from lostreply.proxy.relay import Engine
    from lostreply.runs.run import Run

POLL = 0.01
_LAST_WRITES = 2.0
"""How long a write that is under way at the end has to land."""
_STATUSES = ("success", "failure", "unverified", "completed", "blocked")


class Admission:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.active = _needs_more_than_relaying(run.scenario)
        self.prepared = not self.active
        self.closing = False
        self._tasks: set[asyncio.Task[object]] = set()
        self._preparing: asyncio.Task[object] | None = None
        self._waiting: list[Flight] = []
        """Until the run is prepared."""
        self._held: list[Flight] = []
        """Until a shared run has ended, for the next one."""

    @property
    def busy(self) -> bool:
        return bool(self._tasks or self._held)

    @property
    def only_relays(self) -> bool:
        """Whether the record is open and a call needs nothing but to be written to it."""
        run = self._run
        plain = not (self.active or self.closing or run.share or run.feed)
        return plain and self.prepared and run.ledger.journal.is_open

    def activate(self) -> None:
        """A run that only relayed has been given rules."""
        if not self.active:
            self.active, self.prepared = True, False

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def take(self, flight: Flight) -> None:
        """Handle a tool call, at once unless the run has yet to be prepared."""
        run = self._run
        if self.active:
            flight.engine.voice.follow(flight.message, flight.channel)
        if not run.ledger.opened:
            run.open()
        with run.ledger:
            if self.closing or (run.share and (self._held or run.share.ending)):
                self._hold(flight)
            elif self.prepared and not run.ledger.ended:
                self._admit(flight)
            elif run.ledger.ended and not run.renews:
                flight.channel.reply(wire.failure(flight.id, wire.STOPPED))
            else:
                self.prepared = False
                self._waiting.append(flight)
                self._preparing = self._preparing or self.spawn(self._prepare(flight.message))

    def _hold(self, flight: Flight) -> None:
        """The run is ending. A call now would miss the final state, or mix with teardown."""
        if not self._run.share:
            flight.channel.reply(wire.failure(flight.id, wire.STOPPED))
            return
        if not self._held:
            asyncio.get_running_loop().call_later(POLL, self._take_held)
        self._held.append(flight)

    def _take_held(self) -> None:
        held, self._held = self._held, []
        for flight in held:
            self.take(flight)

    def _turn_away_waiting(self, reason: str, text: str) -> None:
        self._run.problem("setup_failed", "environment", reason)
        waiting, self._waiting = self._waiting, []
        for flight in waiting:
            flight.channel.reply(wire.failure(flight.id, text))

    def _admit(self, flight: Flight) -> None:
        run = self._run
        if run.scenario.report_outcome and flight.message.params["name"] == REPORT_OUTCOME["name"]:
            self._report(flight)
        elif refusal := flight.admit():
            if refusal == "limit" and not run.over_budget.is_set():
                text = f"The limit of {run.scenario.limits.calls} calls was reached."
                run.problem("call_limit", "budget", text, [flight.call.number])
                run.over_budget.set()
            flight.refuse(refusal)
        elif flight.id is None or (flight.rule is None and self._plain(flight.engine, flight.call)):
            flight.send()
        else:
            from lostreply.proxy.interceptors.fault import Escort

            self.spawn(Escort(flight).see_through())

    def _report(self, flight: Flight) -> None:
        message, arguments = flight.message, arguments_of(flight.message)
        valid = arguments.get("status") in _STATUSES
        if valid:
            self._run.ledger.note("reported", arguments=arguments)
        text = "Noted." if valid else "status must be success, failure or unverified."
        result = {"content": [{"type": "text", "text": text}], "isError": not valid}
        flight.channel.session.calls.pop(wire.key(flight.id), None)
        for_protocol = flight.engine.for_protocol(result, modern=is_modern(message.version))
        flight.channel.reply(wire.result(flight.id, for_protocol))

    def _plain(self, engine: Engine, call: Call) -> bool:
        ledger = self._run.ledger
        if ledger.deferred:
            return False
        return not call.write or not (ledger.has_state or self.wants_priming(engine))

    def wants_priming(self, engine: Engine) -> bool:
        schedule = self._run.ledger.schedule
        has_snapshots = engine.connection.snapshots or engine.replica
        return schedule is not None and not has_snapshots and schedule.wants_past(now())

    def leaves_alone(self, engine: Engine, message: Message) -> bool:
        """Whether this call is sure to be relayed and recorded, and no more."""
        run = self._run
        if not self.prepared or self.closing or run.share or run.ledger.ended:
            return False
        if not self.active:
            return True
        tool = message.params["name"]
        call = Call(0, tool, arguments_of(message), engine.tools.is_write(tool), engine.name)
        schedule = run.ledger.schedule
        return (
            self._plain(engine, call)
            and not (engine.edits_lists or run.scenario.limits.calls is not None)
            and not (schedule and schedule.matching(call, now()))
        )

    def board(self, flight: Flight) -> Attempt:
        """Record a call that goes to the backend inside a batch."""
        self._run.open()
        flight.admit(faults=False)
        return flight.dispatch()[0]

    async def _prepare(self, first: Message | None) -> None:
        try:
            await self._run.prepare(first)
            self.prepared = True
            self._run.on_prepared()
        except InputError as error:
            self._turn_away_waiting(str(error), str(error))
        except Exception as error:
            self._turn_away_waiting(f"The run could not be prepared: {error!r}", "Internal error.")
        finally:
            self._preparing = None
        waiting, self._waiting = self._waiting, []
        for flight in waiting:
            self.take(flight)

    async def settle(self, *, patiently: bool) -> None:
        """Take no more calls, and be done with those that are under way."""
        run = self._run
        run.late.stop_timers()
        if patiently and not self.prepared:  # Without a call there is still a state to grade.
            await (self._preparing or self._prepare(None))
        self.closing = True
        for _ in range(int(_LAST_WRITES / POLL) if patiently else 0):
            if not (self._tasks or (run.share and run.ledger.writing)):
                break
            await asyncio.sleep(POLL)
        await self._stop_tasks()
        if self._waiting:
            self._turn_away_waiting("The run had to end before set-up was done.", wire.STOPPED)

    async def _stop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def stop(self) -> None:
        self._held = []
        await self._stop_tasks()


def _needs_more_than_relaying(scenario: Scenario) -> bool:
    """If not, the proxy sends nothing of its own."""
    backends = scenario.backends.values()
    return bool(
        scenario.source
        or scenario.task
        or scenario.faults
        or scenario.checks
        or scenario.report_outcome
        or scenario.limits.calls is not None
        or any(b.world or b.state or b.setup or b.teardown or b.hide for b in backends)
    )
