"""A world on the wire: in process, and as an outside server under the official client."""

import json
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from lostreply.worlds.registry import WORLDS
from lostreply.worlds.server import serve

SLOT = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
SERVER = ["-m", "lostreply.worlds"]
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "t", "version": "1"},
}
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def request(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()


async def converse(instance, *lines):
    """Send everything and hang up at once."""
    pending, replies = list(lines), []

    async def receive():
        return pending.pop(0) if pending else None

    await serve(instance, receive, replies.append)
    return {reply["id"]: reply for reply in map(json.loads, replies)}


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_the_official_client_books_through_an_outside_process(mode, tmp_path):
    path = tmp_path / "a folder" / "world.db"
    arguments = [*SERVER, "booking", "--db", str(path), "--task", "Book it."]
    async with Client(
        StdioServerParameters(command=sys.executable, args=arguments), mode=mode
    ) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        booked = await client.call_tool("reserve_meeting", SLOT)
        missing = await client.call_tool("get_booking", {"booking_id": "BK-1"})
        prompt = await client.get_prompt((await client.list_prompts()).prompts[0].name)

    assert tools["list_bookings"].annotations.read_only_hint
    assert not tools["reserve_meeting"].annotations.idempotent_hint
    assert json.loads(booked.content[0].text) == booked.structured_content
    assert missing.is_error
    assert prompt.messages[0].content.text == "Book it."
    shared = WORLDS.get("booking").open({}, path=path)
    assert shared.state()["bookings"][-1] == booked.structured_content
    assert shared.call_at(0, "get_booking", {"booking_id": "BK-1006"})["isError"]


async def test_a_past_answer_has_the_shape_of_the_legacy_wire():
    instance = WORLDS.get("booking").open({})
    replies = await converse(
        instance,
        request(1, "initialize", **HELLO),
        request(2, "tools/call", name="list_bookings", arguments={}),
        request(3, "tools/call", name="get_booking", arguments={"booking_id": "BK-1"}),
        request(4, "prompts/list"),
    )
    assert replies[1]["result"]["serverInfo"]["name"] == "booking"
    assert replies[2]["result"] == instance.call_at(0, "list_bookings", {})
    assert replies[3]["result"] == instance.call_at(0, "get_booking", {"booking_id": "BK-1"})
    assert replies[4]["result"]["prompts"] == []


async def test_modern_lists_are_never_cached_and_bad_lines_do_no_harm():
    replies = await converse(
        WORLDS.get("booking").open({}, task="Book it."),
        b"\xff not JSON",
        request(1, "server/discover", _meta=MODERN),
        request(2, "tools/list", _meta=MODERN),
        request(3, "prompts/list", _meta=MODERN),
        request(4, "prompts/get", name="other", _meta=MODERN),
    )
    for id in (1, 2, 3):
        assert (replies[id]["result"]["ttlMs"], replies[id]["result"]["cacheScope"]) == (
            0,
            "private",
        )
    assert replies[4]["error"]["code"] == -32602


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["boking"], "Did you mean 'booking'?"),
        (["booking", "--options", "[1"], "--options: give a JSON object"),
        (["booking", "--options", '{"size": 1}'], "unknown option 'size'"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    done = subprocess.run(
        [sys.executable, *SERVER, *arguments], capture_output=True, text=True, input=""
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_listing_worlds_and_scenarios_does_without_the_sdk():
    program = (
        "import sys; from lostreply.worlds.registry import WORLDS;"
        "assert all(world.scenarios() for world in WORLDS.all().values());"
        "assert not {'mcp', 'pydantic', 'jsonschema'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_installed_package_adds_a_world_by_its_entry_point(tmp_path):
    module = (
        "from lostreply.worlds.kit import World, register\n"
        "register(World('extra', schema='CREATE TABLE things (id TEXT)'))\n"
    )
    (tmp_path / "extra_world.py").write_text(module, encoding="utf-8")
    info = tmp_path / "extra-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1\n", encoding="utf-8")
    (info / "entry_points.txt").write_text(
        "[lostreply.worlds]\nextra = extra_world\n", encoding="utf-8"
    )
    hello = request(1, "initialize", **HELLO) + b"\n"
    done = subprocess.run(
        [sys.executable, *SERVER, "extra"],
        cwd=tmp_path,
        input=hello,
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "extra"
