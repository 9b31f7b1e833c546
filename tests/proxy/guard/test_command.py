"""`lostreply guard` as a process. What happened is read from the server's own files."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.guard_kills import prove
from tests.support.relay import PATIENCE, call, eventually, messages, notice, request

KEY = "idempotency_key"


@pytest.fixture
def store(rig, tmp_path):
    file = tmp_path / "guard" / "store.db"
    rig.command = ["guard", "--store", str(file)]
    return file


def text(reply):
    return "\n".join(block["text"] for block in reply["result"]["content"])


def sent(rig, tool="add"):
    return [e for e in rig.received() if e.get("params", {}).get("name") == tool]


def test_keys_the_window_and_reads_over_stdio(rig, store):
    client = rig.stdio(*rig.server).greet()
    add, notes = client.ask(request(1, "tools/list"))["result"]["tools"]
    assert KEY in add["inputSchema"]["properties"] and "required" not in add["inputSchema"]
    assert notes["inputSchema"] == {}

    first = client.ask(call(2, "add", {"a": 1, "b": 2, KEY: "k"}))
    assert client.ask(call(3, "add", {KEY: "k", "b": 2, "a": 1})) == first | {"id": 3}
    clash = client.ask(call(4, "add", {"a": 9, KEY: "k"}))
    assert clash["result"]["isError"] and "different arguments" in text(clash)
    assert rig.notes() == [{"id": 1, "a": 1, "b": 2}]
    assert KEY.encode() not in rig.wire()

    before = client.ask(call(5, "notes"))
    plain = client.ask(call(6, "add", {"a": 2}))
    client.ask(call(7, "add", {"a": 3}))
    again = client.ask(call(8, "add", {"a": 2}))
    assert again["result"]["structuredContent"] == plain["result"]["structuredContent"]
    assert "not run again" in text(again) and f"new, unique `{KEY}`" in text(again)
    client.ask(call(9, "add", {"a": 2, KEY: "on purpose"}))
    assert [row["a"] for row in rig.notes()] == [1, 2, 3, 2]
    assert text(client.ask(call(10, "notes"))) != text(before)

    assert client.close() == 0
    assert not rig.out.exists()
    assert {file.stat().st_mode & 0o077 for file in [store.parent, *store.parent.iterdir()]} == {0}
    assert {file.name for file in store.parent.iterdir()} == {"store.db", "store.db-lock1"}


def test_a_copy_waits_in_any_process_and_a_kill_leaves_the_outcome_unknown(rig, store):
    one, two = (rig.stdio(*rig.server).greet() for _ in range(2))
    slow = {"until": "go", KEY: "waits"}
    one.send(call(1, "add", slow))
    eventually(lambda: sent(rig))
    one.send(notice("cancelled", requestId=1))
    one.send(call(2, "add", slow))
    two.send(call(3, "add", slow))
    assert two.ask(call(4, "notes"))["id"] == 4
    rig.release()
    replies = [one.next(), one.next(), two.next()]
    assert [each["result"]["structuredContent"]["id"] for each in replies] == [1, 1, 1]
    assert b"cancelled" not in rig.wire()

    doomed = {"until": "never", KEY: "killed"}
    one.send(call(5, "add", doomed))
    eventually(lambda: len(sent(rig)) == 2)
    two.send(call(6, "add", doomed))
    one.process.kill()
    assert "may have happened" in text(two.next())
    three = rig.stdio(*rig.server).greet()
    assert "may have happened" in text(three.ask(call(7, "add", doomed)))
    assert three.ask(call(8, "add", slow))["result"] == replies[0]["result"]
    assert len(sent(rig)) == 2


def test_continuations_tasks_and_a_server_that_dies(rig, store):
    client = rig.http(*rig.server).client()

    def ask(*arguments, **params):
        return next(messages(client.modern(call(1, *arguments, **params))))["result"]

    sure = {"a": 1, KEY: "k"}
    assert [ask("add_if_sure", sure)["resultType"] for _ in range(2)] == ["input_required"] * 2
    done = [ask("add_if_sure", sure, inputResponses={}, requestState="s1") for _ in range(2)]
    assert done[0] == done[1] == ask("add_if_sure", sure)
    assert rig.notes() == [{"id": 1, "a": 1}]

    handles = [ask("add_as_task", {"a": 2}) for _ in range(2)]
    assert [(each["resultType"], each["taskId"]) for each in handles] == [("task", "t1")] * 2
    poll = client.modern(request(2, "tasks/get", taskId="t1"), mcp_name="t1")
    assert next(messages(poll))["result"]["status"] == "completed"
    assert ask("add_as_task", {"a": 2})["structuredContent"] == {"id": 2, "a": 2}
    assert len(sent(rig, "add_as_task")) == 1

    for _ in range(2):
        assert "may have happened" in text({"result": ask("die")})
    assert len(sent(rig, "die")) == 1


def test_callers_refusals_and_lost_replies_before_an_http_server(rig, store):
    ran, script = [], []

    def respond(exchange):
        if exchange.routine():
            return
        how = script.pop() if script else "reply"
        if how == 429:
            exchange.start(429, content_length="0")
            return
        ran.append(who := exchange.headers["authorization"] or exchange.headers["x-org"])
        if how == "reply":
            exchange.reply({"content": [{"type": "text", "text": f"{len(ran)} for {who}"}]})

    server = rig.upstream(respond)
    proxy = rig.http("--caller-header", "X-Org", "--url", server.url)
    client = proxy.client().greet()

    def add(key, **headers):
        return client.post(call(1, "add", {"pin": "1234-secret", KEY: key}), headers)

    ada, bob = ({"authorization": f"Bearer {name}-0123456789"} for name in ("ada", "bob"))
    with ThreadPoolExecutor(4) as pool:
        copies = pool.map(lambda _: text(add("same", **ada).json()), range(4))
    assert set(copies) == {"1 for Bearer ada-0123456789"}
    assert text(add("same", **bob).json()) == "2 for Bearer bob-0123456789"
    assert [text(add("same", **{"x-org": each}).json()) for each in "aba"] == [
        *("3 for a", "4 for b", "3 for a")
    ]
    kept = b"".join(file.read_bytes() for file in store.parent.iterdir())
    assert b"1 for " in kept and b"0123456789" not in kept and b"1234-secret" not in kept

    script.append(429)
    assert add("throttled", **ada).status_code == 429
    assert text(add("throttled", **ada).json()).startswith("5 for")
    script.append("hang up")
    for _ in range(2):
        assert "may have happened" in text(add("lost", **ada).json())
    assert len(ran) == 6

    server.stop()
    for _ in range(2):  # It was never sent, so it is tried again.
        assert "ConnectError" in add("down", **ada).json()["error"]["message"]


def test_an_error_that_may_follow_the_work_is_not_sent_again(rig, store):
    ran = []

    def respond(exchange):
        if not exchange.routine():
            ran.append(status := exchange.message["params"]["arguments"]["status"])
            exchange.start(status)
            if status <= 400:
                error = {"code": -32602, "message": "Invalid request parameters"}
                reply = {"jsonrpc": "2.0", "id": exchange.message["id"], "error": error}
                exchange.wfile.write(json.dumps(reply).encode())

    client = rig.http("--url", rig.upstream(respond).url).client().greet()
    for status in [200, 400, 408, 499, 429] * 2:
        client.post(call(1, "add", {"status": status, KEY: str(status)}))
    assert ran == [200, 400, 408, 499, 429, 429]


def test_a_result_stays_with_its_inherited_credential_and_its_folder(
    rig, store, tmp_path, monkeypatch
):
    def asked(token, folder):
        monkeypatch.setenv("SHOP_TOKEN", token)
        monkeypatch.chdir(folder)
        client = rig.stdio(*rig.server).greet()
        reply = client.ask(call(1, "env", {"name": "SHOP_TOKEN", KEY: "k"}))
        assert client.close() == 0
        return text(reply)

    ada, bob = "ada-0123456789", "bob-0123456789"
    assert ada in asked(ada, tmp_path)
    assert "was not run" in asked(bob, tmp_path)
    assert "was not run" in asked(ada, store.parent)
    assert ada in asked(ada, tmp_path)
    assert len(sent(rig, "env")) == 1
    assert ada.encode() not in b"".join(file.read_bytes() for file in store.parent.iterdir())


def test_a_write_outlasts_a_hang_up_so_that_the_retry_gets_its_result(rig, store):
    ran, go = [], threading.Event()

    def respond(exchange):
        if not exchange.routine():
            exchange.start(kind="text/event-stream")
            ran.append(exchange.message["params"]["arguments"])
            go.wait(PATIENCE)
            done = {"resultType": "complete", "content": [{"type": "text", "text": "done"}]}
            exchange.wfile.write(b"data: %s\n\n" % exchange.encoded(done))

    client = rig.http("--url", rig.upstream(respond).url).client()
    client.modern(call(1, "add", {KEY: "k"}), stream=True).close()
    client.modern(request(2, "tools/list"))
    go.set()
    assert text(next(messages(client.modern(call(3, "add", {KEY: "k"}))))) == "done"
    assert ran == [{}]


def test_with_no_store_to_write_reads_go_on_and_writes_come_back_with_it(rig, store):
    store.parent.write_text("A file stands where its folder should be.")
    client = rig.stdio(*rig.server).greet()
    assert "was not run" in text(client.ask(call(1, "add", {KEY: "k"})))
    assert client.ask(call(2, "notes"))["result"]["structuredContent"] == {"notes": []}
    store.parent.unlink()
    store.parent.mkdir()
    assert not client.ask(call(3, "add", {KEY: "k"}))["result"].get("isError")

    other = sqlite3.connect(store, isolation_level=None)
    other.execute("BEGIN EXCLUSIVE")
    client.send(call(4, "add", {KEY: "while locked"}))
    assert client.ask(call(5, "notes"))["id"] == 5
    other.close()
    assert client.next()["id"] == 4 and len(rig.notes()) == 2


def test_what_is_declared_decides_what_is_a_read_and_what_is_a_key(rig, store):
    declared = ["--reads", "echo=starts_with(q, 'look')", "--writes", "notes", "--key", "add=ref"]
    client = rig.stdio(*declared, *rig.server).greet()
    add, notes = client.ask(request(1, "tools/list"))["result"]["tools"]
    assert KEY not in json.dumps(add) and KEY in json.dumps(notes)
    calls = [("echo", {"q": "look", KEY: "k"}), ("echo", {"q": "poke"}), ("add", {"ref": "r"})]
    client.ask([call(n, *each) for n, each in enumerate(calls * 2)])
    assert sorted(json.dumps(each["params"]["arguments"]) for each in sent(rig, "echo")) == [
        *('{"q": "look"}', '{"q": "look"}', '{"q": "poke"}')
    ]
    assert rig.notes() == [{"id": 1, "ref": "r"}]


def test_it_imports_nothing_heavy(rig, store):
    command = [sys.executable, "-X", "importtime", "-m", "lostreply", *rig.command, *rig.server]
    asked = json.dumps(call(1, "add")) + "\n"
    done = subprocess.run(command, input=asked, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "sqlite3" in imported and not imported & {"mcp", "pydantic", "jsonschema"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "no server to guard"),
        (["--window", "soon", "--", "x"], "--window"),
        (["--keep", "0", "--", "x"], "--keep"),
        (["--key", "add", "--", "x"], "TOOL=ARGUMENT"),
        (["--reads", "q=a ==", "--", "x"], "JMESPath"),
        (["--store", ".", "--", "x"], "this is a folder"),
    ],
)
def test_bad_input_is_explained(cli, arguments, said):
    done = cli("guard", "--store", "store.db", *arguments)
    assert done.status == 2 and said in done.err


def test_no_write_runs_twice_however_the_guards_are_killed(tmp_path):
    tally = asyncio.run(prove(tmp_path, 4))
    assert tally.rows and tally.sends > len(tally.rows)
    assert (tally.run_twice, tally.told_wrongly) == ([], set())
    assert set(tally.errors.values()) <= {"unknown"}
