"""Expiry, caps, clean-up and restarts."""

import asyncio
import gc
import json
import shutil
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from lostreply.record.errors import InputError
from lostreply.record.history import Record
from tests.support.relay import RAW_SERVER, call, eventually

OWN_COPY = {"command": [sys.executable, RAW_SERVER, "${RUN_DIR}"]}
ONE_NOTE = {"created": {"notes": [{"text": "a"}]}}


def test_an_idle_run_expires_but_not_one_with_a_call_under_way(serve, rig):
    ports = serve(rig.scenario(backend={"isolated": True}, expect=ONE_NOTE), idle_timeout=1.5)
    busy, agent = ports.open()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(agent.use, "add", {"text": "a", "until": "go"})
        eventually(lambda: b"until" in rig.wire())
        idle, idler = ports.open()
        verdict = eventually(lambda: ports.show(idle)["verdict"])
        assert ports.show(busy)["state"] == "open"
        rig.release()
        assert slow.result()
    assert verdict["outcome"] == "inconclusive"
    assert "expired" in [reason["kind"] for reason in verdict["reasons"]]
    assert idler.status() == 404
    assert ports.show("default")["state"] == "waiting"


def test_open_runs_are_capped_however_many_ask_at_once(serve, rig):
    ports = serve(rig.scenario(backend=OWN_COPY), max_runs=2)
    with ThreadPoolExecutor(6) as pool:
        answers = sorted(pool.map(ports.post, ["/runs"] * 6), key=lambda each: each.status_code)
    assert [each.status_code for each in answers] == [201] * 2 + [429] * 4
    assert "--max-runs" in answers[-1].json()["error"]
    assert answers[-1].headers["retry-after"]
    ports.finish(answers[0].json()["id"])
    ports.open()


def test_disk_use_is_capped_until_runs_are_deleted(serve, rig):
    ports = serve(rig.scenario(backend=OWN_COPY, expect=ONE_NOTE), max_disk=300_000)
    (large, hog), (small, victim) = ports.open(), ports.open()
    hog.use("echo", {"text": "x" * 150_000})
    eventually(lambda: ports.sidecar.runs.disk.full)
    refusal = ports.post("/runs")
    assert (refusal.status_code, "--max-disk" in refusal.json()["error"]) == (507, True)
    assert victim.use("add", {"text": "a"}) == {"id": 1, "text": "a"}
    assert ports.finish(small)["outcome"] == "inconclusive"
    assert ports.delete(f"/runs/{large}").json()["code"] == "run_open"
    ports.finish(large)
    assert ports.delete(f"/runs/{large}").status_code == 204
    assert not (rig.out / large).exists()
    eventually(lambda: ports.post("/runs").status_code == 201)


def test_room_that_someone_else_makes_is_noticed(serve, rig):
    (rig.out / "old").mkdir(parents=True)
    (rig.out / "old" / "big").write_bytes(b"x" * 950_000)
    ports = serve("booking/control", max_disk=1_000_000)
    assert ports.post("/runs").status_code == 507
    shutil.rmtree(rig.out / "old")
    eventually(lambda: ports.post("/runs").status_code == 201)


@pytest.mark.parametrize("backend", ["world", "command", "url"])
def test_finished_runs_leave_no_descriptor_task_process_or_object(serve, rig, backend):
    if backend == "url":
        server = rig.upstream(lambda each: each.routine() or each.reply({"content": []}))
        ports = serve(url=server.url)
    else:
        ports = serve("booking/control" if backend == "world" else rig.scenario(backend=OWN_COPY))
    me, runs = psutil.Process(), weakref.WeakSet()

    def cycle():
        run, agent = ports.open()
        runs.add(ports.sidecar.runs.isolated[run].run)
        ports.rules(run, ["late_commit,delay=1h"])
        agent.greet().ask(call(1, "add", {"text": "a"}))
        ports.finish(run)
        ports.hang_up()

    def held():
        tasks = ports.portal.call(asyncio.all_tasks)
        gc.collect()
        return me.num_fds(), len(tasks), len(me.children()), len(runs)

    cycle()
    before = (*held()[:3], 0)
    for _ in range(5):
        cycle()
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert [each.name for each in (rig.out / ".open").iterdir()] == ["sidecar"]


def test_runs_that_overlap_on_a_shared_backend_are_inconclusive(serve, rig):
    ports = serve(rig.scenario(expect=ONE_NOTE))
    assert ports.get("/scenarios").json()["scenarios"][0]["shared"]
    (first, one), (_, other) = ports.open(), ports.open()
    one.use("add", {"text": "a"})
    other.use("add", {"text": "a"})
    verdict = ports.finish(first)
    assert (verdict["outcome"], verdict["state_ok"]) == ("inconclusive", None)


def test_a_backend_that_cannot_start_is_refused_and_takes_no_place(serve, rig):
    ports = serve("booking/control", rig.scenario(backend={"command": ["no-such"]}), max_runs=1)
    refusal = ports.post("/runs", json={"scenario": "notes/test"})
    assert (refusal.status_code, "no-such" in refusal.json()["error"]) == (502, True)
    ports.open()


def test_the_oracle_gives_each_run_its_expectation(serve, rig):
    oracle = [{"tool": "add", "arguments": {"text": "a"}}]
    ports = serve(rig.scenario(backend=OWN_COPY, expect="oracle", oracle=oracle))
    for text, outcome in [("a", "pass"), ("b", "fail")]:
        run, agent = ports.open()
        agent.use("add", {"text": text})
        assert ports.finish(run)["outcome"] == outcome
        assert json.loads((rig.out / run / "scratch" / "notes.json").read_text())[0]["text"] == text


def test_a_restart_keeps_runs_whose_scenario_has_gone_but_not_as_the_default(serve, rig):
    ports = serve("booking/lost-reply")
    run, agent = ports.open()
    assert agent.reserve() is ports.agent().reserve() is None
    old = ports.show("default")["id"]
    with pytest.raises(InputError, match="another sidecar"):
        serve("booking/control")
    assert serve("booking/control", name="other").get(f"/runs/{run}").status_code == 404
    ports.delete("/faults")
    ports.stop()

    ports = serve("booking/control")
    assert ports.get("/faults").json() == {"enabled": False}
    assert len(ports.agent(lostreply_run=run).booked()) == 1
    assert ports.show(run)["scenario"] == "booking/lost-reply"
    assert ports.show("default")["scenario"] == "booking/control"
    assert Record.load(rig.out / old).end.reason == "abandoned"


def test_a_run_that_was_ended_but_not_graded_gets_its_verdict(serve, rig):
    ports = serve("booking/control")
    run, _ = ports.open()
    verdict = ports.finish(run)
    (rig.out / run / "verdict.json").unlink()
    assert ports.show(run)["verdict"] == verdict
