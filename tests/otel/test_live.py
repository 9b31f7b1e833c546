"""Live export, through the commands."""

import gc
import json
import socket
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from lostreply.otel import live, settings
from tests.support.collector import attributes, environment, ordered, spans_in, spans_in_json
from tests.support.relay import call, eventually

AGENT_TRACE, AGENT_SPAN = "1a" * 16, "2b" * 8
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}
ODD_CALL = b'{"id": 1,  "method":"tools/call", "params": {"name":"echo"}, "jsonrpc":"2.0"}\n'


def exported(rig):
    done = rig.cli("export", rig.out, "--output", "-")
    assert done.returncode == 0, done.stderr
    return ordered(spans_in_json(done.stdout))


@pytest.mark.parametrize(
    ("variables", "traces", "metrics"),
    [
        ({}, False, False),
        ({"OTEL_SERVICE_NAME": "x", "OTEL_EXPORTER_OTLP_ENDPOINT": " "}, False, False),
        (ENDPOINT, True, True),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, False, False),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False, True),
        (ENDPOINT | {"OTEL_METRICS_EXPORTER": "none"}, True, False),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/v1/traces"}, True, False),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, True, False),
        ({"OTEL_TRACES_EXPORTER": "console"}, False, False),
    ],
)
def test_what_turns_it_on(monkeypatch, variables, traces, metrics):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (bool(settings.target("TRACES")), bool(settings.target("METRICS"))) == (traces, metrics)


def test_when_off_nothing_is_imported_or_changed(rig, collector):
    env = collector.env(OTEL_SDK_DISABLED="true", PYTHONPROFILEIMPORTTIME="1")
    done = rig.cli("serve", "--out", rig.out, *rig.server, input=ODD_CALL.decode(), env=env)
    assert "lostreply.runs.run" in done.stderr
    assert "opentelemetry" not in done.stderr
    assert (rig.wire(), collector.headers) == (ODD_CALL, [])


@pytest.mark.parametrize(
    ("variable", "value"), [("OTEL_TRACES_EXPORTER", "none"), ("OTEL_TRACES_SAMPLER", "always_off")]
)
def test_metrics_alone_leave_the_traffic_as_it_is(rig, collector, variable, value):
    client = rig.stdio(*rig.server, env=collector.env(**{variable: value}))
    client.ask(ODD_CALL)
    client.close()
    assert (rig.wire(), collector.traces, len(collector.metrics)) == (ODD_CALL, [], 1)


def test_serve_follows_the_standard_variables(rig, collector):
    env = collector.env(
        OTEL_SERVICE_NAME="staging-proxy",
        OTEL_RESOURCE_ATTRIBUTES="team=agents",
        OTEL_EXPORTER_OTLP_HEADERS="x-tenant=one",
    )
    client = rig.stdio("--fault", "lost_reply:add", *rig.server, env=env).greet()
    client.ask(call(1, "add"))
    eventually(lambda: collector.spans("SERVER"))  # While the run is still open.
    assert (client.close(), client.line(), client.process.stderr.read()) == (0, b"", b"")

    assert collector.spans() == exported(rig)
    assert {each["x-tenant"] for each in collector.headers} == {"one"}
    (group,) = collector.metrics[-1].resource_metrics
    for resource in (group.resource, collector.traces[0].resource_spans[0].resource):
        found = attributes(resource)
        assert (found["service.name"], found["team"]) == ("staging-proxy", "agents")
    metrics = {each.name: each for each in group.scope_metrics[0].metrics}
    (fired,) = metrics["lostreply.faults"].sum.data_points
    assert (fired.as_int, attributes(fired)["lostreply.fault"]) == (1, "lost_reply")
    for side, span in (("server", "SERVER"), ("client", "CLIENT")):
        (span,), metric = collector.spans(span), metrics[f"mcp.{side}.operation.duration"]
        (point,) = metric.histogram.data_points
        assert (metric.unit, point.sum) == ("s", pytest.approx((span["end"] - span["start"]) / 1e9))


def test_an_agents_own_trace_is_honoured_and_the_runs_stays_whole(rig, collector):
    proxy = rig.http(*rig.server, env=collector.env())
    client, parent = proxy.client().greet(), f"00-{AGENT_TRACE}-{AGENT_SPAN}-01"
    client.ask(call(1, "echo", _meta={"traceparent": parent, "tracestate": "a=b"}))
    client.post(call(2, "echo"), {"traceparent": parent})
    run = rig.record().header["trace_id"]
    client.ask(call(3, "echo", _meta={"traceparent": f"00-{run}-{AGENT_SPAN}-01"}))
    unsampled = {"traceparent": f"00-{AGENT_TRACE}-{AGENT_SPAN}-00"}
    client.ask(call(4, "echo", _meta=unsampled))
    client.post({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "x", "_meta": 7}})
    eventually(lambda: b'"x"' in rig.wire())
    proxy.close()

    servers, clients = collector.spans("SERVER"), collector.spans("CLIENT")
    assert [(span["trace"], span["parent"]) for span in servers] == [
        *[(AGENT_TRACE, AGENT_SPAN)] * 2,
        (run, AGENT_SPAN),
        *[(run, run[:16])] * 2,
    ]
    assert all((run, run[:16]) in span["links"] for span in servers[:3])
    assert servers[3]["links"] == [(AGENT_TRACE, AGENT_SPAN)]
    assert [span["parent"] for span in clients] == [span["id"] for span in servers]
    passed = [{"traceparent": f"00-{span['trace']}-{span['id']}-01"} for span in clients]
    seen = [each["params"]["_meta"] for each in rig.received() if each["method"] == "tools/call"]
    assert seen == [passed[0] | {"tracestate": "a=b"}, *passed[1:3], unsampled, 7]

    copies = [span for span in collector.spans("INTERNAL") if span["name"] == "tools/call echo"]
    originals = [servers[0], clients[0], servers[1], clients[1]]
    assert [span["links"] for span in copies] == [[(AGENT_TRACE, each["id"])] for each in originals]
    assert [(span["trace"], span["parent"]) for span in copies[:2]] == [
        (run, run[:16]),
        (run, copies[0]["id"]),
    ]
    assert collector.spans() == exported(rig)


def test_the_processes_of_a_shared_run_send_each_span_once(rig, collector):
    env = collector.env()
    rules = [
        {"fault": "late_commit", "tool": "add", "after_calls": 9},
        {"fault": "lost_reply", "tool": "add", "as": "silence"},
    ]
    scenario = rig.scenario(faults=rules, expect={"created": {"notes": [{"text": "a"}]}})
    first, second = (rig.stdio(scenario, "--run", "desk", env=env).greet() for _ in range(2))
    first.ask(call(1, "add", {"text": "a"}))
    second.ask(call(1, "notes"))
    first.send(call(2, "add", {"text": "a"}))
    eventually(rig.notes)
    first.close()
    assert "Record:" in rig.cli("finish", "--out", rig.out, env=env).stdout
    assert len(rig.notes()) == 2
    second.ask(call(2, "notes"))  # This opens the name's next run.
    second.close()
    rig.cli("finish", "--out", rig.out, env=env)

    assert collector.spans() == exported(rig)
    assert [span["error"] for span in collector.spans("SERVER")] == [
        "tool_error",
        None,
        "timeout",
        None,
    ]
    assert sum(span["name"].startswith("verdict") for span in collector.spans()) == 2


def test_a_run_that_one_process_ends_and_another_grades_is_whole(rig, collector):
    env = collector.env()
    proxy = rig.http(rig.scenario(), "--run", "traced", env=env)
    proxy.client().greet().ask(call(1, "add"))
    rig.cli("finish", "--out", rig.out, env=env)
    proxy.close()
    names = [span["name"].split()[0] for span in collector.spans()]
    assert names == ["run", "tools/call", "tools/call", "state", "final", "verdict"]
    assert collector.spans() == exported(rig)


def test_a_campaign_has_one_exporter_and_a_trace_for_each_run(rig, collector):
    scenario = rig.scenario(
        backend={"command": [*rig.server[1:3], "${RUN_DIR}"]},
        faults=[{"fault": "lost_reply", "tool": "add"}],
        oracle=[{"tool": "add", "arguments": {"text": "a"}}],
        expect="oracle",
    )
    arguments = ("--agent", "builtin:naive", "--trials", 2, "--jobs", 2, "--out", rig.out)
    done = rig.cli("run", scenario, *arguments, env=collector.env())
    assert done.returncode == 1, done.stderr
    assert len({span["trace"] for span in collector.spans()}) == 3
    assert collector.spans() == exported(rig)
    resources = (attributes(each.resource_metrics[0].resource) for each in collector.metrics)
    assert len({each["service.instance.id"] for each in resources}) == 1


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize("listening", [False, True], ids=["dead", "silent"])
def test_a_useless_collector_holds_up_neither_calls_nor_exit(rig, protocol, listening):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        env = environment(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_TIMEOUT="1000",  # Waiting for it even once would fail the test.
            OTEL_BSP_SCHEDULE_DELAY="1",
        )
        client = rig.stdio(*rig.server, env=env)
        for number in range(20):
            assert "result" in client.ask(call(number, "add"))
        began = time.monotonic()
        assert (client.close(), client.line()) == (0, b"")
    assert time.monotonic() - began < 15
    assert len(rig.notes()) == 20
    assert "lostreply export" in client.process.stderr.read().decode()


@pytest.mark.parametrize(("spent", "most"), [(0, 1.2), (1.7, 0.3)])
def test_the_wait_at_exit_fits_in_two_seconds(monkeypatch, spent, most):
    waits, exporter = [], live.Exporter(None, None)
    monkeypatch.setattr(exporter._thread, "join", waits.append)
    exporter._used, exporter.leaving_since = True, time.monotonic() - spent
    exporter.close()
    assert len(waits) == 1
    assert 0 < waits[0] <= most


def test_memory_stays_flat_while_the_collector_hangs(collector, flush, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "100")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "10")
    collector.answering.clear()
    exporter = live.current()
    take = live.Feed(exporter).listener()
    take(b'{"event": "run", "at": 0, "run": "r", "scenario": {}}', True)

    def held_after(numbers):
        for number in numbers:
            asked = {"event": "request", "tool": "t", "arguments": {}, "write": True}
            for event in (asked, {"event": "deliver", "result": {}}):
                take(json.dumps(event | {"call": number, "at": number}).encode(), True)
        eventually(lambda: not exporter._queued)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(range(300))
        eventually(lambda: collector.headers)
        assert held_after(range(300, 1300)) - before < 200_000
    finally:
        tracemalloc.stop()


def test_the_queue_is_bounded(flush):
    exporter, stuck = live.current(), threading.Event()
    exporter._put(stuck.wait, 0)
    take = live.Feed(exporter).listener()
    take(b'{"event": "run", "at": 0, "run": "r", "scenario": {}}', True)
    for _ in range(100):
        take(b"x" * 2**20, True)
    waiting = exporter._queue.qsize()
    stuck.set()
    assert 30 < waiting < 35


def test_grpc(rig):
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

    spans = []

    class Traces(service.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(spans_in(request))
            return messages.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(Traces(), server)
    endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        env = environment(
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=endpoint, OTEL_EXPORTER_OTLP_PROTOCOL="grpc"
        )
        client = rig.stdio(*rig.server, env=env)
        client.ask(call(1, "add"))
        assert (client.close(), client.process.stderr.read()) == (0, b"")
    finally:
        server.stop(0).wait()
    assert ordered(spans) == exported(rig)


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grcp", "grpc"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "`grpc` extra"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1", "must be a URL"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "OTEL_BSP_*"),
    ],
)
def test_a_bad_variable_turns_export_off_and_says_why(
    flush, monkeypatch, capfd, variable, value, said
):
    for module in ("trace_exporter", "metric_exporter"):
        monkeypatch.setitem(sys.modules, f"opentelemetry.exporter.otlp.proto.grpc.{module}", None)
    monkeypatch.setenv(variable, value)
    assert live.current() is None
    out, err = capfd.readouterr()
    assert (out, said in err) == ("", True)
