"""A run is not a connection: processes that are given one name share it until `finish`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lostreply.record.history import Record
from lostreply.record.reader import find_runs
from lostreply.scenario.loading import load
from tests.support.relay import RAW_SERVER, call, request

IN_RUN_DIR = {"command": [sys.executable, RAW_SERVER, "${RUN_DIR}"]}
ONE_NOTE = {"created": {"notes": [{"text": "hi"}]}}
SUCCESS = '{"status": "success"}'


def once(rig, arguments, tool, values=None):
    """A new process for one call, as LangChain's adapter does it."""
    client = rig.stdio("--run", "shared", *arguments).greet()
    result = client.ask(call(1, tool, values))["result"]
    assert client.close() == 0
    return result


def finish(rig, *arguments):
    done = rig.cli("finish", "--out", rig.out, "--json", *arguments)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def stored_notes(rig):
    return [json.loads(file.read_text()) for file in sorted(rig.out.rglob("notes.json"))]


def test_a_process_for_every_call_meets_a_fault_once_and_leaves_one_record(rig):
    arguments = ["--fault", "lost_reply:add", "--fault", "stale_read:notes,nth=2", *rig.server]
    assert once(rig, arguments, "notes")["structuredContent"] == {"notes": []}
    assert once(rig, arguments, "add")["isError"]
    assert once(rig, arguments, "notes")["structuredContent"] == {"notes": []}
    assert "isError" not in once(rig, arguments, "add")
    assert len(rig.notes()) == 2
    assert finish(rig)["faults"] == {"planned": 2, "fired": 2}
    assert sorted(each.name for each in rig.out.iterdir()) == [".lock", rig.record().run]


def test_processes_at_once_meet_a_fault_once_and_set_up_runs_once(rig):
    backend = IN_RUN_DIR | {"setup": [{"tool": "add", "arguments": {"text": "seed"}}]}
    backend["tools"] = {"echo": {"reads": False}}
    scenario = rig.scenario(backend=backend, faults=[{"fault": "lost_reply", "tool": "echo"}])
    clients = [rig.stdio("--run", "shared", scenario) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda each: each.greet().ask(call(1, "echo")), clients))
    assert sum("isError" in each["result"] for each in replies) == 1
    assert sorted(rig.record().calls) == [1, 2, 3, 4]
    assert stored_notes(rig) == [[{"id": 1, "text": "seed"}]]


def test_sharers_have_one_world(rig):
    step = next(step for step in load("booking/lost-reply").oracle if step.key)
    clients = [rig.stdio("--run", "shared", "booking/lost-reply") for _ in range(2)]
    results = [each.greet().ask(call(1, step.tool, step.arguments))["result"] for each in clients]
    assert [each.get("isError", False) for each in results] == [True, False]
    kinds = {each["kind"] for each in finish(rig, "--answer", SUCCESS)["findings"]}
    assert {"duplicate_effect", "false_success"} <= kinds
    again = clients[0].ask(call(2, step.tool, step.arguments))["result"]
    assert again["isError"] and len(list(find_runs(rig.out))) == 2


def test_after_finish_a_live_process_opens_a_new_run_with_a_new_scratch_folder(rig):
    client = rig.stdio("--run", "shared", rig.scenario(backend=IN_RUN_DIR, expect=ONE_NOTE)).greet()
    for number in (1, 2):
        added = client.ask(call(number, "add", {"text": "hi"}))["result"]["structuredContent"]
        assert added["id"] == 1
        assert finish(rig, "--run", "shared")["outcome"] == "pass"
    assert stored_notes(rig) == [[{"id": 1, "text": "hi"}]] * 2


@pytest.mark.parametrize("by", ["the next process", "finish"])
def test_a_pending_late_commit_is_carried_out(rig, by):
    rules = [{"fault": "late_commit"}]
    arguments = [rig.scenario(backend=IN_RUN_DIR, expect=ONE_NOTE, faults=rules, redact=["text"])]
    assert once(rig, arguments, "add", {"text": "hi"})["isError"]
    assert stored_notes(rig) == []
    if by == "the next process":
        assert once(rig, arguments, "notes")["structuredContent"] == {"notes": []}
        assert len(stored_notes(rig)) == 1
    assert finish(rig)["state_ok"]
    assert stored_notes(rig) == [[{"id": 1, "text": "hi"}]]


def test_an_http_process_does_the_finishing_on_its_own_server(rig):
    client = rig.http("--run", "shared", rig.scenario(expect=ONE_NOTE)).client().greet()
    client.ask(call(1, "add", {"text": "hi"}))
    assert finish(rig, "--answer", SUCCESS)["outcome"] == "pass"
    assert len(rig.pids()) == 1
    client.ask(call(2, "notes"))
    assert [len(Record.load(each).calls) for each in find_runs(rig.out)] == [1, 1]


@pytest.mark.parametrize("shared", [[], ["--run", "shared"]])
def test_a_client_that_only_probes_leaves_nothing(rig, shared):
    client = rig.stdio(*shared, rig.scenario(backend=IN_RUN_DIR)).greet()
    assert client.ask(request(1, "tools/list"))["result"]["tools"]
    assert client.close() == 0
    assert list(rig.out.iterdir()) == ([rig.out / ".lock"] if shared else [])


def test_a_name_cannot_stand_for_two_scenarios_and_finish_suggests_a_name(rig):
    once(rig, rig.server, "add")
    other = rig.cli("serve", "--run", "shared", "--out", rig.out, "booking/control", input="")
    assert other.returncode == 2 and "another scenario" in other.stderr
    slip = rig.cli("finish", "--out", rig.out, "--run", "shard")
    assert slip.returncode == 2 and "Did you mean 'shared'?" in slip.stderr
