"""What the guard costs: CPU time beside the bare relay, durable commits, and memory.

make guard-cost [ARGS="--rounds 3"]
"""

import argparse
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil

from bench.clients import GUARD_READ, GUARD_WRITE, TEXT, US, BenchError, session
from bench.relay import FULL, Row, Target, run_row

READS, WRITES = 5000, 1000


def call(client, proxy, times):
    """Each write has a key of its own, so that all of them reach the server."""
    for _ in range(times):
        client.calls += 1
        key = {"idempotency_key": str(client.calls)} if proxy == GUARD_WRITE else {}
        client.request("tools/call", {"name": "echo", "arguments": {"text": TEXT} | key})
        client.hear()


def cpu_time(proxy, effort):
    calls = WRITES if proxy == GUARD_WRITE else READS
    with session(proxy) as client:
        process = psutil.Process(client.process.pid)
        call(client, proxy, calls // 10)
        before = sum(process.cpu_times()[:2])
        call(client, proxy, calls)
        return {proxy: (sum(process.cpu_times()[:2]) - before) / calls * 1e6}


def syncs(proxy, calls):
    """Counted by the kernel's word, and not by the guard's."""
    if not shutil.which("strace"):
        raise BenchError("strace is not installed")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", log]
        with session(proxy, under=strace) as client:
            call(client, proxy, calls)
        return len(re.findall(r"sync\(", log.read_text()))


def durable_commits(proxy, effort):
    """Less those of opening and closing the store."""
    return {proxy: (syncs(proxy, 1 + WRITES) - syncs(proxy, 1)) / WRITES}


def memory(proxy, effort):
    with session(proxy) as client:
        call(client, proxy, 5 * WRITES)
        early = client.mebibytes()
        call(client, proxy, 15 * WRITES)
        return {"a quarter": early, "all": client.mebibytes()}


ROWS = [
    Row(
        "the proxy's CPU time for a call, in microseconds",
        cpu_time,
        (US, GUARD_READ, GUARD_WRITE),
        [Target(GUARD_READ, "at most", 1.1, US)],
    ),
    Row(
        "fsync and fdatasync calls for a call",
        durable_commits,
        (GUARD_READ, GUARD_WRITE),
        [
            Target(GUARD_READ, "at most", 0),
            Target(GUARD_WRITE, "at least", 1),
            Target(GUARD_WRITE, "at most", 2),
        ],
        rounds=lambda effort: 1,
    ),
    Row(
        f"memory over {20 * WRITES:,} writes, in MiB",
        memory,
        (GUARD_WRITE,),
        [Target("all", "at most", 1.1, "a quarter")],
        rounds=lambda effort: 1,
    ),
]


def main():
    parser = argparse.ArgumentParser(description="Measure the guard. Exits with 1 on a miss.")
    parser.add_argument("--rounds", type=int, default=FULL.rounds)
    effort = replace(FULL, rounds=max(1, parser.parse_args().rounds))
    return 1 if [row for row in ROWS if not run_row(row, effort)] else 0


if __name__ == "__main__":
    sys.exit(main())
