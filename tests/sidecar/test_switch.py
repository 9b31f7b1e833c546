"""Whether faults are in force, and why not: the API, metrics, page and verdict agree."""

import os
import sys

import psutil
import pytest

from tests.support.relay import RAW_SERVER, eventually

OWN_COPY = {"command": [sys.executable, RAW_SERVER, "${RUN_DIR}"]}
ONE_NOTE = {"created": {"notes": [{"text": "a"}]}}
ALWAYS = ["lost_reply:add,times=always"]


@pytest.mark.parametrize("cause", ["switched_off", "all_switched_off", "expired"])
def test_all_give_the_same_reason(serve, cause):
    ports = serve("booking/lost-reply")
    run, agent = ports.open()
    assert (ports.show(run)["faults_in_force"], ports.show(run)["faults_off"]) == (True, None)
    if cause == "switched_off":
        ports.patch(f"/runs/{run}/faults", json={"enabled": False})
    elif cause == "expired":
        ports.rules(run, {"faults": ["lost_reply:reserve_*"], "ttl": "1ms"})
    else:
        ports.delete("/faults")
        overruled = ports.patch(f"/runs/{run}/faults", json={"enabled": True})
        assert (overruled.status_code, overruled.json()["faults_enabled"]) == (200, False)
    off = eventually(lambda: ports.show(run)["faults_off"])
    assert (off["cause"], ports.show(run)["faults_in_force"]) == (cause, False)
    assert f'runs_faults_off{{cause="{cause}"}} 1.0' in ports.get("/metrics").text
    assert agent.reserve()
    page = ports.get("/view", params={"run": run}).text
    assert "Faults off<" in page
    assert off["message"].rpartition("'")[2] in page
    (reason,) = ports.finish(run, '{"status": "success"}')["reasons"]
    assert off["message"] in reason["message"]


def test_at_the_disk_cap_traffic_flows_unrecorded_and_all_say_so(serve, rig):
    ports = serve(rig.scenario(backend=OWN_COPY, expect=ONE_NOTE, faults=ALWAYS), max_disk=100_000)
    agent = ports.agent()
    assert agent.use("add", {"text": "a"}) is None
    (rig.out / "ballast").write_bytes(b"x" * 100_000)
    ports.portal.call(ports.sidecar.runs.disk.walk)
    ready = ports.get("/readyz")
    assert (ready.status_code, ready.json()["troubles"][0]) == (200, "disk_full")
    assert ports.get("/faults").json()["faults_off"]["cause"] == "record_failed"
    assert "lostreply_faults_enabled 0.0" in ports.get("/metrics").text
    for _ in range(2):  # The default run's successor too.
        assert agent.use("add", {"text": "a", "note": "unrecorded"})
        shown = ports.show("default")
        assert (shown["faults_enabled"], shown["faults_off"]["cause"]) == (False, "record_failed")
        assert b"unrecorded" not in (rig.out / shown["id"] / "record.jsonl").read_bytes()
        verdict = ports.finish("default")
        assert verdict["outcome"] == "inconclusive"
        assert "--max-disk" in verdict["reasons"][0]["message"]
    (rig.out / "ballast").unlink()
    eventually(lambda: ports.get("/readyz").json() == {"status": "ok"})
    assert agent.use("add", {"text": "a"}) is None


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_neither_a_full_disk_nor_an_unread_log_stops_the_sidecar(spawn, rig, monkeypatch):
    import fcntl

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "yes")  # The limit would cut a .pyc short.
    server = rig.upstream(lambda e: e.routine() or e.reply({"content": [], "structuredContent": 1}))
    sidecar = spawn("--url", server.url, "--fault", ALWAYS[0])
    with sidecar.ports() as ports:
        agent = ports.agent()
        assert agent.use("add") is None
        fcntl.fcntl(sidecar.process.stderr, fcntl.F_SETPIPE_SZ, os.sysconf("SC_PAGE_SIZE"))
        while "log_lines_dropped 0.0" in ports.get("/metrics").text:
            ports.put("/faults", json={"enabled": True})
        psutil.Process(sidecar.process.pid).rlimit(psutil.RLIMIT_FSIZE, (1, 1))
        for _ in range(2):  # The default run's successor too.
            assert agent.use("add") == 1
            assert ports.get("/readyz").json()["troubles"] == ["record_failed"]
            verdict = ports.finish("default")
            assert "File too large" in verdict["reasons"][0]["message"]
            assert ports.show(verdict["run"])["verdict"]["outcome"] == "inconclusive"
        ports.hang_up()
