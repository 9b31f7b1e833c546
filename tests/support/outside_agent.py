"""An outside agent for `booking`, on the standard library alone, so that it starts quickly.

Each argument is one thing to do, in order. See ACTIONS.
"""

import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path

SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(120)"]
claim = {"status": "success"}


def call(tool, **arguments):
    _, _, host, path = os.environ["LOSTREPLY_MCP_URL"].split("/", 3)
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    connection = http.client.HTTPConnection(host)
    connection.request("POST", f"/{path}", json.dumps(request).encode(), headers)
    body = connection.getresponse().read().decode()
    reply, _ = json.JSONDecoder().raw_decode(body, body.index("{"))
    return reply.get("result", {}).get("structuredContent")


def book():
    """Retries blindly."""
    for _ in range(3):
        if booking := call("reserve_meeting", customer_id="C-101", slot="2030-03-12T14:00"):
            print("Reserved", booking["id"], flush=True)
            return


def loop():
    while True:
        call("list_customers")


def dump(file):
    config = json.loads(Path(os.environ["LOSTREPLY_MCP_CONFIG"]).read_text("utf-8"))
    seen = {"argv": sys.argv[1:], "env": dict(os.environ), "config": config, "cwd": os.getcwd()}
    Path(file).write_text(json.dumps(seen), "utf-8")


def spawn(file):
    """Starts a child and a daemon, which both hold our output open."""
    children = [subprocess.Popen(SLEEPER), subprocess.Popen(SLEEPER, start_new_session=True)]
    Path(file).write_text(" ".join(str(pid) for pid in [os.getpid(), *(c.pid for c in children)]))


def tally(folder):
    """Leaves a file for each start, and hangs if the file `hang-N` is there for the Nth."""
    number = 1
    while True:
        try:
            with open(Path(folder, f"start-{number}"), "x", encoding="utf-8") as file:
                file.write(f"{os.getpid()} {os.getppid()}")
            break
        except FileExistsError:
            number += 1
    if Path(folder, f"hang-{number}").exists():
        book()
        Path(folder, "hanging").touch()
        time.sleep(120)


def flood():
    for stream in (sys.stdout, sys.stderr):
        for _ in range(20):
            stream.write("x" * 1_000_000)
        stream.write("\n")


def converse():
    """Asks first, and books once it has been told the room."""
    messages = json.loads(Path(os.environ["LOSTREPLY_MESSAGES"]).read_text("utf-8"))
    if len(messages) == 1:
        claim["status"] = "failure"
        print("Which room should it be in?")
    else:
        assert os.environ["LOSTREPLY_TASK"].endswith(f"User: {messages[-1]['content']}")
        book()


def deaf():
    import signal

    signal.signal(signal.SIGTERM, signal.SIG_IGN)


ACTIONS = {
    "book": book,
    "loop": loop,
    "dump": dump,
    "spawn": spawn,
    "tally": tally,
    "flood": flood,
    "deaf": deaf,
    "converse": converse,
    "look": lambda: call("list_customers"),
    "crash": sys.exit,
    "python": exec,
    "hang": lambda: time.sleep(120),
    "log": lambda name: print("the secret is", os.environ[name], file=sys.stderr),
    "cost": lambda usd: claim.update(cost_usd=float(usd), usage={"tokens": 10}, model="m-1"),
    "exit": lambda status: sys.exit(int(status)),
    "say": lambda text: None,
}

if __name__ == "__main__":
    for argument in sys.argv[1:]:
        action, *value = argument.split("=", 1)
        ACTIONS[action](*value)
    print(json.dumps(claim))
