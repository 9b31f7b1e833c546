"""Joins a named run, and finishes it from outside."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

from lostreply.proxy.changes import Changes
from lostreply.record.errors import InputError, unknown
from lostreply.record.reader import read_events
from lostreply.record.redaction import Redactor
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs.named import NamedRunStore, open_names
from lostreply.runs.run import Run
from lostreply.runs.series import Series
from lostreply.runs.verdicts import graded
from lostreply.scenario.document import from_document

_HOST_POLL = 0.05


def open_name(out: Path, name: str | None) -> str:
    """The named run that the user means."""
    names = open_names(out)
    if not names:
        raise InputError(
            "no run is open here. A run opens at the first tool call through `lostreply serve "
            "--run NAME`; give `finish` the same --out.",
            str(out),
        )
    if name is None and len(names) > 1:
        raise InputError(f"several runs are open: {', '.join(names)}. Name one with --run.")
    if name is not None and name not in names:
        raise unknown("open run", name, names, "--run")
    return name or names[0]


def reopen(out: Path, name: str, **options: Any) -> Run:
    """Join an open named run, knowing nothing but its name. `options` are for `Run`."""
    from lostreply.runs.identity import Identity
    from lostreply.scenario.loading import load_plugins

    store = NamedRunStore(out, open_name(out, name))
    identity = store.join(Identity.new(), None)
    try:
        header = next(read_events(out / identity.run))
        redactor = Redactor(b"")
        store.load_originals(redactor)
        document = redactor.restored(header["scenario"], aliases=False)
        scenario = from_document(document, folder=Path(header["folder"]), source=header["source"])
        load_plugins(scenario)
        seed, control = header["seed"], header["control"]
        return Run(scenario, out, seed=seed, control=control, name=name, joins_any=True, **options)
    finally:
        store.leave()


async def finish_named(out: Path, name: str | None, answer: str | None) -> tuple[Path, Verdict]:
    out = out.resolve()
    store = NamedRunStore(out, open_name(out, name))
    folder = store.record()
    if folder and store.has_host():
        store.ask_host_to_finish(answer)
        await Changes().until(
            lambda: store.record() != folder or not store.has_host(), look_every=_HOST_POLL
        )
        if store.record() != folder:
            return folder, graded(folder)
    run = reopen(out, store.name)
    run.open()
    await run.finish(answer)
    stored = (run.folder / VERDICT_FILE).exists()
    return run.folder, Verdict.load(run.folder) if stored else graded(run.folder)


async def finish_when_asked(series: Series) -> None:
    """Wait for `finish` on behalf of a named run whose server lives in this process."""
    store = series.run.store
    assert store is not None
    while True:  # The request is a file, which another process writes.
        store.become_host()
        if asked := store.finish_asked():
            series.run.open()
            await series.run.conclude(asked["answer"])
        await asyncio.sleep(_HOST_POLL * 4)
