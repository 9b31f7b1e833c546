"""A copy of an open record, in memory. The agent can write wherever lostreply can."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from lostreply.record import events
from lostreply.record.clock import now
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import dumps
from lostreply.record.reader import RECORD_FILE
from lostreply.runs.run import Run

_CHANGED = (
    "Something other than lostreply changed the record during the run. It was put back as written."
)


class RecordCopy:
    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._restored: Path | None = None

    def listener(self) -> Callable[[bytes, bool], None]:
        """A `Watcher` for the run."""
        return self._hear

    def _hear(self, line: bytes, own: bool) -> None:
        self._lines.append(line)
        if self._restored:  # The run goes on writing to the file that was replaced.
            with contextlib.suppress(OSError), self._restored.open("ab") as file:
                file.write(line + b"\n")

    def has(self, event: str) -> bool:
        start = f'{{"event":"{event}"'.encode()
        return any(line.startswith(start) for line in self._lines)

    def restore(self, run: Run) -> bool:
        """Put the record back, with a problem, if it is not as written. Says whether it was not."""
        file = run.folder / RECORD_FILE
        if run.status().write_failure or self._is_in(run):
            return False
        if not self._restored:
            about: tuple[str, events.Owner, str] = ("record_changed", "environment", _CHANGED)
            if run.ended:
                self._lines.insert(-1, dumps(events.problem(now(), *about)))
            else:
                run.problem(*about)
        run.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(file, b"\n".join([*self._lines, b""]))
        self._restored = file
        return True

    def _is_in(self, run: Run) -> bool:
        try:
            with (run.folder / RECORD_FILE).open("rb") as file:
                same = all(file.read(len(line) + 1) == line + b"\n" for line in self._lines)
                return same and not file.read(1)
        except OSError:
            return False
