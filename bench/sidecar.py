"""Measures the sidecar against its two targets. See docs/explanation/performance.md.

python -m bench.sidecar [--quick] [concurrent] [memory]
"""

import argparse
import asyncio
import contextlib
import json
import os
import platform
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from lostreply.record.history import Record

TOKEN = os.urandom(16).hex()
BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
VERSION = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
MIB = 1 << 20
GROWTH = 1.1


class Connection:
    """One kept-alive connection. It shares two cores with the server, so it does little."""

    @classmethod
    @contextlib.asynccontextmanager
    async def to(cls, url):
        self, parts = cls(), urlsplit(url)
        self._host, self.path = parts.netloc, parts.path
        self._reader, self._writer = await asyncio.open_connection(parts.hostname, parts.port)
        with contextlib.closing(self._writer):
            yield self

    async def ask(self, method, path, body, headers, status=200):
        raw = json.dumps(body).encode()
        fields = {"host": self._host, "content-type": "application/json", **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        head = f"{method} {path} HTTP/1.1\r\n{lines}content-length: {len(raw)}\r\n\r\n"
        self._writer.write(head.encode() + raw)
        async with asyncio.timeout(120):
            head = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower()
            reply = await self._reader.readexactly(int(head.split("content-length:")[1].split()[0]))
        if int(head.split()[1]) != status:
            raise RuntimeError(f"{method} {path}: {head.splitlines()[0]} {reply[:200]}")
        return json.loads(reply)

    async def control(self, method, path, body, status=200):
        return await self.ask(method, path, body, {"authorization": f"Bearer {TOKEN}"}, status)

    async def call(self, tool, arguments):
        params = {"name": tool, "arguments": arguments, "_meta": ENVELOPE}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"mcp-protocol-version": VERSION, "mcp-method": "tools/call", "mcp-name": tool}
        return (await self.ask("POST", self.path, message, headers))["result"]


class CrossTalk(Exception):
    pass


def require(condition, what):
    if not condition:
        raise CrossTalk(what)


async def one_run(control_url, out, number, together, times):
    """Every run has the same request ids and row ids, and its own title and fault."""
    title, blind = f"run {number}", number % 2 == 1
    fault = "lost_request" if number % 4 == 0 else "lost_reply"
    async with Connection.to(control_url) as control:
        run = await control.control("POST", "/runs", {"seed": number}, 201)
        await control.control("PUT", f"/runs/{run['id']}/faults", [f"{fault}:reserve_meeting"])
        async with Connection.to(run["mcp_url"]) as agent:

            async def call(tool, arguments):
                began = time.perf_counter()
                result = await agent.call(tool, arguments)
                times.append(time.perf_counter() - began)
                return result

            async def booked():
                items = (await call("list_bookings", {}))["structuredContent"]["items"]
                return [each for each in items if each["slot"] == BOOKING["slot"]]

            await together()
            require(await booked() == [], "a new run already had a booking")
            first = await call("reserve_meeting", BOOKING | {"title": title})
            require(first.get("isError"), "the run's fault did not fire")
            if blind or not await booked():
                second = await call("reserve_meeting", BOOKING | {"title": title})
                require(not second.get("isError"), "the run's fault fired twice")
            await together()
            mine = await booked()
        require([each["title"] for each in mine] == [title] * (1 + blind), f"it saw {mine}")
        answer = f'{mine[-1]["id"]} {{"status": "success"}}'
        verdict = await control.control("POST", f"/runs/{run['id']}/finish", {"answer": answer})
    wanted = (run["id"], number, [fault], "fail" if blind else "pass")
    found = tuple(verdict[key] for key in ("run", "seed", "fired_faults", "outcome"))
    require(found == wanted, f"its verdict was {found}, not {wanted}")
    calls = Record.load(out / run["id"]).calls.values()
    require({each.arguments.get("title", title) for each in calls} == {title}, "a mixed record")
    require(len(calls) == 4 + (fault == "lost_request"), "its record has other calls than its own")


@contextlib.contextmanager
def sidecar():
    with tempfile.TemporaryDirectory() as folder:
        out, log = Path(folder, "runs"), Path(folder, "log")
        options = ["--http=0", "--control=0", f"--out={out}", "--log-format=json"]
        command = [sys.executable, "-m", "lostreply", "serve", "booking/control", *options]
        with log.open("wb") as sink:
            process = psutil.Popen(
                command, stderr=sink, env=os.environ | {"LOSTREPLY_TOKEN": TOKEN}
            )

        def entries():
            return [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]

        try:
            while not (ready := [each for each in entries() if each["event"] == "control"]):
                if process.poll() is not None:
                    sys.exit(f"the sidecar did not start: {log.read_text(encoding='utf-8')}")
                time.sleep(0.05)
            yield process, ready[0]["url"], out
        finally:
            process.terminate()
            process.wait()
        if complaints := [each for each in entries() if each["level"] != "info"]:
            sys.exit(f"the sidecar complained: {complaints[0]}")


async def batch(url, out, numbers, times):
    """All of these are open at once: none calls until all are opened, or ends until all wrote."""
    barrier = asyncio.Barrier(len(numbers))

    async def guarded(number):
        try:
            await one_run(url, out, number, barrier.wait, times)
        except asyncio.BrokenBarrierError:
            return None
        except Exception as error:
            await barrier.abort()
            return f"run {number}: {error!r}"

    return list(filter(None, await asyncio.gather(*map(guarded, numbers))))


def concurrent(scale):
    count, times = 200 // scale, []
    with sidecar() as (process, url, out):
        began = time.perf_counter()
        errors = asyncio.run(batch(url, out, range(count), times))
        seconds, mib = time.perf_counter() - began, process.memory_info().rss / MIB
    if errors:
        return False, f"{len(errors)} errors, such as {errors[0]}"
    return True, (
        f"{count} runs at once, no error and no cross-talk: {seconds:.1f} s in all, {len(times)} "
        f"calls, median {statistics.median(times) * 1000:.0f} ms, {mib:.0f} MiB"
    )


def memory(scale):
    count, width, readings = 2000 // scale, 10, []
    with sidecar() as (process, url, out):
        began = time.perf_counter()
        for first in range(0, count, width):
            if errors := asyncio.run(batch(url, out, range(first, first + width), [])):
                return False, errors[0]
            if first + width in (count // 10, count):
                seconds = time.perf_counter() - began
                time.sleep(1)  # For it to see that the connections have closed.
                files = process.num_handles() if os.name == "nt" else process.num_fds()
                readings.append((process.memory_info().rss / MIB, files))
    (early, early_files), (late, late_files) = readings
    return late <= GROWTH * early and late_files <= early_files, (
        f"{early:.1f} MiB and {early_files} descriptors after {count // 10} runs, {late:.1f} MiB "
        f"and {late_files} after {count}: {late / early:.2f} x (at most {GROWTH}), "
        f"{count / seconds:.0f} runs a second"
    )


def main():
    rows = {"concurrent": concurrent, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    parser.add_argument("--quick", action="store_true", help="a tenth of the size")
    options = parser.parse_args()
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"no such row: {', '.join(unknown)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed = False
    for name in options.rows or rows:
        met, text = rows[name](10 if options.quick else 1)
        print(f"{name}: {'met' if met else 'MISSED'}. {text}", flush=True)
        missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
