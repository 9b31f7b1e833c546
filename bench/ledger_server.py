"""A stdio MCP server with no SDK, whose `pay` appends a line to a file each time that it runs.

python ledger_server.py FILE
"""

import json
import os
import random
import sys
import threading
import time

LEDGER = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
TOOLS = [{"name": "pay", "inputSchema": {"type": "object"}}]


def reply(request, result):
    line = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}) + "\n"
    os.write(1, line.encode())


def pay(request):
    time.sleep(random.uniform(0, 0.01))
    row = f"{request['params']['arguments']['payment']} {os.urandom(8).hex()}"
    os.write(LEDGER, f"{row}\n".encode())
    time.sleep(random.uniform(0, 0.01))
    reply(request, {"content": [{"type": "text", "text": row}]})


for line in sys.stdin.buffer:
    message = json.loads(line)
    if message.get("method") == "tools/call":
        threading.Thread(target=pay, args=(message,)).start()
    elif message.get("method") == "initialize":
        reply(message, {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
    elif "id" in message:
        reply(message, {"tools": TOOLS})
