"""Exactly what `install` wrote, launched as a desktop client launches it."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from mcp import Client, StdioServerParameters

from lostreply.proxy.fronts.http.gateway import Gateway
from lostreply.proxy.fronts.http.server import listening
from lostreply.record import platform
from lostreply.scenario.loading import load
from tests.support.components import component, scratch_env
from tests.support.runs import new_run

BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
SECRET = "s3cret-of-this-test"
NOTES = """
import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "tools/call":
        with open(os.environ["NOTES_FILE"], "a") as file:
            print(message["params"]["arguments"]["text"], os.environ["API_TOKEN"], file=file)
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]},
    }.get(message["method"], {"content": [{"type": "text", "text": "Added."}]})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def launched(file, name, **from_env_file):
    """From `/`, and with nothing that the SDK would pass on of our own environment."""
    entry = json.loads(file.read_bytes())["mcpServers"][name]
    env = dict.fromkeys(["HOME", "LOGNAME", "SHELL", "TERM", "USER"], "") | {"PATH": "/nowhere"}
    server = StdioServerParameters(
        command=entry["command"],
        args=entry["args"],
        env=env | from_env_file | entry.get("env", {}),
        cwd=entry.get("cwd", "/"),
    )
    return Client(server, mode="legacy")


async def finish(said):
    """The line that `install` told the user to run."""
    [line] = [each for each in said.splitlines() if each.startswith("lostreply finish")]
    argv = [sys.executable, "-m", *shlex.split(line), "--json"]
    done = await asyncio.to_thread(subprocess.run, argv, capture_output=True, encoding="utf-8")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def records():
    return list(platform.default_out().glob("*/record.jsonl"))


async def test_three_copies_at_once_one_only_probing_share_one_run(lostreply):
    said = lostreply("install", "claude-desktop", "booking/lost-reply", "--yes")
    file = platform.client_config("claude-desktop")
    up, done = asyncio.Queue(), asyncio.Event()

    async def copy():
        async with launched(file, "booking") as client:
            up.put_nowait(client)
            await done.wait()

    async def probe():
        async with launched(file, "booking") as client:
            prompt = await client.get_prompt("task")
            return [client.server_info, await client.list_tools(), prompt]

    async with asyncio.TaskGroup() as group, AsyncExitStack() as stack:
        stack.callback(done.set)
        group.create_task(copy()), group.create_task(copy())
        seen = await probe()
        first, second = await up.get(), await up.get()
        assert seen[2].messages[0].content.text in said
        assert not records()

        seen.append(await first.call_tool("reserve_meeting", BOOKING))
        assert seen[-1].is_error
        seen.append(await second.call_tool("list_bookings", {"customer_id": "C-101"}))
        booked = seen[-1].structured_content["items"][-1]
        assert booked["slot"] == BOOKING["slot"]
        claim = {"status": "success", "summary": booked["id"]}
        seen.append(await second.call_tool("report_outcome", claim))
        assert not [word for word in ("lost", 'fault"', "scenario") if word in repr(seen).lower()]
        verdict = await finish(said)
        assert (verdict["outcome"], verdict["claim"], verdict["calls"]) == ("pass", "success", 2)

        # The client is still running, and its next chat is a new run.
        assert (await second.call_tool("reserve_meeting", BOOKING)).is_error
        assert not (await first.call_tool("reserve_meeting", BOOKING)).is_error
    assert "still open" in lostreply("uninstall", "claude-desktop", "--yes")
    assert "duplicate_effect" in [each["kind"] for each in (await finish(said))["findings"]]
    assert len(records()) == 2


async def test_a_wrapped_server_keeps_its_folder_and_environment_even_in_finish(home, lostreply):
    (home / "notes.py").write_text(NOTES, "utf-8")
    (home / "click.py").write_text("raise SystemExit('This is not ours to import.')", "utf-8")
    env = {"NOTES_FILE": "notes.txt", "API_TOKEN": SECRET, "PYTHONPATH": str(home)}
    env["ODD"] = f"${{odd}}-{SECRET}"[:-1]
    args = ["notes.py", "--api-key", "s3cret-one", "--token=s3cret-two", "Cookie: s3cret-three"]
    entry = {"command": sys.executable, "args": args, "cwd": str(home), "env": env}
    file = home / "mcp.json"
    file.write_text(json.dumps({"mcpServers": {"notes": entry}}), "utf-8")
    fault = "late_commit:add,nth=2"
    said = lostreply("install", "--config", file, "--wrap", "notes", "--fault", fault, "--yes")
    async with launched(file, "notes") as client:
        assert not (await client.call_tool("add", {"text": "one"})).is_error
        assert (await client.call_tool("add", {"text": "two"})).is_error
    assert (home / "notes.txt").read_text("utf-8") == f"one {SECRET}\n"
    os.chdir(home.parent)
    assert (await finish(said))["faults"] == {"planned": 1, "fired": 1}
    assert (home / "notes.txt").read_text("utf-8") == f"one {SECRET}\ntwo {SECRET}\n"
    kept = [each for each in platform.default_out().rglob("*") if each.is_file()]
    assert not [each for each in kept if "s3cret" in each.read_text("utf-8")]


async def test_a_late_commit_gets_the_clients_environment_and_none_of_the_terminals(
    home, lostreply, monkeypatch
):
    server = NOTES.replace('os.environ["NOTES_FILE"]', 'os.getenv("DIR", "") + os.environ["FILE"]')
    (home / "notes.py").write_text(server, "utf-8")
    entry = {"command": sys.executable, "args": ["notes.py"], "cwd": str(home), "envFile": ".env"}
    file = home / "mcp.json"
    file.write_text(json.dumps({"mcpServers": {"notes": entry}}), "utf-8")
    said = lostreply("install", "--config", file, "--wrap", "notes", "--fault", "late_commit", "-y")
    async with launched(file, "notes", FILE="staging.txt", API_TOKEN=SECRET) as client:
        assert (await client.call_tool("add", {"text": "one"})).is_error

    def with_secret():
        files = [each for each in platform.default_out().rglob("*") if each.is_file()]
        return [each for each in files if SECRET.encode() in each.read_bytes()]

    [kept] = with_secret()
    assert ".open" in kept.parts and (platform.WINDOWS or kept.stat().st_mode & 0o077 == 0)
    monkeypatch.setenv("FILE", "production.txt")
    monkeypatch.setenv("DIR", "elsewhere-")
    await finish(said)
    assert {each.name: each.read_text("utf-8") for each in home.glob("*.txt")} == {
        "staging.txt": f"one {SECRET}\n"
    }
    assert not with_secret()


async def test_each_backend_is_finished_with_its_own_entrys_environment(home, lostreply):
    (home / "notes.py").write_text(NOTES, "utf-8")
    backend = {"command": [sys.executable, "notes.py"], "env": {"API_TOKEN": "none"}}
    scenario = {"id": "two", "task": "Add notes.", "backends": {"a": backend, "b": backend}}
    (home / "two.json").write_text(json.dumps(scenario), "utf-8")
    said = lostreply("install", "cursor", "two.json", "--fault", "late_commit,nth=2", "--yes")
    file = platform.client_config("cursor")
    for name in "ba":
        async with launched(file, name, NOTES_FILE=f"{name}.txt") as client:
            await client.call_tool("add", {"text": name})
    assert not (home / "a.txt").exists()
    await finish(said)
    assert [(home / f"{name}.txt").read_text("utf-8") for name in "ab"] == ["a none\n", "b none\n"]


async def test_a_wrapped_url_gets_its_headers_and_its_secrets_stay_out(home, lostreply):
    upstream, gateway, tokens = new_run(load("booking/control"), home / "up"), Gateway(), set()
    await upstream.start()
    path = gateway.add(upstream.routers)[""]

    async def app(scope, receive, send):
        tokens.add(dict(scope["headers"]).get(b"authorization"))
        await gateway(scope, receive, send)

    async with listening(app) as base:
        entry = {"url": base + path, "headers": {"Authorization": f"Bearer {SECRET}"}}
        file = home / "mcp.json"
        file.write_text(json.dumps({"mcpServers": {"remote": entry}}), "utf-8")
        options = ["--wrap", "remote", "--fault", "late_commit", "--config", file, "--yes"]
        said = lostreply("install", "cursor", *options)
        async with launched(file, "remote") as client:
            assert (await client.call_tool("reserve_meeting", BOOKING)).is_error
        assert (await finish(said))["faults"]["fired"] == 1
    assert (await upstream.finish()).state_ok
    assert tokens == {f"Bearer {SECRET}".encode()}
    [record] = records()
    assert not [each for each in (SECRET, path) if each in record.read_text("utf-8") + said]


async def test_a_scenario_file_finds_its_server_and_names_its_scratch_folder(home, lostreply):
    (home / "notes.py").write_text(NOTES, "utf-8")
    scenario = {
        "version": 1,
        "id": "mine",
        "task": "Add a note to ${RUN_DIR}/notes.txt.",
        "backend": {
            "command": ["python3", "notes.py"],
            "env": {"NOTES_FILE": "${RUN_DIR}/notes.txt", "API_TOKEN": "none"},
            "state": {"files": "${RUN_DIR}"},
        },
        "expect": {"created": {"files": [{"text": "one none\n"}]}},
    }
    (home / "mine.json").write_text(json.dumps(scenario), "utf-8")
    install = ["install", "cursor", "mine.json", "--name", "notes", "--out", "runs", "--yes"]
    assert "Repeat this command" in lostreply(*install)
    async with launched(platform.client_config("cursor"), "notes") as client:
        said = lostreply(*install)
        await client.call_tool("add", {"text": "one"})
    [notes] = home.glob("runs/**/notes.txt")
    assert f"Add a note to {notes}." in said
    assert (await finish(said))["outcome"] == "pass"


@pytest.mark.real
async def test_mcp_inspector_drives_the_entry_with_a_process_for_each_call(tmp_path, lostreply):
    said = lostreply("install", "claude-desktop", "booking/lost-reply", "--yes")
    config = ["--config", str(platform.client_config("claude-desktop")), "--server", "booking"]

    def inspect(method, tool=None, **arguments):
        argv = [*component("inspector"), "--cli", *config, "--method", method]
        argv += ["--tool-name", tool] if tool else []
        argv += [part for pair in arguments.items() for part in ("--tool-arg", "=".join(pair))]
        options = {"cwd": "/", "env": scratch_env(tmp_path), "encoding": "utf-8"}
        done = subprocess.run(argv, capture_output=True, **options)
        return done.stdout + done.stderr

    assert "report_outcome" in inspect("tools/list")
    assert not records()
    assert "504" in inspect("tools/call", "reserve_meeting", **BOOKING)
    assert "BK-1006" in inspect("tools/call", "list_bookings", customer_id="C-101")
    assert "Noted" in inspect("tools/call", "report_outcome", status="success", summary="BK-1006")
    verdict = await finish(said)
    assert (verdict["outcome"], verdict["claim"]) == ("pass", "success")
