"""Measures the relay, recording, beside other MCP proxies. See docs/explanation/performance.md.

make bench [ARGS="--quick round-trip start"]
"""

import argparse
import itertools
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.clients import ARMED, TEXT, US, BenchError, session

IN_FLIGHT = 32
MEGABYTE = 1_000_000 // len(TEXT)
STDIO = ("direct", "mcp-drill", "fastmcp", US)


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float
    calls: int


FULL = Effort(rounds=7, seconds=2, calls=200_000)
QUICK = Effort(rounds=3, seconds=0.3, calls=10_000)


def repeat_for(seconds):
    deadline = time.perf_counter() + seconds
    yield
    while time.perf_counter() < deadline:
        yield


def timed_call(client, times=1):
    started = time.perf_counter()
    client.ask(times)
    client.hear(times)
    return time.perf_counter() - started


def median_call(client, seconds):
    return statistics.median(timed_call(client) for _ in repeat_for(seconds))


def pipeline(client, steps):
    """Keeps IN_FLIGHT calls open for as long as `steps` lasts; returns calls a second."""
    started, before = time.perf_counter(), client.calls
    for _ in range(IN_FLIGHT):
        client.ask()
    for _ in steps:
        client.hear()
        client.ask()
    for _ in range(IN_FLIGHT):
        client.hear()
    return (client.calls - before) / (time.perf_counter() - started)


# A measure runs one fresh proxy and returns its figures by name.


def round_trip(proxy, effort, http=False):
    with session(proxy, http=http) as client:
        median_call(client, effort.seconds / 4)
        return {proxy: median_call(client, effort.seconds) * 1e6}


def http_round_trip(proxy, effort):
    return round_trip(proxy, effort, http=True)


def throughput(proxy, effort):
    with session(proxy) as client:
        median_call(client, effort.seconds / 4)
        return {proxy: pipeline(client, repeat_for(effort.seconds))}


def start(proxy, effort):
    with session(proxy) as client:
        return {proxy: client.start_seconds * 1e3}


def memory(proxy, effort):
    figures = {}
    with session(proxy) as client:
        for name, calls in (("a tenth", effort.calls // 10), ("all", effort.calls)):
            pipeline(client, itertools.repeat(None, calls - client.calls - IN_FLIGHT))
            figures[name] = client.mebibytes()
    return figures


def large_reply(proxy, effort):
    with session(proxy) as client:
        timed_call(client, MEGABYTE)
        return {
            f"{size} MB": statistics.median(timed_call(client, size * MEGABYTE) for _ in range(5))
            * 1e3
            for size in (1, 10)
        }


@dataclass(frozen=True)
class Target:
    figure: str
    relation: str
    bound: float
    times: str | None = None

    def judge(self, figures):
        value = figures[self.figure] / (figures[self.times] if self.times else 1)
        met = {
            "under": value < self.bound,
            "at most": value <= self.bound,
            "at least": value >= self.bound,
        }[self.relation]
        subject = f"{self.figure} / {self.times}" if self.times else self.figure
        return met, f"{subject} = {value:.2f}, target {self.relation} {self.bound:g}"


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable
    proxies: tuple[str, ...]
    targets: list[Target]
    rounds: Callable = lambda effort: effort.rounds


ROWS = {
    "round-trip": Row(
        "stdio round trip, 200 bytes, in microseconds",
        round_trip,
        (*STDIO, ARMED),
        [Target(each, "at most", 1.0, "mcp-drill") for each in (US, ARMED)],
    ),
    "throughput": Row(
        f"stdio calls a second, {IN_FLIGHT} in flight",
        throughput,
        (*STDIO, ARMED),
        [Target(each, "at least", 1.3, "mcp-drill") for each in (US, ARMED)],
    ),
    "start": Row(
        "start to first reply, wrapping a command, in ms",
        start,
        STDIO,
        [Target(US, "at most", 1.5, "mcp-drill")],
    ),
    "http": Row(
        "HTTP to stdio round trip, in microseconds",
        http_round_trip,
        ("mcp-proxy", US, ARMED),
        [Target(each, "at most", 0.2, "mcp-proxy") for each in (US, ARMED)],
    ),
    "memory": Row(
        "memory of a stdio proxy over {calls:,} calls, in MiB",
        memory,
        (US,),
        [
            Target("a tenth", "under", 60),
            Target("all", "under", 60),
            Target("all", "at most", 1.2, "a tenth"),
        ],
        rounds=lambda effort: 1,
    ),
    "large": Row(
        "a 10 MB reply against a 1 MB one, in ms",
        large_reply,
        (US,),
        [Target("10 MB", "at most", 12, "1 MB")],
    ),
}


def run_row(row, effort):
    """Prints the row and returns whether it met its targets."""
    print(f"\n{row.title.format(calls=effort.calls)}", flush=True)
    samples = {}
    for number in range(row.rounds(effort)):
        # Each round starts with another proxy, so that drift in the machine favours none.
        first = number % len(row.proxies)
        for proxy in row.proxies[first:] + row.proxies[:first]:
            try:
                figures = row.measure(proxy, effort)
            except BenchError as error:
                print(f"  miss  {proxy} could not be measured: {error}")
                return False
            for name, value in figures.items():
                samples.setdefault(name, []).append(value)
    medians = {name: statistics.median(values) for name, values in samples.items()}
    for name, values in samples.items():
        print(f"  {name:<12}{medians[name]:>10,.1f}   ({min(values):,.1f} to {max(values):,.1f})")
    judged = [target.judge(medians) for target in row.targets]
    for met, words in judged:
        print(f"  {'pass' if met else 'miss'}  {words}", flush=True)
    return all(met for met, _ in judged)


def main():
    parser = argparse.ArgumentParser(description="Measure the relay. Exits with 1 on a miss.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="a rough look, not for quoting")
    parser.add_argument("--rounds", type=int, help=f"default: {FULL.rounds}")
    parser.add_argument("--no-fastmcp", action="store_true", help="no target depends on it")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    effort = QUICK if options.quick else FULL
    effort = replace(effort, rounds=options.rounds or effort.rounds)
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}; medians of {effort.rounds} rounds (lowest to highest)"
    )
    rows = [ROWS[name] for name in options.rows or ROWS]
    if options.no_fastmcp:
        rows = [
            replace(row, proxies=tuple(each for each in row.proxies if each != "fastmcp"))
            for row in rows
        ]
    missed = [row for row in rows if not run_row(row, effort)]
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
