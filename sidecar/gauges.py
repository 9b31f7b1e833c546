"""What /metrics says of the sidecar itself, beside the calls and faults that `otel` counts."""

from __future__ import annotations

from collections.abc import Callable

from prometheus_client import Counter, Gauge

from lostreply.otel.metrics import Metrics


class Gauges(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.finished = self._counter("runs_finished", "Runs that were graded.", "outcome")
        self.refused = self._counter("runs_refused", "Runs that could not be opened.", "code")

    def _counter(self, name: str, text: str, label: str) -> Counter:
        return Counter(f"lostreply_{name}", text, [label], registry=self.registry)

    def show(self, name: str, text: str, read: Callable[[], float]) -> None:
        Gauge(f"lostreply_{name}", text, registry=self.registry).set_function(read)
