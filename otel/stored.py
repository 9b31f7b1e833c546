"""Exports runs from their folders, with the ids and times that live export gives."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from lostreply.otel import sdk, settings
from lostreply.otel.model import Span
from lostreply.otel.spans import Trace
from lostreply.record.errors import InputError, damaged_record
from lostreply.record.jsonio import Json
from lostreply.record.reader import DAMAGE, read_events
from lostreply.record.verdict import VERDICT_FILE, Verdict

_BATCH = 128
"""With arguments and results, a batch stays under the 4 MiB that collectors take by default."""


def spans_of(folder: Path, *, with_content: bool = False) -> Iterator[Span]:
    """A run that has not ended is cut off at its last event."""
    events = read_events(folder)
    try:
        trace = Trace(next(events), with_content=with_content)
        for event in events:
            # The line that this event builds on may be torn. Live export passes over it too.
            with contextlib.suppress(*DAMAGE):
                yield from trace.add(event)
        if trace.ended is None:
            yield from trace.close("open")
        elif trace.ended["reason"] != "abandoned" and (folder / VERDICT_FILE).exists():
            yield trace.verdict(Verdict.load(folder), trace.ended["at"])
    except DAMAGE as error:
        raise damaged_record(error, folder) from None


def _batches(spans: Iterable[Span]) -> Iterator[list[ReadableSpan]]:
    resource, rest = sdk.resource(), iter(spans)
    while batch := [sdk.readable(span, resource) for span in islice(rest, _BATCH)]:
        yield batch


def _ascii(value: Json) -> bytes:
    """It may go to a terminal, which obeys some characters that JSON need not escape."""
    return json.dumps(value, separators=(",", ":")).encode()


def write(spans: Iterable[Span], file: BinaryIO) -> int:
    """One OTLP JSON request on one line, which is also what a collector's file receiver reads."""
    count = 0
    file.write(b'{"resourceSpans":[')
    for batch in _batches(spans):
        file.write((b"," if count else b"") + b",".join(map(_ascii, sdk.as_json(batch))))
        count += len(batch)
    file.write(b"]}\n")
    return count


def send(spans: Iterable[Span]) -> int:
    target = settings.target("TRACES")
    if target is None:
        switch = settings.switched_off_by("TRACES")
        remedy = (
            f"{switch} turns OTLP traces off. Unset it"
            if switch
            else "Set OTEL_EXPORTER_OTLP_ENDPOINT to a collector, such as http://127.0.0.1:4318"
        )
        raise InputError(f"there is nowhere to send spans. {remedy}, or give --output FILE.")
    count = 0
    with _complaints() as said, contextlib.ExitStack() as stack:
        exporter = sdk.exporter(target)
        stack.callback(exporter.shutdown)
        for batch in _batches(spans):
            if exporter.export(batch) is not SpanExportResult.SUCCESS:
                raise InputError(
                    f"the collector took {count} spans and no more. {' '.join(said)} Check that it "
                    "is running, and the OTEL_EXPORTER_OTLP_* endpoint, protocol and headers."
                )
            count += len(batch)
    return count


@contextlib.contextmanager
def _complaints() -> Iterator[list[str]]:
    """The first thing that the SDK logs, which is the cause of any that follow."""
    said: list[str] = []

    class Keep(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            said[:] = said or [sdk.complaint(record)]

    logger, handler = logging.getLogger("opentelemetry"), Keep(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield said
    finally:
        logger.removeHandler(handler)
