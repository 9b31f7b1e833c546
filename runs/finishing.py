"""Grading a run that has ended, and ending a shared run from outside."""

from __future__ import annotations

import asyncio
import contextlib
from pathlib import Path
from typing import Any

from lostreply.grading.grade import grade
from lostreply.record.errors import InputError, unknown
from lostreply.record.history import Problem, Record
from lostreply.record.reader import read_events
from lostreply.record.redaction import Redactor
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs import tracing
from lostreply.runs.named import NamedRunStore, open_names
from lostreply.runs.run import Run
from lostreply.scenario.document import from_document

_HOST_POLL = 0.05


def graded(folder: Path, write_failure: str | None = None) -> Verdict:
    record = Record.load(folder)
    if write_failure and not any(each.kind == "record_failed" for each in record.problems):
        record.problems.append(
            Problem("record_failed", "environment", write_failure, [], record.at)
        )
    verdict = grade(record)
    if not (folder / VERDICT_FILE).exists():
        tracing.graded(record, verdict)
    with contextlib.suppress(OSError):  # On a full disk the caller still gets the verdict.
        verdict.save(folder)
    return verdict


def open_name(out: Path, name: str | None) -> str:
    """The shared run that the user means."""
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
    """Join an open shared run, knowing nothing but its name. `options` are for `Run`."""
    from lostreply.runs.identity import Identity
    from lostreply.scenario.loading import load_plugins

    share = NamedRunStore(out, open_name(out, name))
    identity = share.join(Identity.new(), None)
    try:
        header = next(read_events(out / identity.run))
        redactor = Redactor(b"")
        share.load_originals(redactor)
        document = redactor.restored(header["scenario"], aliases=False)
        scenario = from_document(document, folder=Path(header["folder"]), source=header["source"])
        load_plugins(scenario)
        seed, control = header["seed"], header["control"]
        return Run(scenario, out, seed=seed, control=control, name=name, joins_any=True, **options)
    finally:
        share.leave()


async def finish_named(out: Path, name: str | None, answer: str | None) -> tuple[Path, Verdict]:
    out = out.resolve()
    share = NamedRunStore(out, open_name(out, name))
    folder = share.record()
    if folder and share.has_host():
        share.ask_host_to_finish(answer)
        while share.record() == folder and share.has_host():
            await asyncio.sleep(_HOST_POLL)
        if share.record() != folder:
            return folder, graded(folder)
    run = reopen(out, share.name)
    run.open()
    await run.finish(answer)
    stored = (run.folder / VERDICT_FILE).exists()
    return run.folder, Verdict.load(run.folder) if stored else graded(run.folder)


async def finish_when_asked(run: Run) -> None:
    """Wait for `finish` on behalf of a shared run whose server lives in this process."""
    while run.share:
        run.share.become_host()
        if asked := run.share.finish_asked():
            run.open()
            await run.conclude(asked["answer"])
        await asyncio.sleep(_HOST_POLL * 4)
