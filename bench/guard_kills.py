"""Kills guards at random moments under concurrent retries, and counts what the server ran.

make guard-kills [ARGS="--kills 200"]

Two guards share one store. Each payment is sent several times at once, through either guard, and
again until it is answered. Half have a key. The evidence is the server's own file.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

SERVER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("ledger_server.py"))]
CLIENTS, COPIES = 6, 3
GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "kills"}}


class Proxy:
    """One place in which a proxy is started again each time that it is killed."""

    def __init__(self, command, log):
        self._command, self._ids, self._waiting = command, itertools.count(1), {}
        self._log, self.up = log, asyncio.Event()

    async def start(self):
        pipe = asyncio.subprocess.PIPE
        with self._log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *self._command, stdin=pipe, stdout=pipe, stderr=log
            )
        self._reading = asyncio.create_task(self._read())
        if await self.ask("initialize", GREETING) is None:
            raise RuntimeError(f"a proxy did not start:\n{self._log.read_text()[-2000:]}")
        self.up.set()

    async def _read(self):
        while (line := await self._process.stdout.readline()).endswith(b"\n"):
            reply = json.loads(line)
            self._waiting.pop(reply["id"]).set_result(reply["result"])
        while self._waiting:
            self._waiting.popitem()[1].set_result(None)

    async def ask(self, method, params):
        """The result, or None if the proxy was killed first."""
        if self._reading.done():
            return None
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = self._waiting[request["id"]] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        return await answer

    async def kill(self):
        """Says whether it had calls open."""
        self.up.clear()
        busy = bool(self._waiting)
        self._process.kill()
        await self._reading
        await self._process.wait()
        return busy


@dataclass
class Tally:
    kills_amid_calls: int = 0
    sends: int = 0
    told: dict = field(default_factory=dict)
    """By payment, the texts of the successes that its copies got."""
    errors: dict = field(default_factory=dict)
    """By payment, the kind of error that a copy got."""
    rows: list = field(default_factory=list)

    @property
    def run_twice(self):
        counts = Counter(row.split()[0] for row in self.rows)
        return [payment for payment, count in counts.items() if count > 1]

    @property
    def told_wrongly(self):
        """Successes that are not a row in the server's file."""
        return {text for texts in self.told.values() for text in texts} - set(self.rows)


async def prove(folder, kills, *, guard=True, seed=0):
    """With `guard` off, a bare relay stands in its place."""
    ledger, chance, tally = folder / "ledger", random.Random(seed), Tally()
    mode = ["guard", "--store", folder / "store.db", "--window", "1h"]
    mode = mode if guard else ["serve", "--out", folder / "runs"]
    command = [sys.executable, "-m", "lostreply", *mode, "--", *SERVER, ledger]
    proxies = [Proxy(command, folder / "log") for _ in range(2)]
    numbers, over = itertools.count(), False

    async def send(arguments):
        result = None
        while result is None:
            proxy = chance.choice(proxies)
            await proxy.up.wait()
            tally.sends += 1
            result = await proxy.ask("tools/call", {"name": "pay", "arguments": arguments})
        texts = tally.told.setdefault(arguments["payment"], set())
        if result.get("isError"):
            tally.errors[arguments["payment"]] = result["_meta"]["lostreply/guard"]
        else:
            texts.add(result["content"][0]["text"])

    async def client():
        while not over:
            number = next(numbers)
            key = {"idempotency_key": f"key-{number}"} if number % 2 else {}
            await asyncio.gather(*(send({"payment": f"p{number}"} | key) for _ in range(COPIES)))

    try:
        await asyncio.gather(*(proxy.start() for proxy in proxies))
        clients = asyncio.gather(*(client() for _ in range(CLIENTS)))
        for _ in range(kills):
            await asyncio.sleep(chance.uniform(0.01, 0.15))
            victim = chance.choice(proxies)
            tally.kills_amid_calls += await victim.kill()
            await victim.start()
        over = True
        await clients
    finally:
        for proxy in proxies:
            with contextlib.suppress(ProcessLookupError):
                await proxy.kill()
    tally.rows = ledger.read_text().splitlines()
    return tally


def main():
    parser = argparse.ArgumentParser(description="Exits with 1 if a write was run twice.")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-guard", action="store_true", help="the control: it must fail")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = prove(Path(folder), options.kills, guard=not options.no_guard, seed=options.seed)
        tally = asyncio.run(work)
    ran = {row.split()[0] for row in tally.rows}
    print(f"{options.kills} SIGKILLs, {tally.kills_amid_calls} of them with calls open")
    print(f"{len(tally.told):,} payments, sent {tally.sends:,} times; the server ran {len(ran):,}")
    for kind, count in Counter(tally.errors.values()).items():
        done = sum(payment in ran for payment, each in tally.errors.items() if each == kind)
        print(f"{count:,} were answered `{kind}`, of which the server ran {done:,}")
    print(f"run twice: {len(tally.run_twice):,}; false successes: {len(tally.told_wrongly):,}")
    return 1 if tally.run_twice or tally.told_wrongly else 0


if __name__ == "__main__":
    sys.exit(main())
