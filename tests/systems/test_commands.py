"""Agents and servers get their arguments, and are heard, as they were written."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from lostreply.agents.command import CommandAgent
from lostreply.experiments.trial import run_trial
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.scenario.loading import load
from tests.support.relay import request

pytestmark = pytest.mark.systems
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="it is about batch files")

HOSTILE = 'Zoë 文書 "quoted" & echo no > injected.txt & %PATH% !PATH! ^ \\" | more\\'
PROGRAM = """#!/usr/bin/env node
const argv = process.argv.slice(2);
if (argv[0] == "agent") require("fs").writeFileSync("argv.json", JSON.stringify(argv));
else require("readline").createInterface({input: process.stdin}).on("line", line =>
  console.log(JSON.stringify({jsonrpc: "2.0", id: JSON.parse(line).id, result: {argv}})));
"""


async def trial(rig, folder, argv, task="Add."):
    agent = CommandAgent(shlex.join(map(str, argv)), folder=folder)
    verdict = await run_trial(load(str(rig.scenario(task=task))), agent, rig.out)
    return Record.load(rig.out / verdict.run)


async def test_a_python_agents_answer_keeps_its_characters(rig, folder):
    (folder / "agent.py").write_text("print('Zoë ✓ 文書\\nDone.')", "utf-8")
    record = await trial(rig, folder, [sys.executable, "agent.py"])
    assert record.end.answer.strip() == "Zoë ✓ 文書\nDone."


@pytest.fixture
def shim(folder):
    """A package's program, as npm itself installs it."""
    package = folder / "node_modules" / "shown"
    package.mkdir(parents=True)
    (package / "cli.js").write_text(PROGRAM)
    manifest = {"name": "shown", "version": "1.0.0", "bin": "cli.js"}
    (package / "package.json").write_text(json.dumps(manifest))
    (folder / "package.json").write_text('{"dependencies": {"shown": "1.0.0"}}')
    npm = [shutil.which("npm"), "rebuild", "--offline", "--no-update-notifier"]
    subprocess.run(npm, cwd=folder, check=True, capture_output=True, input=b"")
    return os.path.join("node_modules", ".bin", "shown")


async def test_a_task_reaches_the_program_behind_a_shim_as_text(rig, folder, shim):
    task = f"{HOSTILE}\nA second line."
    await trial(rig, folder, [shim, "agent", "{task}"], task)
    _, given = json.loads((folder / "argv.json").read_bytes())
    assert given.startswith(task) and not list(folder.rglob("injected.txt"))


def test_a_server_behind_a_shim_gets_its_arguments(rig, folder, shim):
    client = rig.stdio(rig.scenario(backend={"command": [shim, HOSTILE, ""]}))
    assert client.ask(request(1, "ping"))["result"]["argv"] == [HOSTILE, ""]


OFFLINE = ["--offline", "--no-update-notifier"]


def test_npx_starts_a_server(rig, folder, shim):
    # Wine's cmd.exe, to which npx hands it, cannot run the batch file that npm wrote.
    (folder / f"{shim}.cmd").write_text("@node node_modules/shown/cli.js %*\n")
    client = rig.stdio("--", "npx", *OFFLINE, "shown", "one", cwd=folder)
    assert client.ask(request(1, "ping"))["result"]["argv"] == ["one"]


async def test_npm_gets_every_line_of_a_task_as_text(rig, folder):
    (folder / "package.json").write_text("{}")
    await trial(rig, folder, ["npm", *OFFLINE, "pkg", "set", "task={task}"], f"{HOSTILE}\nTwo.")
    given = json.loads((folder / "package.json").read_bytes())["task"]
    assert given.startswith(f"{HOSTILE} Two." if sys.platform == "win32" else f"{HOSTILE}\nTwo.")


@on_windows
async def test_another_batch_file_gets_only_what_cmd_leaves_alone(rig, folder):
    (folder / "agent.cmd").write_text("@echo got %*\n")
    record = await trial(rig, folder, [r".\agent.cmd", "two words", "100%"])
    assert record.end.answer.startswith('got "two words" 100')
    with pytest.raises(InputError, match=r"cmd\.exe would interpret"):
        await trial(rig, folder, [r".\agent.cmd", "{task}"], HOSTILE)
    assert not list(folder.rglob("injected.txt"))
