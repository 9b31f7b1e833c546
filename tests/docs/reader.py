"""Follows a page as its reader would, in a scratch folder and home, and with no shell.

It departs from the page in three ways. Each port is a free one, with a stand-in behind it where the
page expects a service. A campaign has one trial. Questions are answered with yes.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from runpy import run_path

import httpx2

from tests.docs.pages import ROOT
from tests.docs.stand_ins.agent import act
from tests.support.collector import Collector

STAND_INS = Path(__file__).parent / "stand_ins"
AGENTS = ("agent.py", "my_agent.py")
SERVERS = ("server.py", "notes_server.py")
COLLECTOR, MODEL, BACKEND = (
    "http://127.0.0.1:4318",
    "http://127.0.0.1:8099",
    "http://127.0.0.1:9000",
)
PATIENCE = 120


def value_of(flag, words):
    return words[words.index(flag) + 1] if flag in words else None


def why_not(line):
    """Only what is known to stay on this machine, among the stand-ins, is run."""
    words = line.words
    if any(re.match(r"--[\w-]+=", word) for word in words):
        return "an option that the tests below would miss"
    agent = shlex.split(value_of("--agent", words) or "builtin:")
    server = words[words.index("--") + 1 :] if "--" in words else ["python", SERVERS[0]]
    if set(re.findall(r"\w+://[^/\s]+", line.text)) - {COLLECTOR, MODEL, BACKEND}:
        return "an address with no stand-in"
    if "LOSTREPLY_TOKEN" in line.variables:
        return None
    if not words or words[0] == "api" or "examples/agents/scripted_model.py" in words:
        return None
    if words[0] != "lostreply":
        return "another program"
    if line.is_synopsis:
        return "a synopsis"
    if not agent[0].startswith("builtin:") and agent[:2] not in [["python", a] for a in AGENTS]:
        return "an agent with no stand-in"
    if "--model" in words and MODEL not in (value_of("--base-url", words) or ""):
        return "a live model"
    if server[:2] not in [["python", each] for each in SERVERS] or "examples/" in line.text:
        return "a server with no stand-in"
    if "--dask" in words:
        return "a cluster"
    if "--wrap" in words:
        return "the reader's own entry"
    return None


class Reader(ExitStack):
    def __init__(self, folder, cli):
        super().__init__()
        self.folder, self.cli = folder, cli
        self.variables, self.collector, self.model = {}, None, None
        self.installed = self.control = self.run = None
        for names, source in ((AGENTS, "agent.py"), (SERVERS, "server.py")):
            for name in names:
                shutil.copy(STAND_INS / source, folder / name)

    def follow(self, line):
        variables = {name: self.local(value) for name, value in line.variables.items()}
        if "LOSTREPLY_TOKEN" in variables:  # The page has openssl make one.
            self.variables["LOSTREPLY_TOKEN"] = "the-token-of-the-page"
        elif not line.words:
            self.variables |= variables
        elif line.words[0] == "api":
            self.api(*line.words[1:])
        elif line.words[0] == "python":
            self.local(MODEL)
        else:
            self.lostreply([self.local(word) for word in line.words[1:]], variables)

    def local(self, text):
        if COLLECTOR in text:
            self.collector = self.collector or Collector()
            self.callback(self.collector.stop)
            return text.replace(COLLECTOR, self.collector.url)
        if MODEL in text:
            if not self.model:
                script = run_path(str(ROOT / "examples/agents/scripted_model.py"))
                self.model = self.enter_context(script["ScriptedModel"]())
                threading.Thread(target=self.model.serve_forever, args=[0.02], daemon=True).start()
                self.callback(self.model.shutdown)
            return text.replace(MODEL, self.model.url.removesuffix("/v1"))
        if BACKEND in text:
            [url] = self.start(["serve", "--http", "0", "--", "python", SERVERS[0]])
            return text.replace(BACKEND, url.removesuffix("/mcp"))
        if text.endswith("/FAILED-RUN"):
            verdicts = sorted((self.folder / text).parent.glob("*/verdict.json"))
            failed = (
                each for each in verdicts if json.loads(each.read_bytes())["outcome"] == "fail"
            )
            return str(next(failed).parent)
        return text

    def lostreply(self, words, variables):
        for flag, value in (
            ("--http", "0"),
            ("--control", "0"),
            ("--port", "0"),
            ("--trials", "1"),
        ):
            if flag in words:
                words[words.index(flag) + 1] = value
        if words[0] in ("serve", "view"):
            return self.serve(words)
        if words[0] in ("install", "uninstall"):
            words.append("--yes")
        if words[0] == "finish":
            name = value_of("--run", words)
            self.chat(self.installed or ["serve", "booking/lost-reply", "--run", name])
        if variables := self.variables | variables:
            done = self.process(words, variables)
            status, said = done.returncode, done.stdout + done.stderr
        else:
            done = self.cli(*words)
            status, said = done.status, done.out + done.err
        agent = value_of("--agent", words)
        fails = words[0] == "shrink" or (agent == "builtin:naive" and "--guard" not in words)
        is_stand_in = words[0] == "finish" or (agent or "").startswith("python")
        assert status in ((1,) if fails else (0, 1, 3) if is_stand_in else (0,)), said
        assert "no_calls" not in said
        if "OTEL_EXPORTER_OTLP_ENDPOINT" in variables:
            assert any(span["name"].startswith("tools/call") for span in self.collector.spans())
        if words[0] == "install":
            [config] = Path.home().rglob("*config.json")
            [entry] = json.loads(config.read_bytes())["mcpServers"].values()
            self.installed = entry["args"][entry["args"].index("serve") :]
        return None

    def serve(self, words):
        if words[0] == "view":
            [url] = self.start([*words, "--no-open"], stream="stdout")
            assert "<html" in httpx2.get(url, trust_env=False).raise_for_status().text
        elif "--http" in words:
            url, *control = self.start(words, urls=2 if "--control" in words else 1)
            self.control = control and control[0]
            act("", url)
        else:
            self.chat(words)

    def chat(self, words):
        """As a stdio client: a handshake, and then a write."""
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
        hello["clientInfo"] = {"name": "stand-in", "version": "1"}
        booking = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
        write = {"name": "reserve_meeting", "arguments": booking}
        if "--" in words:
            write = {"name": "add_note", "arguments": {"text": "hello"}}
        process = self.spawn(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": write},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
            if "id" in message:
                reply = json.loads(process.stdout.readline())
        assert "timed out" in json.dumps(reply["result"])
        process.stdin.close()
        assert process.wait(PATIENCE) == 0

    def api(self, method, path, body=""):
        """What the page's shell function does with curl."""
        if path.endswith("/finish"):
            act(self.run["task"], self.run["mcp_url"])
        response = httpx2.request(
            method,
            self.control + path.replace("$ID", self.run["id"] if self.run else ""),
            content=body,
            headers={
                "Authorization": f"Bearer {self.variables['LOSTREPLY_TOKEN']}",
                "Content-Type": "application/x-www-form-urlencoded",
            },
            trust_env=False,
            timeout=PATIENCE,
        )
        answer = response.raise_for_status().json()
        self.run = self.run or answer
        if path.endswith("/finish"):
            assert answer["faults"] == {"planned": 1, "fired": 1}

    def process(self, words, variables):
        command = [sys.executable, "-m", "lostreply", *words]
        env = os.environ | variables
        return subprocess.run(command, env=env, capture_output=True, encoding="utf-8")

    def spawn(self, words, **streams):
        command = [sys.executable, "-m", "lostreply", *words]
        env = os.environ | self.variables
        process = self.enter_context(
            subprocess.Popen(command, env=env, encoding="utf-8", **streams)
        )
        self.callback(process.terminate)
        return process

    def start(self, words, urls=1, stream="stderr"):
        """Starts a server, and gives the addresses that it announces."""
        said = ""
        for text in getattr(self.spawn(words, **{stream: subprocess.PIPE}), stream):
            said += text
            if len(found := re.findall(r"http://127\.0\.0\.1:\S+", said)) == urls:
                return found
        raise AssertionError(said)
