"""Does again, in the record's order and by the record's clock, what was done to a run."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from lostreply.experiments.replay.origin import Origin, restored
from lostreply.proxy.fronts.local import LocalClient, NoReply
from lostreply.proxy.protocol import wire
from lostreply.record.clock import CLOCK
from lostreply.record.history import Record, RecordedCall
from lostreply.record.jsonio import Json
from lostreply.record.reader import StoredEvent
from lostreply.record.switch import switched_by
from lostreply.runs.run import Run

PROXY_PROBLEMS = (
    *("backend_failed", "setup_failed", "teardown_failed", "probe_failed", "fault_failed"),
    *("record_failed", "message_too_large", "overlap", "call_limit", "probe_cut_short"),
)
"""The proxy notes these by itself. Any other came from outside, and is noted again."""

_SWITCHED = ("switched_off", "all_switched_off", "stop_condition")
_PATIENCE = 60.0
"""How many seconds longer than on record a reply may take."""


async def act_again(
    record: Record, events: Sequence[StoredEvent], origin: Origin, out: Path
) -> Record:
    run = Run(
        origin.scenario,
        out,
        seed=record.seed,
        control=record.control,
        run_id="replay",
        labels=record.labels,
        expectation=restored(record.expectation, origin.originals),
        replays=record.header,
    )
    actor = _Actor(run, record, origin)
    token = CLOCK.set(actor.now)
    try:
        await run.start()
        await actor.act(events)
    finally:
        try:
            await run.conclude(reason="abandoned")  # Does nothing unless the replay broke off.
        finally:
            await run.close()
            CLOCK.reset(token)
    again = Record.load(run.folder)
    for call in again.calls.values():
        # Whether the agent waited long enough is judged from these.
        if first := record.calls.get(call.number):
            call.cancelled_at = first.cancelled_at
            if call.delivery and first.delivery:
                call.delivery.at = first.delivery.at
            elif first.delivery is None:
                call.delivery = None  # The agent had stopped listening.
    return again


class _Actor:
    def __init__(self, run: Run, record: Record, origin: Origin) -> None:
        self._run, self._record, self._origin = run, record, origin
        self._at = record.at
        self._call: RecordedCall | None = None
        self._clients: dict[tuple[str, str], LocalClient] = {}
        self._stack = AsyncExitStack()

    def now(self) -> int:
        """A call is admitted when it was, and its fault then fires when it did."""
        call = self._call
        if call and call.fault and self._run.calls >= call.number:
            return call.fault.at
        return self._at

    async def act(self, events: Sequence[StoredEvent]) -> None:
        run = self._run
        run.open()
        async with self._stack:
            for event in events:
                self._at = event.get("at", self._at)
                match event["event"]:
                    case "request":
                        await self._request(self._record.calls[event["call"]])
                    case "rules":
                        expires = event.get("expires")
                        ttl = None if expires is None else (expires - self._at) / 1e6
                        run.set_rules(restored(event["rules"], self._origin.originals), ttl)
                    case "switch":
                        run.switch_faults(on=event["on"], why=switched_by(event))
                    case "reported":
                        run.report_outcome(self._unmasked(event["arguments"]))
                    case "turn":
                        run.add_turn(*self._unmasked([event["answer"], event["reply"]]))
                    case "reading":
                        sentence = self._unmasked(event["sentence"])
                        run.add_reading(event["model"], event["kind"], sentence, event["took"])
                    case "problem" if event["kind"] not in PROXY_PROBLEMS:
                        about = (event["kind"], event["owner"], event["message"])
                        run.problem(*about, event.get("calls", ()))
        end = self._record.end
        assert end is not None
        await self._commit_timed(self._record.lines)
        await run.conclude(self._unmasked(end.answer), reason=end.reason, agent=end.agent)

    def _unmasked(self, value: Json) -> Json:
        return self._run.unmasked(restored(value, self._origin.originals))

    async def _request(self, call: RecordedCall) -> None:
        client = await self._client(call)
        await self._commit_timed(call.executions[0].line if call.executions else call.line)
        arguments = self._unmasked(call.arguments)
        self._call = call
        self._run.replay_caller(call.matched)
        if call.matched and call.faults_off and call.faults_off.cause in _SWITCHED:
            self._run.switch_faults(on=False, why=call.faults_off)  # It came during this call.
        asking = asyncio.create_task(
            client.call(call.tool, arguments.get("(not an object)", arguments))
        )
        asking.add_done_callback(lambda _: self._run.changes.notify())
        took = (call.delivery.at - call.at) / 1e6 if call.delivery else 0
        with suppress(NoReply, TimeoutError):
            async with asyncio.timeout(took + _PATIENCE):
                if call.delivery:
                    await asking
                await self._run.changes.until(lambda: asking.done() or self._has_got_as_far(call))
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
        self._call = None

    def _has_got_as_far(self, call: RecordedCall) -> bool:
        """The agent gave up on this call, so a delay need not be sat out."""
        again = Record.load(self._run.folder).calls.get(call.number)
        if again is None or self._run.status().capturing:
            return False
        done, wanted = (sum(bool(e.finished_line) for e in c.executions) for c in (again, call))
        return done >= wanted and (again.fault is not None or call.fault is None)

    async def _commit_timed(self, line: int) -> None:
        """The record says where a timed commit fell among the calls, and no clock does."""
        for number in self._run.status().timed_commits:
            first = self._record.calls.get(number)
            lines = [each.line for each in first.executions if each.late] if first else []
            if lines and lines[0] < line:
                await self._run.commit_late(number)

    async def _client(self, call: RecordedCall) -> LocalClient:
        key = (call.backend, call.protocol or wire.LEGACY)
        if key not in self._clients:
            client = await self._stack.enter_async_context(self._run.client(*key))
            self._clients[key] = client
            # A bare relay knows of reads only if its client asked for the tools.
            if call.backend in self._record.tools and self._run.only_relays:
                with suppress(NoReply):
                    await client.list_tools()
        return self._clients[key]
