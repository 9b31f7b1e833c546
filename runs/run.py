"""A run: one scenario, its backends and its record, from the first call to the verdict."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lostreply.proxy.backends.base import Launch
from lostreply.proxy.core.admission import POLL, Admission
from lostreply.proxy.core.state import Ledger, OpenCall
from lostreply.proxy.interceptors.capture import StateKeeper
from lostreply.proxy.interceptors.late_commit import LateCommits
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Message
from lostreply.proxy.relay import Engine
from lostreply.record import versions
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.journal import Cork, Watcher
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.redaction import Redactor
from lostreply.record.release import VERSION
from lostreply.runs import phases, secrets, tracing
from lostreply.runs.identity import Identity
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Backend, Scenario
from lostreply.scenario.variables import expand

if TYPE_CHECKING:
    from lostreply.proxy.backends.replica import Replica
    from lostreply.record.history import Owner
    from lostreply.record.verdict import Verdict
    from lostreply.runs.named import NamedRunStore


class Run:
    """With a `name` it is shared between processes, and after `finish` becomes the next run.

    Unless it is `once`. A `run_id` that is a function names each of those runs.
    """

    def __init__(
        self,
        scenario: Scenario,
        out: Path,
        *,
        seed: int = 0,
        control: bool = False,
        run_id: str | Callable[[], str] | None = None,
        labels: JsonObject | None = None,
        expectation: JsonObject | None = None,
        name: str | None = None,
        joins_any: bool = False,
        once: bool = False,
        tokens: Iterable[str] = (),
        limit: int = wire.MESSAGE_LIMIT,
        traced: bool = True,
    ) -> None:
        self.scenario = scenario
        self.out = out.resolve()
        self.seed = seed
        self.control = control
        self.cork = Cork()
        self.over_budget = asyncio.Event()
        self.answer: str | None = None
        self.limit = limit
        self.on_prepared: Callable[[], None] = lambda: None
        self.share: NamedRunStore | None = None
        if name is not None:
            from lostreply.runs.named import NamedRunStore

            self.share = NamedRunStore(self.out, name)
        self._labels = labels or {}
        self._expectation = expectation
        self._document = to_document(scenario)
        self._joins_any = joins_any
        self.renews = name is not None and not once
        self._renewing = asyncio.Lock()
        self._next_id = run_id if callable(run_id) else lambda: None
        self._tokens = tuple(tokens)
        self._switched_off = False
        self.admission = Admission(self)
        self._replicas: list[Replica] = []
        self.feed = tracing.feed() if traced else None
        self._watchers: list[Watcher] = [self.feed.listener] if self.feed else []
        self._begin(run_id() if callable(run_id) else run_id)
        self.late = LateCommits(self)
        self.keeper = StateKeeper(self)
        reads = _named_as_reads(scenario.faults)
        try:
            self.engines = {
                name: Engine(self, name, self._launch(name, backend), reads)
                for name, backend in scenario.backends.items()
            }
        except InputError:
            self._tidy()
            raise

    def _begin(self, run_id: str | None) -> None:
        identity = Identity.new(run_id)
        if self.share:
            identity = self.share.join(identity, None if self._joins_any else self._document)
        self._identity = identity
        self.id, self.canary = identity.run, identity.canary
        self.folder, self.scratch = self.out / identity.run, identity.scratch_in(self.out)
        self.redactor = Redactor(identity.key.encode(), self.scenario.redact)
        self.redactor.on_hash = self.share.keep_original if self.share else None
        secrets.teach(self.redactor, self.scenario, self._document, self.scratch, self._tokens)
        replicated = any(backend.replica for backend in self.scenario.backends.values())
        self.ledger = Ledger(
            self.folder,
            self.redactor,
            self.cork,
            seed=self.seed,
            share=self.share,
            keep_writes=replicated,
        )
        self.ledger.journal.listeners = [watcher() for watcher in self._watchers]
        self._rules = [] if self.control else list(self.scenario.faults)
        self.admission.prepared = not self.admission.active
        self._early_problems: list[JsonObject] = []

    def _launch(self, name: str, backend: Backend) -> Launch:
        index = list(self.scenario.backends).index(name)
        database = self.share.private / f"{index}.sqlite" if self.share else None
        launched = self.expand(backend)
        if b"${RUN_DIR" in dumps(self._document):
            try:
                self._identity.make_scratch(self.out)
            except OSError as error:
                raise InputError(f"cannot write here: {error.strerror}.", str(self.out)) from None
        return Launch(launched, self.scenario.folder, self.task, database, self.limit, self.cork)

    def expand(self, value: Any, scratch: Path | None = None) -> Any:
        return expand(value, ChainMap({"RUN_DIR": str(scratch or self.scratch)}, os.environ))

    @property
    def task(self) -> str:
        return str(self.expand(self.scenario.task))

    @property
    def traceparent(self) -> str:
        """The run's own span, for an agent to put its spans under."""
        from lostreply.otel.ids import root

        return root(self._identity.trace_id).traceparent

    def watch(self, watcher: Watcher) -> None:
        """Follow the record, and a shared run's next ones. Call this before `open`."""
        self._watchers.append(watcher)
        self.ledger.journal.listeners.append(watcher())

    def masked(self, text: str) -> str:
        return self.redactor.text(text)

    async def start(self, only: str | None = None) -> None:
        """Start the backends. With `only`, the others start if set-up or a probe needs them."""
        try:
            for name, engine in self.engines.items():
                if only in (None, name):
                    await engine.start()
        except BaseException:
            await self.close()
            raise

    def open(self) -> None:
        """Create the record, if that has not been done."""
        ledger = self.ledger
        if ledger.opened:
            return
        header = {
            "event": "run",
            "at": now(),
            "version": versions.CURRENT["record"],
            "run": self.id,
            "lostreply": VERSION,
            "scenario": secrets.recordable(self.scenario, self.redactor),
            "source": self.scenario.source,
            "folder": str(self.scenario.folder),
            "seed": self.seed,
            "control": self.control,
            "rules": self._rules,
            "canary": self.canary,
            "trace_id": self._identity.trace_id,
            "labels": self._labels,
        } | ({"name": self.share.name} if self.share else {})
        if file := self.scenario.file:
            header["file"] = str(file)
        ledger.fold({"event": "rules", "at": header["at"], "rules": self._expanded(self._rules)})
        with ledger:
            ledger.begin(header)
            if self._expectation is not None and not ledger.ready:
                masked = secrets.fields_masked(self._expectation, self.redactor)
                ledger.note("expectation", expect=masked)
            for engine in self.engines.values():
                engine.record_tools()
            for problem in self._early_problems:
                ledger.note("problem", **problem)
            if self._switched_off and ledger.faults_on:
                ledger.note("switch", on=False)
        if ledger.rules:  # Those of a run that is joined may have been set since it began.
            self._take_up(ledger.rules)

    def _expanded(self, rules: list[JsonObject]) -> list[JsonObject]:
        """A payload may well contain `${...}` of its own, so only the scratch folder goes in."""
        from lostreply.record.redaction import map_strings

        return list(map_strings(rules, lambda text: text.replace("${RUN_DIR}", str(self.scratch))))

    def set_rules(self, rules: Iterable[JsonObject], ttl: float | None = None) -> None:
        """Replace the rules. They must be in canonical form, as `expand_rule` gives them."""
        self.open()
        expires = {} if ttl is None else {"expires": now() + int(ttl * 1e6)}
        with self._minding_tools():
            self.ledger.note("rules", rules=self._expanded(list(rules)), **expires)
        self._take_up(self.ledger.rules)

    def _take_up(self, rules: list[JsonObject]) -> None:
        for engine in self.engines.values():
            engine.tools.take_for_reads(_named_as_reads(rules))
        self.admission.activate()

    def switch_faults(self, *, on: bool) -> None:
        """While they are off, the rules count no call and keep their place."""
        self._switched_off = not on
        with self.ledger, self._minding_tools():
            if self.ledger.faults_on != on:
                self.ledger.note("switch", on=on)

    @contextlib.contextmanager
    def _minding_tools(self) -> Iterator[None]:
        before = self.ledger.tool_changes
        yield
        if self.ledger.tool_changes != before:
            for engine in self.engines.values():
                engine.announce_tool_change()

    def problem(self, kind: str, owner: Owner, message: str, calls: Iterable[int] = ()) -> None:
        problem = {"kind": kind, "owner": owner, "message": message, "calls": list(calls)}
        if self.ledger.opened:
            self.ledger.note("problem", **problem)
        elif problem not in self._early_problems:
            self._early_problems.append(problem)

    def trace_context(self, entry: OpenCall, execution: int) -> JsonObject | None:
        """What an execution's `_meta` gains, if tracing is on."""
        parent = self.feed and self.feed.traceparent(entry.call.number, execution, entry.parent)
        return {"traceparent": parent} if parent else None

    async def prepare(self, first: Message | None) -> None:
        """What must be done before the `first` call goes to a backend."""
        await self.renew()
        if first:
            for engine in self.engines.values():
                engine.voice.prefer_modern = first.version is not None
        if self.admission.active:
            await phases.prepare(self)
        for name, backend in () if self._replicas else self.scenario.backends.items():
            if backend.replica:
                from lostreply.proxy.backends.replica import Replica

                self._replicas.append(Replica(self.engines[name]))
                self.engines[name].replica = self._replicas[-1]

    async def renew(self) -> None:
        """If the shared run was finished, have its name stand for a new one."""
        async with self._renewing:
            while self.ledger.ended and self.renews:
                await self._renew()

    async def _renew(self) -> None:
        assert self.share is not None
        with self.ledger:
            self.share.end()  # Whoever finished it may have been killed before doing this.
        self.ledger.journal.close()
        self.late.stop_timers()
        while self._replicas:
            await self._replicas.pop().close()
        finished = self._identity
        self._begin(self._next_id())
        self.admission.prepared = False
        self.over_budget.clear()
        for name, engine in self.engines.items():
            launch = self._launch(name, self.scenario.backends[name])
            if engine.started:
                await engine.connection.renew(launch)
            else:
                engine.connection.launch = launch
        finished.keep_scratch(self.out)
        self.open()

    @property
    def busy(self) -> bool:
        return self.escorting or any(engine.connection.busy for engine in self.engines.values())

    @property
    def awaits_first_word(self) -> bool:
        connections = [engine.connection for engine in self.engines.values()]
        return not any(each.has_spoken for each in connections) and (
            self.escorting or any(each.owes_reply for each in connections)
        )

    @property
    def escorting(self) -> bool:
        return self.admission.busy

    @property
    def needs_backend_at_exit(self) -> bool:
        """Whether the backends must outlive the client's input."""
        return self.admission.active

    async def conclude(
        self,
        answer: str | None = None,
        *,
        reason: str = "finished",
        agent: JsonObject | None = None,
        within: float | None = None,
    ) -> None:
        """End the record properly, if there is one."""
        ledger = self.ledger
        while True:
            with ledger:
                if not ledger.opened or ledger.ended:
                    return
                if not self.admission.closing and (not self.share or self.share.claim_ending()):
                    break
            await asyncio.sleep(POLL)
        self.answer = answer
        try:
            await self.admission.settle(patiently=within is None)
            if self.admission.prepared:
                await phases.conclude(self, within)
            with ledger:
                told = {"agent": agent} if agent else {}
                ledger.note("end", reason=reason, answer=answer, **told)
                ledger.ended = True
                if self.share:
                    self.share.drop_claim()
                    self.share.end()
            ledger.journal.close()
        finally:
            self.admission.closing = False
            if self.share:
                self.share.drop_claim()

    async def close(self, patience: float = 1.0) -> None:
        """Stop the backends. A shared run stays open for others."""
        self.late.stop_timers()
        await self.admission.stop()
        self.ledger.journal.close()
        started = (engine for engine in self.engines.values() if engine.started)
        await asyncio.gather(
            *(engine.connection.close(patience) for engine in started),
            *(replica.close() for replica in self._replicas),
        )
        self._tidy()

    def _tidy(self) -> None:
        if self.share:
            self.share.leave()
        if self.ledger.opened and (self.ledger.ended or not self.share):
            self._identity.keep_scratch(self.out)
        elif not self.share:
            self._identity.discard_scratch(self.out)

    def grade(self) -> Verdict | None:
        """Grade the record and store the verdict. None if there is no record."""
        from lostreply.runs.finishing import graded

        return graded(self.folder, self.ledger.journal.failure) if self.ledger.opened else None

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


def _named_as_reads(documents: Sequence[JsonObject]) -> tuple[str, ...]:
    if not documents:
        return ()
    from lostreply.faults.rules import parse_rule

    rules = [rule for rule in map(parse_rule, documents) if rule.fault.needs_past]
    return tuple(glob for rule in rules for glob in rule.tool if glob.strip("*"))
