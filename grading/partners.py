"""Pairs the rows of one run of the oracle with those of another."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from heapq import heappop, heappush, merge

from lostreply.grading.values import cells, fingerprint
from lostreply.record.jsonio import Json


def partners(ours: Sequence[Json], theirs: Sequence[Json]) -> dict[int, int]:
    """For each value, the place of the one most like it. Of equals, the nearest."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for j, each in enumerate(theirs):
        waiting[fingerprint(each)].append(j)
    pairs = {
        i: twins.popleft()
        for i, each in enumerate(ours)
        if (twins := waiting.get(fingerprint(each)))
    }
    left = {j: set(cells("", theirs[j])) for twins in waiting.values() for j in twins}
    mine = {i: set(cells("", each)) for i, each in enumerate(ours) if i not in pairs}
    return pairs | dict(_most_alike(mine, left))


def _most_alike(
    mine: dict[int, set[tuple[str, Json]]], left: dict[int, set[tuple[str, Json]]]
) -> Iterator[tuple[int, int]]:
    """The pairs that share the most cells come first. Each is taken out of `mine` and `left`."""
    having: dict[Hashable, list[int]] = {}
    for j in sorted(left):
        for cell in left[j]:
            having.setdefault(cell, []).append(j)
    rarest = {i: sorted(filter(None, map(having.get, own)), key=len) for i, own in mine.items()}

    def options(i: int, shared: int, everyone: list[int]) -> Iterator[tuple[int, int, int]]:
        # One that shares this many cells lacks at most the rest, so it has one of the rarest.
        lists = rarest[i][: len(rarest[i]) - shared + 1] if shared else [everyone]
        for distance, j in merge(*(side for each in lists for side in _outwards(each, i))):
            if j in left and len(mine[i] & left[j]) >= shared:
                yield distance, i, j

    for shared in range(max(map(len, rarest.values()), default=0), -1, -1):
        everyone = sorted(left)
        searches = {i: options(i, shared, everyone) for i in mine if len(rarest[i]) >= shared}
        best = sorted(filter(None, (next(each, None) for each in searches.values())))
        while best and left:
            _, i, j = heappop(best)
            if j in left:
                del mine[i], left[j]
                yield i, j
            elif following := next(searches[i], None):
                heappush(best, following)


def _outwards(places: list[int], start: int) -> Iterator[Iterator[tuple[int, int]]]:
    """The places before `start` and those from it on, each with its distance, the nearest first."""
    middle = bisect_left(places, start)
    for side in (range(middle - 1, -1, -1), range(middle, len(places))):
        yield ((abs(places[at] - start), places[at]) for at in side)
