"""A stdio MCP server with no SDK, so that a benchmark measures the proxy."""

import json
import sys

TOOLS = [
    {"name": "echo", "description": "Repeat the text", "inputSchema": {"type": "object"}},
    {"name": "save", "description": "For a rule to wait for", "inputSchema": {"type": "object"}},
]


def answer(method, params):
    if method == "tools/call":
        arguments = params["arguments"]
        text = arguments["text"] * arguments.get("times", 1)
        return {"result": {"content": [{"type": "text", "text": text}]}}
    if method == "initialize":
        return {
            "result": {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "echo", "version": "1"},
            }
        }
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" in message and "method" in message:
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        reply |= answer(message["method"], message.get("params"))
        sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
        sys.stdout.buffer.flush()
