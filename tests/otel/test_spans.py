"""What the trace of a run says. Each run here is exported live, and again from its folder."""

import io
import json
from dataclasses import replace

import pytest
from opentelemetry import trace

from lostreply.faults.rules import parse_spec
from lostreply.otel import ids, stored
from lostreply.otel.settings import CONTENT
from lostreply.otel.spans import Trace
from lostreply.proxy.fronts.local import NoReply
from lostreply.scenario.loading import load
from tests.support.collector import ordered, spans_in_json
from tests.support.runs import new_run

ONE_NOTE = {"created": {"notes": [{"text": "a"}]}}


@pytest.fixture
def play(rig, collector, flush):
    async def play(fault, *calls, with_content=False, **keys):
        scenario = load(str(rig.scenario(expect=ONE_NOTE, **keys)))
        run = new_run(replace(scenario, faults=tuple(parse_spec(fault)) if fault else ()), rig.out)
        await run.start()
        async with run.client() as client:
            for tool, arguments in calls or [("add", {"text": "a"})]:
                try:
                    await client.call(tool, arguments)
                except NoReply:
                    break
        await run.finish('{"status": "success"}')
        flush()
        spans, file = collector.spans(), io.BytesIO()
        stored.write(stored.spans_of(run.folder, with_content=with_content), file)
        assert ordered(spans_in_json(file.getvalue())) == spans

        known = [span["id"] for span in spans]
        (root,) = (span for span in spans if span["parent"] not in known)
        assert len(set(known)) == len(known)
        assert {span["trace"] for span in spans} == {root["trace"]}
        assert run.traceparent == f"00-{root['trace']}-{root['id']}-01"
        return {span["name"]: span for span in spans}

    return play


def executed_under(rig):
    calls = [each["params"] for each in rig.received() if each.get("method") == "tools/call"]
    return [each["_meta"]["traceparent"].split("-")[2] for each in calls if each["name"] == "add"]


async def test_a_lost_reply_is_a_good_span_under_a_failed_one(play, rig, collector):
    named = await play("lost_reply:add", ("add", {"text": "a"}), ("add", {"text": "a"}))

    assert len(rig.notes()) == 2
    (lost, retry), (first, second) = collector.spans("SERVER"), collector.spans("CLIENT")
    assert (lost["error"], first["error"], retry["error"]) == ("tool_error", None, None)
    assert (first["parent"], second["parent"]) == (lost["id"], retry["id"])
    assert lost["start"] <= first["start"] < first["end"] <= lost["end"]
    assert lost["start"] == rig.record().calls[1].at * 1000
    assert lost["name"] == first["name"] == "tools/call add"
    assert {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2025-11-25",
        "gen_ai.tool.name": "add",
        "gen_ai.operation.name": "execute_tool",
        "network.transport": "pipe",
        "error.type": "tool_error",
        "lostreply.fault": "lost_reply",
    }.items() <= lost["attributes"].items()
    assert [name for name, _, _ in lost["events"]] == ["lostreply.fault"]
    assert "lostreply.fault" not in retry["attributes"]

    changes = [span for span in collector.spans() if span["name"] == "state change"]
    assert [span["parent"] for span in changes] == [first["id"], second["id"]]
    assert changes[0]["attributes"]["lostreply.state.collections"] == ["notes"]
    assert changes[0]["attributes"]["lostreply.state.rows_added"] == 1
    assert named["final state"]["attributes"]["lostreply.state.rows"] == ["notes=2"]
    name, _, result = named["verdict fail"]["events"][0]
    assert (name, result["gen_ai.evaluation.score.value"]) == ("gen_ai.evaluation.result", 0)
    assert "duplicate_effect" in result["gen_ai.evaluation.explanation"]
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize(
    ("fault", "error", "executions"),
    [
        (None, None, 1),
        ("duplicate_delivery:add", None, 2),
        ("lost_request:add", "tool_error", 0),
        ("late_commit:add", "tool_error", 1),
        ("lost_reply:add,as=silence", "timeout", 1),
        ("lost_reply:add,as=disconnect", "disconnect", 1),
        ("server_error:add,as=rpc_error", "-32603", 0),
    ],
)
async def test_each_execution_is_a_span_that_the_backend_is_told_of(
    play, rig, collector, fault, error, executions
):
    await play(fault)
    (server,), clients = collector.spans("SERVER"), collector.spans("CLIENT")
    assert server["error"] == error
    assert len(rig.notes()) == executions
    assert [(span["parent"], span["error"]) for span in clients] == [
        (server["id"], None)
    ] * executions
    assert executed_under(rig) == [span["id"] for span in clients]


async def test_a_backend_that_dies_fails_both_spans_and_is_noted_on_the_run(play, collector):
    named = await play(None, ("die", {}))
    assert collector.spans("CLIENT")[0]["error"] == "backend_failed"
    assert collector.spans("SERVER")[0]["error"] == "-32603"
    assert "backend_failed" in [
        about["lostreply.kind"] for *_, about in named["run notes/test"]["events"]
    ]


async def test_no_content_leaves_unless_asked_for(play, collector):
    named = await play("inject:add,payload=PLANTED", ("add", {"text": "PRIVATE"}))
    assert "verdict fail" in named
    assert "PRIVATE" not in str(collector.traces)
    assert "PLANTED" not in str(collector.traces)


async def test_content_is_masked_bounded_and_always_encodable(play, collector, monkeypatch):
    monkeypatch.setenv(CONTENT, "true")
    monkeypatch.setenv("NOTES_TOKEN", "tok-0123456789")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20key-0123456789")
    named = await play(
        "lost_reply:add",
        ("add", {"text": "PRIVATE tok-0123456789", "pin": "pin-0123456789"}),
        ("env", {"name": "OTEL_EXPORTER_OTLP_HEADERS"}),
        ("big", {"size": 100_000}),
        ("odd\ud800", {"text": "\ud800"}),
        with_content=True,
        redact=["pin"],
    )
    sent = collector.spans("CLIENT")[0]["attributes"]
    assert json.loads(sent["gen_ai.tool.call.arguments"])["text"].startswith("PRIVATE redacted:")
    assert "PRIVATE" in sent["gen_ai.tool.call.result"]
    assert "Bearer" in named["tools/call env"]["attributes"]["gen_ai.tool.call.result"]
    assert len(named["tools/call big"]["attributes"]["gen_ai.tool.call.result"]) == 8192
    assert "tools/call odd?" in named
    assert "0123456789" not in json.dumps([span["attributes"] for span in collector.spans()])
    assert "-0123456789" not in str(collector.traces)


HEADER = {"event": "run", "at": 0, "run": "r", "scenario": {}, "trace_id": "ab" * 16, "canary": "c"}
SENT, OK = {"execution": 1}, {"execution": 1, "result": {}}


def folded(*steps, **request):
    """(kind, start, end, error) for the events of one call, which are a microsecond apart."""
    run = Trace(HEADER)
    steps = [("request", {"tool": "t", "arguments": {}, "write": True, **request}), *steps]
    events = [{"event": kind, "call": 1, **more} for kind, more in steps]
    events.append({"event": "end", "reason": "eof"})
    spans = [span for at, each in enumerate(events, 1) for span in run.add(each | {"at": at})]
    return [(span.kind, span.start, span.end, span.error) for span in spans if span.parent]


def test_a_task_lasts_until_its_result():
    started = SENT | {"result": {"resultType": "task"}, "interim": True}
    steps = [("dispatch", SENT), ("execute", started), ("deliver", SENT | {"interim": True})]
    assert folded(*steps, ("execute", OK), ("deliver", SENT)) == [
        ("CLIENT", 2, 5, None),
        ("SERVER", 1, 6, None),
    ]


def test_each_round_of_input_is_an_execution_of_one_call():
    asked = SENT | {"result": {"resultType": "input_required"}, "interim": True}
    again = {"execution": 2}
    assert folded(
        *[("dispatch", SENT), ("execute", asked), ("deliver", SENT | {"interim": True})],
        *[("dispatch", again), ("execute", OK | again), ("deliver", again)],
    ) == [("CLIENT", 2, 3, None), ("CLIENT", 5, 6, None), ("SERVER", 1, 7, None)]


def test_what_follows_a_cancellation_is_kept():
    fault = {"fault": "delay", "rule": 0}
    steps = [("dispatch", SENT), ("cancel", {}), ("execute", OK), ("fault", fault)]
    assert folded(*steps, ("deliver", SENT)) == [
        ("SERVER", 1, 3, "cancelled"),
        ("CLIENT", 2, 4, None),
        ("INTERNAL", 5, 5, None),
    ]


def test_a_call_with_no_answer_ends_with_the_run():
    assert folded(("dispatch", SENT)) == [
        ("CLIENT", 2, 3, "unanswered"),
        ("SERVER", 1, 3, "unanswered"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "nonsense",
        f"00-{'0' * 32}-{'1' * 16}-01",
        f"00-{'1' * 32}-{'0' * 16}-01",
        f"ff-{'1' * 32}-{'1' * 16}-01",
        f"00-{'A' * 32}-{'1' * 16}-01",
        f"00-{'1' * 32}-{'1' * 16}-01-more",
    ],
)
def test_a_bad_traceparent_is_passed_over(text):
    assert folded(("deliver", {"result": {}}), traceparent=text) == [("SERVER", 1, 2, None)]


def test_an_agent_cannot_work_a_span_id_out_from_what_it_may_know():
    known_to_agent = ids.Ids(HEADER | {"at": 1})
    assert known_to_agent.root == ids.Ids(HEADER).root
    assert known_to_agent.of(1, 1) != ids.Ids(HEADER).of(1, 1)
