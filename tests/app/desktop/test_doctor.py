"""`doctor`, on entries that `install` has just written."""

import json
import sys

import pytest

from lostreply.record import platform

SECRET = "s3cret-of-this-test"
SERVER = """
import json, os, sys
if os.environ["MODE"] != "up":
    sys.exit(f"The key {os.environ['API_TOKEN']} was refused.")
for line in sys.stdin:
    message = json.loads(line)
    info = {"name": "notes", "version": "1"}
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if message["method"] == "tools/list":
        result = {"tools": [{"name": sys.argv[1], "inputSchema": {"type": "object"}}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.fixture
def project(home, lostreply):
    """A project's file, with one server wrapped and one that must not be started."""
    file = home / "project" / ".vscode" / "mcp.json"
    file.parent.mkdir(parents=True)
    (home / "project" / "notes.py").write_text(SERVER)
    (home / "project" / ".env").write_text(f'# Mine.\nMODE="up"\nexport API_TOKEN={SECRET}\n')
    notes = {
        "command": sys.executable,
        "args": ["notes.py", "${workspaceFolderBasename}"],
        "envFile": "${workspaceFolder}/.env",
    }
    file.write_text(json.dumps({"servers": {"notes": notes, "other": {"command": "none"}}}))
    lostreply("install", "vscode", "--config", file, "--wrap", "notes", "--yes")
    return file


def change(file, **keys):
    document = json.loads(file.read_text("utf-8"))
    document["servers"]["notes"] |= keys
    file.write_text(json.dumps(document))


def test_an_entry_is_found_and_started_in_its_project_with_its_env_file(project, lostreply):
    assert lostreply("doctor") == f"In {project}:\n  notes: ok, tools: 1\n"
    assert not list(platform.default_out().rglob("*.json*"))


def test_a_server_that_stops_is_quoted_without_its_secrets(project, lostreply):
    change(project, env={"MODE": "down"})
    said = lostreply("doctor", "--config", project, "notes", status=1)
    assert "notes: FAILED" in said and "was refused." in said and SECRET not in said


@pytest.mark.parametrize(
    ("keys", "status", "said"),
    [
        ({"command": "/gone/python"}, 1, "no program /gone/python"),
        ({"cwd": "${userHome}/gone"}, 1, "gone does not exist"),
        ({"envFile": "gone.env"}, 1, "correct `envFile`"),
        ({"env": {"KEY": "${env:NOT_SET_HERE}"}}, 1, "NOT_SET_HERE, which is not set"),
        ({"env": ["KEY"]}, 1, "`env` an object"),
        ({"env": {"KEY": "${input:key}"}}, 0, "not started"),
        ({"env": {"KEY": "${input:key}"}, "sandboxEnabled": True}, 1, "allowWrite"),
    ],
)
def test_what_can_be_told_without_starting_it(project, lostreply, keys, status, said):
    change(project, **keys)
    assert said in lostreply("doctor", status=status)


def test_an_entry_that_does_not_answer_in_time(project, lostreply):
    assert "no answer in 0.01 s" in lostreply("doctor", "--timeout", 0.01, status=1)


def test_an_entry_under_a_key_that_its_client_does_not_read(project, lostreply):
    portable = project.rename(project.parent.with_name(".mcp.json"))
    assert "reads `mcpServers`" in lostreply("doctor", "vscode", "--config", portable, status=1)


def test_a_file_is_known_for_as_long_as_it_has_a_scenario_of_ours(home, lostreply):
    file = home / "mine.json"
    file.write_text(json.dumps({"servers": {"notes": {"command": "none"}}}))
    lostreply("install", "booking/control", "--config", file, "--yes")
    file.write_text(file.read_text("utf-8") + "}", "utf-8")
    assert "more after the end" in lostreply("doctor", status=1)
    file.write_text(file.read_text("utf-8")[:-1], "utf-8")
    lostreply("uninstall", "--config", file, "--yes")
    file.write_text("}")
    assert "Nothing of ours" in lostreply("doctor")
