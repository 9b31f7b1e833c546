"""A stdio MCP server with no SDK that keeps many notes: notes_server.py KIND PLACE ROWS

KIND is `tool` (in memory), `sqlite`, `sqlite-wal`, `postgres` or `files`. `add` stores a note,
`idle` is declared to write and does nothing, and `list` gives every note.
"""

import json
import sqlite3
import sys
from pathlib import Path

KIND, PLACE, ROWS = sys.argv[1], sys.argv[2], int(sys.argv[3])
TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": reads}}
    for name, reads in (("add", False), ("idle", False), ("list", True))
]
TABLE = "CREATE TABLE notes (id text PRIMARY KEY, text text)"


def in_memory(rows):
    notes.extend({"id": key, "text": text} for key, text in rows)


def in_files(rows):
    for key, text in rows:
        path = Path(PLACE, key[-2:], key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text * 50)


def in_sqlite(rows):
    with database:
        database.executemany("INSERT INTO notes VALUES (?, ?)", rows)


def in_postgres(rows):
    with database.cursor().copy("COPY notes FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


notes = []
store = in_files if KIND == "files" else in_memory
if KIND.startswith("sqlite"):
    database, store = sqlite3.connect(PLACE), in_sqlite
    database.execute(f"PRAGMA journal_mode = {'WAL' if KIND == 'sqlite-wal' else 'DELETE'}")
    database.execute(TABLE)
elif KIND == "postgres":
    import psycopg

    database, store = psycopg.connect(PLACE, autocommit=True), in_postgres
    database.execute(f"DROP TABLE IF EXISTS notes; {TABLE}")
store((f"S-{number}", f"seed {number}") for number in range(ROWS))

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    params = request.get("params", {})
    if request["method"] == "initialize":
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        }
    elif request["method"] == "tools/list":
        result = {"tools": TOOLS}
    else:
        if params["name"] == "add":
            store([(f"N-{request['id']}", params["arguments"]["text"])])
        data = {"notes": notes} if params["name"] == "list" else {"done": True}
        text = json.dumps(data, separators=(",", ":"))
        result = {"content": [{"type": "text", "text": text}], "structuredContent": data}
    reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
    print(json.dumps(reply, separators=(",", ":")), flush=True)
