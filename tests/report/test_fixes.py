"""A failure's report names whose it is to fix, and its command does what it says."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lostreply.agents.program import Program
from lostreply.report.fixes import fix_for, rerun_for_found
from lostreply.scenario.loading import load
from tests.support.relay import Rig
from tests.support.runs import new_run

NAIVE = ("--agent", "builtin:naive", "--jobs", "1")


def told(text):
    fix, command = (re.search(rf"(?m)^  {label}: (.*)", text) for label in ("Fix", "Test it"))
    return fix[1], command and shlex.split(command[1])


def test_the_command_for_a_duplicate_repeats_the_run_with_the_guard(cli, tmp_path):
    name = "-it's $(touch owned) <b>.yaml"
    shutil.copy(load("booking/control").folder / "control.yaml", tmp_path / name)
    done = cli("run", f"./{name}", *NAIVE, "--fault", "lost_reply:reserve_*", "--out", "o")
    fix, command = told(done.out)
    assert done.status == 1 and fix.startswith("In the agent") and "lostreply guard" in fix
    assert command[:3] == ["lostreply", "run", str(tmp_path / name)]
    assert cli(*command[1:], "--out", "again").status == 0
    [trial] = Path("again").glob("*-1-*/verdict.json")
    assert '"fired_faults":["lost_reply"]' in trial.read_text("utf-8")
    page = cli("report", "o", "--format", "html", "--output", "-").out
    assert shlex.join(command) in html.unescape(page) and "<b>.yaml" not in page


def test_what_an_exploration_found_is_tested_by_its_own_file(cli):
    done = cli("explore", "booking/control", *NAIVE, "--faults", "lost_reply", "--out", "o")
    _, command = told(done.out)
    assert command[-1] == "--guard" and cli(*command[1:], "--out", "with").status == 0
    assert cli(*command[1:-1], "--out", "without").status == 1
    page = cli("report", "o", "--format", "html", "--output", "-").out
    assert shlex.join(command) in html.unescape(page)


@pytest.mark.parametrize(
    ("verb", "option", "label", "status", "said"),
    [
        ("explore", "--faults", "Run the agent on it again", 1, b"duplicate_effect"),
        ("run", "--fault", "Test it", 0, b"1 trial: 1 pass"),
    ],
)
def test_a_command_agent_is_run_again_from_any_folder(
    cli, tmp_path, verb, option, label, status, said
):
    shutil.copy(Path(__file__).parents[1] / "support/calling_agent.py", tmp_path / "agent.py")
    file = tmp_path / "book.json"
    meeting = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
    scenario = {"backend": {"world": "booking"}, "task": "Book."}
    file.write_text(json.dumps(scenario | {"expect": {"created": {"bookings": [meeting]}}}))
    arguments = json.dumps(meeting | {"title": "Check-in"})
    agent = shlex.join([sys.executable, "agent.py", "reserve_meeting", arguments])
    cli(verb, file, "--agent", agent, option, "duplicate_delivery", "--out", "o")
    markdown = cli("report", "o", "--format", "markdown").out
    command = re.search(rf"{label}: `(.*)`\n", markdown)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, shell=True, cwd="o", env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.returncode == status and said in done.stdout, done


@pytest.mark.parametrize(
    ("stored", "command", "lacking"),
    [
        (
            {"agent": {"name": "python a.py", "command": []}, "started_in": "/my work"},
            "cd '/my work' && lostreply run FILE --agent 'python a.py'",
            False,
        ),
        (
            {"agent": {"name": "a2a:http://127.0.0.1:1"}},
            "FILE --agent a2a:http://127.0.0.1:1",
            False,
        ),
        (
            {"agent": {"api": "openai", "requested_model": "m", "base_url": "http://h/v1"}},
            "FILE --model openai:m --base-url http://h/v1",
            False,
        ),
        ({"agent": {"name": "a --token ***", "command": []}}, "lostreply run FILE", True),
    ],
)
def test_each_kind_of_agent_is_named_again_or_asked_for(tmp_path, stored, command, lacking):
    again = rerun_for_found(tmp_path, stored, {"file": "a.yaml", "needs": []})
    assert again.command.endswith(command.replace("FILE", shlex.quote(str(tmp_path / "a.yaml"))))
    assert ("name your agent" in again.remark) == lacking


def test_an_agent_is_named_again_as_a_person_would_type_it(tmp_path):
    def again(*words):
        stored = {"agent": Program(words).description}
        command = rerun_for_found(tmp_path, stored, {"file": "a.yaml", "needs": []}).command
        assert Program(shlex.split(command)[-1]).argv == list(words)
        return command.partition(" --agent ")[2]

    assert again("python", "my a.py", "{mcp_url}") == """'python "my a.py" {mcp_url}'"""
    again("a", "", "it's", 'say "no"', "C:\\a b\\", "$HOME", "#")


def test_the_guard_is_not_offered_for_what_it_does_not_fix(cli):
    done = cli("run", "backoffice/order-phantom", *NAIVE, "--out", "o")
    fix, command = told(done.out)
    assert "guard" not in fix + " ".join(command)
    assert cli(*command[1:], "--out", "again").status == 1


@pytest.mark.parametrize(
    ("tools", "second", "said", "command"),
    [
        ({"add": {"key": "ref"}}, {}, "In the server: make the tool safe", "check"),
        ({}, {}, "run the agent again with --guard", None),
        ({}, {"ref": "other"}, "the guard lets it through", None),
    ],
)
async def test_it_goes_by_the_owner_and_the_retry(tmp_path, tools, second, said, command):
    expect = {"created": {"notes": [{"text": "hi"}]}}
    file = Rig(tmp_path).scenario(
        backend={"tools": tools}, faults=["lost_reply:add,as=error"], expect=expect
    )
    run = new_run(load(str(file)), tmp_path / "out")
    await run.start()
    async with run.client() as client:
        for changed in ({}, second):
            await client.call("add", {"text": "hi", "ref": "r"} | changed)
    fix = fix_for(run.folder, await run.finish('{"status": "unverified"}'))
    assert said in fix.text
    checks = ["lostreply", command, str(file), "--from", str(run.folder)]
    assert shlex.split(fix.command) == (checks if command else [])
