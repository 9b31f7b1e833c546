"""The open runs, from being opened or picked up to being finished or left for the next process."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from lostreply.proxy.changes import Changes
from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.logs import log
from lostreply.record.reader import read_events
from lostreply.record.verdict import Verdict
from lostreply.runs.finishing import reopen
from lostreply.runs.named import NamedRunStore
from lostreply.runs.run import Run
from lostreply.runs.series import Series
from lostreply.runs.serving import start
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario
from lostreply.sidecar.archive import Archive, new_id
from lostreply.sidecar.catalogue import ScenarioCatalogue
from lostreply.sidecar.disk import Disk, size_of
from lostreply.sidecar.gauges import Gauges
from lostreply.sidecar.home import Home
from lostreply.sidecar.refusals import Refusal
from lostreply.sidecar.requests import check_fit, rules_of
from lostreply.sidecar.settings import Settings
from lostreply.sidecar.switch import Switches

DEFAULT = "default"
"""Stands for the id of the run behind plain `/mcp`."""


class Served:
    """A run that has a URL. For the default run, that is each run of its name in turn."""

    def __init__(self, current: Callable[[], Run], base: str, paths: dict[str, str]) -> None:
        self._current = current
        self.base = base
        self.paths = paths
        self.posts = 0
        self.touched = time.monotonic()
        self.finishing: asyncio.Task[Verdict] | None = None
        self.size = 0
        self.measured = 0.0

    @property
    def run(self) -> Run:
        return self._current()

    @property
    def store(self) -> NamedRunStore:
        assert self.run.store is not None
        return self.run.store

    @property
    def is_open(self) -> bool:
        return self.run.opened and not self.run.ended

    @property
    def working(self) -> bool:
        """A request that a backend sits on counts only while a client waits for it."""
        return self.run.intercepting or (self.posts > 0 and self.run.busy)

    def touch(self) -> None:
        self.touched = time.monotonic()

    def on_disk(self) -> int:
        return size_of(self.run.folder, self.run.scratch, self.store.private)

    async def settled(self) -> None:
        while self.finishing:
            await asyncio.wait([self.finishing])


class Runs:
    default: Served

    def __init__(self, settings: Settings, gateway: Gateway) -> None:
        self.settings = settings
        self.out = settings.out.resolve()
        self.catalogue = ScenarioCatalogue(settings)
        self.archive = Archive(self.out)
        self.disk = Disk(self.out, settings.max_disk)
        self.isolated: dict[str, Served] = {}
        self.started = asyncio.Event()
        self.draining = False
        self.metrics = metrics = Gauges()
        metrics.show("runs_open", "Open runs, the default one apart.", lambda: len(self.isolated))
        metrics.show("runs_limit", "The value of --max-runs.", lambda: settings.max_runs)
        metrics.show("disk_used_bytes", "What the --out folder holds.", lambda: self.disk.used)
        metrics.show("disk_limit_bytes", "The value of --max-disk.", lambda: settings.max_disk)
        self._gateway = gateway
        self._home = Home(self.out, settings.name)
        self.switch = Switches(lambda: [s.run for s in self], self._home, self.disk, metrics)
        self._opening = 0
        self.changes = Changes()
        """Told when `working` may have changed."""
        self._options: dict[str, Any] = {
            "limit": settings.max_message,
            "tokens": tuple(filter(None, (settings.token, settings.mcp_token))),
            "watchers": [metrics.listener],
            "changes": self.changes,
            "in_traffic": True,
            "active_faults": self.switch.active,
            "on_stop": self.switch.stop,
        }

    def __iter__(self) -> Iterator[Served]:
        first = [self.default] if hasattr(self, "default") else []
        return iter([*first, *self.isolated.values()])

    def find(self, run: str) -> Served | None:
        return self.default if run in (DEFAULT, self.default.run.id) else self.isolated.get(run)

    async def start(self) -> None:
        self._home.take()
        self._series = await self._default_runs()
        self.default = await self._serve(lambda: self._series.run, "/mcp")
        for run_id in self._home.left_open():
            try:
                if run := self._rejoin(self._home.name_of(run_id)):
                    self.isolated[run_id] = await self._serve_alone(run)
            except InputError as error:
                log("run_lost", f"cannot pick up run {run_id}: {error}", level="error", run=run_id)
        for served in self:
            if served.store.record():
                served.run.open()
                served.size = served.on_disk()
                log("run_resumed", f"picked up run {served.run.id}", **_named(served.run))
        await self.disk.walk()
        self.started.set()

    async def _default_runs(self) -> Series:
        scenario, seed, name = self.catalogue.default, self.settings.seed, self._home.name
        store = NamedRunStore(self.out, name)
        store.forget_members()
        if folder := store.record():
            same = store.holds(to_document(scenario)) and next(read_events(folder))["seed"] == seed
            if not same:  # Else `/mcp` would go on serving what the last deployment did.
                old = reopen(self.out, name, **self._options | {"watchers": ()})
                old.open()
                await old.finish(reason="abandoned")
                text = f"abandoned run {old.id}: the default run's scenario or seed has changed"
                log("run_finished", text, level="warning", reason="abandoned", **_named(old))
        expectation = await self.catalogue.expectation(scenario)
        options = {"name": name, "seed": seed, "expectation": expectation}
        return Series(lambda ended: self._run(scenario, run_id=new_id(), after=ended, **options))

    def _run(self, scenario: Scenario, **options: Any) -> Run:
        return Run(scenario, self.out, **options, **self._options)

    def _rejoin(self, name: str) -> Run | None:
        store = NamedRunStore(self.out, name)
        store.forget_members()
        if not (folder := store.record()):
            return None
        header = next(read_events(folder))
        scenario = self.catalogue.scenarios.get(header["scenario"].get("id"))
        if scenario and store.holds(to_document(scenario)):
            return self._run(scenario, name=name, seed=header["seed"])
        return reopen(self.out, name, **self._options)

    async def _serve(self, current: Callable[[], Run], base: str) -> Served:
        await start(current)
        served = Served(current, base, self._gateway.add(current().routers, base))
        served.store.become_host()
        self.switch.apply_to(served.run)
        return served

    async def _serve_alone(self, run: Run) -> Served:
        return await self._serve(lambda: run, f"/{run.id}/mcp")

    async def open(self, scenario: Scenario, seed: int) -> Served:
        self._check_room()
        if len(self.isolated) + self._opening >= (most := self.settings.max_runs):
            text = f"{most} runs are open, which is all that --max-runs allows. Finish one first."
            raise self._counted(Refusal("too_many_runs", text))
        run_id = new_id()
        self._opening += 1
        try:
            expectation = await self.catalogue.expectation(scenario)
            name = self._home.name_of(run_id)
            run = self._run(scenario, name=name, seed=seed, run_id=run_id, expectation=expectation)
            served = self.isolated[run_id] = await self._serve_alone(run)
        except InputError as error:
            refusal = Refusal("backend_failed", f"The run could not be started: {error}")
            raise self._counted(refusal) from None
        finally:
            self._opening -= 1
            self.changes.notify()
        run.open()
        if failure := run.status().write_failure:
            await self._discard(served)
            raise self._counted(Refusal("disk_full", failure))
        self._resize(served, served.on_disk())
        log("run_opened", f"opened run {run_id} of {scenario.id}", **_named(run))
        return served

    async def _discard(self, served: Served) -> None:
        """Undo `open`, for a run whose URL nobody has been given."""
        run = served.run
        self._gateway.remove(served.paths)
        del self.isolated[run.id]
        served.store.lock()
        served.store.end()
        served.store.unlock()
        await run.close()
        await self.archive.remove(run.folder, run.scratch)
        self._resize(served, 0)

    def _check_room(self) -> None:
        if self.draining:
            raise self._counted(Refusal("unavailable", "The server is stopping."))
        if self.disk.tight:
            raise self._counted(Refusal("disk_full", self.disk.complaint()))

    def _counted(self, refusal: Refusal) -> Refusal:
        self.metrics.refused.labels(refusal.code).inc()
        log("run_refused", f"refused a run: {refusal}", level="warning", code=refusal.code)
        return refusal

    async def current(self, run: str) -> Served:
        """The open run of this id. If `default` was finished, its next run is opened."""
        if served := self.find(run):
            await served.settled()
            if run == DEFAULT and not served.is_open:
                self._check_room()
                await self._series.advance()
                served.run.open()
            if run in (DEFAULT, served.run.id) and not served.run.ended:
                return served
        await self.archive.verdict(run)
        raise Refusal("run_finished", "This run is finished. Open another with POST /runs.")

    async def take_rules(self, run: str, body: Json) -> Served:
        """Check the rules in a request's body, and set them."""
        rules, ttl = await asyncio.to_thread(rules_of, body, self.settings.scenarios)
        if served := self.find(run):
            await check_fit(rules, served.run)
        served = await self.current(run)
        self.set_rules(served, rules, ttl)
        return served

    def set_rules(self, served: Served, rules: list[JsonObject], ttl: float | None) -> None:
        served.run.set_rules(rules, ttl)
        served.touch()
        names = [rule["fault"] for rule in rules]
        text = f"run {served.run.id} has new rules: {', '.join(names) or 'none'}"
        log("rules_set", text, faults=names, ttl=ttl, **_named(served.run))

    async def stop_recording(self, served: Served) -> None:
        """For a request that comes while the disk is at its cap."""
        if served is self.default:
            with contextlib.suppress(InputError):  # The request meets it again, and reports it.
                await self._series.advance()
        if not served.run.ended:
            served.run.stop_recording(f"The record was stopped. {self.disk.complaint()}")

    async def finish(self, run: str, answer: str | None) -> Verdict:
        """A run that is finished already keeps its verdict, whatever the answer."""
        served = self.find(run)
        if served is None:
            return await self.archive.verdict(run)
        if served is self.default and served.run.ended and not served.finishing:
            return await self.archive.verdict(served.run.id)
        return await asyncio.shield(self._begin_finishing(served, answer, "finished"))

    def _begin_finishing(
        self, served: Served, answer: str | None, reason: str
    ) -> asyncio.Task[Verdict]:
        if served.finishing is None:
            served.finishing = asyncio.create_task(self._finish(served, answer, reason))
            served.finishing.add_done_callback(_report_failure)
        return served.finishing

    async def _finish(self, served: Served, answer: str | None, reason: str) -> Verdict:
        run = served.run
        folder, named = run.folder, _named(run)
        try:
            try:
                run.open()
                await run.conclude(answer, reason=reason)
            finally:
                if served is not self.default:
                    self._gateway.remove(served.paths)
                    await run.close()
            self.switch.apply_to(served.run)  # Its own switch is not its successor's.
            verdict = await self.archive.grade(folder, run.status().write_failure)
        finally:
            self.isolated.pop(folder.name, None)
            served.finishing = None
            self.changes.notify()
        self._resize(served, size_of(folder))
        served.size = 0
        self.metrics.finished.labels(verdict.outcome).inc()
        text = f"run {verdict.run} {reason}: {verdict.outcome}"
        log("run_finished", text, reason=reason, outcome=verdict.outcome, **named)
        return verdict

    async def delete(self, run: str) -> None:
        served = self.find(run)
        if served and (served.finishing or not served.run.ended):
            raise Refusal("run_open", "This run is open. Finish it first.")
        freed = await self.archive.delete(served.run.id if served else run)
        self.disk.used = max(0, self.disk.used - freed)

    def _resize(self, served: Served, size: int) -> None:
        self.disk.used += size - served.size
        served.size = size

    async def tend(self) -> None:
        """For as long as the sidecar serves."""
        while True:
            await asyncio.sleep(min(0.5, self.settings.idle_timeout / 4))
            try:
                for served in self:
                    if not served.finishing:
                        self._look_at(served)
                await self._measure()
            except Exception as error:  # Or no run would ever expire again.
                log("tending_failed", f"could not tend the runs: {error!r}", level="error")

    def _look_at(self, served: Served) -> None:
        if served.working:
            served.touch()
        if not served.is_open:
            if served is not self.default:  # Another process ended its record.
                self._begin_finishing(served, None, "finished")
        elif asked := served.store.finish_asked():  # By `lostreply finish`.
            self._begin_finishing(served, asked["answer"], "finished")
        elif time.monotonic() - served.touched >= self.settings.idle_timeout:
            self._begin_finishing(served, None, "expired")

    async def _measure(self) -> None:
        began = time.monotonic()
        used = [each for each in self if each.is_open and each.touched >= each.measured]
        if used:
            sizes = await asyncio.to_thread(lambda: [each.on_disk() for each in used])
            for served, size in zip(used, sizes, strict=True):
                if served.is_open:
                    served.measured = began
                    self._resize(served, size)
        if self.disk.walk_is_due:
            await self.disk.walk()

    @property
    def working(self) -> bool:
        return self._opening > 0 or any(each.working or each.finishing for each in self)

    async def close(self) -> None:
        """Stop the backends. The runs stay open, for the next process to pick up."""
        finishing = [each.finishing for each in self if each.finishing]
        if finishing:
            await asyncio.wait(finishing, timeout=2)
        for task in finishing:
            task.cancel()
        await asyncio.gather(*finishing, return_exceptions=True)
        for served in self:
            self._gateway.remove(served.paths)
        await asyncio.gather(*(served.run.close() for served in self))
        self.archive.close()
        self._home.leave()


def _named(run: Run) -> dict[str, Any]:
    return {"run": run.id, "scenario": run.scenario.id}


def _report_failure(task: asyncio.Task[Verdict]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log("finish_failed", f"a run could not be finished: {error}", level="error")
