"""Runs a plan: controls first, several at once, each stored as it ends, none retried."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.agents.scripted import ScriptedAgent
from lostreply.experiments.campaign.ceilings import Ceilings
from lostreply.experiments.campaign.plan import Plan, Slot
from lostreply.experiments.campaign.store import Store, locate
from lostreply.experiments.campaign.workers import ThisMachine, Workers
from lostreply.record.errors import InputError
from lostreply.record.ledger import Stop, Totals
from lostreply.record.release import VERSION
from lostreply.record.verdict import Verdict

_NO_CEILINGS = Ceilings()
_INTERRUPTED = Stop("interrupted", "Interrupted.")


@dataclass(frozen=True)
class Summary:
    folder: Path
    totals: Totals
    """Of the whole campaign or shard, not only of what ran now."""
    stop: Stop | None

    @property
    def exit_status(self) -> int:
        """A campaign that was cut short has not passed."""
        outcomes = self.totals.outcomes
        return 1 if "fail" in outcomes else 3 if self.stop or "inconclusive" in outcomes else 0


async def run_campaign(
    plan: Plan,
    out: Path,
    *,
    jobs: int | None = None,
    resume: bool = False,
    ceilings: Ceilings = _NO_CEILINGS,
    workers: Workers | None = None,
    interrupt: asyncio.Event | None = None,
    watch: Callable[[Store, Verdict | None], None] = lambda store, verdict: None,
) -> Summary:
    """`watch` is called once before the first run, and then with each verdict.

    Setting `interrupt` abandons the runs under way and returns.
    """
    manifest, interrupt = plan.manifest(), interrupt or asyncio.Event()
    if isinstance(plan.agent, ScriptedAgent):  # It reports no cost because it has none.
        ceilings = replace(ceilings, spend=None)
    folder = locate(out, manifest, resume=resume)
    async with workers or ThisMachine() as ready:
        if not await unless(interrupt, ready.check(plan)):
            return Summary(folder, Store(folder).totals, _INTERRUPTED)
        with _disk_explained(folder), Store.claimed(folder, manifest) as store:
            store.settle("crashed")
            store.note("begin", lostreply=VERSION, max_runs=ceilings.runs, max_spend=ceilings.spend)
            watch(store, None)
            conductor = _Conductor(plan, manifest.id, store, ready, ceilings, watch)
            try:
                stop = await conductor.conduct(1 if plan.shared else jobs or ready.jobs, interrupt)
            except InputError:
                store.note("stop", reason="error")
                store.discard_if_unused()
                raise
            store.note("stop", reason=stop.reason if stop else "finished")
            return Summary(folder, store.totals, stop)


@contextlib.contextmanager
def _disk_explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        text = f"the campaign cannot go on: {error}. Mend that, and use --resume."
        raise InputError(text, str(folder)) from None


async def unless(interrupt: asyncio.Event, work: Coroutine[None, None, None]) -> bool:
    """Do `work` until it is interrupted. True if it got to its end."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(interrupt.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await _cancel([working, waiting])
    if not working.cancelled():
        working.result()
    return not working.cancelled()


async def _cancel(tasks: Iterable[asyncio.Task[object]]) -> None:
    await asyncio.gather(*[each for each in tasks if each.cancel()], return_exceptions=True)


class _Conductor:
    def __init__(
        self,
        plan: Plan,
        campaign: str,
        store: Store,
        workers: Workers,
        ceilings: Ceilings,
        watch: Callable[[Store, Verdict | None], None],
    ) -> None:
        self._plan, self._campaign, self._store = plan, campaign, store
        self._workers, self._ceilings, self._watch = workers, ceilings, watch
        self._going: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None
        self._stop: Stop | None = None
        # To resume is to accept that those runs' costs will never be known.
        self._unpriced_before = store.totals.unpriced

    async def conduct(self, jobs: int, interrupt: asyncio.Event) -> Stop | None:
        try:
            whole = await unless(interrupt, self._all(jobs))
        finally:
            await _cancel(self._going)
            self._store.settle("error" if self._error else "interrupted")
        if self._error:
            raise self._error
        return self._stop if whole else _INTERRUPTED

    async def _all(self, jobs: int) -> None:
        stop = await self._each(self._plan.control_slots(), jobs)
        self._stop = stop or await self._each(self._plan.trial_slots(), jobs)

    async def _each(self, slots: Iterator[Slot], jobs: int) -> Stop | None:
        stop = None
        for slot in slots:
            if self._store.is_done(slot):
                continue
            # A ceiling that is only foreseen may lift when a run under way ends.
            while self._going and (len(self._going) >= jobs or self._reached()):
                await asyncio.wait(self._going, return_when=asyncio.FIRST_COMPLETED)
            if self._error or (stop := self._reached()):
                break
            task = asyncio.create_task(self._one(slot))
            self._going.add(task)
            task.add_done_callback(self._going.discard)
        # After an error too: the other runs are being paid for.
        if self._going:
            await asyncio.wait(self._going)
        return stop

    def _reached(self) -> Stop | None:
        return self._ceilings.reached(self._store.totals, len(self._going), self._unpriced_before)

    async def _one(self, slot: Slot) -> None:
        labels = {"campaign": self._campaign, "trial": slot.trial}
        try:
            run = self._store.start(slot)
            verdict = await self._workers.run(self._plan, slot, self._store, run, labels)
            self._store.finish(verdict)
            self._watch(self._store, verdict)
        except Exception as error:
            self._error = self._error or error
        except asyncio.CancelledError:
            # One that nobody asked for must not pass for a run that ended.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._error = self._error or InputError("a run was cancelled. Go on with --resume.")
