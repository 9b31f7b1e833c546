"""The examples of the README and the docs, taken from the pages and run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, Line
from tests.docs.reader import Reader, why_not
from tests.support.components import scratch_env

BY_NAME = {page.name: page for page in PAGES}
NOTES = next(BY_NAME["scenarios.md"].blocks("yaml")).text
RUNNABLE = {
    page.name: lines
    for page in PAGES
    if page.name != "tutorial.md"  # It brings its own files: see tutorial.py.
    and (lines := [line for line in page.commands() if not why_not(line)])
    and any(line.words[:1] == ["lostreply"] for line in lines)
}


@pytest.fixture
def reader(tmp_path, tmp_path_factory, monkeypatch, cli):
    """PATH is this Python's folder alone, and no variable of the real user's is left."""
    env = scratch_env(tmp_path_factory.mktemp("user"), PATH=Path(sys.executable).parent)
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with Reader(tmp_path, cli) as following:
        yield following


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("page", RUNNABLE)
def test_a_pages_commands_work_in_the_order_shown(page, reader):
    for line in RUNNABLE[page]:
        print(line.text, file=sys.stderr)
        reader.follow(line)


def test_all_of_the_readmes_commands_are_run():
    shown = [line for line in BY_NAME["README.md"].commands() if "lostreply" in line.words]
    assert shown == RUNNABLE["README.md"]
    assert {"desktop.md", "explore.md", "own-server.md", "sidecar.md"} <= RUNNABLE.keys()


@pytest.mark.parametrize(
    "text",
    [
        "lostreply run booking --agent 'some-coding-agent -p {task}'",
        "lostreply explore booking --agent=some-coding-agent",
        "lostreply run booking --model anthropic:any",
        "lostreply run booking --model any --base-url http://127.0.0.1:11434/v1",
        "lostreply run booking --agent builtin:naive --dask scheduler:8786",
        "lostreply serve --url https://tools.example/mcp",
        "lostreply serve -- npx -y some-server",
        "export OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.example",
        "docker build .",
    ],
)
def test_what_could_leave_the_stand_ins_is_not_run(text):
    assert why_not(Line(text))


def test_the_first_scenario_grades_a_server(reader, cli):
    Path("notes.yaml").write_text(NOTES, "utf-8")
    assert cli("validate", "notes.yaml").status == 0
    assert cli("run", "notes.yaml", "--agent", "python agent.py").status == 0


def test_the_world_and_its_scenario_tell_the_two_scripts_apart(reader):
    page = BY_NAME["write-a-world.md"]
    for block in page.blocks("python", "yaml"):
        Path(re.search(r"Save this .*as `(.+)`", block.lead)[1]).write_text(block.text, "utf-8")
    [line] = (each for each in page.mentions() if "lend.yaml" in each.words)
    naive = python("-m", *line.words)
    assert (naive.returncode, "duplicate_effect" in naive.stdout) == (1, True)
    assert python("-m", *line.words[:-1], "builtin:careful").returncode == 0


def test_the_plug_ins_take_effect(reader):
    check, fault = BY_NAME["plug-ins.md"].blocks("python")
    [checks] = (each for each in BY_NAME["plug-ins.md"].spans() if each.startswith("checks: ["))
    Path("mine.py").write_text(fault.text + check.text, "utf-8")
    Path("mine.yaml").write_text(
        "task: Add a note.\nplugins: [mine.py]\nfaults: [rounded]\n"
        'backend: {command: [python, server.py, "${RUN_DIR}/n"], state: {tool: list_notes}}\n'
        f"oracle: [{{tool: add_note, arguments: {{text: {'x' * 81}, amount: 2.4}}}}]\n"
        f"expect: {{created: {{notes: [{{amount: 2}}]}}}}\n{checks}\n",
        "utf-8",
    )
    done = python("-m", "lostreply", "run", "mine.yaml", "--agent", "builtin:naive", "--out", "out")
    assert "1 notes are too long" in done.stdout, done.stderr
    [verdict] = Path("out").glob("mine-1-*/verdict.json")
    text = verdict.read_text("utf-8")
    assert '"fired":1' in text
    assert "wrong_value" not in text


AGENTS = """
from asyncio import to_thread
from agent import act as my_agent

def my_async_agent(task, mcp_url):
    return to_thread(my_agent, task, mcp_url)
"""


def test_the_python_examples_run(reader):
    script, tests = BY_NAME["python.md"].blocks("python")
    assert python("-c", AGENTS + script.text).stdout == "pass []\n"
    Path("test_shown.py").write_text(AGENTS + tests.text, "utf-8")
    Path("refund.yaml").write_text(re.sub(r"faults:\n.*\n", "", NOTES), "utf-8")
    plugins = ["--disable-plugin-autoload", "-p", "lostreply", "-p", "asyncio"]
    done = python("-m", "pytest", "test_shown.py", "--basetemp", "temp", *plugins)
    assert "3 passed" in done.stdout, done.stdout
