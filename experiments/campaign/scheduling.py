"""Starts runs, several at once, until all are done, a ceiling is reached or Ctrl-C comes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from lostreply.record.errors import InputError
from lostreply.record.ledger import Stop

INTERRUPTED = Stop("interrupted", "Interrupted.")
Work = Coroutine[Any, Any, None]


async def run_within_ceilings(
    starts: Iterable[Callable[[], Work]], jobs: int, reached: Callable[[int], Stop | None]
) -> Stop | None:
    """Up to `jobs` at once. `reached` is told how many are under way, and may forbid another.

    After an error no more start, but those under way end first: they are being paid for.
    """
    going: set[asyncio.Task[None]] = set()
    errors: list[BaseException] = []
    stop = None

    def ended(task: asyncio.Task[None]) -> None:
        going.discard(task)
        if task.cancelled():  # One that nobody asked for must not pass for a run that ended.
            errors.append(InputError("a run was cancelled. Go on with --resume."))
        elif error := task.exception():
            errors.append(error)

    try:
        for start in starts:
            # A ceiling that is only foreseen may lift when a run under way ends.
            while going and (len(going) >= jobs or reached(len(going))):
                await asyncio.wait(going, return_when=asyncio.FIRST_COMPLETED)
            if errors or (stop := reached(len(going))):
                break
            going.add(task := asyncio.create_task(start()))
            task.add_done_callback(ended)
        if going:
            await asyncio.wait(going)
    finally:
        first_error = next(iter(errors), None)  # Before our own cancellations add theirs.
        await _cancel(going)
        if first_error:
            raise first_error
    return stop


async def until_interrupted(interrupt: asyncio.Event, work: Work) -> bool:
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
