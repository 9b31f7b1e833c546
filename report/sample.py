"""Which runs a report file shows in full."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from lostreply.record.reader import RECORD_FILE
from lostreply.report.survey import Cell, Group

ALL_RUNS = 500
"""Up to so many runs, controls included, a file has them all."""
SAMPLE_RUNS = 200
RECORD_BYTES = 32_000_000


def run_count(groups: Iterable[Group]) -> int:
    return sum(group.figures["runs"] + group.figures["controls"]["runs"] for group in groups)


def sample(groups: list[Group], wanted: Iterable[str] = ()) -> set[str]:
    """The folders of the runs. Each cause has its example, and `wanted` all, whatever the size."""
    clusters = [cluster for group in groups for _, cluster in group.causes]
    chosen = {*wanted, *(cluster.samples[0].folder for cluster in clusters)}
    chosen.update(folder for group in groups for folder in group.examples.values())
    rows = [row for group in groups for row in group.rows.values()]
    candidates = chain(
        _in_turn(cluster.samples[:3] for cluster in clusters),
        _in_turn(next(([c] for c in row.cells if not c.cause), []) for row in rows),
        _in_turn(cluster.samples for cluster in clusters),
        _in_turn([c for c in row.cells if c.cause] for row in rows),
        _in_turn(row.cells for row in rows),
        (row.control for row in rows if row.control),
    )
    most = ALL_RUNS if run_count(groups) <= ALL_RUNS else SAMPLE_RUNS
    size = sum(map(_size, chosen))
    for cell in candidates:
        if len(chosen) >= most or size >= RECORD_BYTES:
            break
        if cell.folder not in chosen:
            chosen.add(cell.folder)
            size += _size(cell.folder)
    return chosen


def _in_turn(lists: Iterable[Iterable[Cell]]) -> Iterator[Cell]:
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def _size(folder: str) -> int:
    try:
        return os.path.getsize(os.path.join(folder, RECORD_FILE))
    except OSError:
        return 0
