"""A stdio MCP server with one tool that runs SQL, and reports an error as plain text.

python sql_server.py DATABASE
"""

import json
import sqlite3
import sys

db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL)")
TOOL = {"name": "execute_query", "inputSchema": {"type": "object", "required": ["query"]}}


def run(query):
    try:
        return json.dumps(db.execute(query).fetchall())
    except sqlite3.Error as error:
        return f"Error: {error}"


for line in sys.stdin:
    request = json.loads(line)
    params, result = request.get("params", {}), {"tools": [TOOL]}
    if request["method"] == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
    elif request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": run(params["arguments"]["query"])}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
