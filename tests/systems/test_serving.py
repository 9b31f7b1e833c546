"""The relay, shared runs, the guard's store and a desktop client's entry."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mcp import Client, StdioServerParameters

from lostreply.record.files import write_atomically
from tests.support.relay import LOSTREPLY, PATIENCE, call, eventually

pytestmark = pytest.mark.systems

TEXT = "Zoë ✓ 文書 🙂"
BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}


def lostreply(*arguments, **options):
    command = [*LOSTREPLY, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=5 * PATIENCE, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_bytes_pass_unchanged_both_ways(rig):
    client = rig.stdio(*rig.server).greet()
    said = f'{{"jsonrpc":"2.0","method":"notifications/x","params":{{"a":"{TEXT}"}}}}'.encode()
    for ending in (b"\n", b"\r\n"):
        message = call(1, "say", {"hex": (said + ending).hex(), "text": TEXT})
        sent = json.dumps(message, ensure_ascii=False).encode() + ending
        client.send(sent)
        assert (client.line(), client.next()["id"]) == (said + ending, 1)
        assert rig.wire().endswith(sent)
    large = client.ask(call(2, "echo", {"text": "x" * 5_000_000}))
    assert large["result"]["structuredContent"] == {"text": "x" * 5_000_000}
    assert client.close() == 0
    assert len(rig.record().calls) == 3


def test_a_reply_is_lost_over_http(rig):
    client = rig.http("--fault", "lost_reply:add", *rig.server).client().greet()
    assert "structuredContent" not in client.ask(call(1, "add", {"text": TEXT})).get("result", {})
    assert rig.notes() == [{"id": 1, "text": TEXT}]


def test_a_server_that_dies_is_an_error_and_no_hang(rig):
    assert "error" in rig.stdio(*rig.server).greet().ask(call(1, "die"))


def test_a_commands_state_is_read_as_it_was_printed(rig, folder):
    (folder / "state.py").write_text(f'print(\'{{"notes": [{{"id": "{TEXT}"}}]}}\')', "utf-8")
    scenario = rig.scenario(backend={"state": {"command": [sys.executable, "state.py"]}})
    client = rig.stdio(scenario).greet()
    client.ask(call(1, "notes"))
    client.close()
    (record,) = rig.out.glob("*/record.jsonl")
    assert TEXT in record.read_text("utf-8")


def test_a_copied_database_and_a_folder_are_read_and_then_moved_beside_the_record(rig, folder):
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(f"CREATE TABLE t (id); INSERT INTO t VALUES ('{TEXT}')")
    (rig.home / "sub").mkdir(parents=True)
    (rig.home / "sub" / "a.txt").write_text("a")
    state = {"shop": {"sql": "${RUN_DIR}/shop.db"}, "files": {"files": str(rig.home)}}
    backend = {"copy": ["shop.db"], "env": {"DATA": "${RUN_DIR}"}, "state": state}
    client = rig.stdio(rig.scenario(backend=backend)).greet()
    client.ask(call(1, "add"))
    client.close()
    (record,) = rig.out.glob("*/record.jsonl")
    assert all(each in record.read_text("utf-8") for each in (TEXT, "sub/a.txt", "notes.json"))
    assert (record.parent / "scratch" / "shop.db").exists()


def test_processes_share_a_run_and_its_end_leaves_nothing_open(rig):
    clients = [rig.stdio("booking/lost-reply", "--run", "a run").greet() for _ in range(2)]
    for _ in range(2):
        for number, client in enumerate(clients):
            client.ask(call(number, "reserve_meeting", BOOKING))
        done = lostreply("finish", "--out", rig.out, "--json")
        verdict = json.loads(done.stdout)
        assert (done.returncode, verdict["outcome"], verdict["calls"]) == (1, "fail", 2)
        assert "duplicate" in " ".join(each["kind"] for each in verdict["findings"])
    assert [client.close() for client in clients] == [0, 0]
    assert len(list(rig.out.glob("*/verdict.json"))) == 2
    assert not (rig.out / ".open").exists()


def test_calls_from_several_processes_all_reach_the_record(rig):
    clients = [rig.stdio("--run", "r", *rig.server).greet() for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: [each.ask(call(n, "echo")) for n in range(40)], clients))
    assert [client.close() for client in clients] == [0, 0, 0]
    lostreply("finish", "--out", rig.out)
    assert len(rig.record().calls) == 120


def test_a_deleted_folder_stays_deleted(rig):
    client = rig.stdio("--run", "r", *rig.server).greet()
    shutil.rmtree(rig.out)
    assert client.close() == 0
    assert not rig.out.exists()


def test_a_file_is_replaced_while_another_reads_it(folder):
    file = folder / "verdict.json"
    file.write_bytes(b"old")
    with ThreadPoolExecutor() as pool, file.open("rb"):
        writing = pool.submit(write_atomically, file, b"new")
        eventually(lambda: writing.done() or any(map(os.path.getsize, folder.glob(".verdict*"))))
    writing.result()
    assert file.read_bytes() == b"new"


def test_the_guards_store_outlives_a_kill(rig, folder):
    rig.command = ["guard", "--store", str(folder / "the store.sqlite")]
    for _ in range(2):
        client = rig.stdio(*rig.server).greet()
        assert client.ask(call(1, "add", {"text": "a"}))["result"]["structuredContent"]["id"] == 1
        client.process.kill()
    assert len(rig.notes()) == 1


@pytest.fixture
def user(folder):
    """The variables of one whose home is `folder`."""
    homes = ("HOME", "USERPROFILE", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA")
    return os.environ | dict.fromkeys(homes, str(folder))


async def test_from_install_to_uninstall(folder, user):
    config = folder / "config.json"
    config.write_bytes(before := f'{{\r\n  "a": "{TEXT}",\r\n  "mcpServers": {{}}\r\n}}'.encode())
    where = ("claude-desktop", "--config", config)
    assert lostreply("install", *where, "booking/lost-reply", "-y", env=user).returncode == 0
    checked = lostreply("doctor", *where, env=user)
    assert checked.returncode == 0, checked.stdout

    entry = json.loads(config.read_bytes())["mcpServers"]["booking"]
    async with Client(StdioServerParameters(**entry, cwd=folder.anchor)) as client:
        assert (await client.call_tool("reserve_meeting", BOOKING)).is_error
        booked = await client.call_tool("list_bookings", {"customer_id": "C-101"})

    ids = " ".join(re.findall(r"BK-[\w-]+", booked.content[0].text))
    answer = f'{TEXT} {ids} {{"status": "success"}}'
    done = lostreply("finish", "--answer", "-", input=answer, env=user)
    assert done.returncode == 0, done.stdout + done.stderr
    (record,) = folder.rglob("record.jsonl")
    assert TEXT in record.read_text("utf-8") and folder.name in done.stdout
    assert lostreply("uninstall", *where, "-y", env=user).returncode == 0
    assert config.read_bytes() == before


async def test_a_wrapped_entrys_late_commit_lands_after_its_client_has_gone(rig, folder, user):
    config, (_, command, *args) = folder / "config.json", rig.server
    config.write_text(json.dumps({"mcpServers": {"notes": {"command": command, "args": args}}}))
    wrap = ("--wrap", "notes", "--fault", "late_commit:add", "-y")
    assert lostreply("install", "--config", config, *wrap, env=user).returncode == 0
    entry = json.loads(config.read_bytes())["mcpServers"]["notes"]
    async with Client(StdioServerParameters(**entry), mode="legacy") as client:
        await client.call_tool("add", {"text": TEXT})
    assert rig.notes() == []
    assert lostreply("finish", env=user).returncode == 3
    assert rig.notes() == [{"id": 1, "text": TEXT}]


def test_the_demo(folder):
    done = lostreply("demo", cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
