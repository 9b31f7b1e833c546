"""A trouble of our own stops faults and grading, and never the traffic."""

import asyncio
import errno
import os
import socket
import sys
import threading
from pathlib import Path

import pytest

from lostreply.grading.grade import grade
from lostreply.proxy.interceptors import capture
from lostreply.proxy.probes import files
from lostreply.record.history import Record
from lostreply.scenario.loading import load
from tests.support.relay import call, eventually
from tests.support.runs import new_run

ONE_NOTE = {"created": {"notes": [{"text": "a"}]}}
ALWAYS = ["lost_reply:add,times=always"]


def probe_that(misbehaves, timeout):
    """It works until there is a file named `broken`, and counts its failures."""
    script = f"if [ -e broken ]; then echo >> tries; {misbehaves}; fi; echo '{{\"notes\": []}}'"
    return {"state": {"command": ["sh", "-c", script], "timeout": timeout}}


def gist(verdict):
    return verdict.outcome, verdict.reasons[0].kind, verdict.findings


@pytest.mark.parametrize("when", ["first state", "writes", "finish"])
async def test_a_hung_probe_is_waited_for_once(rig, tmp_path, when):
    scenario = rig.scenario(backend=probe_that("sleep 99", 1), expect=ONE_NOTE, faults=ALWAYS)
    run = new_run(load(str(scenario)), rig.out)
    await run.start()
    async with run.client() as client:
        if when != "first state":
            await client.call("notes")
        if when != "finish":
            (tmp_path / "broken").touch()
            replies = await asyncio.gather(*(client.call("add", {"text": "a"}) for _ in range(5)))
            assert [each.ok for each in replies] == [True] * len(rig.notes()) == [True] * 5
            assert run.status().off.cause == "probe_failed"
    (tmp_path / "broken").touch()
    assert gist(await run.finish()) == ("inconclusive", "probe_failed", [])
    assert (tmp_path / "tries").read_text() == "\n"


async def test_a_probe_that_fails_slowly_is_given_up_too(rig, tmp_path):
    backend = probe_that("sleep 0.4; exit 1", 1)
    run = new_run(load(str(rig.scenario(backend=backend, expect=ONE_NOTE))), rig.out)
    await run.start()
    async with run.client() as client:
        await client.call("notes")
        (tmp_path / "broken").touch()
        for _ in range(6):
            assert (await client.call("add")).ok
    assert gist(await run.finish()) == ("inconclusive", "probe_failed", [])
    assert len((tmp_path / "tries").read_text()) <= 3


@pytest.mark.parametrize("kind", ["tool", "url", "redis", "sql", "files"])
async def test_each_kind_of_probe_is_given_up_when_it_hangs(rig, monkeypatch, kind):
    unmounted = threading.Event()
    monkeypatch.setattr(files, "read", lambda *_, **__: unmounted.wait())
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        state = {
            "tool": {"tool": "notes", "arguments": {"until": "never"}},
            "url": {"url": f"http://{address}/"},
            "redis": {"redis": f"redis://{address}/0"},
            "sql": {"sql": f"postgresql://me@{address}/db"},
            "files": {"files": "."},
        }[kind]
        scenario = rig.scenario(backend={"state": state | {"timeout": 0.2}}, faults=ALWAYS)
        run = new_run(load(str(scenario)), rig.out)
        await run.start()
        async with run.client() as client:
            assert (await client.call("add")).ok
        verdict = await run.finish()
    unmounted.set()
    assert gist(verdict) == ("inconclusive", "probe_failed", [])


def test_a_probe_too_slow_for_the_exit_is_given_the_right_remedy(rig, tmp_path):
    client = rig.stdio(rig.scenario(backend=probe_that("sleep 99", 60), expect={})).greet()
    client.ask(call(1, "notes"))
    (tmp_path / "broken").touch()
    client.close()
    (reason,) = grade(rig.record()).reasons
    assert "--run" in reason.remedy


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
@pytest.mark.parametrize("room_for_a_name", [True, False])
async def test_a_record_cut_short_is_no_failure(rig, monkeypatch, room_for_a_name):
    run = new_run(load(str(rig.scenario(expect=ONE_NOTE, faults=ALWAYS))), rig.out)
    await run.start()
    async with run.client() as client:
        for _ in range(3):
            assert not (await client.call("add", {"text": "a"})).ok
        assert grade(Record.load(run.folder)).outcome == "fail"
        if not room_for_a_name:
            monkeypatch.setattr(Path, "touch", no_room)
        with open("/dev/full", "wb") as full:
            os.dup2(full.fileno(), run._recorder.journal._fd)
        assert (await client.call("add")).ok
    for verdict in (await run.finish(), grade(Record.load(run.folder))):
        assert gist(verdict) == ("inconclusive", "record_failed", [])
        assert "No space left" in verdict.reasons[0].message


@pytest.mark.parametrize("name", [None, "shared"])
async def test_a_run_that_starts_on_a_full_disk_relays(rig, monkeypatch, name):
    monkeypatch.setattr(Path, "mkdir", no_room)
    run = new_run(load(str(rig.scenario(expect=ONE_NOTE, faults=ALWAYS))), rig.out, name=name)
    await run.start()
    async with run.client() as client:
        assert (await client.call("add", {"text": "a"})).ok
    assert gist(await run.finish()) == ("inconclusive", "record_failed", [])


@pytest.mark.parametrize("how", ["switch", "ttl"])
async def test_a_call_under_way_gets_no_fault_once_they_are_off(rig, how):
    run = new_run(load(str(rig.scenario(expect=ONE_NOTE, faults=ALWAYS))), rig.out)
    await run.start()
    async with run.client() as client:
        await client.call("notes")
        if how == "ttl":
            run.set_rules([{"fault": "lost_reply", "tool": "add"}], 0.5)
        asking = asyncio.create_task(client.call("add", {"text": "a", "until": "go"}))
        await asyncio.to_thread(eventually, lambda: b"until" in rig.wire())
        if how == "switch":
            run.switch_faults(on=False)
        await asyncio.to_thread(eventually, lambda: run.status().off)
        rig.release()
        assert (await asking).ok
    said = (await run.finish()).reasons[-1].message
    assert {"switch": "were switched off", "ttl": "ttl has ended"}[how] in said


@pytest.mark.parametrize(
    ("in_traffic", "timeout", "given_up"), [(True, 60, True), (True, 59, False), (False, 60, False)]
)
async def test_only_traffic_gives_up_a_probe_before_its_timeout(
    rig, tmp_path, monkeypatch, in_traffic, timeout, given_up
):
    monkeypatch.setattr(capture, "_HUNG_AFTER", 0.1)
    monkeypatch.setattr(capture, "_HUNG_SHARE", 0)
    backend = probe_that("sleep 99" if given_up else "rm broken; sleep 0.3", timeout)
    run = new_run(load(str(rig.scenario(backend=backend))), rig.out, in_traffic=in_traffic)
    await run.start()
    async with run.client() as client:
        await client.call("notes")
        (tmp_path / "broken").touch()
        assert (await asyncio.wait_for(client.call("add"), 30)).ok
    assert bool(run.status().trouble) == given_up
    await run.close()
