"""The proxy loses nothing: not to a kill, a dead backend, a full disk or a slow reader."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from lostreply.record.reader import find_runs
from tests.support.relay import call, eventually

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
ONE_NOTE = {"created": {"notes": [{"text": "hi"}]}}


def verdict(rig):
    return json.loads(rig.cli("grade", rig.out, "--json").stdout)


@pytest.mark.parametrize("seed", range(4))
def test_after_a_kill_the_record_holds_all_that_either_side_got(rig, seed):
    client = rig.stdio(*rig.server).greet()

    def flood():
        with contextlib.suppress(OSError):
            for number in range(1, 5000):
                client.send(call(number, "echo", {"n": number}))

    threading.Thread(target=flood, daemon=True).start()
    lines = [client.line() for _ in range(random.Random(seed).randrange(1, 300))]
    client.process.kill()
    lines += iter(client.line, b"")
    eventually(lambda: not _running(rig.pids()[0]))
    calls = {each.request_id: each for each in rig.record().calls.values()}
    assert all(calls[each["id"]].executions for each in rig.received()[2:])
    for reply in (json.loads(line) for line in lines if line.endswith(b"\n")):
        assert calls[reply["id"]].delivery.reply.result == reply["result"]
    assert rig.record().end is None


def _running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_a_call_in_flight_at_a_kill_is_unknown_and_a_torn_line_is_tolerated(rig):
    client = rig.stdio(rig.scenario(expect=ONE_NOTE)).greet()
    client.send(call(1, "add", {"until": "never"}))
    eventually(lambda: b"never" in rig.wire())
    client.process.kill()
    client.process.wait()
    with (next(find_runs(rig.out)) / "record.jsonl").open("ab") as file:
        file.write(b'{"event":"execute","at":1,"ca')
    assert rig.record().calls[1].executions[0].reply is None
    graded = verdict(rig)
    assert (graded["outcome"], graded["state_ok"]) == ("inconclusive", None)


@posix
@pytest.mark.parametrize("how", ["eof", signal.SIGINT, signal.SIGTERM])
def test_every_ending_finishes_the_record_and_leaves_no_process(rig, how):
    client = rig.stdio(rig.scenario(expect=ONE_NOTE)).greet()
    client.ask(call(1, "add", {"text": "hi"}))
    grandchild = client.ask(call(2, "spawn", {"detached": True}))["result"]["structuredContent"]
    client.close() if how == "eof" else client.process.send_signal(how)
    assert client.process.wait(60) == 0
    assert rig.record().end.reason == ("eof" if how == "eof" else "signal")
    eventually(lambda: not any(map(_running, [*rig.pids(), grandchild["pid"]])))
    assert verdict(rig)["outcome"] == "pass"
    assert client.process.stderr.read() == b""


def test_replies_to_piped_input_arrive_after_its_end(rig, tmp_path):
    (tmp_path / "in").write_text(json.dumps(call(1, "notes")) + "\n" + json.dumps(call(2, "add")))
    with (tmp_path / "in").open() as source, (tmp_path / "got").open("w") as sink:
        command = ["serve", "--out", rig.out, "--fault", "lost_reply", *rig.server]
        subprocess.run([sys.executable, "-m", "lostreply", *command], stdin=source, stdout=sink)
    assert json.loads((tmp_path / "got").read_text().splitlines()[0])["id"] == 1


def test_a_backend_that_dies_fails_each_waiting_call_and_not_the_agent(rig):
    client = rig.stdio(rig.scenario(expect=ONE_NOTE)).greet()
    client.send(call(1, "add", {"until": "never"}))
    eventually(lambda: b"never" in rig.wire())
    client.send(call(2, "die"))
    replies = [client.next(), client.next()]
    assert {each["id"] for each in replies if "error" in each} == {1, 2}
    assert client.process.wait(60) == 0
    graded = verdict(rig)
    assert graded["outcome"] == "inconclusive"
    assert {each["owner"] for each in graded["reasons"]} == {"environment"}


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_backend_that_cannot_be_reached_is_an_error_at_once(rig, front):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"
        client = rig.stdio("--url", url) if front == "stdio" else rig.http("--url", url).client()
        assert client.ask(call(1, "add"))["error"]["code"] == -32603
    assert rig.record().problems[0].owner == "environment"


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_when_the_disk_fills_traffic_flows_and_faults_stop(rig):
    rules = [{"fault": "lost_reply", "tool": "add", "times": "always"}]
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "yes"}  # The limit would cut a .pyc short.
    client = rig.stdio(rig.scenario(expect=ONE_NOTE, faults=rules), env=env).greet()
    assert client.ask(call(1, "add", {"text": "hi"}))["result"]["isError"]
    size = (next(find_runs(rig.out)) / "record.jsonl").stat().st_size
    psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (size + 20, size + 20))
    for number in (2, 3):
        assert client.ask(call(number, "add"))["result"]["structuredContent"]["id"] == number
    assert client.close() == 0
    graded = verdict(rig)
    assert graded["outcome"] == "inconclusive"
    assert any("File too large" in each["message"] for each in graded["reasons"])


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_slow_reader_holds_the_backend_back(rig, front):
    line = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": "x" * 10**5})
    flood = call(1, "say", {"hex": (line + "\n").encode().hex(), "times": 600})
    if front == "stdio":
        client = rig.stdio(*rig.server, reading=False)
        client.send(flood)
    else:
        response = rig.http(*rig.server).client().greet().post(flood, stream=True)
    eventually(lambda: b"hex" in rig.wire())
    time.sleep(1.5)  # Unhindered, the 60 MB would be through several times over.
    assert not (rig.home / "said").exists()
    if front == "stdio":
        client.start_reading()
        assert [client.line() for _ in range(601)][:-1] == [line.encode() + b"\n"] * 600
    else:
        assert response.read().count(b"notifications/message") == 600


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_message_over_the_limit_is_refused_and_the_next_works(rig, front):
    arguments = ("--max-message", "100KiB", *rig.server)
    client = (rig.stdio(*arguments) if front == "stdio" else rig.http(*arguments).client()).greet()
    id_last = {"method": "tools/call", "params": {"name": "x" * 10**6}, "jsonrpc": "2.0", "id": 1}
    for message in (id_last, call(2, "echo", {"a": "x" * 10**6}), call(3, "big", {"size": 10**6})):
        refusal = client.ask(message)
        assert "over the limit of 102400" in refusal["error"]["message"]
        assert refusal["id"] == message["id"]
    assert "result" in client.ask(call(4, "echo"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"host": "localhost.evil.example:80"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:6274", "host": "[::1]:1"}, 200),
        ({"host": "staging.example:80", "origin": "https://staging.example"}, 200),
    ],
)
def test_host_and_origin_are_checked(rig, headers, status):
    client = rig.http("--allow-host", "staging.example", *rig.server).client()
    assert client.modern(call(1, "add"), **headers).status_code == status
    assert len(rig.notes()) == (status == 200)


def test_secrets_and_redacted_fields_reach_no_file_and_grading_still_works(rig):
    backend = {"env": {"FROM_VAR": "${MY_VAR}", "LITERAL": "literal-value-1"}}
    expect = {"created": {"notes": [{"pin": "1234-pin", "text": "hi"}]}}
    scenario = rig.scenario(backend=backend, expect=expect, redact=["pin"])
    env = os.environ | {"MY_VAR": 'var-"value"-2', "OTHER_TOKEN": "inherited-3"}
    proxy = rig.http(scenario, env=env)
    client = proxy.client().greet()
    client.http.headers["authorization"] = "Bearer client-token-4"
    shown = [
        client.ask(call(1, "env", {"name": n})) for n in ("FROM_VAR", "LITERAL", "OTHER_TOKEN")
    ]
    assert shown[1]["result"]["structuredContent"] == {"value": "literal-value-1"}
    client.ask(call(2, "add", {"pin": "1234-pin", "text": "hi"}))
    client.ask(call(3, "echo", {"text": "it is 1234-pin, client-token-4"}))
    proxy.close()
    assert verdict(rig)["outcome"] == "pass"
    files = b"".join(each.read_bytes() for each in rig.out.rglob("*") if each.is_file())
    kept = files + proxy.process.stderr.read()
    secrets = [b"literal-value", b"var-", b"inherited-3", b"client-token", b"1234-pin"]
    assert [each for each in secrets if each in kept] == []


def test_a_configured_header_reaches_the_backend_and_no_file(rig):
    def respond(exchange):
        exchange.routine() or exchange.reply(
            {"content": [], "got": exchange.headers["authorization"]}
        )

    header = "Authorization: Bearer upstream-token"
    client = rig.stdio("--url", rig.upstream(respond).url, "--header", header).greet()
    assert client.ask(call(1, "add"))["result"]["got"] == "Bearer upstream-token"
    client.close()
    assert b"upstream-token" not in (next(find_runs(rig.out)) / "record.jsonl").read_bytes()


def test_a_placeholder_key_in_the_environment_is_not_taken_for_a_secret(rig):
    env = os.environ | {"A_API_KEY": "test", "B_API_KEY": "scripted"}
    rig.stdio(*rig.server, env=env).ask(call(1, "echo", {"text": "a scripted test"}))
    assert rig.record().calls[1].arguments == {"text": "a scripted test"}
