"""The rows of `make bench` for a large state: what probes and grading cost, in CPU time.

make bench ARGS="write unchanged state-memory files grading"
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import orjson
import psutil

from bench import large_records
from bench.clients import US, BenchError, StdioClient
from bench.relay import Row, Target
from lostreply.grading.grade import grade
from lostreply.record.history import Record
from tests.support import postgres
from tests.support.install import COMPONENTS

SERVER = [sys.executable, str(Path(__file__).with_name("notes_server.py"))]
NOTES, FILES, WRITES = 100_000, 10_000, 2_000
STORES = ("tool", "sqlite", "postgres")
SQLITE = ("sqlite", "sqlite-wal")
REPEATS = 8


def call(client, tool, **arguments):
    client.request("tools/call", {"name": tool, "arguments": arguments})
    client.result()


@contextmanager
def connected(argv):
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = StdioClient(process)
        try:
            client.initialize()
            yield client
        finally:
            client.stop()


@contextmanager
def place_for(kind, folder):
    if kind != "postgres":
        yield str(folder / "notes")
    elif COMPONENTS[kind][0].installed():
        with postgres.cluster() as url:
            yield url
    else:
        raise BenchError("PostgreSQL is not installed: use `make components`")


@contextmanager
def serving(kind):
    """A client of `lostreply serve` whose first write is behind it, and where the notes are."""
    with tempfile.TemporaryDirectory(prefix="lostreply-bench-") as scratch, ExitStack() as stack:
        folder = Path(scratch)
        place = stack.enter_context(place_for(kind, folder))
        rows = FILES if kind == "files" else NOTES
        probe = {"tool": {"tool": "list"}, "files": {"files": place}}.get(kind, {"sql": place})
        backend = {"command": [*SERVER, kind, place, str(rows)], "state": probe}
        scenario = folder / "scenario.json"
        scenario.write_text(json.dumps({"task": "Add notes.", "backend": backend}))
        program = Path(sys.executable).with_name(US)
        with connected([program, "serve", scenario, "--out", folder / "out"]) as client:
            add(client)
            yield client, place
        # A figure counts only if the probe saw every row, and each write by itself.
        record = Record.load(next(folder.glob("out/*/record.jsonl")).parent)
        seen = [len(*change.after.values()) for change in record.changes if change.changed]
        if seen != list(range(rows + 1, rows + client.calls + 1)):
            raise BenchError(f"after {client.calls} writes, the states had {seen} rows")


def add(client):
    client.calls += 1
    call(client, "add", text=f"note {client.calls}")


def cpu_of(client):
    """The proxy's own CPU time in ms, on every thread. Its server's is not included."""
    return sum(psutil.Process(client.process.pid).cpu_times()[:2]) * 1e3


def cpu_for(work):
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1e3


def read_sqlite(place):
    with closing(sqlite3.connect(place)) as database:
        cursor = database.execute("SELECT * FROM notes")
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=False)) for row in cursor]


def read_postgres(place):
    import psycopg

    with psycopg.connect(place, row_factory=psycopg.rows.dict_row) as database:
        return database.execute("SELECT * FROM notes").fetchall()


@contextmanager
def plain_reading(kind, place):
    """What any program does to get the same rows, or a `stat` of each file."""
    if kind == "tool":
        with connected([*SERVER, kind, place, str(NOTES)]) as direct:
            yield lambda: call(direct, "list")
    elif kind == "files":
        paths = [str(path) for path in Path(place).glob("*/*")]
        yield lambda: [os.stat(path).st_size for path in paths]
    else:
        yield lambda: {"sqlite": read_sqlite, "postgres": read_postgres}[kind](place)


def write(kind, effort):
    """Writes and plain readings take turns, so that drift in the machine favours neither."""
    repeats = REPEATS * (3 if kind == "files" else 1)
    with serving(kind) as (client, place), plain_reading(kind, place) as read:
        read()
        add(client)
        readings, before = [], cpu_of(client)
        for _ in range(repeats):
            add(client)
            readings.append(cpu_for(read))
        return {kind: (cpu_of(client) - before) / repeats, plain(kind): min(readings)}


def plain(kind):
    return "stat" if kind == "files" else f"{kind} read"


def unchanged(kind, effort):
    """Each batch comes straight after a real write, when the file's times say least."""
    used, batches, calls = 0, 3, 300
    with serving(kind) as (client, _):
        for _ in range(batches):
            add(client)
            before = cpu_of(client)
            for _ in range(calls):
                call(client, "idle")
            used += cpu_of(client) - before
    return {kind: used / batches / calls * 1e3}


def peak_memory(kind, effort):
    with serving(kind) as (client, _):
        for _ in range(3):
            add(client)
        status = Path(f"/proc/{client.process.pid}/status")
        if not status.exists():
            raise BenchError("the peak is read from /proc, which only Linux has")
        return {kind: int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024}


def grading(shape, effort):
    """The short record is graded ten times to the long one's once, so that noise weighs alike."""
    with tempfile.TemporaryDirectory(prefix="lostreply-bench-") as scratch:
        short, long = (grader(shape, n, Path(scratch, str(n))) for n in (WRITES // 10, WRITES))
        short()
        turns = [(sum(short() for _ in range(10)) / 10, long()) for _ in range(3)]
    return dict(zip((tenth(shape), shape), map(min, zip(*turns, strict=True)), strict=True))


def grader(shape, writes, folder):
    events, findings = large_records.SHAPES[shape](writes)
    folder.mkdir()
    (folder / "record.jsonl").write_bytes(b"".join(orjson.dumps(each) + b"\n" for each in events))

    def work():
        found = {each.kind for each in grade(Record.load(folder)).findings}
        if found != findings:
            raise BenchError(f"the findings were {found}, not {findings}")

    return lambda: cpu_for(work)


def tenth(shape):
    return f"{shape}/10"


def once(effort):
    return 1


ROWS = {
    "write": Row(
        f"a write with a probe on {NOTES:,} rows, and reading them once, in ms of CPU",
        write,
        STORES,
        [Target(kind, "at most", 3, plain(kind)) for kind in STORES],
        rounds=once,
    ),
    "unchanged": Row(
        f"a whole call that changes nothing in {NOTES:,} rows of SQLite, in microseconds of CPU",
        unchanged,
        SQLITE,
        [Target(kind, "under", 1000) for kind in SQLITE],
        rounds=once,
    ),
    "state-memory": Row(
        f"peak memory with a probe on {NOTES:,} rows, in MiB",
        peak_memory,
        STORES,
        [Target(kind, "under", 150) for kind in STORES],
        rounds=once,
    ),
    "files": Row(
        f"a write with a probe on {FILES:,} files, and a stat of each, in ms of CPU",
        write,
        ("files",),
        [Target("files", "at most", 3, "stat")],
        rounds=once,
    ),
    "grading": Row(
        f"loading and grading {WRITES:,} writes, and a tenth of them, in ms of CPU",
        grading,
        tuple(large_records.SHAPES),
        [
            target
            for shape in large_records.SHAPES
            for target in (Target(shape, "under", 2000), Target(shape, "at most", 12, tenth(shape)))
        ],
        rounds=once,
    ),
}
