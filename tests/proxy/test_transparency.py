"""What no fault touches arrives as it was sent, on each pair of transports."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lostreply.record.reader import find_runs, read_events
from tests.support.relay import ENVELOPE, GREETING, call, eventually, messages, notice, request

HUGE = 123456789012345678901234567890
ODD = [
    b'{ "id" : %d ,"jsonrpc":"2.0", "method":"vendor/new","params":{},"x":1.10e+2}\r\n' % HUGE,
    b'{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"echo",'
    b'"arguments":{"n":%d,"s":"\\ud800\\u00e9\xc3\xa9"}},"unknown":null}\n' % HUGE,
    b"this is not JSON \xff\n",
    b"\n",
    b"[" * 5000 + b"\n",
]


@pytest.mark.parametrize("rules", [[], ["--fault", "lost_reply:add"]])
def test_stdio_to_stdio_is_byte_for_byte(rig, rules):
    client = rig.stdio(*rules, *rig.server).greet()
    client.ask(call(1, "echo"))
    before = len(rig.wire())
    client.send(b"".join(ODD))
    assert {client.next()["id"], client.next()["id"]} == {HUGE, "a"}
    eventually(lambda: len(rig.wire()) - before >= len(b"".join(ODD)))
    assert rig.wire()[before:] == b"".join(ODD)
    client.send(call(2, "say", {"hex": b"".join(ODD).hex()}))
    assert [client.line() for _ in ODD] == ODD
    recorded = rig.record().calls[2]
    assert recorded.arguments == recorded.delivery.reply.data == {"n": HUGE, "s": "\ud800éé"}


def test_with_no_scenario_and_no_rules_the_proxy_sends_nothing_of_its_own(rig):
    client = rig.stdio(*rig.server)
    sent = [request(0, "initialize", **GREETING), call(1, "add"), request(2, "resources/list")]
    for message in sent:
        client.ask(message)
    assert client.close() == 0
    assert rig.received() == sent
    assert client.line() == b""


@pytest.mark.parametrize("rules", [[], ["--fault", "lost_reply:add"]])
def test_a_batch_that_no_fault_touches_stays_whole(rig, rules):
    client = rig.stdio(*rules, *rig.server).greet()
    client.ask(call(1, "echo"))
    batch = json.dumps([call(2, "echo"), notice("x"), request(3, "ping")]).encode() + b" \n"
    client.send(batch)
    line = client.line()
    assert rig.wire().endswith(batch) and line.startswith(b'[ { "jsonrpc": "2.0"')
    assert rig.record().calls[2].delivery.reply.result == json.loads(line)[0]["result"]


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_fault_reaches_a_call_inside_a_batch(rig, front):
    arguments = ("--fault", "lost_reply:add", *rig.server)
    client = rig.stdio(*arguments) if front == "stdio" else rig.http(*arguments).client()
    replies = client.greet().ask([call(1, "add"), call(2, "echo"), notice("x")])
    assert {each["id"]: each["result"].get("isError") for each in replies} == {1: True, 2: None}
    assert len(rig.notes()) == 1


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_http_to_http_is_byte_for_byte(rig, kind):
    reply = b'{"result": {"content":[],"n":%d,"s":"\\udc00"},\n"id":"a","jsonrpc":"2.0"}' % HUGE
    if kind == "text/event-stream":
        lines = reply.replace(b"\n", b"\ndata:")
        reply = (
            b": hello\n\nid: 1\nretry: 5\ndata:\n\nevent: message\nid: 2\ndata: %s\n\n: bye\n\n"
            % lines
        )

    def respond(exchange):
        exchange.start(200 if exchange.message else 400, kind, x_vendor="v", mcp_session_id="s9")
        exchange.wfile.write(reply)

    upstream = rig.upstream(respond)
    client = rig.http("--url", upstream.url).client()
    for body, status in ((ODD[1], 200), (ODD[2], 400)):
        response = client.post(body, {"mcp-session-id": "s9", "x-mine": "1"})
        assert (response.status_code, response.content) == (status, reply)
        assert (response.headers["x-vendor"], response.headers["mcp-session-id"]) == ("v", "s9")
        assert (upstream.seen[-1].body, upstream.seen[-1].headers["x-mine"]) == (body, "1")
    assert len(upstream.seen) == 2
    assert rig.record().calls[1].delivery.reply.result["n"] == HUGE


def _resumable(rig):
    """A server that closes each call's stream early, and replays the reply to any GET."""
    replies = []

    def respond(exchange):
        if exchange.command == "GET" and "last-event-id" in exchange.headers:
            exchange.start(200, "text/event-stream")
            exchange.wfile.write(b"id: 2\ndata: %s\n\n" % replies[-1])
        elif not exchange.routine():
            replies.append(exchange.encoded({"content": [{"type": "text", "text": "added"}]}))
            exchange.start(200, "text/event-stream")
            exchange.wfile.write(b"id: 1\nretry: 10\ndata:\n\n")

    return rig.upstream(respond).url


def test_a_reply_that_the_client_resumes_is_relayed_and_recorded(rig):
    client = rig.http("--url", _resumable(rig)).client().greet()
    assert list(messages(client.post(call(1, "add")))) == []
    assert next(messages(client.listen(**{"last-event-id": "1"})))["id"] == 1
    assert rig.record().calls[1].delivery.reply.text == "added"


def test_a_stdio_client_has_its_stream_resumed_for_it(rig):
    client = rig.stdio("--url", _resumable(rig)).greet()
    assert client.ask(call(1, "add"))["result"]["content"][0]["text"] == "added"


def test_a_lost_reply_cannot_be_had_by_resuming(rig):
    client = rig.http("--fault", "lost_reply", "--url", _resumable(rig)).client().greet()
    assert client.ask(call(1, "add"))["result"]["isError"]
    assert rig.record().calls[1].executions[0].reply.text == "added"
    assert list(messages(client.listen(**{"last-event-id": "1"}))) == []


def test_later_sessions_get_the_first_handshake_and_the_other_era_a_version_error(rig):
    proxy = rig.http(*rig.server)
    first, second = proxy.client().greet(), proxy.client().greet()
    assert first.greeting == second.greeting
    response = proxy.client().modern(request(1, "server/discover"))
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32022)
    assert response.json()["error"]["data"]["supported"] == ["2025-11-25"]
    assert [each["method"] for each in rig.received()] == [
        "initialize",
        "notifications/initialized",
    ]


def test_a_legacy_client_of_a_modern_child_gets_a_version_error(rig):
    proxy = rig.http(*rig.server)
    assert proxy.client().modern(call(1, "echo")).json()["result"]["resultType"] == "complete"
    response = proxy.client().post(request(0, "initialize", **GREETING))
    assert response.json()["error"]["data"]["supported"] == ["2026-07-28"]
    assert "mcp-session-id" not in response.headers


def test_the_servers_request_goes_to_the_session_with_the_oldest_open_call(rig):
    proxy = rig.http(*rig.server)
    older, newer = proxy.client().greet(), proxy.client().greet()
    slow = call(1, "echo", {"until": "go"}, _meta={"progressToken": 1})
    stream = messages(older.post(slow, stream=True))
    assert next(stream)["method"] == "notifications/progress"
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(newer.ask, call(2, "ask"))
        older.post({"jsonrpc": "2.0", "id": next(stream)["id"], "result": {"by": "older"}})
        assert asking.result()["result"]["structuredContent"] == {"by": "older"}


def test_a_modern_client_that_hangs_up_has_cancelled(rig):
    slow = call(1, "echo", {"until": "never"}, _meta={"progressToken": 1})
    rig.http(*rig.server).client().modern(slow, stream=True).close()
    eventually(lambda: b"cancelled" in rig.wire())
    assert rig.received()[-1]["params"] == {"requestId": 1}
    assert rig.record().calls[1].cancelled_at


def test_modern_headers_are_checked_before_a_pipe(rig):
    client = rig.http(*rig.server).client()
    response = client.modern(call(1, "add"), mcp_name="echo")
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
    assert client.listen(**{"mcp-protocol-version": "2026-07-28"}).status_code == 405
    assert client.post(call(1, "add"), {"mcp-session-id": "unknown"}).status_code == 404
    assert rig.wire() == b""


def test_input_that_was_asked_for_continues_the_call(rig):
    client = rig.stdio("--fault", "lost_reply:add*", *rig.server)
    asked = client.ask(call(1, "add_if_sure", _meta=ENVELOPE))["result"]
    assert asked["resultType"] == "input_required"
    again = call(2, "add_if_sure", _meta=ENVELOPE, inputResponses={}, requestState="s1")
    assert client.ask(again)["result"]["isError"]
    (only,) = rig.record().calls.values()
    assert [each.committed for each in only.executions] == [False, True]
    assert len(rig.notes()) == 1


@pytest.mark.parametrize("rules", [[], ["--fault", "lost_reply:add*"]])
def test_a_tasks_result_finishes_its_call(rig, rules):
    client = rig.stdio(*rules, *rig.server)
    assert client.ask(call(1, "add_as_task", _meta=ENVELOPE))["result"]["taskId"] == "t1"
    polled = client.ask(request(2, "tasks/get", taskId="t1", _meta=ENVELOPE))
    assert (polled["id"], polled["result"]["status"]) == (2, "completed")
    assert polled["result"]["result"].get("isError", False) == bool(rules)
    (only,) = rig.record().calls.values()
    assert only.executions[0].committed and only.delivery.reply.ok != bool(rules)


def test_progress_does_not_tell_that_a_lost_call_ran(rig):
    client = rig.stdio("--fault", "lost_reply:add", *rig.server).greet()
    assert client.ask(call(1, "add", _meta={"progressToken": 1}))["result"]["isError"]
    assert client.ask(call(2, "add", _meta={"progressToken": 2}))["params"]["progressToken"] == 2


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request"])
def test_giving_up_on_silence_is_recorded(rig, fault):
    client = rig.stdio("--fault", f"{fault},as=silence", *rig.server).greet()
    client.ask(call(1, "notes"))
    client.send(call(2, "add"))
    eventually(lambda: 2 in rig.record().calls and rig.record().calls[2].delivery)
    client.send(notice("cancelled", requestId=2))
    assert client.ask(request(3, "ping"))["id"] == 3
    assert rig.record().calls[2].cancelled_at


def test_a_run_that_only_relays_records_its_later_calls_as_it_does_its_first(rig):
    client = rig.stdio(*rig.server)
    for number in (1, 2):
        client.ask(call(number, "echo", {"a": 1}, _meta=ENVELOPE | {"traceparent": "t"}))
    client.ask(call(3, "add_if_sure", _meta=ENVELOPE))
    client.ask(call(4, "add_if_sure", _meta=ENVELOPE, inputResponses={}, requestState="s1"))
    client.ask(call(5, "add_as_task", _meta=ENVELOPE))
    client.ask(request(6, "tasks/get", taskId="t1", _meta=ENVELOPE))
    events = [each for each in read_events(next(find_runs(rig.out))) if "call" in each]
    first, second = (
        [each | {"at": 0, "call": 0, "id": 0} for each in events if each["call"] == number]
        for number in (1, 2)
    )
    assert first == second and len(first) == 4
    calls = rig.record().calls.values()
    assert [[each.committed for each in call.executions] for call in calls] == [
        [True],
        [True],
        [False, True],
        [True],
    ]
