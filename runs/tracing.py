"""Where the relay meets live export. Unless `OTEL_*` turns that on, none of it is imported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lostreply.otel import settings

if TYPE_CHECKING:
    from lostreply.otel.live import Exporter, Feed
    from lostreply.record.history import Record
    from lostreply.record.verdict import Verdict


def _exporter() -> Exporter | None:
    if not settings.configured():
        return None
    from lostreply.otel.live import current

    return current()


def feed() -> Feed | None:
    if exporter := _exporter():
        from lostreply.otel.live import Feed

        return Feed(exporter)
    return None


def graded(record: Record, verdict: Verdict) -> None:
    if record.end and record.end.reason != "abandoned" and (exporter := _exporter()):
        exporter.graded(record.header, record.end.at, verdict)


def leaving(since: float) -> None:
    """The time that the process has to end in has been running since then."""
    if exporter := _exporter():
        exporter.leaving_since = since
