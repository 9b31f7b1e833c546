"""Appends a run's events to its record, and folds them into its state."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol, cast

from lostreply.proxy.changes import OTHER_PROCESSES, Changes
from lostreply.proxy.core.state import RunState
from lostreply.record import events
from lostreply.record.clock import now
from lostreply.record.events import Event, Owner
from lostreply.record.journal import GOES_ON, Cork, Journal
from lostreply.record.jsonio import JsonObject
from lostreply.record.logs import log
from lostreply.record.reader import RECORD_FILE
from lostreply.record.redaction import Redactor, map_strings


class Sharing(Protocol):
    """What the processes of a named run have in common, beside the record."""

    @property
    def over(self) -> bool: ...

    @property
    def ending(self) -> bool: ...

    def lock(self) -> None: ...

    def unlock(self) -> None: ...

    def turn(self) -> AbstractAsyncContextManager[None]: ...

    def load_originals(self, redactor: Redactor) -> None: ...

    def keep_late(self, call: int, arguments: JsonObject | None) -> None: ...

    def late_arguments(self, call: int) -> JsonObject | None: ...


class Recorder:
    """In a named run, `with recorder:` holds the run's short lock, and is up to date inside."""

    def __init__(
        self,
        folder: Path,
        state: RunState,
        redactor: Redactor,
        cork: Cork,
        changes: Changes,
        sharing: Sharing | None,
    ) -> None:
        self.state, self.redactor, self.changes, self.sharing = state, redactor, changes, sharing
        self.journal = Journal(folder, redactor, cork)
        self.journal.on_failure = self._record_failed
        self._early_problems: dict[tuple[object, ...], events.Problem] = {}
        self._depth = 0

    def __enter__(self) -> None:
        if self.sharing:
            self._depth += 1
            if self._depth == 1:
                self.sharing.lock()
                self._catch_up()
                if self.state.recording and self.sharing.over:
                    self.state.step("ended")

    def __exit__(self, *_: object) -> None:
        if self.sharing:
            self._depth -= 1
            if not self._depth:
                self.journal.flush()
                self.sharing.unlock()

    def open(self, header: events.Header | None) -> None:
        """Create the record, or join another process's. With no `header`, nothing is written."""
        with self:
            self.state.step("open")
            if header is None:
                return
            exists = self.sharing is not None and (self.journal.folder / RECORD_FILE).exists()
            self.journal.open(create=not exists)
            self._catch_up()
            if self.journal.is_empty:
                self.journal.append((header,))

    def _catch_up(self) -> None:
        for event in self.journal.unseen():
            self.redactor.note_recorded(event)
            if self.sharing:
                self.sharing.load_originals(self.redactor)
                if event["event"] not in ("run", "state", "tools"):
                    event = self.redactor.restored(event)
                if event["event"] == "defer" and (request := self.state.open.get(event["call"])):
                    kept = self.sharing.late_arguments(event["call"])
                    request["arguments"] = kept or request["arguments"]
            self.state.fold([cast(Event, event)])

    def keep_late(self, call: int, arguments: JsonObject | None) -> None:
        """Another process may have to commit it, and the record lacks what is redacted."""
        redactor = self.redactor
        if self.sharing and (
            arguments is None or map_strings(redactor.fields(arguments), redactor.text) != arguments
        ):
            self.sharing.keep_late(call, arguments)

    def append(self, event: Event) -> None:
        self.append_all((event,))

    def append_all(self, added: Sequence[Event]) -> None:
        """Nothing is added before the record is opened, or after its end."""
        if self.sharing and not self._depth:
            with self:
                self.append_all(added)
        elif self.state.recording:
            self.journal.append(added)
            self.state.fold(added)
            if self.changes.waiting:
                self.changes.notify()

    def problem(
        self, kind: str, text: str, calls: Iterable[int] = (), owner: Owner = "environment"
    ) -> None:
        """One that comes before the record is opened is kept for `add_early_problems`."""
        problem = events.problem(now(), kind, owner, text, calls)
        if self.state.opened:
            self.append(problem)
        else:
            self._early_problems.setdefault((kind, text), problem)

    def trouble(self, kind: str, text: str) -> None:
        """Stop faults and grading for the rest of the run."""
        log("run_troubled", f"{text} {GOES_ON}", level="error", run=self.journal.folder.name)
        self.append(events.trouble(now(), kind, text))

    def _record_failed(self, text: str) -> None:
        self.state.fold([events.trouble(now(), "record_failed", text)])

    def add_early_problems(self) -> None:
        for problem in self._early_problems.values():
            problem["at"] = now()
            self.append(problem)

    def turn(self) -> AbstractAsyncContextManager[None]:
        """A lock between the run's processes that may be held for long."""
        return self.sharing.turn() if self.sharing else contextlib.nullcontext()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Wait for a condition on the run's state, or for `seconds`."""

        def holds() -> object:
            with self:
                return condition()

        look_every = OTHER_PROCESSES if self.sharing else None
        await self.changes.until(holds, seconds, look_every=look_every)
