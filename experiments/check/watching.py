"""Tells what a call changed from what changes by itself, what is ignored, and what comes late."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace

from lostreply.experiments.observing import Observer
from lostreply.grading import clock, tables
from lostreply.grading.state import Effect, Layout, diff
from lostreply.grading.values import mentions, scalars
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.run import Run
from lostreply.scenario.model import Expect

_POLL = 0.1
_SLOW = 0.03
_ZONES = 15 * 3600
"""How far from UTC a time without a zone may be."""

Place = tuple[str, str]
"""A collection and one of its fields, or "" for rows that come and go."""


@dataclass(eq=False)
class Sent:
    """One call, or copies of it at once, and what changed meanwhile."""

    number: int
    arguments: JsonObject
    replies: list[Reply | None]
    changes: list[Effect]
    watch: Watch

    @property
    def ok(self) -> bool:
        return any(each and each.ok and not each.interim for each in self.replies)

    @property
    def refused(self) -> bool:
        return all(each and not each.ok for each in self.replies)

    @property
    def effects(self) -> list[Effect]:
        """Without what has been seen, by now, to change with no call."""
        return [own for each in self.changes if (own := _without(each, self.watch.moving))]

    @property
    def work(self) -> list[Effect]:
        """The effects, without the fields that were only set to the present time."""
        return [own for each in self.effects if (own := _without(each, _stamps(each)))]

    @property
    def collections(self) -> set[str]:
        return {each.collection for each in self.effects}

    def shows_in(self, effects: Iterable[Effect]) -> bool:
        """Whether one of `effects` holds a text that the call gave. A number may be chance."""
        texts = [
            each for each in scalars(self.arguments) if isinstance(each, str) and len(each) > 3
        ]
        held = (each.row.get(name) for each in effects for name in each.fields or each.row)
        found = [each for each in scalars(list(held)) if isinstance(each, str)]
        return any(mentions(value, text) for value in found for text in texts)

    def amounts(self) -> Counter[tuple[str, ...]]:
        """How much it did: the rows that it made, and by how much each field grew or shrank."""
        found: Counter[tuple[str, ...]] = Counter()
        for each in self.work:
            found["rows", each.collection] += each.kind == "created"
            for name in each.fields:
                old, new = (each.before or {}).get(name), each.row.get(name)
                found["new fields", each.collection] += old is None
                found["growth", each.collection, name] += _growth(old, new)
        return +found


class Watch:
    """Makes calls on one backend, each between two readings of its state."""

    def __init__(self, run: Run, backend: str, layout: Layout, numbers: Iterator[int]) -> None:
        declared = run.scenario.backends[backend]
        self._observer = Observer(run, declared.state, backend)
        self._backend, self._layout, self._numbers = backend, layout, numbers
        self.settle = declared.settle or 0.0
        self._fresh_until = 0.0
        self.moving: set[Place] = set()
        self.state: Json = None
        self.written: list[JsonObject] = []
        """The rows that the calls made or changed, the latest last."""

    async def _look(self) -> list[Effect]:
        """What changed since the last look. Raises ProbeError or BackendError."""
        began = time.monotonic()
        state = await self._observer.state()
        ended = time.monotonic()
        # A slow probe's look stands for a moment, which spares it every second one.
        self._fresh_until = ended + _POLL * (ended - began > _SLOW)
        before, self.state = self.state, {self._backend: state} if self._backend else state
        return [] if before is None else self._between(before)

    def _between(self, before: Json) -> list[Effect]:
        if before == self.state:
            return []
        found = tables.find([before, self.state], self._layout.keys, Expect())
        layout = replace(self._layout, tables=tables.outermost(found | self._layout.tables))
        return diff(before, self.state, layout)

    async def idle(self, seconds: float = 0) -> None:
        """Look, and keep looking for so long. What changes is the work of no call."""
        async for _ in _polls(seconds):
            self.moving.update(place for each in await self._look() for place in _places(each))

    async def changes(self) -> list[Effect]:
        """What changed since the last look, for a caller that has itself disturbed the server."""
        return [own for each in await self._look() if (own := _without(each, self.moving))]

    async def send(self, tool: str, arguments: JsonObject, copies: int = 1) -> Sent:
        if time.monotonic() >= self._fresh_until:
            await self.idle()
        calls = (self._observer.call(tool, arguments) for _ in range(copies))
        replies = await asyncio.gather(*calls)
        await asyncio.sleep(self.settle)
        sent = Sent(next(self._numbers), arguments, replies, await self._look(), self)
        self.written += [each.after for each in sent.effects if each.after]
        return sent

    async def wait_for(self, sent: Sent, seconds: float) -> None:
        """Give time to the last call, which showed nothing. If it was queued, so will others be."""
        began = time.monotonic()
        async for _ in _polls(0 if self.settle else seconds):
            late = await self.changes()
            if sent.shows_in(late):
                self.settle = max(self.settle, round(2 * (time.monotonic() - began) + 0.2, 1))
                await asyncio.sleep(self.settle)
                sent.changes += late + await self._look()
                self.written += [each.after for each in sent.effects if each.after]
                return
            self.moving.update(place for each in late for place in _places(each))


async def _polls(seconds: float) -> AsyncIterator[None]:
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() < deadline:
        await asyncio.sleep(_POLL)
        yield


def _places(effect: Effect) -> set[Place]:
    return {(effect.collection, name) for name in effect.fields or [""]}


def _without(effect: Effect, places: set[Place]) -> Effect | None:
    if not (left := _places(effect) - places):
        return None
    return replace(effect, fields=tuple(n for n in effect.fields if (effect.collection, n) in left))


def _stamps(effect: Effect) -> set[Place]:
    """The fields that held a time, and now hold the present one, in some zone."""

    def is_now(value: Json) -> bool:
        off = (clock.seconds(value) or 0) - time.time()
        zoned = isinstance(value, str) and abs(off) < _ZONES
        return abs((off + 900) % 1800 - 900 if zoned else off) < clock.SLACK

    before = effect.before or {}
    return {
        (effect.collection, name)
        for name in effect.fields
        if clock.seconds(before.get(name)) and is_now(effect.row.get(name))
    }


def _growth(old: Json, new: Json) -> int:
    """In millionths for a number, and otherwise in items or characters."""
    if type(old) in (int, float) and type(new) in (int, float):
        return round(min(abs(new - old), 1e30) * 1e6)
    if isinstance(old, str | list | dict) and type(old) is type(new):
        return abs(len(new) - len(old))
    return 0
