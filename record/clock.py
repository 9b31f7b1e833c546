"""The time that events carry: whole microseconds since 1970."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import time_ns

CLOCK: ContextVar[Callable[[], int] | None] = ContextVar("clock", default=None)
"""A replay sets this in its own tasks, so that rules with `for` or a ttl see the recorded times."""


def now() -> int:
    clock = CLOCK.get()
    return clock() if clock else time_ns() // 1000


@contextmanager
def one_moment() -> Iterator[None]:
    """Stop the clock, so that a time put in a reply is that of the event which records it."""
    moment = now()
    token = CLOCK.set(lambda: moment)
    try:
        yield
    finally:
        CLOCK.reset(token)
