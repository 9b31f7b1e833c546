"""One test for each bug that another MCP proxy has shipped."""

import asyncio
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from mcp.shared.inbound import (
    InboundModernRoute,
    classify_inbound_request,
    validate_mcp_param_headers,
)

from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.server import listening
from lostreply.scenario.model import Backend, Scenario
from tests.support.relay import (
    ENVELOPE,
    RAW_SERVER,
    HttpClient,
    call,
    eventually,
    messages,
    notice,
    request,
)
from tests.support.runs import new_run


def test_01_meta_arrives_and_progress_comes_back(rig):
    client = rig.http(*rig.server).client().greet()
    meta = {"progressToken": "p", "vendor/key": [1]}
    progress, reply = messages(client.post(call(1, "echo", _meta=meta)))
    assert progress["params"]["progressToken"] == "p"
    assert reply["id"] == 1
    assert rig.received()[-1]["params"]["_meta"] == meta


def test_02_structured_content_titles_annotations_and_unknown_fields_survive(rig):
    client = rig.http("--fault", "lost_reply:add", *rig.server).client().greet()
    assert client.ask(call(1, "echo", {"a": 1}))["result"]["structuredContent"] == {"a": 1}
    notes = client.ask(request(2, "tools/list"))["result"]["tools"][1]
    assert (notes["title"], notes["annotations"]) == ("Notes", {"readOnlyHint": True})
    assert client.ask(request(3, "tools/list", cursor="2"))["result"]["tools"][0]["x-vendor"] == [1]


def test_03_capabilities_list_changes_and_pages_are_the_servers_own(rig):
    client = rig.http(*rig.server).client().greet()
    assert client.greeting["result"]["capabilities"] == {"tools": {"listChanged": True}}
    assert client.ask(request(1, "tools/list"))["result"]["nextCursor"] == "2"
    assert client.ask(request(2, "tools/list", cursor="2"))["result"]["tools"][0]["name"] == "echo"
    stream = messages(client.listen())
    changed = notice("tools/list_changed")
    client.ask(call(3, "say", {"hex": (json.dumps(changed) + "\n").encode().hex()}))
    assert next(stream) == changed


def test_04_a_cancellation_overtakes_nothing_and_names_the_mapped_id(rig):
    proxy = rig.http(*rig.server)
    first, second = proxy.client().greet(), proxy.client().greet()
    with ThreadPoolExecutor() as pool:
        kept = pool.submit(first.ask, call(5, "echo", {"until": "go", "who": "first"}))
        eventually(lambda: b"first" in rig.wire())
        pool.submit(second.post, call(5, "echo", {"until": "go", "who": "second"}))
        eventually(lambda: b"second" in rig.wire())
        second.post(notice("cancelled", requestId=5))
        eventually(lambda: b"cancelled" in rig.wire())
        *_, one, other, cancellation = rig.received()
        rig.release()
    assert one["id"] == 5 != other["id"] == cancellation["params"]["requestId"]
    assert kept.result()["result"]["structuredContent"]["who"] == "first"
    assert [each.cancelled_at is not None for each in rig.record().calls.values()] == [False, True]


@pytest.mark.parametrize("failure", ["closed", "500", "empty stream"])
def test_05_an_upstream_failure_is_an_error_at_once(rig, failure):
    def respond(exchange):
        if not exchange.routine() and failure != "closed":
            exchange.start(
                *((500, "text/html") if failure == "500" else (200, "text/event-stream"))
            )

    client = rig.stdio("--url", rig.upstream(respond).url).greet()
    reply = client.ask(call(1, "add"))
    assert reply["id"] == 1 and "error" in reply
    assert [(each.kind, each.owner) for each in rig.record().problems] == [
        ("backend_failed", "environment")
    ]


def test_06_a_dead_upstream_session_is_replaced(rig):
    alive = ["s1"]

    def respond(exchange):
        if exchange.headers.get("mcp-session-id") not in (None, alive[0]):
            exchange.start(404)
        elif not exchange.routine(alive[0]):
            exchange.reply({"content": [], "session": exchange.headers["mcp-session-id"]})

    client = rig.stdio("--url", rig.upstream(respond).url).greet()
    assert client.ask(call(1, "add"))["result"]["session"] == "s1"
    alive[0] = "s2"
    assert client.ask(call(2, "add"))["result"]["session"] == "s2"


def test_07_a_stdio_client_gets_modern_headers_made_for_it(rig):
    schema = {"properties": {"city": {"type": "string", "x-mcp-header": "City"}}}
    upstream = rig.upstream(
        lambda it: it.reply({"tools": [{"name": "päy", "inputSchema": schema}]})
    )
    client = rig.stdio("--url", upstream.url, "--header", "X-Team: blue")
    client.ask(request(1, "tools/list", _meta=ENVELOPE))
    client.ask(call(2, "päy", {"city": " Zürich"}, _meta=ENVELOPE))
    seen = upstream.seen[-1]
    headers = {name.lower(): value for name, value in seen.headers.items()}
    assert isinstance(classify_inbound_request(seen.message, headers=headers), InboundModernRoute)
    assert validate_mcp_param_headers(schema, {"city": " Zürich"}, headers) is None
    assert headers["x-team"] == "blue" and "mcp-param-city" in headers


@pytest.mark.parametrize("rules", [[], ["--fault", "delay:ask,delay=0.01"]])
def test_08_an_elicitation_arrives_while_its_call_is_open(rig, rules, tmp_path):
    inner = rig.http("--out", tmp_path / "inner", *rig.server)
    client = rig.http(*rules, "--url", inner.url).client().greet()
    stream = messages(client.post(call(1, "ask"), stream=True))
    question = next(stream)
    answer = {"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}
    assert client.post(answer).status_code == 202
    assert next(stream)["result"]["structuredContent"] == {"action": "accept"}


async def test_09_a_tool_may_take_an_hour(rig, monkeypatch):
    """Both kinds of backend in a chain, on a clock that jumps: every timer that is set goes off."""
    child = new_run(
        Scenario(id="c", backends={"": Backend(command=tuple(rig.server[1:]))}), rig.out
    )
    gateway, loop = Gateway(), asyncio.get_running_loop()
    async with listening(gateway) as base:
        await child.start()
        url = base + gateway.add(child.routers)[""]
        outer = new_run(Scenario(id="u", backends={"": Backend(url=url)}), rig.out)
        await outer.start()
        client = await asyncio.to_thread(HttpClient(base + gateway.add(outer.routers)[""]).greet)
        reply = asyncio.create_task(asyncio.to_thread(client.ask, call(1, "echo", {"until": "go"})))
        await asyncio.to_thread(eventually, lambda: b"until" in rig.wire())
        clock = loop.time
        monkeypatch.setattr(loop, "time", lambda: clock() + 3600)
        await asyncio.sleep(0.1)
        rig.release()
        assert "result" in await reply
        await outer.close()
        await child.close()


def test_10_a_reply_of_ten_megabytes_passes(rig):
    client = rig.stdio(*rig.server).greet()
    assert len(client.ask(call(1, "big", {"size": 10**7}))["result"]["content"][0]["text"]) == 10**7
    assert client.ask(call(2, "echo", {"text": "y" * 10**6}))["id"] == 2


def test_11_a_notification_or_a_request_with_the_same_id_is_not_the_reply(rig):
    client = rig.stdio(*rig.server).greet()
    assert client.ask(call(1, "ask", _meta={"progressToken": 1}))["method"].endswith("progress")
    assert (client.next()["id"], rig.record().calls[1].delivery) == (1, None)
    reply = client.ask({"jsonrpc": "2.0", "id": 1, "result": {"action": "decline"}})
    assert rig.record().calls[1].delivery.reply.result == reply["result"]


def test_12_no_grandchild_outlives_the_proxy_and_no_child_is_leaked(rig):
    proxy = rig.http(*rig.server)
    spawned = [
        proxy.client().greet().ask(call(1, "spawn", {"detached": detached}))
        for detached in (False, True)
    ]
    assert len(rig.pids()) == 1
    family = [psutil.Process(each["result"]["structuredContent"]["pid"]) for each in spawned]
    family.append(psutil.Process(rig.pids()[0]))
    assert proxy.close() == 0
    eventually(lambda: all(_gone(each) for each in family))


def _gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_13_a_vanished_client_or_a_failed_spawn_harms_nobody_else(rig, tmp_path):
    script = tmp_path / "server.py"
    script.write_text(Path(RAW_SERVER).read_text())
    proxy = rig.http("--", sys.executable, script, rig.home)
    client, rude = proxy.client().greet(), proxy.client().greet()
    body = json.dumps(call(1, "big", {"size": 10**7})).encode()
    port = int(proxy.url.split(":")[2].split("/")[0])
    with socket.create_connection(("127.0.0.1", port)) as connection:
        session = rude.http.headers["mcp-session-id"]
        head = f"Host: localhost\r\nContent-Type: application/json\r\nMcp-Session-Id: {session}"
        connection.sendall(
            f"POST /mcp HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
        )
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert "result" in client.ask(call(1, "echo"))
    script.rename(tmp_path / "away")
    assert "error" in client.ask(call(2, "die"))
    assert "error" in client.ask(call(3, "echo"))
    (tmp_path / "away").rename(script)
    assert "result" in client.ask(call(4, "echo"))
    assert [each["method"] for each in rig.received()[-3:]] == [
        "initialize",
        "notifications/initialized",
        "tools/call",
    ]


def test_14_one_backend_serves_every_call_of_a_run(rig):
    proxy = rig.http(*rig.server)
    for number in range(3):
        client = proxy.client().greet()
        client.ask(call(1, "add", {"n": number}))
        assert client.http.delete(proxy.url).status_code == 200
    assert len(rig.pids()) == 1 and len(rig.notes()) == 3


def test_15_the_wrapped_command_inherits_the_environment(rig):
    client = rig.stdio(*rig.server, env=os.environ | {"FROM_PARENT": "yes"}).greet()
    reply = client.ask(call(1, "env", {"name": "FROM_PARENT"}))
    assert reply["result"]["structuredContent"] == {"value": "yes"}


def test_16_a_challenge_is_relayed_whole(rig):
    challenge = 'Bearer error="invalid_token", resource_metadata="https://a.example/x", scope="a b"'

    def respond(exchange):
        exchange.start(401, "text/plain", www_authenticate=challenge)
        exchange.wfile.write(b"who are you?")

    url = rig.upstream(respond).url
    for message in (request(1, "initialize"), call(2, "add"), notice("initialized")):
        response = rig.http("--url", url).client().post(message)
        assert (response.status_code, response.content) == (401, b"who are you?")
        assert response.headers["www-authenticate"] == challenge
    error = rig.stdio("--url", url).ask(request(1, "initialize"))["error"]
    assert error["data"]["www-authenticate"] == challenge


def test_17_no_redirect_and_a_notification_gets_an_empty_202(rig):
    client = rig.http(*rig.server).client().greet()
    for url in (client.url, client.url + "/"):
        client.url = url
        response = client.post(notice("roots/list_changed"))
        assert (response.status_code, response.content) == (202, b"")
