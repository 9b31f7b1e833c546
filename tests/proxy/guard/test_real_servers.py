"""The official client, through the guard, before servers that we did not write."""

import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.support.components import component, scratch_env

pytestmark = pytest.mark.real
KEY = "idempotency_key"


def client(tmp_path, command):
    guard = ["-m", "lostreply", "guard", "--store", str(tmp_path / "store.db"), "--", *command]
    env = scratch_env(tmp_path)
    return Client(StdioServerParameters(command=sys.executable, args=guard, env=env), mode="auto")


async def test_a_commit_is_made_once_across_a_restart(tmp_path):
    def git(*arguments):
        command = ["git", "-C", str(tmp_path), *arguments]
        return subprocess.check_output(command, env=scratch_env(tmp_path), encoding="utf-8")

    git("init", "-q")
    git("-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "0")
    results = []
    for name in ("first", "second"):
        (tmp_path / name).touch()
        git("add", name)
        async with client(tmp_path, component("mcp-server-git")) as agent:
            asked = {"repo_path": str(tmp_path), "message": "once", KEY: "k"}
            results.append((await agent.call_tool("git_commit", asked)).content)
    assert results[0] == results[1]
    assert git("log", "--format=%s").split() == ["once", "0"]


async def test_an_edit_is_made_once_and_a_file_can_be_set_back(tmp_path):
    file = tmp_path / "list.txt"
    async with client(tmp_path, [*component("server-filesystem"), str(tmp_path)]) as agent:
        tools = {each.name: each.input_schema for each in (await agent.list_tools()).tools}
        assert KEY in tools["edit_file"]["properties"]
        assert KEY not in tools["read_text_file"]["properties"]
        for content in ("a", "b", "a"):
            await agent.call_tool("write_file", {"path": str(file), "content": content})
        for _ in range(2):
            edits = [{"oldText": "a", "newText": "a+"}]
            result = await agent.call_tool("edit_file", {"path": str(file), "edits": edits})
    assert file.read_text("utf-8") == "a+"
    assert not result.is_error and "not run again" in result.content[-1].text
