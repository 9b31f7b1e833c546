"""Runs a plan: controls first, several at once, each stored as it ends, none retried."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lostreply.experiments.campaign.ceilings import Ceilings
from lostreply.experiments.campaign.plan import Plan, Slot
from lostreply.experiments.campaign.scheduling import (
    INTERRUPTED,
    run_within_ceilings,
    until_interrupted,
)
from lostreply.experiments.campaign.store import Store, locate
from lostreply.experiments.campaign.workers import LocalWorkers, Workers
from lostreply.record.campaign import Manifest
from lostreply.record.errors import InputError
from lostreply.record.ledger import Stop, Totals
from lostreply.record.release import VERSION
from lostreply.record.verdict import Verdict

_NO_CEILINGS = Ceilings()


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
    """Run what is left of `plan`, and store it under `out`.

    `watch` is called once before the first run, and then with each verdict. Setting `interrupt`
    abandons the runs under way and returns.
    """
    manifest, interrupt = plan.manifest(), interrupt or asyncio.Event()
    folder = locate(out, manifest, resume=resume)
    async with workers or LocalWorkers() as ready:
        if not await until_interrupted(interrupt, ready.check(plan)):
            return Summary(folder, Store(folder).totals, INTERRUPTED)
        with _disk_explained(folder), Store.claimed(folder, manifest) as store:
            store.settle("crashed")
            ceilings = ceilings.starting_from(store.totals, plan.agent)
            store.note("begin", lostreply=VERSION, max_runs=ceilings.runs, max_spend=ceilings.spend)
            watch(store, None)
            executor = _Executor(
                plan, Manifest.load(store.folder).id, store, ready, ceilings, watch
            )
            try:
                stop = await executor.run(1 if plan.shared else jobs or ready.jobs, interrupt)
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


class _Executor:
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
        self._stop: Stop | None = INTERRUPTED

    async def run(self, jobs: int, interrupt: asyncio.Event) -> Stop | None:
        reason = "interrupted"
        try:
            await until_interrupted(interrupt, self._all(jobs))
        except Exception:
            reason = "error"
            raise
        finally:
            self._store.settle(reason)
        return self._stop

    async def _all(self, jobs: int) -> None:
        stop = await self._each(self._plan.control_slots(), jobs)
        self._stop = stop or await self._each(self._plan.trial_slots(), jobs)

    async def _each(self, slots: Iterator[Slot], jobs: int) -> Stop | None:
        starts = (partial(self._one, slot) for slot in slots if not self._store.is_done(slot))
        reached = partial(self._ceilings.reached, self._store.totals)
        return await run_within_ceilings(starts, jobs, reached)

    async def _one(self, slot: Slot) -> None:
        labels = {"campaign": self._campaign, "trial": slot.trial}
        run = self._store.start(slot)
        verdict = await self._workers.run(self._plan, slot, self._store, run, labels)
        self._store.finish(verdict)
        self._watch(self._store, verdict)
