"""One server of notes, on stdio or as an ASGI app, with any one quirk of real servers switched on.

python quirky.py QUIRK    serves stdio
"""

import asyncio
import gzip
import json
import os
import sys
import time

MODERN = "2026-07-28"
JSON, STREAM = "application/json", "text/event-stream"
CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def tool(name, reads=False, **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads}}


def error(identifier, code, text):
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": code, "message": text}}


def event(message, head=""):
    return f"{head}data: {json.dumps(message)}\n\n".encode()


class Notes:
    def __init__(self, quirk):
        self.quirk, self.notes, self.title = quirk, [], ""
        text = {"type": "string"} | ({"x-mcp-header": "Text"} if quirk == "header_params" else {})
        self.add = tool("add", text=text)
        self.tools = [tool("notes", reads=True), tool("rename")]
        self.tools += [] if quirk == "late_tool" else [self.add]

    def answer(self, message):
        identifier, params = message.get("id"), message.get("params", {})
        if identifier is None or "method" not in message:
            return None
        if self.quirk == "integer_ids" and not (type(identifier) is int and identifier < 2**31):
            return error(None, -32600, "Bad id")
        if self.quirk == "retyped_ids":
            identifier = str(identifier)
        result = self._result(message["method"], params)
        if result is None:
            return error(identifier, -32601, "Method not found")
        if self.quirk == "header_params":
            result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return {"jsonrpc": "2.0", "id": identifier, "result": result}

    def _result(self, method, params):
        capabilities = {"tools": {"listChanged": self.quirk == "late_tool"}}
        if method == "server/discover" and self.quirk == "header_params":
            return {"supportedVersions": [MODERN], "capabilities": capabilities}
        if method == "initialize":
            about = {"name": "notes", "version": "1"}
            version = params["protocolVersion"]
            return {"protocolVersion": version, "capabilities": capabilities, "serverInfo": about}
        if method == "tools/list":
            last = {"nextCursor": ""} if self.quirk == "empty_cursor" else {}
            if params.get("cursor"):
                return {"tools": self.tools[1:]} | last
            return {"tools": self.tools[:1], "nextCursor": "2"}
        if method == "tools/call":
            text = json.dumps(self._call(params["name"], params.get("arguments", {})))
            return {"content": [{"type": "text", "text": text}]}
        return {} if method == "ping" else None

    def _call(self, name, arguments):
        if name == "add":
            self.notes.append({"id": len(self.notes) + 1, **arguments})
            return self.notes[-1]
        if name == "rename":
            self.title = arguments["title"]
            self.tools += [] if self.add in self.tools else [self.add]
        return {"title": self.title, "notes": self.notes}


class Web:
    def __init__(self, quirk):
        self.quirk, self.server = quirk, Notes(quirk)
        self.sessions, self.seen = {}, []
        self.gets, self.replies = 0, []

    def forget(self):
        for queue in self.sessions.values():
            queue.put_nowait(None)
        self.sessions.clear()

    async def __call__(self, scope, receive, send):
        body, more = b"", True
        while more:
            part = await receive()
            body, more = body + part.get("body", b""), part.get("more_body")
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        message = json.loads(body) if body else {}
        self.seen.append((scope["method"], headers, message))
        route = self._old if self.quirk.startswith("old_sse") else self._streamable
        status, fields, content = route(scope, headers, message)
        if isinstance(content, dict):
            fields, content = fields | {"content-type": JSON}, json.dumps(content).encode()
        if self.quirk == "gzip" and content:
            fields, content = fields | {"content-encoding": "gzip"}, gzip.compress(content)
        encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
        await send({"type": "http.response.start", "status": status, "headers": encoded})
        if fields.get("x-cut"):
            await send({"type": "http.response.body", "body": content, "more_body": True})
            scope["lostreply.socket"].hang_up()
            await receive()
            return
        if isinstance(content, asyncio.Queue):
            gone = asyncio.ensure_future(receive())
            gone.add_done_callback(lambda _: content.put_nowait(None))
            while chunk := await content.get():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            gone.cancel()
        await send(
            {"type": "http.response.body", "body": content if type(content) is bytes else b""}
        )

    def _open(self):
        session = os.urandom(4).hex()
        self.sessions[session] = asyncio.Queue()
        return session

    def _old(self, scope, headers, message):
        any_method = self.quirk == "old_sse_any_method" and scope["path"] != "/post"
        if scope["method"] == "GET" or any_method:
            host = "http://127.0.0.1:1" if self.quirk == "old_sse_elsewhere" else ""
            queue = self.sessions[session := self._open()]
            queue.put_nowait(f": hi\n\nevent: endpoint\ndata: {host}/post?{session}\n\n".encode())
            return 200, {"content-type": STREAM}, queue
        if scope["path"] != "/post":
            return 403 if self.quirk == "old_sse_gateway" else 405, {}, b""
        if (queue := self.sessions.get(scope["query_string"].decode())) is None:
            return 404, {}, b""
        reply = self.server.answer(message)
        if self.quirk == "old_sse_breaks" and message.get("params", {}).get("name") == "add":
            self.forget()
        elif reply:
            queue.put_nowait(event(reply))
        return 202, {}, b"Accepted"

    def _streamable(self, scope, headers, message):
        quirk, fields = self.quirk, {}
        if quirk == "user_agent" and "user-agent" not in headers:
            return 403, {}, b"Forbidden"
        if quirk == "gzip" and "gzip" not in headers.get("accept-encoding", ""):
            return 406, {}, b""
        session = headers.get("mcp-session-id")
        if quirk == "header_params":
            text = message.get("params", {}).get("arguments", {}).get("text")
            name = self.server.add["inputSchema"]["properties"]["text"]["x-mcp-header"]
            if headers.get(f"mcp-param-{name.lower()}") != text:
                return 400, {}, error(message["id"], -32020, "Header mismatch")
        elif message.get("method") == "initialize":
            session = self._open()
            fields = {"mcp-session-id": session, "set-cookie": f"node={session}; Path=/"}
        elif session not in self.sessions:
            status = 404 if quirk == "forgets_404" else 400
            return status, {}, error(message.get("id"), -32000, "Wer sind Sie?")
        elif quirk == "cookies" and f"node={session}" not in headers.get("cookie", ""):
            return 503, {}, b"Another node"
        if "last-event-id" in headers:
            return 200, {"content-type": STREAM}, self.replies[int(headers["last-event-id"])]
        if scope["method"] != "POST":
            return self._get(session) if scope["method"] == "GET" else (200, {}, b"")
        reply = self.server.answer(message)
        if reply is None:
            return 202, {}, b""
        if quirk == "fails_with_400" and message["method"] in ("tools/call", "ping"):
            return 400, {}, error(None, -32000, "Something went wrong")
        if quirk == "cuts_streams" and message["method"] == "tools/call":
            self.replies.append(event(reply))
            first = b"id: %d\nretry: 1\ndata:\n\n" % (len(self.replies) - 1)
            return 200, {"content-type": STREAM, "x-cut": "1"}, first
        if quirk == "other_events":
            decoy = event(error(message["id"], -1, "Not a message"), "event: audit\n")
            return 200, fields | {"content-type": STREAM}, decoy + event(reply)
        return 200, fields, reply

    def _get(self, session):
        if self.quirk != "refuses_stream_once":
            return 405, {}, b""
        self.gets += 1
        if self.gets == 2:
            return 502, {}, b"Bad gateway"
        if self.gets == 1:
            return 200, {"content-type": STREAM}, b"retry: 10\n\n"
        self.sessions[session].put_nowait(event(CHANGED))
        return 200, {"content-type": STREAM}, self.sessions[session]


def serve_stdio(quirk):
    server, greeted = Notes(quirk), False
    if quirk == "slow_start":  # It is up once the test makes the file.
        print("added 70 packages", flush=True)
        while not os.path.exists("installed"):
            time.sleep(0.01)
    for line in sys.stdin:
        message = json.loads(line)
        greeted |= message.get("method") == "initialize"
        if quirk == "exits_on_discover" and not greeted:
            sys.exit(1)
        if reply := server.answer(message):
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve_stdio(sys.argv[1])
