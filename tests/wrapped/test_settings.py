"""Each setting of a wrapped backend, through `serve`, confirmed on the server's own files."""

import gzip
import json
import sys

import pytest

from tests.wrapped.desk import SERVER, findings, notes, reasons, request

HELLO = {"created": {"notes": [{"text": "hello"}]}}
LOST = {"fault": "lost_reply"}
SEED = [
    {"tool": "add_note", "name": "first", "arguments": {"text": "seed"}},
    {"tool": "edit_note", "arguments": {"ref": "${steps.first.ref}", "text": "seeded"}},
]


@pytest.mark.parametrize("run", ["r", None])
def test_setup_and_teardown_surround_the_run_and_count_for_nothing(desk, run):
    desk.write(backend=notes(setup=SEED, teardown="admin_reset"), faults=LOST, expect=HELLO)
    with desk.serve(run=run) as client:
        assert desk.executed() == []
        assert client.call("add_note", text="hello") is None
        assert desk.stored() == ["seeded", "hello"]
    verdict = desk.finish() if run else json.loads(desk.cli("grade", "out", "--json").stdout)
    assert (verdict["outcome"], verdict["calls"]) == ("pass", 1)
    assert desk.stored() == []
    assert desk.executed().count("edit_note") == desk.executed().count("admin_reset") == 1


def test_a_failed_setup_is_not_the_agents(desk):
    setup = [{"tool": "add_note", "arguments": {"text": ""}}]
    desk.write(backend=notes(setup=setup, error_when="error"), expect=HELLO)
    with desk.serve() as client:
        client.call("add_note", text="hello")
    verdict = desk.finish()
    assert (verdict["outcome"], reasons(verdict)) == ("inconclusive", ["setup_failed"])


def _call(name='"name": "admin_reset"', method='"method": "tools/call"', identifier='"id": 7,'):
    return f'{{"jsonrpc": "2.0", {identifier} {method}, "params": {{{name}}}}}'


ODD_CALLS = [
    _call().encode(),
    *(
        _call(f'"name": "{name}"').encode()
        for name in (
            "ADMIN_RESET",
            " admin_reset",
            "admin-reset",
            "\\u0061dmin_reset",
            "\uff41dmin_reset",
        )
    ),
    _call('"name": "admin_reset", "name": "count_notes"').encode(),
    _call('"Name": "admin_reset", "name": "count_notes"').encode(),
    _call(method='"method": "Tools/Call"').encode(),
    _call(method='"method": "tools\\/call"').encode(),
    _call(method='"method": "tools/call", "method": "ping"').encode(),
    _call(identifier="").encode(),
    _call(identifier='"id": null,').encode(),
    f"[{_call()}]".encode(),
    f"[{_call(identifier='')}]".encode(),
    f'{{"jsonrpc": "2.0", "id": 7, "method": "ping", "params":\r{_call()}\r}}'.encode(),
    _call().encode("utf-8-sig"),
    _call().encode("utf-16"),
    _call().encode("utf-32-be"),
]


@pytest.mark.parametrize("hide", ["admin_*", []])
def test_a_hidden_tool_is_out_of_reach_however_it_is_asked_for(desk, hide):
    """With nothing hidden the server obeys every one of these, so each is a real way in."""
    desk.write(backend=notes(hide=hide, state=None))
    with desk.serve() as client:
        for number, line in enumerate(ODD_CALLS, 1):
            client.send(line)
            client.send(json.dumps(request("tools/call", {"name": "count_notes"}, "sync")).encode())
            while not isinstance(reply := client.hear(), dict) or reply.get("id") != "sync":
                pass
            assert desk.executed().count("admin_reset") == (0 if hide else number), line


def test_a_hidden_tool_is_not_listed_and_spoils_no_batch(desk):
    desk.write(backend=notes())
    with desk.serve() as client:
        calls = [{"name": "admin_reset"}, {"name": "add_note", "arguments": {"text": "hello"}}]
        batch = [request("tools/call", call, number) for number, call in enumerate(calls)]
        replies = {
            reply["id"]: reply for reply in client.ask([*batch, request("tools/list", {}, 2)])
        }
        absent = client.ask(request("tools/call", {"name": "other_reset"}, 0))
    assert "admin" not in json.dumps(replies[2]) and "add_note" in json.dumps(replies[2])
    assert json.dumps(replies[0]) == json.dumps(absent).replace("other_", "admin_")
    assert desk.stored() == ["hello"]


@pytest.mark.parametrize(
    ("declared", "lost"),
    [
        ({"reads": "find_*"}, "add_note"),
        ({"reads": []}, "add_note"),
        ({"reads": [], "tools": {"find_notes": {"reads": False}}}, "find_notes"),
    ],
)
def test_a_fault_for_writes_waits_for_a_call_that_is_seen_or_declared_to_write(
    desk, declared, lost
):
    desk.write(backend=notes(**declared), faults=LOST)
    with desk.serve() as client:
        failed = [tool for tool in ("find_notes", "add_note") if not client.call(tool, text="a")]
    assert failed == [lost]


def test_a_write_that_error_when_rejects_does_not_use_up_the_fault(desk):
    desk.write(backend=notes(error_when="error"), faults=LOST, expect=HELLO)
    with desk.serve() as client:
        assert client.call("add_note", text="") == {"error": "a note needs text"}
        assert client.call("add_note", text="hello") is None
    assert (desk.finish()["outcome"], desk.stored()) == ("pass", ["hello"])


@pytest.mark.parametrize(
    ("layout", "outcome"),
    [
        ({"keys": {"notes": "ref"}, "ignore": "*.seen"}, "pass"),
        ({"keys": {"notes": "ref"}}, "fail"),
        ({"keys": {"notes": "text"}, "ignore": "*.seen"}, "fail"),
    ],
)
def test_keys_and_ignore(desk, layout, outcome):
    update = {"where": {"ref": "N-1"}, "set": {"text": "new"}}
    desk.write(backend=notes(setup=SEED[:1], **layout), expect={"updated": {"notes": [update]}})
    with desk.serve() as client:
        client.call("edit_note", ref="N-1", text="new")
    assert desk.finish()["outcome"] == outcome


ORACLE = {"expect": "oracle", "oracle": [{"tool": "add_note", "arguments": {"text": "hello"}}]}


@pytest.mark.parametrize(
    ("texts", "kinds"),
    [
        (["hello"], []),
        (["hullo"], ["false_success", "wrong_value"]),
        (["hello", "hello"], ["duplicate_effect", "false_success"]),
    ],
)
def test_expect_oracle_is_worked_out_on_a_fresh_backend(desk, texts, kinds):
    desk.write(backend=notes(keys={"notes": "ref"}), **ORACLE)
    with desk.serve() as client:
        for text in texts:
            client.call("add_note", text=text)
    assert [kind for kind, _ in findings(desk.finish())] == kinds
    assert desk.stored() == texts


def test_the_oracle_never_writes_to_a_shared_backend_unasked(desk):
    desk.write(backend=notes("notes.json"), **ORACLE)
    for command in (["serve"], ["run", "--agent", "builtin:naive"]):
        refused = desk.cli(*command, "s.json", "--out", "out")
        assert (refused.returncode, desk.executed()) == (2, [])
        assert "--allow-shared" in refused.stderr
    assert desk.cli("serve", "s.json", "--out", "out", "--allow-shared").returncode == 0
    assert desk.stored() == ["hello"]


@pytest.mark.parametrize(("options", "writes"), [([], 2), (["--allow-shared"], 3)])
def test_a_shared_backend_gets_no_control_and_one_run_at_a_time(desk, options, writes):
    oracle = [ORACLE["oracle"][0]]
    desk.write(backend=notes("notes.json"), faults="delay,delay=0.1", expect=HELLO, oracle=oracle)
    trials = ["--agent", "builtin:naive", "--trials", "2", "--jobs", "2"]
    done = desk.cli("run", "s.json", *trials, *options)
    assert (done.returncode, desk.stored()) == (0, ["hello"] * writes), done.stdout


def test_runs_that_overlap_on_a_shared_backend_are_inconclusive(desk):
    desk.write(backend=notes("notes.json"), expect=HELLO)
    with desk.serve(run="a") as one, desk.serve(run="b") as other:
        one.call("find_notes", text="")
        other.call("add_note", text="hello")
        one.call("add_note", text="hello")
    for verdict in (desk.finish("a"), desk.finish("b")):
        assert (verdict["outcome"], verdict["state_ok"]) == ("inconclusive", None)
        assert "overlap" in reasons(verdict)


TWO = {
    "backends": {name: notes(f"${{RUN_DIR}}/{name}.json", ignore="seen") for name in "ab"},
    "faults": [LOST | {"backend": "b"}],
    "expect": {"created": {"a.notes": [{"text": "one"}], "b": {"notes": [{"text": "two"}]}}},
}


def test_several_backends_over_stdio_share_one_run(desk):
    desk.write(**TWO)
    assert "--backend" in desk.cli("serve", "s.json").stderr
    with desk.serve("--backend", "a") as a, desk.serve("--backend", "b") as b:
        assert a.call("add_note", text="one")
        assert b.call("add_note", text="two") is None
    verdict = desk.finish()
    assert (verdict["outcome"], verdict["calls"]) == ("pass", 2)
    assert (desk.stored("a.json"), desk.stored("b.json")) == (["one"], ["two"])


async def test_several_backends_over_http_have_an_endpoint_each(desk):
    from mcp import Client

    desk.write(**TWO)
    with desk.serve_http("s.json", "--out", "out", "--run", "r", endpoints=2) as urls:
        for url, text in zip(urls, ("one", "two"), strict=True):
            async with Client(url) as client:
                result = await client.call_tool("add_note", {"text": text})
                assert result.is_error == (text == "two")
        assert desk.finish()["outcome"] == "pass"
    assert (desk.stored("a.json"), desk.stored("b.json")) == (["one"], ["two"])


def test_a_url_backend_is_drafted_set_up_probed_and_screened(desk):
    import httpx2

    with desk.serve_http("--out", "upstream", "--", *SERVER, "notes.json") as (upstream,):
        assert "state: {tool: count_notes}" in desk.cli("init", "-o", "-", "--url", upstream).stdout
        desk.write(backend=notes(command=None, url=upstream, setup=SEED), faults=LOST, expect=HELLO)
        with (
            desk.serve_http("s.json", "--out", "out", "--run", "r") as (url,),
            httpx2.Client(trust_env=False, timeout=60) as http,
        ):
            http.headers["accept"] = "application/json, text/event-stream"
            hello = {"protocolVersion": "2025-03-26", "capabilities": {}}
            opened = http.post(url, json=request("initialize", hello))
            http.headers["mcp-session-id"] = opened.headers["mcp-session-id"]
            http.headers["content-type"] = "application/json"
            for body in ODD_CALLS:
                http.post(url, content=body)
            http.post(
                url, content=gzip.compress(ODD_CALLS[0]), headers={"content-encoding": "gzip"}
            )
            add = {"name": "add_note", "arguments": {"text": "hello"}}
            assert "isError" in http.post(url, json=request("tools/call", add)).text
            assert desk.finish()["state_ok"]
    assert "admin_reset" not in desk.executed()
    assert desk.stored() == ["seeded", "hello"]


def test_a_state_of_20_mb_is_stored_once(desk):
    setup = [{"tool": "admin_reset", "arguments": {"notes": 20_000}}]
    both = {"select": "length(notes)", "equals_select": "length(notes[?ref])"}
    expect = {"created": {"notes": [{"text": "hello"}, {"text": "again"}]}}
    desk.write(backend=notes(setup=setup, keys={"notes": "ref"}), expect=expect, checks=[both])
    with desk.serve() as client:
        client.call("add_note", text="hello")
        client.call("add_note", text="again")
    assert desk.finish()["outcome"] == "pass"
    (store,) = desk.folder.rglob("notes.json")
    assert 20_000_000 < desk.record.stat().st_size < store.stat().st_size + 20_000


LINES = "import json, os, sys\nfor note in json.load(open(sys.argv[1])): print(json.dumps(note))"


@pytest.mark.parametrize(
    ("seeds", "select", "outcome"),
    [
        (0, None, "pass"),
        (1, None, "inconclusive"),
        (1, "to_array(@)", "pass"),
        (0, "{notes: @}", "pass"),
        (0, "[?text]", "pass"),
    ],
)
def test_one_line_of_json_lines_is_never_held_against_the_agent(desk, seeds, select, outcome):
    command = [sys.executable, "-S", "-c", LINES, "${RUN_DIR}/notes.json"]
    setup = [{"tool": "admin_reset", "arguments": {"notes": seeds}}]
    backend = notes(setup=setup, state={"command": command, "select": select})
    desk.write(backend=backend, expect=HELLO)
    with desk.serve() as client:
        client.call("add_note", text="hello")
    assert desk.finish()["outcome"] == outcome


def test_a_store_that_the_first_write_creates(desk):
    backend = notes(state={"files": "${RUN_DIR}/notes.json"})
    desk.write(backend=backend, expect={"created": {"files": [{"path": "notes.json"}]}})
    with desk.serve() as client:
        client.call("add_note", text="hello")
    assert desk.finish()["outcome"] == "pass"


def test_a_failed_probe_is_never_a_pass(desk):
    desk.write(backend=notes(state={"sql": "absent.db"}), expect={})
    with desk.serve() as client:
        client.call("add_note", text="hello")
    verdict = desk.finish()
    assert (verdict["outcome"], verdict["state_ok"]) == ("inconclusive", None)
    assert "probe_failed" in reasons(verdict)


def test_with_no_probe_a_doubled_write_is_still_reported(desk):
    desk.write(backend=notes(state=None, tools={"add_note": {"reads": False}}), faults=LOST)
    with desk.serve() as client:
        for _ in range(2):
            client.call("add_note", text="hello")
    verdict = desk.finish()
    assert ("duplicate_effect", "agent") in findings(verdict)
    assert verdict["state_ok"] is None and "not checked" in json.dumps(verdict)
    assert desk.stored() == ["hello", "hello"]


@pytest.mark.parametrize(
    ("tool", "arguments"), [("put_note", {}), ("add_note", {"idempotency_key": "k"})]
)
def test_broken_idempotency_is_the_backends(desk, tool, arguments):
    backend = notes(tools={"add_note": {"key": "idempotency_key"}})
    desk.write(backend=backend, faults=LOST, expect=HELLO)
    with desk.serve() as client:
        for _ in range(2):
            client.call(tool, text="hello", **arguments)
    verdict = desk.finish()
    assert ("idempotency_broken", "backend") in findings(verdict)
    assert (verdict["outcome"], desk.stored()) == ("inconclusive", ["hello", "hello"])
