"""Duration histograms and fault counters, as Prometheus text. It needs no `OTEL_*` variable.

    metrics = Metrics()  # one for the process
    Run(..., watchers=[metrics.listener])
    Response(metrics.render(), media_type=CONTENT_TYPE)

No label names a run, so the text gives away no run id and does not grow with the runs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from lostreply.otel import names
from lostreply.otel.calls import Calls
from lostreply.otel.ids import Ids
from lostreply.otel.measuring import Measurement, Measurer
from lostreply.record.reader import DAMAGE, parse_event

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        """Register further instruments here, and `render` includes them."""
        self._measurer = Measurer()
        self._faults = Counter(
            _plain(names.FAULTS),
            names.HELP[names.FAULTS],
            map(_plain, names.LABELS[names.FAULTS]),
            registry=self.registry,
        )
        self._durations = {
            metric: Histogram(
                _plain(metric),
                names.HELP[metric],
                map(_plain, names.LABELS[metric]),
                unit="seconds",
                buckets=names.BUCKETS,
                registry=self.registry,
            )
            for metric in (names.SERVER_DURATION, names.CLIENT_DURATION)
        }

    def listener(self) -> Callable[[bytes, bool], None]:
        """Takes one record's lines. What another process wrote is followed, but not counted."""
        calls = Calls(Ids({}), "", with_content=False)

        def take(line: bytes, own: bool) -> None:
            event = parse_event(line)
            with contextlib.suppress(*DAMAGE):
                if event["event"] == "end":
                    ended = calls.close(event["at"])
                else:
                    ended = calls.add(event) if "call" in event else []
                for measurement in self._measurer.measure(event, ended, calls) if own else ():
                    self._count(measurement)

        return take

    def render(self) -> bytes:
        return generate_latest(self.registry)

    def _count(self, measurement: Measurement) -> None:
        metric, value, labels = measurement
        values = [labels.get(name, "") for name in names.LABELS[metric]]
        if metric == names.FAULTS:
            self._faults.labels(*values).inc(value)
        else:
            self._durations[metric].labels(*values).observe(value)


def _plain(name: str) -> str:
    return name.replace(".", "_")
