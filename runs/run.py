"""A run: one scenario, its backends and its record, from the first call to the verdict.

This assembles the parts. Its public methods are all that agents, experiments and the sidecar use.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lostreply.proxy.active_faults import ActiveFaults
from lostreply.proxy.changes import Changes
from lostreply.proxy.core.admission import Admission
from lostreply.proxy.core.life_cycle import Phase
from lostreply.proxy.core.state import RunState
from lostreply.proxy.protocol import wire
from lostreply.proxy.recorder import Recorder
from lostreply.proxy.relay import Relay
from lostreply.proxy.router import Router, record_tools
from lostreply.record import events
from lostreply.record.activity import mark_active
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.journal import Cork, Watcher
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.redaction import Redactor, map_strings
from lostreply.record.switch import SWITCHED_OFF, Off
from lostreply.runs import secrets, tracing
from lostreply.runs.backends import Backends
from lostreply.runs.environment import RunEnvironment
from lostreply.runs.identity import Identity
from lostreply.runs.rule_secrets import sealed, with_header_values
from lostreply.runs.rules import RunRules
from lostreply.runs.status import Status
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario, StopWhen
from lostreply.scenario.variables import put_in

if TYPE_CHECKING:
    from lostreply.proxy.fronts.local import LocalClient
    from lostreply.proxy.interceptors.base import Interceptor
    from lostreply.proxy.interceptors.guard import GuardInterceptor, GuardSettings
    from lostreply.record.verdict import Verdict
    from lostreply.runs.interception import Interception
    from lostreply.runs.named import NamedRunStore


class Run:
    """It is never used twice. With a `name`, processes share it, and a `Series` follows it up."""

    def __init__(
        self,
        scenario: Scenario,
        out: Path,
        *,
        seed: int = 0,
        control: bool = False,
        run_id: str | None = None,
        labels: JsonObject | None = None,
        expectation: JsonObject | None = None,
        name: str | None = None,
        joins_any: bool = False,
        entry_of: str | None = None,
        after: Run | None = None,
        tokens: Iterable[str] = (),
        limit: int = wire.MESSAGE_LIMIT,
        traced: bool = True,
        watchers: Iterable[Watcher] = (),
        changes: Changes | None = None,
        interceptors: Iterable[Interceptor] = (),
        keeps_originals: bool = False,
        replays: JsonObject | None = None,
        recorded: bool = True,
        in_traffic: bool = False,
        guard: GuardSettings | None = None,
        active_faults: ActiveFaults | None = None,
        on_stop: Callable[[str, Off], None] | None = None,
    ) -> None:
        """`interceptors` stand behind the faults. `replays` is the header of a run to repeat.

        `entry_of` is the backend that a client started this process for. Runs that share
        `active_faults` count each other's towards their cap. `on_stop` hears of a stop condition.
        A run is `in_traffic` if it serves callers that we did not start.
        """
        self.scenario, self.out, self.seed = scenario, out.resolve(), seed
        self._control, self._labels, self._expectation = control, labels or {}, expectation
        self._recorded = recorded
        document, identity = to_document(scenario), Identity.new(run_id)
        self._store: NamedRunStore | None = after._store if after else None
        if name is not None:
            from lostreply.runs.named import NamedRunStore

            self._store = self._store or NamedRunStore(self.out, name)
            identity = self._store.join(identity, None if joins_any else document)
        self._identity, self.id = identity, identity.run
        self._canary: str = (replays or {}).get("canary", identity.canary)
        self.folder, self.scratch = self.out / identity.run, identity.scratch_in(self.out)
        self.variables = identity.variables(self.out)
        self._active = contextlib.ExitStack()

        environment = RunEnvironment(scenario, self.variables, self._store, entry_of)
        self._environment, redactor = environment, Redactor(identity.key.encode(), scenario.redact)
        self._recordable = environment.teach(
            redactor, document, tuple(tokens), restores=keeps_originals
        )
        by_call = replays is None or "aim" in replays
        state = self._state = RunState(seed, keep_writes=scenario.has_replica, aims_by_call=by_call)
        self.changes: Changes = after.changes if after else changes or Changes()
        self._cork: Cork = after._cork if after else Cork()
        recorder = Recorder(self.folder, state, redactor, self._cork, self.changes, self._store)
        self._recorder = recorder
        feed = tracing.feed() if traced else None
        recorder.journal.listeners = [
            each() for each in (*([feed.listener] if feed else []), *watchers)
        ]
        try:
            declared = [] if control else sealed(scenario.faults, redactor, of_scenario=True)
            self._first_rules = declared if replays else self._filled_in(scenario.faults)
            stop_when = StopWhen() if replays else self.expand(scenario.stop_when)
            self._launches = environment.launches(
                self.scratch, limit, self._cork, self.changes, redactor
            )
            if b"${RUN_DIR" in dumps(document):
                identity.make_scratch(self.out)
        except InputError:
            self._tidy()
            raise
        self._backends: Backends = after._backends if after else Backends(self._launches)
        backends = self._backends
        for connection in backends.connections:
            connection.on_problem = recorder.problem

        admission = Admission(
            state,
            limit=scenario.limits.calls,
            reports=scenario.report_outcome,
            stand_in=redactor.digest,
        )
        self._active_faults = active_faults or ActiveFaults()
        switched: Off | None = after._rules.switched if after else None
        self._rules: RunRules = RunRules(recorder, backends, declared, switched, stop_when, on_stop)
        traceparent = feed.traceparent if feed else None
        self._relay = Relay(recorder, backends, admission, self.open, self._prepare, traceparent)
        self._guard = self._new_guard(guard) if scenario.guard else None
        self._behind_faults, self._timed = list(interceptors), not replays
        self._in_traffic = in_traffic
        self._interception: Interception | None = None
        self._on_prepared: Callable[[], None] = after._on_prepared if after else lambda: None
        self._concluding = asyncio.Lock()
        self.only_relays: bool = after.only_relays if after else scenario.only_relays
        """Whether it sends nothing of its own, and so needs no backend at its end."""
        if self._guard or self._behind_faults or not self.only_relays:
            self._intercept()
        if not after:
            self._route_here()

    def _intercept(self) -> Interception:
        """A run that only relays neither imports nor builds these parts."""
        from lostreply.runs.interception import Interception

        self._interception = self._interception or Interception(
            self.scenario,
            self.out,
            self._backends,
            self._relay,
            canary=self._canary,
            timed=self._timed,
            in_traffic=self._in_traffic,
            limits=self._rules.limits(self._active_faults, self.scenario.max_active_faults),
            behind_faults=self._behind_faults,
            guard=self._guard,
        )
        return self._interception

    async def _prepare(self, first: wire.Message | None) -> None:
        if not self.only_relays:
            await self._intercept().phases.prepare(first)
        if self._rules.stops:
            await self._rules.stops.start()
        self._on_prepared()

    def _new_guard(self, settings: GuardSettings | None) -> GuardInterceptor:
        from lostreply.proxy.interceptors.guard import GuardInterceptor, GuardSettings

        shared = self._store.private / "guard.sqlite" if self._store else None
        settings = settings or GuardSettings(store=shared)
        return GuardInterceptor(self._recorder, self._backends, settings)

    def _route_here(self) -> None:
        for router in self.routers.values():
            router.relay = self._relay

    def expand(self, value: Any) -> Any:
        return self._environment.expand(value)

    def masked(self, text: str) -> str:
        return self._recorder.redactor.text(text)

    def redacted(self, value: Json) -> Json:
        """`value` without the secrets and the fields that the record keeps out."""
        return map_strings(self._recorder.redactor.fields(value), self.masked)

    def unmasked(self, value: Json, *, aliases: bool = True) -> Json:
        """Redacted fields come back only in a run that `keeps_originals`."""
        return self._recorder.redactor.restored(value, aliases=aliases)

    @property
    def task(self) -> str:
        return str(self.expand(self.scenario.task))

    @property
    def traceparent(self) -> str:
        """The run's own span, for an agent to put its spans under."""
        from lostreply.otel.ids import root

        return root(self._identity.trace_id).traceparent

    @property
    def routers(self) -> Mapping[str, Router]:
        """By backend, what a front is given."""
        return self._backends.routers

    def client(self, backend: str = "", protocol: str = wire.LEGACY) -> LocalClient:
        from lostreply.proxy.fronts.local import LocalClient

        return LocalClient(self.routers[backend], protocol)

    @property
    def opened(self) -> bool:
        return self._state.opened

    @property
    def ended(self) -> bool:
        return self._state.ended

    @property
    def calls(self) -> int:
        return self._state.calls

    @property
    def intercepting(self) -> bool:
        return self._relay.busy

    @property
    def busy(self) -> bool:
        return self.intercepting or any(each.busy for each in self._backends.connections)

    def status(self) -> Status:
        return self._rules.status()

    async def start(self, only: str | None = None) -> None:
        """Start the backends. With `only`, the others start if set-up or a probe needs them."""
        try:
            if self._guard:
                await self._guard.start()
            for name, backend in self._backends.items():
                if only in (None, name):
                    await backend.start()
        except BaseException:
            await self.close()
            raise

    async def restart(self, backend: str = "") -> None:
        """Stop a backend that is a command, and start it again on the same data."""
        await self._backends[backend].connection.restart(patience=3.0)
        await self._backends[backend].learn_tools()  # It is up once it has answered.

    def open(self) -> None:
        """Create the record, if that has not been done."""
        state, recorder, scenario = self._state, self._recorder, self.scenario
        if state.opened:
            return
        at = now()
        header = events.header(
            at,
            self._store.name if self._store else None,
            str(scenario.file) if scenario.file else None,
            run=self.id,
            scenario=self._recordable,
            source=scenario.source,
            folder=str(scenario.folder),
            seed=self.seed,
            control=self._control,
            rules=self._rules.declared,
            canary=self._canary,
            trace_id=self._identity.trace_id,
            labels=self._labels,
        )
        state.fold([events.rules(at, self._expanded(self._first_rules))])
        if self._recorded and not self._store:  # A named run outlives its processes.
            self._active = mark_active(self.folder)
        with recorder:
            self._environment.keep_settings(recorder.redactor, only_relays=self.only_relays)
            no_room = self._store.failure if self._store else None
            recorder.open(header if self._recorded and not no_room else None)
            if no_room:
                recorder.journal.fail(no_room)
            if self._expectation is not None and not state.ready:
                masked = secrets.fields_masked(self._expectation, recorder.redactor)
                recorder.append(events.expectation(now(), masked))
            for backend in self._backends.values():
                record_tools(backend, recorder)
            recorder.add_early_problems()
            self._rules.record_early_switch()
        if state.rules:  # Those of a run that is joined may have been set since it began.
            self._take_up_rules()
        if not self.only_relays:
            self._environment.keep_variables()
        elif not state.ended:
            state.step("skip")

    async def prepare(self) -> None:
        """Run set-up and take the first state of an open run, without waiting for a call."""
        await self._relay.prepare()

    def _expanded(self, rules: list[JsonObject]) -> list[JsonObject]:
        """A payload may well contain `${...}` of its own, so only the run's variables go in."""
        return list(put_in(rules, self.variables))

    def _filled_in(self, rules: Iterable[JsonObject]) -> list[JsonObject]:
        """Only a scenario's own rules may read the environment, and only for `header`."""
        filled = with_header_values(rules, lambda _, value: str(self.expand(value)))
        return [] if self._control else sealed(filled, self._recorder.redactor)

    def replay_caller(self, matched: Sequence[int]) -> None:
        """The next call is from a caller whom these rules selected."""
        self._relay.admission.replayed = matched

    def set_rules(self, rules: Iterable[JsonObject], ttl: float | None = None) -> None:
        """Replace the rules. They must be in canonical form, as `expand_rule` gives them."""
        self.open()
        self._rules.replace(sealed(self._expanded(list(rules)), self._recorder.redactor), ttl)
        self._take_up_rules()

    def _take_up_rules(self) -> None:
        if self.only_relays:
            self.only_relays = False
            self._intercept()
            self._state.step("first_rules")

    def switch_faults(self, *, on: bool, why: Off | None = None) -> None:
        """While they are off, the rules count no call and keep their place."""
        self._rules.switch(None if on else why or SWITCHED_OFF)

    def stop_recording(self, why: str) -> None:
        """Traffic goes on, with no fault, and the run is inconclusive."""
        self.open()
        self._rules.stop_recording(why)

    def problem(self, kind: str, owner: events.Owner, text: str, calls: Iterable[int] = ()) -> None:
        self._recorder.problem(kind, text, calls, owner)

    def report_outcome(self, arguments: JsonObject) -> None:
        self._recorder.append(events.reported(now(), arguments))

    def add_turn(self, answer: str, reply: str) -> None:
        self._recorder.append(events.turn(now(), answer, reply))

    def add_reading(self, model: str, kind: str | None, sentence: str, took: int) -> None:
        read = events.reading(now(), model=model, kind=kind, sentence=sentence, took=took)
        self._recorder.append(read)

    async def commit_late(self, call: int) -> None:
        await self._intercept().late.commit(only=call)

    async def until_over_budget(self) -> None:
        await self._relay.over_budget.wait()

    def on_prepared(self, callback: Callable[[], None]) -> None:
        self._on_prepared = callback

    def on_call_after_end(self, start_successor: Callable[[], Awaitable[object]]) -> None:
        self._relay.successor = start_successor if self._store else None

    async def hand_over(self, make: Callable[[Run], Run]) -> Run:
        """Have the name of this run, which has ended, stand for the one that `make` gives."""
        assert self._store is not None
        with self._recorder:
            self._store.end()  # Whoever finished it may have been killed before doing this.
        self._recorder.journal.close()
        if self._interception:
            await self._interception.close()
        successor = make(self)
        await self._backends.renew(successor._launches)
        self._identity.keep_scratch(self.out)
        successor.open()
        successor._route_here()
        self._relay.hand_over(successor._relay)
        return successor

    @property
    def store(self) -> NamedRunStore | None:
        """What the processes of a named run share."""
        return self._store

    async def conclude(
        self,
        answer: str | None = None,
        *,
        reason: str = "finished",
        agent: JsonObject | None = None,
        within: float | None = None,
    ) -> None:
        """End the record properly, if there is one."""
        state, recorder, store = self._state, self._recorder, self._store
        async with self._concluding:
            try:
                await recorder.until(
                    lambda: not (state.recording and store) or store.claim_ending()
                )
                if not state.recording:
                    return
                self._stop_timers()
                if await self._relay.settle(patiently=within is None) and not self.only_relays:
                    parts = self._intercept()
                    await parts.phases.conclude(parts.late, answer, within)
                with recorder:
                    recorder.append(events.end(now(), reason, answer, agent))
                    if store:
                        store.drop_claim()
                        store.end()
                recorder.journal.close()
            finally:
                if state.phase is Phase.ENDING:
                    state.step("fail")
                if store:
                    store.drop_claim()
                self.changes.notify()

    async def close(self, patience: float = 1.0) -> None:
        """Stop the backends. A named run stays open for others."""
        self._stop_timers()
        await self._relay.stop()
        self._recorder.journal.close()
        await self._backends.close(patience)
        if self._interception:
            await self._interception.close()
        self._tidy()

    def _stop_timers(self) -> None:
        if self._rules.stops:
            self._rules.stops.close()
        if self._interception:
            self._interception.late.stop_timers()

    def _tidy(self) -> None:
        self._active.close()
        if self._store:
            self._store.leave()
        if self.opened and (self.ended or not self._store):
            self._identity.keep_scratch(self.out)
        elif not self._store:
            self._identity.discard_scratch(self.out)

    def grade(self) -> Verdict | None:
        """Grade the record and store the verdict. None if there is no record."""
        from lostreply.runs.verdicts import graded

        return graded(self.folder, self._recorder.journal.failure) if self.opened else None

    async def finish(
        self,
        answer: str | None = None,
        *,
        reason: str = "finished",
        agent: JsonObject | None = None,
    ) -> Verdict | None:
        try:
            await self.conclude(answer, reason=reason, agent=agent)
        finally:
            await self.close()
        return self.grade()
