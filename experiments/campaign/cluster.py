"""A campaign's trials on a Dask cluster. No disk is shared: each run's files come back by wire.

Dask itself runs a lost worker's tasks again. Each attempt signs a queue on the scheduler before
it begins, which is how the one that ends knows that it was not the first.
"""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from lostreply.agents.base import Agent
from lostreply.experiments.campaign.plan import Plan, Slot
from lostreply.experiments.campaign.store import Store
from lostreply.experiments.campaign.workers import check_scenarios
from lostreply.experiments.trial import run_trial
from lostreply.record.errors import InputError
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import JsonObject
from lostreply.record.platform import run_async
from lostreply.record.reader import RECORD_FILE
from lostreply.record.release import VERSION
from lostreply.record.verdict import Verdict
from lostreply.scenario.loading import load_plugins
from lostreply.scenario.model import Scenario

T = TypeVar("T")

_CONNECT_SECONDS = 10
_LOOK_SECONDS = 0.2


@dataclass(frozen=True)
class _TrialSpec:
    slot: Slot
    agent: Agent
    run: str
    labels: JsonObject
    allow_shared: bool


class DaskCluster:
    def __init__(self, address: str) -> None:
        self._address = address
        self._dask = _distributed()
        self._client: Any = None
        self.jobs = 1

    async def __aenter__(self) -> Self:
        self._client = self._dask.Client(
            self._address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS
        )
        try:
            await self._client
        except (OSError, ValueError) as error:
            await self._client.close()
            raise InputError(
                f"cannot reach a scheduler at {self._address} ({error}). Give the address that "
                "`dask scheduler` prints, such as tcp://127.0.0.1:8786.",
                "--dask",
            ) from None
        try:
            await self._check_cluster()
        except BaseException:
            await self._client.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def _check_cluster(self) -> None:
        threads = await self._client.nthreads()
        if not threads:
            raise InputError(
                f"the cluster has no workers. Start some with `dask worker {self._address}`.",
                "--dask",
            )
        self.jobs = sum(threads.values())
        found = await self._client.get_versions(packages=["lostreply"])
        check_versions(found)

    async def check(self, plan: Plan) -> None:
        opaque = _Opaque(plan.scenarios)
        with self._explained():
            await self._client.submit(_check_on_worker, opaque, pure=False).result()

    async def run(
        self, plan: Plan, slot: Slot, store: Store, run: str, labels: JsonObject
    ) -> Verdict:
        trial_spec = _TrialSpec(slot, plan.agent, run, labels, plan.allow_shared)
        name = f"lostreply-{run}"
        with self._explained():
            attempts = await self._dask.Queue(name, client=self._client)
            future = self._client.submit(_on_worker, _Opaque(trial_spec), key=name, retries=0)
            try:
                files: dict[str, bytes] = await future.result()
                *lost, _ = await attempts.get(batch=True)
            finally:
                future.release()
                with contextlib.suppress(Exception):  # The scheduler may be gone.
                    attempts.close()
        folder = store.folder / run
        folder.mkdir()
        # The record goes last: once it is there, the run is whole.
        for name in sorted(files, key=lambda name: name == RECORD_FILE):
            write_atomically(folder / Path(name).name, files[name])
        for number, worker in enumerate(lost, 1):
            store.note("abandon", run=f"{run}-lost-{number}", reason="worker_lost", worker=worker)
        return Verdict.load(folder)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._dask.KilledWorker, CancelledError, OSError) as error:
            raise InputError(
                f"the cluster gave up on a run ({error}). Mend it, and use --resume.", "--dask"
            ) from None


def check_versions(found: JsonObject) -> None:
    """Dask's report of versions. The scheduler unpickles each task too, so it needs our code."""
    workers = {f"the worker {address}": each for address, each in found["workers"].items()}
    for who, versions in ({"the scheduler": found["scheduler"]} | workers).items():
        if (theirs := versions["packages"].get("lostreply")) != VERSION:
            raise InputError(
                f"{who} has {f'lostreply {theirs}' if theirs else 'no lostreply'}. "
                f"Install lostreply {VERSION} on the scheduler and on every worker.",
                "--dask",
            )


class _Opaque(Generic[T]):
    """A wrapper for a task's argument. Dask takes tuples and dataclasses apart, but not this."""

    def __init__(self, content: T) -> None:
        self.content = content


def _here(scenario: Scenario) -> Scenario:
    if not scenario.folder.is_dir():
        scenario = replace(scenario, folder=Path.cwd())
    load_plugins(scenario)
    return scenario


def _check_on_worker(opaque: _Opaque[Sequence[Scenario]]) -> None:
    run_async(check_scenarios(map(_here, opaque.content)))


def _on_worker(opaque: _Opaque[_TrialSpec]) -> dict[str, bytes]:
    dask, trial_spec = _distributed(), opaque.content
    attempts = dask.Queue(f"lostreply-{trial_spec.run}", client=dask.get_client())
    try:
        attempts.put(dask.get_worker().address)
        attempt = attempts.qsize()
    finally:
        attempts.close()
    rerun = {"attempt": attempt, "rerun": "worker_lost"} if attempt > 1 else {}
    with tempfile.TemporaryDirectory() as out:
        trial = run_trial(
            _here(trial_spec.slot.scenario),
            trial_spec.agent,
            Path(out),
            seed=trial_spec.slot.seed,
            control=trial_spec.slot.trial is None,
            run_id=trial_spec.run,
            labels=trial_spec.labels | rerun,
            allow_shared=trial_spec.allow_shared,
        )
        folder = Path(out, run_async(_while_wanted(trial)).run)
        kept = (each for each in folder.iterdir() if not each.name.startswith("."))
        return {each.name: each.read_bytes() for each in kept if each.is_file()}


async def _while_wanted(trial: Coroutine[Any, Any, Verdict]) -> Verdict:
    """Dask cannot stop a task's thread. It marks the task once its campaign has let go or died."""
    worker = _distributed().get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    running = asyncio.create_task(trial)
    while not (await asyncio.wait([running], timeout=_LOOK_SECONDS))[0]:
        if task.state == "cancelled":
            running.cancel()
            await asyncio.wait([running])
    if running.cancelled():
        raise InputError("the campaign was stopped.", "--dask")
    return running.result()


def _distributed() -> Any:
    from importlib import import_module

    try:
        return import_module("distributed")
    except ImportError:
        raise InputError(
            "Dask is not installed. Install it with `pip install 'lostreply[dask]'`.", "--dask"
        ) from None
