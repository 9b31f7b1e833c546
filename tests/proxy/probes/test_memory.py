"""A probe that remembers its last reading sees all that one without a memory does."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from lostreply.proxy.probes import read_state, stamps
from lostreply.proxy.probes.memory import Reading
from lostreply.record.platform import HAS_CHANGE_TIME
from lostreply.scenario.model import StateProbe

remembers = pytest.mark.skipif(not HAS_CHANGE_TIME, reason="Everything is read each time.")
MODES = pytest.mark.parametrize("mode", ["DELETE", "WAL"])
SERVER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=0)
for line in sys.stdin:
    print(database.execute(line).fetchall(), flush=True)
database.close()
"""


class Probe:
    def __init__(self, folder, **probe):
        self.folder, self.probe, self.last = folder, StateProbe(**probe), Reading()

    async def __call__(self):
        return await read_state(self.probe, folder=self.folder, env={}, call=None, last=self.last)

    async def settled(self):
        """The state, once the probe has stopped reading it again."""
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            time.sleep(stamps.TICK)
            await self()
            total, state = self.last.total, await self()
            if total == self.last.total or not HAS_CHANGE_TIME:
                return state
        pytest.fail("It reads everything each time.")


@pytest.fixture
def server(tmp_path):
    argv = [sys.executable, "-S", "-c", SERVER, tmp_path / "db"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def run(statement):
            print(statement, file=child.stdin, flush=True)
            return child.stdout.readline().strip()

        yield run


def make(path, mode, text):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"PRAGMA journal_mode = {mode}; CREATE TABLE t (a); INSERT INTO t VALUES ('{text}')"
        )


def rewrite(path, content):
    """In place, with the times set back."""
    was = path.stat()
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert path.stat().st_size == was.st_size


@MODES
async def test_every_commit_is_seen_and_nothing_uncommitted(tmp_path, server, mode):
    make(tmp_path / "db", mode, "0")
    probe = Probe(tmp_path, sql="db", select="t[0].a")
    assert await probe.settled() == "0"
    for number in range(1, 30):
        server(f"UPDATE t SET a = '{number}'")
        if number % 3 == 0:
            server(f"PRAGMA wal_checkpoint({'TRUNCATE' if number % 2 else 'RESTART'})")
        assert await (probe() if number % 10 else probe.settled()) == str(number)
    server("BEGIN")
    server("UPDATE t SET a = 'xx'")
    assert await probe.settled() == "29"
    server("COMMIT")
    assert await probe() == "xx"


@remembers
async def test_a_commit_that_shows_after_its_pages_are_in_the_log_is_seen(tmp_path, server):
    """SQLite writes the log, syncs it, and only then shows the commit in the index."""
    make(tmp_path / "db", "WAL", "a")
    server("UPDATE t SET a = 'b'")
    index = tmp_path / "db-shm"
    hidden = index.read_bytes()[:96]
    server("UPDATE t SET a = 'c'")
    shown, probe = index.read_bytes()[:96], Probe(tmp_path, sql="db")
    rewrite(index, hidden)
    assert await probe.settled() == {"t": [{"a": "b"}]}
    rewrite(index, shown)
    assert await probe() == {"t": [{"a": "c"}]}


@MODES
@pytest.mark.parametrize("how", ["renamed", "overwritten", "folder swapped"])
async def test_a_replaced_database_is_seen(tmp_path, mode, how):
    old, new = tmp_path / "old" / "db", tmp_path / "new" / "db"
    for path in (old, new):
        path.parent.mkdir()
        make(path, mode, path.parent.name)
    probe = Probe(tmp_path, sql="old/db")
    assert await probe.settled() == {"t": [{"a": "old"}]}
    if how == "renamed":
        new.replace(old)
    elif how == "overwritten":
        rewrite(old, new.read_bytes())
    else:
        shutil.rmtree(old.parent)
        new.parent.rename(old.parent)
    assert await probe() == {"t": [{"a": "new"}]}


async def test_nothing_is_held_between_readings(tmp_path, server):
    make(tmp_path / "db", "WAL", "a")
    server("UPDATE t SET a = 'b'")
    await Probe(tmp_path, sql="db").settled()
    assert not [each for each in psutil.Process().open_files() if str(tmp_path) in each.path]
    assert server("PRAGMA journal_mode = DELETE") == "[('delete',)]"


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc/locks.")
async def test_a_server_in_this_process_keeps_its_locks(tmp_path):
    make(tmp_path / "db", "WAL", "a")
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as database:
        probe = Probe(tmp_path, sql="db")
        for text in "bc":
            database.execute("UPDATE t SET a = ?", [text])
            assert await probe() == {"t": [{"a": text}]}
        with open("/proc/locks", encoding="utf-8") as locks:
            assert f":{(tmp_path / 'db-shm').stat().st_ino} " in locks.read()


async def test_a_query_that_calls_a_function_is_asked_each_time(tmp_path, server):
    make(tmp_path / "db", "DELETE", "a")
    server("CREATE VIEW v AS SELECT random() AS r")
    probe = Probe(tmp_path, sql="db", queries={"v": "SELECT * FROM v"})
    time.sleep(stamps.TICK)
    assert await probe() != await probe()


async def test_a_file_edit_of_the_same_size_and_time_is_seen(tmp_path):
    file = tmp_path / "a" / "b.txt"
    file.parent.mkdir()
    file.write_bytes(b"00")
    probe = Probe(tmp_path, files=".")
    await probe.settled()
    for number in range(10, 60):  # Many of these fall within one tick of the clock.
        rewrite(file, b"%d" % number)
        assert await probe() == {"files": [{"path": "a/b.txt", "size": 2, "text": str(number)}]}


@remembers
async def test_files_that_come_and_go_leave_the_others_unread(tmp_path):
    for name in "bdf":
        (tmp_path / name).write_text(name)
    probe = Probe(tmp_path, files=".")
    kept = (await probe.settled())["files"][1]
    (tmp_path / "b").rename(tmp_path / "e")
    (tmp_path / "a").write_text("a")
    rows = (await probe())["files"]
    assert [row["path"] + row["text"] for row in rows] == ["aa", "dd", "eb", "ff"]
    assert rows[1] is kept


@remembers
@pytest.mark.parametrize(
    ("changed", "sure"), [(1_234_567_891, True), (2_000_000_001, False), (10**9, False)]
)
def test_a_stamp_counts_only_if_it_is_fine_and_its_tick_is_over(changed, sure):
    status = SimpleNamespace(st_ctime_ns=changed, st_mtime_ns=0, st_size=0, st_ino=0, st_dev=0)
    assert bool(stamps.if_sure(status, settled=2 * 10**9)) == sure
