"""What is measured, whether it then goes to Prometheus or over OTLP."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lostreply.otel import names
from lostreply.otel.calls import Calls
from lostreply.otel.model import Span, short
from lostreply.record.reader import StoredEvent

_DURATIONS = {"SERVER": names.SERVER_DURATION, "CLIENT": names.CLIENT_DURATION}
_VALUES_KEPT = {names.TOOL: 100, names.ERROR_TYPE: 20, names.FAULT: 100}


class Measurement(NamedTuple):
    metric: str
    value: float
    labels: dict[str, str]


class Measurer:
    """Measures spans. Agents can make up names, so a label's later values become `_OTHER`."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str]] = {label: set() for label in _VALUES_KEPT}

    def measure(
        self, event: StoredEvent, ended: Iterable[Span], calls: Calls
    ) -> Iterator[Measurement]:
        if event["event"] == "fault":
            labels = {names.FAULT: short(event["fault"]), names.TOOL: calls.tool(event["call"])}
            yield Measurement(names.FAULTS, 1, self._bounded(labels))
        for span in ended:
            if metric := _DURATIONS.get(span.kind):
                found = span.attributes
                labels = {name: found[name] for name in names.LABELS[metric] if name in found}
                yield Measurement(metric, (span.end - span.start) / 1e6, self._bounded(labels))

    def _bounded(self, labels: dict[str, str]) -> dict[str, str]:
        for label, seen in self._seen.items():
            if label in labels and labels[label] not in seen:
                if len(seen) < _VALUES_KEPT[label]:
                    seen.add(labels[label])
                else:
                    labels[label] = names.OTHER
        return labels
