"""Joins a named run, and finishes it from outside."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from lostreply.proxy.changes import Changes
from lostreply.proxy.streams import take_over
from lostreply.record import platform
from lostreply.record.errors import InputError, unknown
from lostreply.record.reader import read_events
from lostreply.record.redaction import Redactor
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs.named import Environment, NamedRunStore, open_names
from lostreply.runs.run import Run
from lostreply.runs.series import Series
from lostreply.runs.verdicts import graded
from lostreply.scenario.document import from_document

_HOST_POLL = 0.05
_REFUSED = 3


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
    if folder and (kept := store.environments()):
        await _finish_in(list(kept.values()), out, store.name, answer)
    else:
        folder = await _finish_here(out, store.name, answer)
    return folder, Verdict.load(folder) if (folder / VERDICT_FILE).exists() else graded(folder)


async def _finish_here(out: Path, name: str, answer: str | None) -> Path:
    run = reopen(out, name)
    run.open()
    await run.finish(answer)
    return run.folder


async def _finish_in(kept: list[Environment], out: Path, name: str, answer: str | None) -> None:
    """Finish in a process with the entries' environment, and none of ours.

    Servers, probes, the HTTP client and redaction all read it, and our caller may be a `view`.
    """
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *["-E"] * any(each.isolated for each in kept),
        *("-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={name: value for each in kept for name, value in each.variables.items()},
    )
    assert process.stdin is not None and process.stdout is not None
    with contextlib.closing(process.stdin):
        process.stdin.write(json.dumps([str(out), name, answer]).encode() + b"\n")
        said = await process.stdout.read()
        await process.wait()
    if process.returncode == _REFUSED:
        raise InputError(json.loads(said.splitlines()[-1]))
    if process.returncode:
        raise InputError(f"finishing stopped with status {process.returncode}. Try again.", name)


def _finish_as_told() -> None:
    """The other side of `_finish_in`."""

    def stop_with_the_caller() -> None:
        os.read(source, 1)
        os._exit(1)

    out, name, answer = json.loads(sys.stdin.readline())
    # On Windows, a read that waits on standard input holds up all else that touches it.
    source, sink = take_over()
    threading.Thread(target=stop_with_the_caller, daemon=True).start()
    try:
        platform.run_async(_finish_here(Path(out), name, answer))
    except InputError as error:
        os.write(sink, f"\n{json.dumps(str(error))}".encode())
        sys.exit(_REFUSED)
    except KeyboardInterrupt:
        sys.exit(130)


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


if __name__ == "__main__":
    _finish_as_told()
