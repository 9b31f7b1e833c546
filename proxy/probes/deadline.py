"""A deadline for a read that blocks, where a driver's own time-out is not enough."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from lostreply.proxy.probes.errors import too_slow

T = TypeVar("T")

_GRACE = 0.5
"""A driver that does time out gets to give its own account."""


async def in_time(read: Callable[[], T], timeout: float) -> T:
    """A read that hangs keeps a pool's thread from others and from exit, so it gets its own."""
    done: Future[T] = Future()

    def work() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(read())
            except Exception as error:
                done.set_exception(error)

    threading.Thread(target=work, name="lostreply-probe", daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(done), timeout + _GRACE)
    except TimeoutError:
        raise too_slow("the state's store", timeout) from None
