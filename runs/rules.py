"""A run's rules, and all that switches its faults off or holds them back."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from lostreply.proxy.active_faults import ActiveFaults
from lostreply.proxy.recorder import Recorder
from lostreply.record import events
from lostreply.record.clock import now
from lostreply.record.jsonio import JsonObject
from lostreply.record.logs import log
from lostreply.record.switch import Off
from lostreply.runs.backends import Backends
from lostreply.runs.status import Status, status_of
from lostreply.scenario.model import StopWhen

if TYPE_CHECKING:
    from lostreply.proxy.interceptors.fault import FaultLimits
    from lostreply.runs.stopping import StopConditions


class RunRules:
    def __init__(
        self,
        recorder: Recorder,
        backends: Backends,
        declared: list[JsonObject],
        switched: Off | None,
        stop_when: StopWhen,
        on_stop: Callable[[str, Off], None] | None,
    ) -> None:
        self.declared = declared
        """The scenario's rules, as the record's header has them."""
        self.switched = switched
        self._recorder, self._backends, self._on_stop = recorder, backends, on_stop
        self.stops: StopConditions | None = None
        if stop_when != StopWhen():
            from lostreply.runs.stopping import StopConditions

            self.stops = StopConditions(stop_when, recorder, backends, self._stop)

    def status(self) -> Status:
        return status_of(self._recorder, self.declared, self.switched)

    def limits(self, active: ActiveFaults, most_active: int | None) -> FaultLimits:
        from lostreply.proxy.interceptors.fault import FaultLimits

        return FaultLimits(active, most_active, self.stops.enforce if self.stops else lambda: None)

    def replace(self, rules: list[JsonObject], ttl: float | None) -> None:
        with self._announcing_tool_changes():
            self._recorder.append(events.rules(now(), rules, ttl))

    def switch(self, off: Off | None) -> None:
        self.switched = off
        with self._recorder, self._announcing_tool_changes():
            if self._recorder.state.switch.switched != off:
                self._recorder.append(events.switch(now(), off))

    def record_early_switch(self) -> None:
        """For faults that were switched off before the record was opened."""
        if self.switched and not self._recorder.state.switch.switched:
            self._recorder.append(events.switch(now(), self.switched))

    def stop_recording(self, why: str) -> None:
        journal = self._recorder.journal
        if not journal.failure:
            with self._announcing_tool_changes():
                self._recorder.trouble("record_failed", why)
            journal.failure = why
            journal.close()

    def _stop(self, condition: str, off: Off) -> None:
        run = self._recorder.journal.folder.name
        log("faults_stopped", off.message, level="warning", run=run, condition=condition)
        self.switch(off)
        if self._on_stop:
            self._on_stop(condition, off)

    @contextlib.contextmanager
    def _announcing_tool_changes(self) -> Iterator[None]:
        before = self._recorder.state.tool_changes(now())
        yield
        if self._recorder.state.tool_changes(now()) != before:
            for backend in self._backends.values():
                backend.announce_tool_change()
