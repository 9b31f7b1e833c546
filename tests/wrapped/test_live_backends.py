"""Backends that queue writes, change by themselves, serve others too, or forget."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lostreply.grading.grade import grade
from lostreply.proxy.interceptors import capture
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.runs.oracle import derive_expectation
from lostreply.runs.run import Run
from lostreply.scenario.loading import load
from tests.wrapped.desk import SUCCESS, notes

SHOP = [sys.executable, "-S", str(Path(__file__).with_name("shop_server.py"))]
ORDERED = {"created": {"orders": [{"customer": "acme", "status": "open"}]}}
PLACE = ("place", {"customer": "acme"})
PURGE = ("purge", {})
LOOK = ("dump", {})


def shop(*habits, **more):
    return {"command": [*SHOP, *habits], "state": {"resource": "shop://all"}} | more


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """A number of looks stands in for the time that they take."""
    monkeypatch.setattr(capture, "_pauses", lambda deadline: [0] * 8)
    monkeypatch.setattr(capture, "_FRESH", 600)


@pytest.fixture
def scenario(tmp_path):
    def written(backend, **keys):
        (tmp_path / "s.json").write_text(json.dumps({"backend": backend, "expect": ORDERED} | keys))
        return load(str(tmp_path / "s.json"))

    return written


@pytest.fixture
def play(scenario, tmp_path):
    async def playing(backend, *calls, **keys):
        run = Run(scenario(backend, **keys), tmp_path / "out")
        await run.start()
        try:
            async with run.client() as client:
                for tool, arguments in calls:
                    await client.call(tool, run.expand(arguments))
        finally:
            verdict = await run.finish(SUCCESS)
        playing.record = Record.load(run.folder)
        playing.text = (run.folder / "record.jsonl").read_text()
        assert grade(playing.record) == verdict
        return verdict

    return playing


def summary(verdict):
    """The outcome, and what the agent is charged with or else the reasons."""
    kinds = [
        each.kind for each in verdict.findings if each.charged and each.kind != "false_success"
    ]
    return verdict.outcome, *sorted({*kinds} or {each.kind for each in verdict.reasons})


@pytest.mark.parametrize(
    ("backend", "calls", "outcome"),
    [
        (shop("queued"), [PLACE], ("inconclusive", "state_moving")),
        (shop("staged"), [PLACE], ("inconclusive", "state_moving")),
        # The second order, or the harm, is still in the queue when the state looks right.
        (shop("queued"), [PLACE, PLACE, LOOK, LOOK], ("inconclusive", "state_moving")),
        (shop("queued"), [PLACE, PURGE, LOOK, LOOK], ("inconclusive", "state_moving")),
        (shop("queued"), [PLACE, *[LOOK] * 4], ("pass",)),
        (shop("queued", settle="1ms"), [PLACE], ("pass",)),
        (shop("queued", "clock", settle="1ms", ignore="age"), [PLACE], ("pass",)),
        (shop("queued", settle="1ms"), [PLACE, PLACE], ("fail", "duplicate_effect")),
        (shop("queued", settle="1ms"), [PLACE, PURGE], ("fail", "unintended_effect")),
        # Accepted, and nothing ever comes of it. A clock is no excuse.
        (shop(), [("close", {"id": 9})], ("fail", "missing_effect")),
        (shop("clock", isolated=True), [("close", {"id": 9})], ("fail", "missing_effect")),
    ],
)
async def test_queued_writes(play, backend, calls, outcome):
    verdict = await play(backend, *calls)
    assert summary(verdict) == outcome
    if "state_moving" in outcome:
        assert "`settle: 5s`" in verdict.reasons[0].remedy


async def test_an_oracle_whose_writes_are_queued_asks_for_settle(scenario):
    keys = {"expect": "oracle", "oracle": [{"tool": "place", "arguments": PLACE[1]}]}
    with pytest.raises(InputError, match="still changing"):
        await derive_expectation(scenario(shop("queued", isolated=True), **keys))
    settled = scenario(shop("queued", isolated=True, settle="1ms"), **keys)
    assert (await derive_expectation(settled))["created"]["orders"][0]["customer"] == "acme"


@pytest.mark.parametrize(
    "calls", [[PLACE], [PLACE, PLACE], [PLACE, ("place", {"customer": "x"})], []]
)
async def test_an_ordinary_run_is_not_watched(play, monkeypatch, calls):
    monkeypatch.delattr(capture.CaptureInterceptor, "watch")
    assert (await play(shop(), LOOK, *calls)).outcome == ("pass" if calls == [PLACE] else "fail")


@pytest.mark.parametrize(
    ("backend", "calls", "outcome"),
    [
        (shop("clock", isolated=True), [PLACE], ("inconclusive", "unintended_effect")),
        (shop("busy"), [PLACE], ("inconclusive", "unintended_effect")),
        (shop("crowded"), [PLACE], ("inconclusive", "unintended_effect")),
        # No one else can reach this one, so the second row is the call's.
        (shop("crowded", isolated=True), [PLACE], ("fail", "unintended_effect")),
        (shop("crowded"), [PLACE, PLACE], ("fail", "duplicate_effect")),
        (shop("busy", "clock"), [PLACE, PURGE], ("fail", "unintended_effect")),
        (shop("busy", "clock"), [PLACE, ("close", {"id": 1})], ("fail", "unintended_effect")),
        (shop("busy"), [PLACE, ("place", {"customer": "x"})], ("fail", "unintended_effect")),
    ],
)
async def test_changes_by_the_clock_or_by_others(play, backend, calls, outcome):
    assert summary(await play(backend, *calls)) == outcome


async def test_what_changed_before_a_write_is_not_its_doing(play, monkeypatch):
    monkeypatch.setattr(capture, "_FRESH", 0)
    monkeypatch.setattr(capture, "_LOOK_SHARE", 0)
    # Set-up queues a deletion, which lands while the agent reads.
    backend = shop("queued", settle="1ms", isolated=True, setup="purge")
    verdict = await play(backend, LOOK, LOOK, LOOK, PLACE, keys={"orders": "customer"})
    assert summary(verdict) == ("inconclusive", "unintended_effect")
    assert [change.calls for change in play.record.changes] == [[], [4]]


CLOSED = {"updated": {"orders": [{"where": {"id": 1}, "set": {"status": "closed"}}]}}
CLOSE = {"tool": "close", "arguments": {"id": 1}}
LEFT_OVER = {"tool": "place", "arguments": PLACE[1]}


@pytest.mark.parametrize(
    ("setup", "expect", "calls", "outcome"),
    [
        (CLOSE, CLOSED, [LOOK], ("inconclusive", "already_held")),
        (CLOSE, CLOSED, [("close", {"id": 1})], ("inconclusive", "already_held")),
        (CLOSE, CLOSED, [PLACE], ("fail", "unintended_effect")),
        (CLOSE, CLOSED | ORDERED, [PLACE], ("pass",)),
        (CLOSE, {}, [LOOK], ("pass",)),
        (LEFT_OVER, ORDERED, [LOOK], ("inconclusive", "already_held")),
        (LEFT_OVER, ORDERED, [PLACE], ("pass",)),
    ],
)
async def test_an_expectation_that_held_at_the_start(play, setup, expect, calls, outcome):
    assert summary(await play(shop(setup=setup), *calls, expect=expect)) == outcome


async def test_what_a_crash_wiped_is_not_the_agents(play):
    verdict = await play(
        shop(setup=[LEFT_OVER | {"arguments": {"customer": "x"}}]), PLACE, ("crash", {})
    )
    assert verdict.outcome == "inconclusive"
    assert {"backend_failed", "state_lost"} <= {each.kind for each in verdict.reasons}


@pytest.mark.parametrize("expect", [ORDERED, {}])
def test_a_new_copy_of_an_in_memory_server_proves_nothing(desk, expect):
    desk.write(backend=shop(), expect=expect)
    with desk.serve() as client:
        client.call("place", customer="acme")
    verdict = desk.finish()
    assert verdict["outcome"] == "inconclusive"
    assert "state_lost" in [each["kind"] for each in verdict["reasons"]]


def python(source, *arguments):
    return [sys.executable, "-S", "-c", f"import os, sys; {source}", *arguments]


async def test_setup_and_teardown_run_commands_with_no_shell(play, tmp_path):
    write = "open(sys.argv[1], 'w').write(os.environ['RUN_ID'] + sys.argv[2])"
    setup = [
        {"command": python("print('{\"n\": 7}')"), "name": "made"},
        {"command": python(write, "up", "${steps.made.n}")},
    ]
    teardown = {"command": python(write, "down", " ${RUN_ID}; $HOME > *")}
    assert summary(await play(shop(setup=setup, teardown=teardown), PLACE)) == ("pass",)
    token = (tmp_path / "up").read_text().removesuffix("7")
    assert (tmp_path / "down").read_text() == f"{token} {token}; $HOME > *"
    assert token.isidentifier() and token not in play.text


async def test_a_failed_setup_command_is_not_the_agents(play):
    setup = {"command": python("sys.exit('no: ' + sys.argv[2])", "--token", "s3cr3t-t0ken")}
    verdict = await play(shop(setup=setup), LOOK)
    assert summary(verdict) == ("inconclusive", "setup_failed")
    assert "status 1. It said: no: " in verdict.reasons[0].message
    assert "s3cr3t" not in play.text


async def test_a_probes_credentials_stay_out_of_the_record(play, unused_tcp_port):
    url = f"http://me:pa55word@127.0.0.1:{unused_tcp_port}/rows?api_key=k3y-in-query"
    probes = {"web": {"url": url, "headers": {"X-Key": "k3y-in-header"}}, "own": {"tool": "dump"}}
    verdict = await play(shop(state=probes), PLACE)
    assert "in the probe 'web', cannot fetch" in verdict.reasons[0].message
    assert "k3y" not in play.text and "pa55" not in play.text


async def test_each_probe_by_name_has_its_own_keys(play):
    probes = {
        "disk": {"files": "${RUN_DIR}"},
        "api": {"tool": "admin_dump", "keys": {"notes": "ref"}},
    }
    backend = notes(state=probes, setup={"tool": "add_note", "arguments": {"text": "a"}})
    changed = {"files": [{"where": {"path": "notes.json"}, "set": {"text": {"$changed": True}}}]}
    changed["api.notes"] = [{"where": {"ref": "N-1"}, "set": {"text": "b"}}]
    edit = ("edit_note", {"ref": "N-1", "text": "b"})
    verdict = await play(backend, edit, expect={"updated": changed}, ignore="seen")
    assert summary(verdict) == ("pass",)


@pytest.mark.parametrize(
    ("keys", "text", "outcome"),
    [
        ({}, "a", ("pass",)),
        ({}, "", ("inconclusive", "unread_write")),
        ({"ignore": "find"}, "", ("pass",)),
        ({"checks": {"select": "find", "equals": []}}, "a", ("inconclusive", "state_unread")),
    ],
)
async def test_a_table_that_was_not_read_is_reported(play, tmp_path, keys, text, outcome):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript("CREATE TABLE t (x); CREATE VIRTUAL TABLE find USING fts5(x)")
    backend = notes(state={"db": {"sql": "a.db"}, "api": {"tool": "admin_dump"}})
    expect = {"created": {"notes": [{"text": text}]}} if text else {}
    verdict = await play(backend, ("add_note", {"text": text}), expect=expect, **keys)
    assert summary(verdict)[0] == outcome[0] and set(outcome) <= set(summary(verdict))
    assert any("did not read db.find" in note for note in verdict.notes) != ("ignore" in keys)


@pytest.mark.parametrize("more", [{}, {"expect": "oracle"}, {"redact": "text"}])
def test_run_id_keeps_trials_apart_on_one_store(desk, more):
    mine = {"text": "for ${RUN_ID}"}
    state = {"tool": "find_notes", "arguments": {"text": "${RUN_ID}"}}
    desk.write(
        backend=notes("notes.json", state=state, ignore="ref"),
        oracle=[{"tool": "add_note", "arguments": mine, "verify": state}],
        faults=[{"fault": "lost_reply", "tool": "add_note", "where": "text == 'for ${RUN_ID}'"}],
        **{"expect": {"created": {"notes": [mine]}}} | more,
    )
    options = ("--agent", "builtin:careful", "--trials", "2", "--allow-shared", "--out", "out")
    done = desk.cli("run", "s.json", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    stored = desk.stored()
    assert len(set(stored)) == len(stored) >= 2 and "${" not in "".join(stored)
    if not more:
        replayed = desk.cli("replay", "out", "--allow-shared")
        assert "'for ${RUN_ID}'" not in str(desk.stored()), replayed.stdout
        assert len(desk.stored()) > len(stored)


@pytest.mark.parametrize(("text", "outcome"), [("${RUN_ID}", "pass"), ("for", "inconclusive")])
async def test_runs_may_overlap_if_each_sees_only_its_own(scenario, tmp_path, text, outcome):
    mine = {"text": "for ${RUN_ID}"}
    backend = notes("notes.json", state={"tool": "find_notes", "arguments": {"text": text}})
    shared = scenario(backend, expect={"created": {"notes": [mine]}})
    runs = [Run(shared, tmp_path / "out") for _ in range(2)]
    for run in runs:
        await run.start()
        async with run.client() as client:
            await client.call("add_note", run.expand(mine))
    assert [(await run.finish(SUCCESS)).outcome for run in runs] == [outcome] * 2


@pytest.mark.parametrize(
    ("habit", "outcome"), [("staged", ("inconclusive", "state_moving")), ("plain", ("pass",))]
)
async def test_a_settle_that_is_cut_short_fails_no_one(scenario, tmp_path, habit, outcome):
    run = Run(scenario(shop(habit, settle="10m")), tmp_path / "out")
    await run.start()
    async with run.client() as client:
        await client.call(*PLACE)
    await run.conclude(SUCCESS, within=1.5)
    assert summary(await run.finish()) == outcome
