"""A shop that keeps its state in memory, with the habits that its arguments name.

Time is counted in readings of the state, so that no test has to sleep.
"""

import json
import sys

HABITS = sys.argv[1:]
state = {"orders": [{"id": 1, "customer": "old", "status": "open"}], "disputes": []}
state["disputes"].append({"id": "D-1", "age": 0})
queue = []


def add(customer, status="open"):
    row = {"id": max([0, *(o["id"] for o in state["orders"])]) + 1}
    state["orders"].append(row := row | {"customer": customer, "status": status})
    return row


def do(job):
    if "queued" not in HABITS:
        return job()
    queue.extend([None, None, None, job])
    return {"accepted": True}


def place(customer):
    if "crowded" in HABITS:
        add("stranger")
    if "staged" in HABITS:
        row = add(customer, "pending")
        queue.extend([None, None, lambda: row.update(status="open")])
        return row
    return do(lambda: add(customer))


def close(id):
    return do(lambda: [o.update(status="closed") for o in state["orders"] if o["id"] == id])


def purge():
    return do(lambda: state["orders"].pop(0))


def crash():
    sys.exit(1)


def dump():
    if queue and (job := queue.pop(0)):
        job()
    state["disputes"][0]["age"] += "clock" in HABITS
    if "busy" in HABITS:
        add("stranger")
    return state


def result_of(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        return about | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/list":
        tools = [{"name": name, "inputSchema": {}} for name in ("place", "close", "purge", "crash")]
        return {"tools": [*tools, {"name": "dump", "annotations": {"readOnlyHint": True}}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": json.dumps(dump())}]}
    data = globals()[params["name"]](**params["arguments"])
    return {"content": [{"type": "text", "text": json.dumps(data)}]}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = result_of(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
