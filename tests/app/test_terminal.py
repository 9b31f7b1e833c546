"""What a backend or an agent says reaches the terminal as text, on every way there."""

import asyncio
import json
import sys

import pytest

from lostreply.cli import main
from lostreply.record.logs import log
from lostreply.scenario.loading import load
from tests.support.hostile import HOSTILE, RAW
from tests.support.runs import new_run


@pytest.fixture
def printed(monkeypatch, capsys, tmp_path):
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["lostreply", *map(str, arguments)])
        with pytest.raises(SystemExit):
            main()
        text = "".join(capsys.readouterr())
        assert "id=evil" in text
        return [each for each in RAW if each in text]

    return command


@pytest.fixture
def scenario(tmp_path):
    def write(**more):
        document = {"version": 1, "id": "a/b", "task": HOSTILE, "backend": {"world": "booking"}}
        (tmp_path / "s.json").write_text(json.dumps(document | more), "utf-8")
        return tmp_path / "s.json"

    return write


def test_an_error_that_quotes_a_backend(printed, scenario, tmp_path):
    file = scenario(expect="oracle", oracle=[{"tool": HOSTILE, "arguments": {}}])
    assert printed("run", file, "--agent", "builtin:naive", "--out", tmp_path / "out") == []


def test_the_task_that_install_gives_to_paste(printed, scenario, tmp_path):
    assert printed("install", scenario(), "--config", tmp_path / "mcp.json", "--yes") == []


def test_json_from_finish_and_export(printed, tmp_path):
    async def leave_open():
        run = new_run(load("booking/control"), tmp_path, name="chat")
        await run.start()
        async with run.client() as client:
            meeting = {"customer_id": "C-102", "slot": "2030-03-12T14:00", "title": HOSTILE}
            await client.call("reserve_meeting", meeting)
        await run.close()

    asyncio.run(leave_open())
    assert printed("finish", "--out", tmp_path, "--answer", HOSTILE, "--json") == []
    assert printed("export", tmp_path, "--content", "--output", "-") == []


def test_a_servers_log(capsys):
    log("run_refused", HOSTILE)
    assert "<b id=evil>\\x1b[2J\\u202e" in capsys.readouterr().err
