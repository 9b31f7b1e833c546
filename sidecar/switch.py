"""The switch over all of a sidecar's runs, and what is said of faults that are off."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import get_args

from lostreply.proxy.active_faults import ActiveFaults
from lostreply.record.logs import log
from lostreply.record.switch import Cause, Off
from lostreply.runs.run import Run
from lostreply.sidecar.disk import Disk
from lostreply.sidecar.gauges import Gauges
from lostreply.sidecar.home import Home


class Switches:
    def __init__(
        self, runs: Callable[[], Iterable[Run]], home: Home, disk: Disk, metrics: Gauges
    ) -> None:
        self._runs, self._home, self._disk = runs, home, disk
        self._off, self._stops = home.faults_off, metrics.stops
        self.active = ActiveFaults()
        metrics.show("faults_active", "Faults that are active now.", self.active.count)
        metrics.show("faults_enabled", "0 while all faults are off.", lambda: not self.why_off())
        metrics.show_each(
            "runs_faults_off",
            "Open runs in which no fault may fire.",
            "cause",
            get_args(Cause),
            lambda cause: self._causes()[cause],
        )

    @property
    def _no_room(self) -> Off | None:
        return Off("record_failed", self._disk.complaint()) if self._disk.full else None

    def why_off(self) -> Off | None:
        """Why no run's faults may fire."""
        return self._no_room or self._off

    def why_off_in(self, run: Run) -> Off | None:
        """A run hears of the disk's cap only with its next request."""
        status = run.status()
        return status.trouble or self._no_room or status.off

    def _causes(self) -> Counter[str]:
        found = (self.why_off_in(run) for run in self._runs() if run.opened and not run.ended)
        return Counter(off.cause for off in found if off)

    def troubles(self) -> list[str]:
        """What of our own is failing. This is shown without a token, so it names no run."""
        causes = self._causes()
        of_runs = [cause for cause in ("record_failed", "probe_failed") if causes[cause]]
        return ["disk_full"] * self._disk.full + of_runs

    def apply_to(self, run: Run) -> None:
        run.switch_faults(on=self._off is None, why=self._off)

    def stop(self, condition: str, off: Off) -> None:
        """One run's stop condition stops all, as they may share a backend."""
        self._stops.labels(condition).inc()
        self.switch_all(off)

    def switch_all(self, off: Off | None) -> None:
        """For every run, and for those to come."""
        self._off = off = off and (self._off or off)  # The first reason stands.
        for run in self._runs():
            self.apply_to(run)
        with contextlib.suppress(OSError):  # A full disk must not keep the faults on.
            self._home.remember_faults(off)
        log("faults_switched", f"all faults are {'off' if off else 'on'}", enabled=not off)

    def switch_run(self, run: Run, *, on: bool) -> Off | None:
        """It outranks neither a trouble nor the switch for all. Gives the one that stands."""
        run.open()
        run.switch_faults(on=on and not self._off, why=self._off)
        overruled = run.status().trouble or self.why_off()
        on = on and not overruled
        text = f"the faults of run {run.id} are {'on' if on else 'off'}"
        log("faults_switched", text, enabled=on, run=run.id, scenario=run.scenario.id)
        return overruled
