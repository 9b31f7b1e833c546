"""Runs that end at an awkward moment, or on a disk that is full."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from lostreply.record.history import Record
from lostreply.record.platform import descendants
from lostreply.record.reader import find_runs
from tests.support.relay import LOSTREPLY, PATIENCE, RAW_SERVER, call, eventually, request

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and pipes")
ONE_NOTE = {"created": {"notes": [{"text": "hi"}]}}
SLOW_TEARDOWN = {"teardown": [{"tool": "echo", "arguments": {"until": "torn_down"}}]}
NO_BYTECODE = os.environ | {"PYTHONDONTWRITEBYTECODE": "yes"}  # A limit would cut a .pyc short.


def start_finish(rig):
    command = [*LOSTREPLY, "finish", "--out", rig.out, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def verdict_of(finish):
    printed, complaint = finish.communicate(timeout=PATIENCE)
    assert printed and b"Traceback" not in complaint, complaint
    return json.loads(printed)


def fill_disk(process):
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (10, 10))


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_call_that_comes_during_finish_belongs_to_the_next_run(rig, front):
    arguments = ("--run", "shared", rig.scenario(backend=SLOW_TEARDOWN, expect=ONE_NOTE))
    client = (rig.stdio(*arguments) if front == "stdio" else rig.http(*arguments).client()).greet()
    client.ask(call(1, "add", {"text": "hi"}))
    finish = start_finish(rig)
    eventually(lambda: b"torn_down" in rig.wire())
    if front == "stdio":
        client.send(call(2, "add"))
        assert client.ask(request(3, "ping"))["id"] == 3
    else:
        with pytest.raises(Exception, match="timed out"):
            client.http.post(client.url, json=call(2, "add"), timeout=0.3)
    assert len(rig.notes()) == 1
    rig.release("torn_down")
    graded = verdict_of(finish)
    assert (graded["outcome"], graded["calls"]) == ("pass", 1)
    eventually(lambda: len(rig.notes()) == 2)
    assert [len(Record.load(each).calls) for each in find_runs(rig.out)] == [1, 1]


def test_two_finishes_at_once_tear_down_once(rig):
    client = rig.stdio("--run", "shared", rig.scenario(backend=SLOW_TEARDOWN, expect=ONE_NOTE))
    client.greet().ask(call(1, "add", {"text": "hi"}))
    first = start_finish(rig)
    eventually(lambda: b"torn_down" in rig.wire())
    second = start_finish(rig)
    eventually(
        lambda: any(list(rig.out.glob(f".open/*/{each.pid}-*")) for each in descendants(second.pid))
    )
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(0.5)
    rig.release("torn_down")
    assert [verdict_of(each)["outcome"] for each in (first, second)] == ["pass", "pass"]
    assert rig.wire().count(b"torn_down") == 1


def test_a_finish_that_is_killed_leaves_the_run_open(rig):
    client = rig.stdio("--run", "shared", rig.scenario(backend=SLOW_TEARDOWN)).greet()
    client.ask(call(1, "add"))
    with start_finish(rig) as finish:
        eventually(lambda: b"torn_down" in rig.wire())
        client.send(call(2, "add"))
        finish.kill()
    assert client.next()["result"]["structuredContent"]["id"] == 2
    assert len(rig.record().calls) == 2


def test_finish_does_not_wait_for_an_http_process_that_is_still_in_the_last_run(rig):
    arguments = ("--run", "shared", *rig.server)
    for client in (rig.http(*arguments).client(), rig.stdio(*arguments)):
        client.greet().ask(call(1, "add"))
        assert verdict_of(start_finish(rig))["calls"] == 1


def test_a_sharer_that_leaves_in_mid_call_leaves_its_fault_due(rig):
    arguments = ("--run", "shared", "--fault", "lost_reply", *rig.server)
    client = rig.stdio(*arguments).greet()
    client.send(call(1, "add", {"until": "never"}))
    eventually(lambda: b"never" in rig.wire())
    client.process.terminate()
    client.process.wait(PATIENCE)
    assert rig.stdio(*arguments).greet().ask(call(1, "add"))["result"]["isError"]


def test_a_call_that_finish_cuts_short_is_answered(rig):
    client = rig.http("--run", "shared", "--fault", "lost_reply", *rig.server).client().greet()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(client.ask, call(2, "add", {"until": "never"}))
        eventually(lambda: b"never" in rig.wire())
        verdict_of(start_finish(rig))
        assert "error" in reply.result()


@linux
def test_a_call_that_comes_after_a_signal_does_not_reach_the_backend(rig):
    client = rig.stdio(rig.scenario(backend=SLOW_TEARDOWN)).greet()
    client.ask(call(1, "add"))
    client.process.terminate()
    eventually(lambda: b"torn_down" in rig.wire())
    client.send(call(2, "add"))
    client.process.wait(PATIENCE)
    assert len(rig.notes()) == 1


def test_input_that_ends_during_set_up_gets_an_error_and_the_record_says_why(rig):
    backend = {"setup": [{"tool": "echo", "arguments": {"until": "never"}}]}
    client = rig.stdio(rig.scenario(backend=backend)).greet()
    client.send(call(1, "add"))
    eventually(lambda: b"never" in rig.wire())
    assert client.close() == 0
    assert "error" in client.next()
    assert [each.kind for each in rig.record().problems] == ["setup_failed"]


@linux
def test_the_end_of_input_is_seen_while_the_server_does_not_read(rig):
    deaf = "import time; print('{}', flush=True); time.sleep(300)"
    client = rig.stdio("--", sys.executable, "-c", deaf)
    client.send(call(1, "add", {"text": "x" * 10**6}))
    assert client.close() == 0
    assert rig.record().end.reason == "eof"


def test_a_server_that_exits_at_the_end_of_input_is_not_waited_for(rig):
    client = rig.stdio("--", sys.executable, "-c", "import sys; sys.stdin.read()")
    client.send(call(1, "add"))
    assert client.close() == 0
    record = rig.record()
    assert record.end.at - record.calls[1].at < 9e6  # One that is slow to start gets 10 s.


def test_a_record_that_a_kill_left_empty_can_be_graded_and_joined(rig):
    arguments = ("--run", "shared", *rig.server)
    rig.stdio(*arguments).greet().ask(call(1, "add"))
    (next(find_runs(rig.out)) / "record.jsonl").write_bytes(b"")
    assert rig.cli("grade", rig.out).returncode == 3
    rig.stdio(*arguments).greet().ask(call(1, "add"))
    assert len(rig.record().calls) == 1


@linux
@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_shared_run_whose_disk_was_full_from_the_start_can_be_finished(rig, front):
    arguments = ("--run", "shared", "--fault", "lost_reply", *rig.server)
    proxy = getattr(rig, front)(*arguments, env=NO_BYTECODE)
    client = (proxy if front == "stdio" else proxy.client()).greet()
    fill_disk(proxy.process)
    for each in (client, rig.stdio(*arguments).greet()):
        assert "isError" not in each.ask(call(1, "add"))["result"]
    graded = verdict_of(start_finish(rig))
    assert graded["outcome"] == "inconclusive"
    assert any("File too large" in each["message"] for each in graded["reasons"])


@linux
def test_finish_can_ask_a_host_without_room_for_the_answer(rig):
    import resource

    rig.http("--run", "shared", *rig.server).client().greet().ask(call(1, "add"))

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = rig.cli("finish", "--out", rig.out, preexec_fn=no_room, env=NO_BYTECODE)
    assert (done.returncode, done.stderr) == (3, "")
    assert rig.record().end.reason == "finished"


@linux
def test_without_out_runs_go_to_the_data_folder(rig, tmp_path):
    options = {"env": os.environ | {"XDG_DATA_HOME": str(tmp_path / "data")}}
    server = ["--fault", "lost_reply", "--", sys.executable, RAW_SERVER, "${RUN_DIR}"]
    rig.cli("serve", "--run", "shared", *server, input=json.dumps(call(1, "add")) + "\n", **options)
    folder = Path(rig.cli("finish", **options).stdout.rpartition("Record: ")[2].strip())
    assert folder.parent == tmp_path / "data" / "lostreply" / "runs"
    assert (folder / "scratch" / "notes.json").exists()
