"""An OTLP/HTTP collector on loopback that keeps what it is sent."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

KINDS = {1: "INTERNAL", 2: "SERVER", 3: "CLIENT"}


def plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [plain(each) for each in held.values] if value.HasField("array_value") else held


def attributes(holder):
    return {each.key: plain(each.value) for each in holder.attributes}


def spans_in(request):
    return [
        {
            "name": span.name,
            "trace": span.trace_id.hex(),
            "id": span.span_id.hex(),
            "parent": span.parent_span_id.hex(),
            "kind": KINDS[span.kind],
            "start": span.start_time_unix_nano,
            "end": span.end_time_unix_nano,
            "error": span.status.message if span.status.code == 2 else None,
            "attributes": attributes(span),
            "events": [(each.name, each.time_unix_nano, attributes(each)) for each in span.events],
            "links": [(each.trace_id.hex(), each.span_id.hex()) for each in span.links],
        }
        for group in request.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def spans_in_json(text):
    """Reads OTLP JSON by its schema, which refuses unknown keys. Ids must be hex."""

    def with_protobuf_ids(node):
        for key, size in (("traceId", 16), ("spanId", 8), ("parentSpanId", 8)):
            if key in node:
                raw = bytes.fromhex(node[key])
                assert len(raw) == size
                node[key] = base64.b64encode(raw).decode()
        assert isinstance(node.get("kind", 0), int)
        return node

    document = json.loads(text, object_hook=with_protobuf_ids)
    return spans_in(ParseDict(document, ExportTraceServiceRequest()))


def ordered(spans):
    """By time. A call that is sent at once starts with its execution, and then comes first."""
    spans = list(spans)
    starts = {span["id"]: span["start"] for span in spans}
    return sorted(spans, key=lambda s: (s["start"], starts.get(s["parent"]) == s["start"], s["id"]))


def environment(**variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    return kept | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | variables


class Collector(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.traces, self.metrics, self.headers = [], [], []
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def env(self, **more):
        return environment(OTEL_EXPORTER_OTLP_ENDPOINT=self.url, **more)

    def spans(self, kind=None):
        found = (span for request in self.traces for span in spans_in(request))
        return ordered(span for span in found if kind in (None, span["kind"]))

    def handle_error(self, request, client_address):
        pass  # A process that has left does not wait for its answer.

    def stop(self):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["content-length"])), self.server
        server.headers.append(self.headers)
        server.answering.wait()
        if server.status == 200 and self.path == "/v1/traces":
            server.traces.append(ExportTraceServiceRequest.FromString(body))
        elif server.status == 200 and self.path == "/v1/metrics":
            server.metrics.append(ExportMetricsServiceRequest.FromString(body))
        self.send_response(server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
