"""Appends events to a record. A failure to write never stops the traffic."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lostreply.record.clock import now
from lostreply.record.events import Event, trouble
from lostreply.record.jsonio import Json, dumps
from lostreply.record.logs import log
from lostreply.record.platform import BINARY
from lostreply.record.reader import (
    FAILED_MARK,
    RECORD_FILE,
    StoredEvent,
    parse_event,
    write_failures,
)
from lostreply.record.redaction import Redactor

GOES_ON = "Traffic goes on without faults, and the run is inconclusive."

LARGE = 2**18
"""Lines that go out together become one write, but one of this size is not copied for that."""

Watcher = Callable[[], Callable[[bytes, bool], None]]
"""Makes a listener for one record. That gets each line, masked, and whether this process wrote it.
It is called on the relay's path, so it must be quick and never raise."""


class Cork:
    """Lets a burst of messages share one write to the record, which still precedes them."""

    __slots__ = ("held", "records", "sends")

    def __init__(self) -> None:
        self.held = 0
        """While it is, writers leave their `flush` in `records` or `sends`, and do not call it."""
        self.records: list[Callable[[], None]] = []
        self.sends: list[Callable[[], None]] = []

    def __enter__(self) -> None:
        self.held += 1

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.held -= 1
        if not self.held:
            while self.records:
                self.records.pop()()
            while self.sends:
                self.sends.pop(0)()


class Journal:
    def __init__(self, folder: Path, redactor: Redactor, cork: Cork) -> None:
        self.folder = folder
        self.failure: str | None = None
        self.on_failure: Callable[[str], None] = lambda text: None
        self.listeners: list[Callable[[bytes, bool], None]] = []
        self._redactor = redactor
        self._cork = cork
        self._fd: int | None = None
        self._events: list[Event] = []
        self._lines: list[bytes] = []
        self._seen = 0

    @property
    def is_open(self) -> bool:
        return self._fd is not None

    def open(self, *, create: bool) -> None:
        flags = os.O_RDWR | os.O_APPEND | BINARY | (os.O_CREAT | os.O_EXCL if create else 0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._fd = os.open(self.folder / RECORD_FILE, flags, 0o666)
            if not create and (failure := next(write_failures(self.folder), None)):
                self.failure = failure  # Its rules may have fired unrecorded.
                self.on_failure(failure)
        except OSError as error:
            self.fail(error)

    @property
    def is_empty(self) -> bool:
        return not self._seen

    def append(self, events: Sequence[Event]) -> None:
        """They become lines at the next flush, all in one go, unless a listener waits for them."""
        if self._fd is None and not (self.failure and self.listeners):  # Metrics go on.
            return
        idle = not (self._events or self._lines)
        self._events += events
        if self.listeners:
            self._make_lines()
        if not self._cork.held:
            self.flush()
        elif idle:
            self._cork.records.append(self.flush)

    def _make_lines(self) -> None:
        events, self._events = self._events, []
        try:
            lines = self._redactor.lines(events)
        except RecursionError:
            lines = [*map(self._line_of, events)]
        self._lines += lines
        for listener in self.listeners:
            for line in lines:
                listener(line, True)

    def _line_of(self, event: Json) -> bytes:
        try:
            return self._redactor.lines([event])[0]
        except RecursionError:
            return self._redactor.lines([_without_payload(event)])[0]

    def flush(self) -> None:
        if self._events:
            self._make_lines()
        lines, self._lines = self._lines, []
        if lines and max(map(len, lines)) < LARGE:
            lines.append(b"")
            self._write(b"\n".join(lines))
            return
        for line in lines:
            self._write(line)
            self._write(b"\n")

    def _write(self, data: bytes) -> None:
        if self._fd is None:
            return
        try:
            written = os.write(self._fd, data)
            while written < len(data):
                written += os.write(self._fd, memoryview(data)[written:])
            self._seen += written
        except OSError as error:
            self.fail(error)

    def unseen(self) -> Iterator[StoredEvent]:
        """What other processes have appended. The caller holds the run's lock."""
        if self._fd is None or os.fstat(self._fd).st_size == self._seen:
            return
        line = b"\n"
        with open(self._fd, "rb", closefd=False) as file:
            file.seek(self._seen)
            for line in file:
                self._seen += len(line)
                for listener in self.listeners:
                    listener(line, False)
                yield parse_event(line)
        if not line.endswith(b"\n"):  # Its writer was killed: keep the next event off that line.
            self._write(b"\n")

    def close(self) -> None:
        self.flush()
        fd, self._fd = self._fd, None
        if fd is not None:
            with contextlib.suppress(OSError):
                os.close(fd)

    def fail(self, error: OSError) -> None:
        self.failure = f"The record could not be written: {error.strerror}."
        self.on_failure(self.failure)
        self._lines.clear()
        self._events.clear()
        try:
            # An empty file needs no space, so its name carries the reason.
            code = errno.errorcode.get(error.errno or 0, "EIO")
            (self.folder / f"{FAILED_MARK}{code}").touch()
        except OSError:
            self._overwrite_end(trouble(now(), "record_failed", self.failure))
        self.close()
        log("run_troubled", f"{self.failure} {GOES_ON}", level="error", run=self.folder.name)

    def _overwrite_end(self, event: Event) -> None:
        """With no room even for a name, the record must still not pass for a whole one."""
        line = b"\n%s\n" % dumps(event)
        with contextlib.suppress(OSError), (self.folder / RECORD_FILE).open("r+b", 0) as file:
            file.seek(-len(line), os.SEEK_END)
            file.write(line)


def _without_payload(event: StoredEvent) -> StoredEvent:
    note = {"omitted": "nested too deeply to record"}
    return {key: note if isinstance(value, dict | list) else value for key, value in event.items()}
