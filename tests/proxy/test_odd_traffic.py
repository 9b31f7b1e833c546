"""Clients that hang up, cancel or send nonsense, and servers that break off or start again."""

import json
import os
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from tests.support.relay import LOSTREPLY, PATIENCE, call, eventually, messages, notice, request


def post_and_hang_up(client, message, when):
    url, body = urlsplit(client.url), json.dumps(message)
    headers = {"host": url.netloc, **client.http.headers, "content-length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection((url.hostname, url.port), PATIENCE) as connection:
        connection.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
        eventually(when)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    client.ask(request(99, "ping"))


@pytest.mark.parametrize("rules", [[], ["--fault", "inject:add,payload=planted"]])
def test_a_reply_to_a_client_that_has_hung_up_is_not_recorded_as_seen(rig, rules):
    client = rig.http(*rules, *rig.server).client().greet()
    post_and_hang_up(client, call(1, "add", {"until": "go"}), lambda: b"until" in rig.wire())
    rig.release()
    eventually(lambda: rig.record().calls[1].delivery)
    missed = rig.record().calls[1]
    assert missed.executions[0].committed and missed.fault is None
    assert (missed.delivery.kind, missed.delivery.reply) == ("disconnect", None)
    assert ("planted" in json.dumps(client.ask(call(2, "add")))) == bool(rules)


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_cancelling_one_member_of_a_batch_does_not_lose_the_other_replies(rig, front):
    arguments = ("--fault", "duplicate_delivery:add", *rig.server)
    client = (rig.stdio(*arguments) if front == "stdio" else rig.http(*arguments).client()).greet()

    def cancel():
        eventually(lambda: b"never" in rig.wire())
        (client.send if front == "stdio" else client.post)(notice("cancelled", requestId=1))

    threading.Thread(target=cancel, daemon=True).start()
    replies = client.ask([call(1, "echo", {"until": "never"}), call(2, "add")])
    assert [each["id"] for each in replies] == [2]


def test_a_cancellation_right_behind_its_call_leaves_the_fault_due(rig):
    client = rig.stdio("--fault", "lost_reply", *rig.server).greet()
    both = (call(1, "add", {"until": "never"}), notice("cancelled", requestId=1))
    client.send("".join(json.dumps(each) + "\n" for each in both).encode())
    eventually(lambda: b"cancelled" in rig.wire())
    assert client.ask(call(2, "add"))["result"]["isError"]
    assert client.close() == 0 and client.process.stderr.read() == b""


def test_a_reply_that_comes_in_an_array_unasked_arrives_once(rig):
    array = b'[{"id":1,"result":{}}]\n'
    client = rig.stdio(*rig.server)
    client.send(call(1, "echo", {"until": "never"}))
    client.send(call(2, "say", {"hex": array.hex()}))
    assert client.line() == array
    assert client.next()["id"] == 2


def test_each_member_of_a_batch_gets_an_error_when_the_url_cannot_be_reached(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = rig.http("--url", f"http://127.0.0.1:{unused.getsockname()[1]}").client()
        replies = client.ask([call(1, "add"), request(2, "ping")])
    assert {each["id"] for each in replies if "error" in each} == {1, 2}


def test_a_request_that_a_stdio_server_would_pass_over_is_refused_over_http(rig):
    client = rig.http(*rig.server).client().greet()
    ping = request(1, "ping")
    for bad in (ping | {"jsonrpc": "1"}, ping | {"id": [1]}, ping | {"params": 5}, [ping, 5]):
        assert client.post(bad).status_code == 400
    assert b"ping" not in rig.wire()


def test_a_legacy_server_that_answers_a_modern_request_stays_open_to_legacy_clients(rig):
    ignoring_meta = (
        "import sys, json\n"
        "for line in sys.stdin:\n"
        "    if 'id' in (asked := json.loads(line)):\n"
        "        print(json.dumps({'id': asked['id'], 'result': {'tools': []}}), flush=True)"
    )
    proxy = rig.http("--", sys.executable, "-c", ignoring_meta)
    assert proxy.client().modern(request(1, "tools/list")).status_code == 200
    assert "result" in proxy.client().greet().greeting


def test_an_answer_over_the_limit_fails_the_servers_request_over_http(rig):
    client = rig.http("--max-message", "10KiB", *rig.server).client().greet()
    stream = messages(client.post(call(1, "ask"), stream=True))
    answer = {"jsonrpc": "2.0", "id": next(stream)["id"], "result": {"text": "x" * 10**5}}
    assert client.post(answer).status_code == 413
    assert "result" in next(stream)
    assert "over the limit" in rig.received()[-1]["error"]["message"]
    assert client.ask(call(7, "echo", {"a": "x" * 10**5}))["id"] == 7


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_urls_messages_over_the_limit_are_refused(rig, front):
    big = {"text": "x" * 10**5}

    def respond(exchange):
        if exchange.routine():
            return
        name = exchange.message["params"]["name"]
        if name == "body":
            exchange.reply(big)
            return
        exchange.start(kind="text/event-stream")
        if name == "ask":
            exchange.wfile.write(b"data: %s\n\n" % json.dumps(request("q", "ask", **big)).encode())
            eventually(lambda: any("error" in each.message for each in upstream.seen))
        exchange.wfile.write(b"data: %s\n\n" % exchange.encoded(big if name == "event" else {}))

    upstream = rig.upstream(respond)
    arguments = ("--max-message", "10KiB", "--url", upstream.url)
    client = (rig.stdio(*arguments) if front == "stdio" else rig.http(*arguments).client()).greet()
    for number, name in enumerate(("body", "event"), 1):
        assert "over the limit" in client.ask(call(number, name))["error"]["message"]
    assert client.ask(call(3, "ask"))["result"] == {}


def test_a_batch_of_replies_over_the_limit_fails_every_member(rig):
    client = rig.stdio("--max-message", "10KiB", *rig.server)
    client.send([call(1, "big", {"size": 10**5}), call(2, "echo")])
    assert {client.next()["id"], client.next()["id"]} == {1, 2}


def test_a_client_that_does_not_read_holds_up_no_other_client_of_a_url(rig):
    event = b"data: %s\n\n" % json.dumps(notice("message", data="x" * 10**5)).encode()
    blocked = threading.Event()

    def respond(exchange):
        if exchange.command == "GET":
            exchange.start(kind="text/event-stream")
            exchange.connection.settimeout(0.5)
            try:
                while True:
                    exchange.wfile.write(event)
            except TimeoutError:
                blocked.set()
        else:
            exchange.start(kind="text/event-stream")
            exchange.wfile.write(event + b"data: %s\n\n" % exchange.encoded({}))

    proxy = rig.http("--url", rig.upstream(respond).url)
    unread = proxy.client().listen()
    assert blocked.wait(PATIENCE)
    assert proxy.client().ask(call(1, "add"))["result"] == {}
    unread.close()


def test_a_stream_that_breaks_off_carries_no_message_of_ours(rig):
    def respond(exchange):
        exchange.start(kind="text/event-stream", content_length="1000")
        exchange.wfile.write(b"data: {}\n\n")

    got = []
    stream = rig.http("--url", rig.upstream(respond).url).client().listen()
    with pytest.raises(Exception, match="incomplete"):
        got.extend(messages(stream))
    assert got == [{}]


def test_a_server_that_is_gone_when_its_stream_is_resumed_has_failed(rig):
    def respond(exchange):
        if exchange.command == "POST" and not exchange.routine():
            exchange.start(200, "text/event-stream", content_length="1000")
            exchange.wfile.write(b"id: 1\ndata:\n\n")

    client = rig.http("--url", rig.upstream(respond).url).client().greet()
    assert list(messages(client.post(call(1, "add")))) == []
    assert client.listen(**{"last-event-id": "1"}).status_code == 502
    assert [each.kind for each in rig.record().problems] == ["backend_failed"]


def test_a_session_that_a_restarted_server_refuses_with_400_is_opened_again(rig):
    """The reference server and the TypeScript SDK's examples say 400 where the spec says 404."""
    session = "s1"

    def respond(exchange):
        forgotten = exchange.headers.get("mcp-session-id", session) != session
        if forgotten or exchange.message.get("method") == "bad":
            text = "No valid session ID provided" if forgotten else "Bad"
            body = json.dumps({"error": {"code": -32000, "message": text}}).encode()
            exchange.start(400, content_length=str(len(body)))
            exchange.wfile.write(body)
        elif not exchange.routine(session):
            exchange.reply({"session": session})

    upstream = rig.upstream(respond)
    client = rig.stdio("--url", upstream.url).greet()
    assert client.ask(request(1, "bad"))["error"]["message"] == "Bad"
    session = "s2"
    assert client.ask(call(2, "add"))["result"] == {"session": "s2"}
    assert [each.message.get("method") for each in upstream.seen].count("bad") == 1


@pytest.mark.parametrize("rules", [[], ["--fault", "duplicate_delivery,times=always"]])
def test_deep_nesting_does_not_break_the_relay(rig, rules):
    deep = b"[" * 1000 + b"]" * 1000
    ask = b'{"id":%s,"method":"tools/call","params":{"name":"echo","arguments":{"a":%s}}}'
    client = rig.stdio(*rules, *rig.server).greet()
    for line in (ask % (deep, b"1"), ask % (b"1", deep), b"[%s]" % (ask % (b"2", deep))):
        client.send(line + b"\n")
    assert client.ask(call(3, "echo"))["id"] == 3
    assert rig.wire().count(deep) >= 3
    assert client.close() == 0 and client.process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="its pipes always block")
def test_the_thread_carries_a_load_though_the_output_is_made_non_blocking(rig):
    """With `2>&1` the server shares our output, and Node makes its end non-blocking."""
    source, sink = os.pipe()
    command = [*LOSTREPLY, "serve", "--out", rig.out, *rig.server]
    with (
        open(source, "rb") as lines,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sink, stderr=sink) as process,
    ):
        eventually((rig.home / "pids").exists)
        os.set_blocking(sink, False)
        os.close(sink)
        for number in range(100):
            process.stdin.write(json.dumps(call(number, "big", {"size": 10**5})).encode() + b"\n")
        process.stdin.flush()
        assert {json.loads(lines.readline())["id"] for _ in range(100)} == set(range(100))
