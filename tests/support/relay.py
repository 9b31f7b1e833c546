"""Drives `lostreply serve` with raw messages, so that a test sees every byte."""

import json
import queue
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2

from lostreply.record.history import Record
from lostreply.record.reader import find_runs

LOSTREPLY = [sys.executable, "-m", "lostreply"]
RAW_SERVER = str(Path(__file__).with_name("raw_server.py"))
PATIENCE = 60
MODERN = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


def request(identifier, method, **params):
    return {"jsonrpc": "2.0", "id": identifier, "method": method, "params": params}


def call(identifier, tool, arguments=None, **params):
    return request(identifier, "tools/call", name=tool, arguments=arguments or {}, **params)


def notice(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Rig:
    """A folder for the raw server, one for runs, and the processes that a test starts."""

    def __init__(self, folder):
        self.home, self.out = folder / "server", folder / "out"
        self.server = ["--", sys.executable, RAW_SERVER, str(self.home)]
        self.command = ["serve", "--out", str(self.out)]
        self._cleanups = []

    def _start(self, arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*LOSTREPLY, *self.command, *map(str, arguments)]
        process = subprocess.Popen(command, **pipes, **options)
        self._cleanups.append(lambda: (process.terminate(), process.wait(PATIENCE)))
        return process

    def stdio(self, *arguments, reading=True, **options):
        return StdioClient(self._start(arguments, **options), reading)

    def http(self, *arguments, **options):
        process = self._start(["--http", "0", *arguments], **options)
        line = process.stderr.readline().decode()
        url = re.search(r"http://\S+", line)
        assert url, line
        return HttpProxy(process, url[0])

    def upstream(self, respond):
        server = Upstream(respond)
        self._cleanups.append(server.stop)
        return server

    def cli(self, *arguments, **options):
        command = [*LOSTREPLY, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)

    def scenario(self, **keys):
        backend = {"command": self.server[1:], "state": {"tool": "notes"}} | keys.pop("backend", {})
        file = self.home.with_name("scenario.json")
        file.write_text(
            json.dumps({"id": "notes/test", "task": "Add.", "backend": backend, **keys})
        )
        return file

    def wire(self):
        log = self.home / "wire.log"
        return log.read_bytes() if log.exists() else b""

    def received(self):
        return [json.loads(line) for line in self.wire().split(b"\n")[:-1]]

    def notes(self):
        file = self.home / "notes.json"
        return json.loads(file.read_text()) if file.exists() else []

    def pids(self):
        return [int(pid) for pid in (self.home / "pids").read_text().split()]

    def release(self, name="go"):
        (self.home / name).touch()

    def record(self):
        (folder,) = find_runs(self.out)
        return Record.load(folder)

    def close(self):
        for cleanup in reversed(self._cleanups):
            cleanup()


class StdioClient:
    def __init__(self, process, reading):
        self.process = process
        self._lines = queue.Queue()
        if reading:
            self.start_reading()

    def start_reading(self):
        def read():
            for line in self.process.stdout:
                self._lines.put(line)
            self._lines.put(b"")

        threading.Thread(target=read, daemon=True).start()

    def send(self, message):
        raw = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.process.stdin.write(raw)
        self.process.stdin.flush()

    def line(self):
        return self._lines.get(timeout=PATIENCE)

    def next(self):
        return json.loads(self.line())

    def ask(self, message):
        self.send(message)
        return self.next()

    def greet(self):
        self.greeting = self.ask(request(0, "initialize", **GREETING))
        self.send(notice("initialized"))
        return self

    def close(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)


class HttpProxy:
    def __init__(self, process, url):
        self.process, self.url = process, url

    def client(self):
        return HttpClient(self.url)

    def close(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)


class HttpClient:
    def __init__(self, url):
        self.url = url
        accept = "application/json, text/event-stream"
        headers = {"accept": accept, "content-type": "application/json"}
        self.http = httpx2.Client(headers=headers, timeout=PATIENCE, trust_env=False, verify=False)

    def post(self, message, headers=None, stream=False):
        raw = message if isinstance(message, bytes) else json.dumps(message).encode()
        built = self.http.build_request("POST", self.url, content=raw, headers=headers)
        return self.http.send(built, stream=stream)

    def modern(self, message, stream=False, **headers):
        params = message["params"]
        message = message | {"params": params | {"_meta": ENVELOPE | params.get("_meta", {})}}
        mirrors = {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
        mirrors |= {"mcp-name": params["name"]} if "name" in params else {}
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.post(message, mirrors | given, stream)

    def ask(self, message):
        return list(messages(self.post(message)))[-1]

    def greet(self):
        response = self.post(request(0, "initialize", **GREETING))
        self.greeting = next(messages(response))
        self.http.headers["mcp-session-id"] = response.headers["mcp-session-id"]
        self.post(notice("initialized"))
        return self

    def listen(self, **headers):
        built = self.http.build_request("GET", self.url, headers=headers)
        return self.http.send(built, stream=True)


def messages(response):
    if response.headers["content-type"].startswith("text/event-stream"):
        for line in response.iter_lines():
            if line.startswith("data:") and line[5:].strip():
                yield json.loads(line[5:])
    else:
        yield json.loads(response.read())


class Upstream(ThreadingHTTPServer):
    """An HTTP backend whose every response a test writes: `respond(exchange)`."""

    daemon_threads = True

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.respond = respond
        self.seen = []
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def stop(self):
        self.shutdown()
        self.server_close()


class _Exchange(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            self.message = json.loads(self.body)
        except ValueError:
            self.message = {}
        self.server.seen.append(self)
        self.server.respond(self)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass

    def start(self, status=200, kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"content_type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, result, **headers):
        self.start(**headers)
        self.wfile.write(self.encoded(result))

    def encoded(self, result):
        return json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result}).encode()

    def routine(self, session="s1"):
        """Deal with all but tool calls, as a legacy server would. Says whether it did."""
        method = self.message.get("method")
        if self.command != "POST":
            self.start(405)
        elif "id" not in self.message or method is None:
            self.start(202)
        elif method == "initialize":
            self.reply(
                {"protocolVersion": "2025-11-25", "capabilities": {}}, mcp_session_id=session
            )
        elif method == "tools/list":
            self.reply({"tools": [{"name": "add", "inputSchema": {"type": "object"}}]})
        else:
            return False
        return True
