"""A backend that is down is no one's failure, and no difference."""

import asyncio
import json
import shutil
import sys

import pytest

from lostreply.agents.scripted import builtin
from lostreply.experiments.trial import run_trial
from lostreply.scenario.loading import load
from tests.support.notes import NOTES_SERVER, write_scenario


@pytest.fixture
def broken(tmp_path):
    """A scenario whose server worked for one stored run, and now exits at once."""
    server = shutil.copy(NOTES_SERVER, tmp_path / "server.py")
    command = [sys.executable, "-S", "server.py", "${RUN_DIR}/notes.json"]
    file = write_scenario(tmp_path, backend={"command": command})
    verdict = asyncio.run(run_trial(load(str(file)), builtin("builtin:naive"), tmp_path / "runs"))
    assert verdict.outcome == "pass"
    server.write_text("input(); raise SystemExit(7)", "utf-8")
    return file


def test_replay_finds_no_difference(cli, broken):
    done = cli("replay", broken.parent / "runs")
    assert done.status == 3 and "could not be started" in done.out


def test_audit_does_not_blame_the_oracle(cli, broken):
    done = cli("audit", broken)
    assert done.status == 2 and "status 7" in done.err


def test_audit_names_a_failed_setup(cli, tmp_path):
    done = cli("audit", write_scenario(tmp_path, backend={"setup": [{"tool": "no_such"}]}))
    assert done.status == 2 and "The setup call no_such failed" in done.err


def test_explore_does_not_blame_the_agent(cli, broken):
    out = broken.parent / "search"
    assert cli("explore", broken, "--agent", "builtin:naive", "--out", out).status == 3
    stop = json.loads((out / "exploration.json").read_bytes())["stop"]
    assert stop["reason"] == "inconclusive_without_faults"
