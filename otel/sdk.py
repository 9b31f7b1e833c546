"""Our spans in the SDK's terms, and its exporters.

No provider is ever made global: the `mcp` SDK would then add spans of its own.
"""

from __future__ import annotations

import importlib
import logging
from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from lostreply.otel import names
from lostreply.otel.ids import Context
from lostreply.otel.model import Span
from lostreply.otel.settings import Target
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.release import VERSION

_SCOPE = InstrumentationScope(names.SERVICE, VERSION)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
}


def resource() -> Resource:
    found = Resource.create()
    if str(found.attributes[SERVICE_NAME]).startswith("unknown_service"):
        found = found.merge(Resource({SERVICE_NAME: names.SERVICE}))
    return Resource({SERVICE_VERSION: VERSION}).merge(found)


def exporter(target: Target) -> Any:
    module, name = _EXPORTERS[target.signal]
    transport = "grpc" if target.grpc else "http"
    try:
        loaded = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}")
    except ImportError:
        if not target.grpc:
            raise
        raise InputError(
            "OTLP over gRPC needs lostreply's `grpc` extra. Install it, or set "
            "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and the collector's HTTP port (4318)."
        ) from None
    if not target.grpc and target.endpoint and "://" not in target.endpoint:
        raise InputError("the OTLP endpoint must be a URL, such as http://127.0.0.1:4318.")
    try:
        return getattr(loaded, name)()
    except Exception as error:  # The SDK has no error type of its own for a bad variable.
        raise InputError(f"the OTEL_EXPORTER_OTLP_* variables cannot be used: {error}") from None


def readable(span: Span, resource: Resource) -> ReadableSpan:
    return ReadableSpan(
        name=span.name,
        context=_context(span.context),
        parent=_context(span.parent) if span.parent else None,
        resource=resource,
        attributes=span.attributes,
        events=[Event(name, attributes, at * 1000) for name, at, attributes in span.events],
        links=[Link(_context(each)) for each in span.links],
        kind=SpanKind[span.kind],
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
        start_time=span.start * 1000,
        end_time=span.end * 1000,
        instrumentation_scope=_SCOPE,
    )


def _context(context: Context) -> SpanContext:
    return SpanContext(int(context.trace, 16), int(context.span, 16), False, _SAMPLED)


def as_json(spans: Sequence[ReadableSpan]) -> list[JsonObject]:
    """OTLP JSON's `resourceSpans`: protobuf's mapping, but with hex ids and numbers for enums."""
    from base64 import b64decode

    from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    document: Json = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    groups: list[JsonObject] = document["resourceSpans"]
    for span in (each for group in groups for s in group["scopeSpans"] for each in s["spans"]):
        for holder in (span, *span.get("links", ())):
            for key in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                holder[key] = b64decode(holder[key]).hex()
    return groups


def complaint(record: logging.LogRecord) -> str:
    """What the SDK logged, unless that would quote a header, which may be a key."""
    if record.name == "opentelemetry.util.re":
        return "the OTLP headers must have the form name=value,name=value, URL-encoded."
    return " ".join(record.getMessage().split()).rstrip(".") + "."
