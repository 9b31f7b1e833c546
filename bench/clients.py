"""Bare MCP clients, and the ways to put each proxy between one and the echo server.

A client's own time counts towards every proxy and so pulls the ratios towards 1: these do little
besides checking that each reply is the right one.
"""

import itertools
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httptools
import orjson
import psutil

from tests.support.install import COMPONENTS

ECHO = [sys.executable, "-I", "-S", str(Path(__file__).with_name("echo.py"))]
PROTOCOL = "2025-11-25"
TEXT = "x" * 200
US = "lostreply"
ARMED = "with a rule"
"""lostreply as users run it: a scenario is loaded, and its rule waits for another tool."""
GUARD_READ, GUARD_WRITE = "guard, read", "guard, write"


class BenchError(Exception):
    pass


class Client:
    def __init__(self, process):
        self.process = process
        self.ids = itertools.count(1)
        self.calls = 0

    def request(self, method, params):
        self.send({"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params})

    def result(self):
        reply = self.receive()
        if "result" not in reply:
            raise BenchError(f"expected a result, and got {reply}")
        return reply["result"]

    def initialize(self):
        client = {"name": "bench", "version": "1"}
        self.request(
            "initialize", {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client}
        )
        self.result()
        self.first_reply = time.perf_counter()
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def ask(self, times=1):
        self.calls += 1
        self.request("tools/call", {"name": "echo", "arguments": {"text": TEXT, "times": times}})

    def hear(self, times=1):
        text = self.result()["content"][0]["text"]
        if len(text) != len(TEXT) * times:
            raise BenchError(f"the echo came back as {text[:300]!r}")

    def mebibytes(self):
        """Resident memory of the proxy and of whatever it started, the echo server aside."""
        proxy = psutil.Process(self.process.pid)
        family = [proxy, *(each for each in proxy.children(True) if each.cmdline() != ECHO)]
        return sum(each.memory_info().rss for each in family) / 2**20


class StdioClient(Client):
    def send(self, message):
        self.process.stdin.write(orjson.dumps(message) + b"\n")
        self.process.stdin.flush()

    def receive(self):
        if not (line := self.process.stdout.readline()):
            raise BenchError("it closed its output")
        return orjson.loads(line)

    def stop(self):
        with suppress(OSError):
            self.process.stdin.close()


class HttpClient(Client):
    """One kept-alive connection; takes a reply as JSON or as an event stream."""

    def __init__(self, process, port):
        super().__init__(process)
        self.port = port
        self.socket = None
        self.session = b""
        self.parser = httptools.HttpResponseParser(self)

    def connect(self):
        deadline = time.monotonic() + 60
        while True:
            try:
                self.socket = socket.create_connection(("127.0.0.1", self.port))
            except ConnectionRefusedError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError("it never listened") from None
                time.sleep(0.02)
            else:
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return

    def send(self, message):
        if self.socket is None:
            self.connect()
        body = orjson.dumps(message)
        self.socket.sendall(
            b"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Type: application/json\r\n"
            b"Accept: application/json, text/event-stream\r\n%sContent-Length: %d\r\n\r\n%s"
            % (self.port, self.session, len(body), body)
        )
        self.body, self.complete = b"", False
        while not self.complete:
            if not (data := self.socket.recv(65536)):
                raise BenchError("it closed the connection")
            self.parser.feed_data(data)

    def receive(self):
        if self.body.startswith(b"{"):
            return orjson.loads(self.body)
        if b"data:" not in self.body:
            raise BenchError(f"HTTP {self.parser.get_status_code()}: {self.body!r}")
        return orjson.loads(self.body.rpartition(b"data:")[2].splitlines()[0])

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id":
            self.session = b"Mcp-Session-Id: %s\r\nMCP-Protocol-Version: %s\r\n" % (
                value,
                PROTOCOL.encode(),
            )

    def on_body(self, data):
        self.body += data

    def on_message_complete(self):
        self.complete = True

    def stop(self):
        if self.socket:
            self.socket.close()
        self.process.terminate()


def peer(name):
    bundle, program = COMPONENTS[name]
    if not bundle.installed():
        raise BenchError("it is not installed: use `make bench`")
    return bundle.program(program)


def armed_scenario(folder):
    scenario = {
        "task": "Echo the text, then save it.",
        "backend": {"command": ECHO},
        "faults": [{"fault": "lost_reply", "tool": "save"}],
    }
    (folder / "armed.yaml").write_bytes(orjson.dumps(scenario))
    return folder / "armed.yaml"


def command(name, folder, port):
    if name in (US, ARMED):
        http = ["--http", str(port)] if port else []
        backend = ["--", *ECHO] if name == US else [armed_scenario(folder)]
        return [Path(sys.executable).with_name(US), "serve", "--out", folder, *http, *backend]
    if name in (GUARD_READ, GUARD_WRITE):
        guard = [Path(sys.executable).with_name(US), "guard", "--store", folder / "store.db"]
        return [*guard, "--reads" if name == GUARD_READ else "--writes", "echo", "--", *ECHO]
    if name == "mcp-drill":
        return [*peer(name), "wrap", "--", *ECHO]
    if name == "mcp-proxy":
        return [*peer(name), "--host", "127.0.0.1", "--port", str(port), "--", *ECHO]
    if name == "fastmcp":
        config = folder / "mcp.json"
        server = {"command": ECHO[0], "args": ECHO[1:]}
        config.write_bytes(orjson.dumps({"mcpServers": {"echo": server}}))
        return [*peer(name), "run", config, "--no-banner"]
    return ECHO


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def check_recorded(folder, calls):
    """A figure counts only if every call behind it is in the record."""
    recorded = 0
    for path in folder.glob("*/record.jsonl"):
        with path.open("rb") as lines:
            recorded += sum(orjson.loads(line)["event"] == "deliver" for line in lines)
    if recorded != calls:
        raise BenchError(f"{calls} calls were made and {recorded} recorded")


@contextmanager
def session(name, *, http=False, under=()):
    """A client that has shaken hands with the echo server through a fresh proxy."""
    with tempfile.TemporaryDirectory(prefix="lostreply-bench-") as scratch:
        folder = Path(scratch)
        port = free_port() if http else None
        argv = [*under, *command(name, folder, port)]
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        log = folder / "log"
        with log.open("wb") as errors:
            output = errors if http else subprocess.PIPE
            started = time.perf_counter()
            process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=env, bufsize=2**20
            )
        client = HttpClient(process, port) if http else StdioClient(process)
        with process:
            try:
                client.initialize()
                client.start_seconds = client.first_reply - started
                yield client
            except (BenchError, OSError) as error:
                said = log.read_text("utf-8", "replace")[-2000:]
                raise BenchError(f"{error}\n{said}") from error
            finally:
                client.stop()
                try:
                    process.wait(60)
                except subprocess.TimeoutExpired:
                    process.kill()
        if name in (US, ARMED):
            check_recorded(folder, client.calls)
