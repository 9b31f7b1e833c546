"""What /metrics says of the sidecar itself, beside the calls and faults that `otel` counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from prometheus_client import Counter, Gauge

from lostreply.otel.metrics import Metrics
from lostreply.record import logs


class Gauges(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.finished = self._counter("runs_finished", "Runs that were graded.", "outcome")
        self.refused = self._counter("runs_refused", "Runs that could not be opened.", "code")
        self.stops = self._counter("stops", "Stop conditions that were met.", "condition")
        self.show("log_lines_dropped", "Lines that the log did not take.", lambda: logs.dropped)

    def _counter(self, name: str, text: str, label: str) -> Counter:
        return Counter(f"lostreply_{name}", text, [label], registry=self.registry)

    def show(self, name: str, text: str, read: Callable[[], float]) -> None:
        Gauge(f"lostreply_{name}", text, registry=self.registry).set_function(read)

    def show_each(
        self, name: str, text: str, label: str, values: Iterable[str], read: Callable[[str], float]
    ) -> None:
        gauge = Gauge(f"lostreply_{name}", text, [label], registry=self.registry)
        for value in values:
            gauge.labels(value).set_function(partial(read, value))
