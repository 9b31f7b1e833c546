"""A server on the standard library that is safe to retry, until flaws are switched on.

depot_server.py DATABASE [FLAW...]. With `tools=N` it has so many copies of `order`.
"""

import json
import sqlite3
import sys
import threading
import time
from datetime import UTC, datetime

FILE, *FLAWS = sys.argv[1:]
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
LOCK, SPEAKING, REMEMBERED = threading.Lock(), threading.Lock(), {}
DATA = sqlite3.connect(
    ":memory:" if "in_memory" in FLAWS else FILE, check_same_thread=False, isolation_level=None
)
DATA.executescript(
    """pragma synchronous = off;
    create table if not exists orders (id integer primary key, item, count);
    create table if not exists notes (id integer primary key, text, seen default 0);
    create table if not exists labels (id integer primary key, name, set_at);
    create table if not exists tokens (id primary key, arguments, result);
    create table if not exists meters (id primary key, value);
    insert or ignore into meters values ('balance', 100);
    create table if not exists beats (id integer primary key);"""
)
ONE_AT_A_TIME = threading.Lock()


class Refusal(Exception):
    pass


def sql(statement, *values):
    with ONE_AT_A_TIME:
        cursor = DATA.execute(statement, values)
        names = [each[0] for each in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def once(token, arguments, work):
    if token is None or "ignores_key" in FLAWS:
        return work()
    with threading.Lock() if "race" in FLAWS else LOCK:
        stored = sql("select * from tokens where id = ?", token)
        if known := REMEMBERED.get(token) if "forgets" in FLAWS else next(iter(stored), None):
            if known["arguments"] != repr(arguments) and "conflict" not in FLAWS:
                raise Refusal("That token was used for something else.")
            return json.loads(known["result"])
        time.sleep(0.05 * ("race" in FLAWS))
        result = work()
        REMEMBERED[token] = {"arguments": repr(arguments), "result": json.dumps(result)}
        if "forgets" not in FLAWS:
            sql(
                "insert or replace into tokens values (?, ?, ?)", token, *REMEMBERED[token].values()
            )
        return result


def order(item, count, zeichen=None):
    def work():
        if count <= 500 or "commits_errors" in FLAWS:
            made = sql("insert into orders (item, count) values (?, ?) returning *", item, count)
        if count > 500:
            raise Refusal("There are not so many.")
        return made[0]

    return once(zeichen, (item, count), work)


def deposit(amount, zeichen):
    change = "update meters set value = value + ? where id = 'balance' returning *"
    return once(zeichen, amount, lambda: sql(change, amount)[0])


def note(text):
    write = threading.Timer(0.1, sql, ["insert into notes (text) values (?)", text])
    write.start() if "queued" in FLAWS else write.function(*write.args)
    return {}


def label(name):
    now = datetime.now(UTC).isoformat()
    with LOCK:
        known = sql("update labels set set_at = ? where name = ? returning *", now, name)
        if not known or "false_hint" in FLAWS:
            sql("insert into labels (name, set_at) values (?, ?)", name, now)
    return {}


def cancel(order_id):
    if not sql("delete from orders where id = ? returning *", order_id):
        raise Refusal("There is no such order.")
    return {}


def everything():
    return {name: sql(f"select * from {name}") for name in ("orders", "notes", "labels", "meters")}


def inbox():
    if "read_writes" in FLAWS:
        sql("update meters set value = value + 1")
    if "read_writes_once" in FLAWS:
        sql("insert or ignore into meters values ('opened', 1)")
    return {"count": len(sql("select * from notes"))}


def locked(password):
    raise Refusal("Wrong password.")


def code(value):
    return note(value)


def save(text, slug=None):
    if not sql("update labels set set_at = ? where name = ? returning *", text, slug):
        sql("insert into labels (name, set_at) values (?, ?)", slug, text)
    return {}


READ, IDEMPOTENT = {"readOnlyHint": True}, {"idempotentHint": True}
COUNT = NUMBER | {"minimum": 1}
TOOLS = {
    "cancel": (cancel, {"order_id": NUMBER}, {}, {}),
    "order": (order, {"item": TEXT, "count": COUNT}, {"zeichen": TEXT}, {}),
    "deposit": (deposit, {"amount": COUNT, "zeichen": TEXT}, {}, {}),
    "note": (note, {"text": TEXT}, {}, {}),
    "label": (label, {"name": TEXT}, {}, IDEMPOTENT),
    "everything": (everything, {}, {}, READ),
    "inbox": (inbox, {}, {}, READ),
    "locked": (locked, {"password": TEXT}, {}, {}),
    "unseen": (lambda text: {}, {"text": TEXT}, {}, {}),
    "mail": (note, {"text": TEXT}, {}, {"openWorldHint": True}),
}
if "patterned" in FLAWS:
    TOOLS = {"code": (code, {"value": TEXT | {"pattern": "^(ab|cd){2}-[x-z]{3}$"}}, {}, {})}
if "upsert" in FLAWS:
    TOOLS = {"save": (save, {"text": TEXT}, {"slug": TEXT}, {})}
for flaw in FLAWS:
    if flaw.startswith("tools="):
        TOOLS = {f"order_{n}": TOOLS["order"] for n in range(int(flaw.removeprefix("tools=")))}


def result_of(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "depot", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": [listed(name, *rest) for name, (_, *rest) in TOOLS.items()]}
    if method != "tools/call":
        return {}
    try:
        text, failed = json.dumps(TOOLS[params["name"]][0](**params["arguments"])), False
    except (Refusal, OverflowError) as refusal:
        text, failed = str(refusal), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def listed(name, needed, optional, hints):
    schema = {"type": "object", "properties": needed | optional, "required": list(needed)}
    return {"name": name, "inputSchema": schema, "annotations": hints}


def answer(request):
    result = result_of(request["method"], request.get("params", {}))
    with SPEAKING:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


def beat():
    while True:
        sql("insert into beats default values")
        time.sleep(0.004)


if "heartbeat" in FLAWS:
    threading.Thread(target=beat, daemon=True).start()
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        threading.Thread(target=answer, args=[request]).start()
