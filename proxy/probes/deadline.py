"""A deadline for a read that blocks, where a driver's own time-out is not enough."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TypeVar

from lostreply.proxy.probes.errors import too_slow

T = TypeVar("T")

_LINGER = 1.0
_GRACE = 0.5
"""A driver that does time out gets to give its own account."""


class _Worker(threading.Thread):
    """It waits a little for the next read, as starting a thread costs more than a quick one."""

    def __init__(self) -> None:
        super().__init__(name="lostreply-probe", daemon=True)
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while True:
            try:
                self.jobs.get(timeout=_LINGER)()
                _idle[self] = True
            except Empty:
                if _idle.pop(self, False):  # Otherwise it has just been chosen for a read.
                    return


_idle: dict[_Worker, bool] = {}


def _free_worker() -> _Worker:
    with contextlib.suppress(KeyError):
        if (worker := _idle.popitem()[0]).is_alive():  # None is, after a fork.
            return worker
    return _Worker()


async def in_time(read: Callable[[], T], timeout: float) -> T:
    """A read that hangs keeps a pool's thread from others and from exit, so it gets its own."""
    done: Future[T] = Future()

    def work() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(read())
            except Exception as error:
                done.set_exception(error)

    waiting = asyncio.wrap_future(done)
    _free_worker().jobs.put(work)
    try:
        async with asyncio.timeout(timeout + _GRACE):
            return await waiting
    except TimeoutError:
        raise too_slow("the state's store", timeout) from None
