"""Exports runs as they go. The relay only queues lines; a thread does all the rest."""

from __future__ import annotations

import atexit
import contextlib
import functools
import logging
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision

from lostreply.otel import ids, names, sdk, settings
from lostreply.otel.measuring import Measurer
from lostreply.otel.model import Span
from lostreply.otel.settings import Target
from lostreply.otel.spans import Trace
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json
from lostreply.record.reader import DAMAGE, StoredEvent, parse_event
from lostreply.record.verdict import Verdict

_QUEUED_BYTES = 32 * 2**20
_ITEM_BYTES = 400
_GATHER = 0.05
_PATIENCE = 1.2
_LEAST_PATIENCE = 0.25


class Exporter:
    def __init__(self, traces: Target | None, metrics: Target | None) -> None:
        self._resource = sdk.resource()
        self._sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
        span_exporter = sdk.exporter(traces) if traces else None
        self._meters = _Meters(metrics, self._resource) if metrics else None
        self._spans = _batching(span_exporter) if span_exporter else None
        self._measurer = Measurer()
        self._queue: SimpleQueue[tuple[Callable[[], None], int] | None] = SimpleQueue()
        self._queued = 0
        self._counting = threading.Lock()
        self._used = False
        self._overflowed = False
        self._closing = threading.Event()
        self.leaving_since: float | None = None
        """When the process was told to end, if part of its 2 s has gone on other things."""
        self._thread = threading.Thread(target=self._work, name="lostreply-otel", daemon=True)
        self._thread.start()

    def samples(self, trace: Trace) -> bool:
        """Decided by the trace id, so that all the processes of a run agree."""
        result = self._sampler.should_sample(None, int(trace.ids.root.trace, 16), names.RUN_SPAN)
        return self._spans is not None and result.decision is Decision.RECORD_AND_SAMPLE

    def take(self, trace: Trace, sampled: bool, line: bytes, own: bool) -> None:
        self._used |= own
        self._put(functools.partial(self._fold, trace, sampled, line, own), len(line))

    def graded(self, header: StoredEvent, at: int, verdict: Verdict) -> None:
        trace = Trace(header, with_content=settings.with_content())
        if self.samples(trace):
            self._used = True
            self._put(lambda: self._send([trace.verdict(verdict, at)]), 0)

    def close(self) -> None:
        """Send what is left, but leave a collector that is dead or slow behind."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._queue.put(None)
        spent = time.monotonic() - self.leaving_since if self.leaving_since else 0
        if self._used:
            self._thread.join(max(_LEAST_PATIENCE, _PATIENCE - spent))
            if self._thread.is_alive():
                _warn("the collector did not take everything before exit.")

    def _put(self, work: Callable[[], None], size: int) -> None:
        size += _ITEM_BYTES
        with self._counting:
            if self._queued > _QUEUED_BYTES:
                self._overflowed = True
                return
            self._queued += size
        self._queue.put((work, size))

    def _work(self) -> None:
        while item := self._queue.get():
            with contextlib.suppress(*DAMAGE):
                item[0]()
            with self._counting:
                self._queued -= item[1]
            del item
            if self._overflowed:
                _warn("events came faster than they could be exported.")
            if self._closing.is_set():
                continue
            if self._queue.empty():  # Waking for each line would take the GIL in mid-call.
                self._closing.wait(_GATHER)
            else:
                time.sleep(0)  # Or the relay would wait 5 ms for its turn.
        if self._spans:
            self._spans.shutdown()  # type: ignore[no-untyped-call]
        if self._meters:
            self._meters.provider.shutdown()

    def _fold(self, trace: Trace, sampled: bool, line: bytes, own: bool) -> None:
        """Every process of a run folds every event, and sends the spans that its own ones end."""
        event = parse_event(line)
        ended = trace.add(event)
        if own and sampled:
            self._send(ended)
        if own and self._meters:
            for metric, value, labels in self._measurer.measure(event, ended, trace.calls):
                self._meters.record[metric](value, labels)

    def _send(self, spans: list[Span]) -> None:
        assert self._spans is not None
        for span in spans:
            self._spans.on_end(sdk.readable(span, self._resource))


def _batching(exporter: Json) -> BatchSpanProcessor:
    """Sooner than the SDK's 5 s, as clients kill stdio servers, and with room for bursts."""
    try:
        return BatchSpanProcessor(
            exporter,
            max_queue_size=None if settings.variable("OTEL_BSP_MAX_QUEUE_SIZE") else 8192,
            schedule_delay_millis=None if settings.variable("OTEL_BSP_SCHEDULE_DELAY") else 200,
        )
    except ValueError as error:
        raise InputError(f"the OTEL_BSP_* variables cannot be used: {error}") from None


class _Meters:
    def __init__(self, target: Target, resource: Resource) -> None:
        # Without an id of its own, each process of a shared run would reset the others' sums.
        instance = Resource({SERVICE_INSTANCE_ID: os.urandom(16).hex()})
        try:
            reader = PeriodicExportingMetricReader(sdk.exporter(target))
        except ValueError as error:
            raise InputError(f"the OTEL_METRIC_* variables cannot be used: {error}") from None
        self.provider = MeterProvider([reader], instance.merge(resource), shutdown_on_exit=False)
        meter = self.provider.get_meter(names.SERVICE)
        faults = meter.create_counter(names.FAULTS, "{fault}", names.HELP[names.FAULTS])
        self.record: dict[str, Callable[[float, dict[str, str]], None]] = {names.FAULTS: faults.add}
        for name in (names.SERVER_DURATION, names.CLIENT_DURATION):
            self.record[name] = meter.create_histogram(
                name, "s", names.HELP[name], explicit_bucket_boundaries_advisory=names.BUCKETS
            ).record


class Feed:
    """Connects one `Run` to the exporter."""

    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter
        self._trace: Trace | None = None
        self._sampled = False

    def listener(self) -> Callable[[bytes, bool], None]:
        self._trace, self._sampled = None, False
        return self._take

    def _take(self, line: bytes, own: bool) -> None:
        if self._trace:
            self._exporter.take(self._trace, self._sampled, line, own)
            return
        with contextlib.suppress(*DAMAGE):
            self._trace = Trace(parse_event(line), with_content=settings.with_content())
            self._sampled = self._exporter.samples(self._trace)

    def traceparent(self, call: int, execution: int, agents: Json) -> str | None:
        """What the backend is to put its spans under. None leaves the request as it is."""
        agent = ids.parse(agents)
        if not (self._trace and self._sampled) or (agent and not agent.sampled):
            return None
        return self._trace.ids.execution(call, execution, agent).traceparent


def current() -> Exporter | None:
    """The process's exporter. A mistake in the variables is said once, and stops no traffic."""
    return _started(settings.target("TRACES"), settings.target("METRICS"))


@functools.cache
def _started(traces: Target | None, metrics: Target | None) -> Exporter | None:
    logging.getLogger("opentelemetry").addHandler(_FIRST_WARNING)
    try:
        exporter = Exporter(traces, metrics)
    except (InputError, ValueError) as error:
        _warn(f"live export is off: {error}")
        return None
    atexit.register(exporter.close)
    return exporter


@functools.cache
def _warn(text: str) -> None:
    """Not through `sys.stderr`, whose lock a thread must not hold when the interpreter ends."""
    line = f"lostreply: OpenTelemetry: {text} The record is whole; `lostreply export` sends it.\n"
    with contextlib.suppress(OSError):
        os.write(2, line.encode(errors="replace"))


class _FirstWarningHandler(logging.Handler):
    """A handler for the SDK's first warning. All of them would fill a pipe that nobody reads."""

    said = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.said:
            self.said = True
            _warn(sdk.complaint(record))


_FIRST_WARNING = _FirstWarningHandler(logging.WARNING)
