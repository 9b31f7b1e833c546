import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import lostreply
from tests.support.components import component

ROOT = Path(__file__).parents[2]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")


needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="the action's steps are for bash")
NAIVE = {"scenarios": "booking/lost-reply", "agent": "builtin:naive"}


def take_step(tmp_path, given):
    """Its exit status, its outcome, and the job's summary."""
    inputs = {name: each.get("default") for name, each in ACTION["inputs"].items()} | given
    step = ACTION["runs"]["steps"][-1]
    env = {name: inputs[text.split()[1].partition(".")[2]] for name, text in step["env"].items()}
    env |= {"GITHUB_STEP_SUMMARY": "summary", "GITHUB_OUTPUT": "outputs"}
    env |= {"LOSTREPLY_ACTION_PYTHON": sys.executable}
    ran = subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=os.environ | env)
    outputs = dict(line.split("=") for line in (tmp_path / "outputs").read_text().splitlines())
    assert set(outputs) == set(ACTION["outputs"])
    assert (tmp_path / outputs["html"]).exists() and (tmp_path / outputs["junit"]).exists()
    return ran.returncode, outputs["outcome"], (tmp_path / "summary").read_text("utf-8")


@needs_bash
@pytest.mark.parametrize(("fail_on", "status"), [("inconclusive", 1), ("never", 0)])
def test_its_step_runs_a_suite_and_writes_the_summary(tmp_path, fail_on, status):
    *ended, summary = take_step(tmp_path, NAIVE | {"fail-on": fail_on})
    assert ended == [status, "fail"] and "failed 1 of 1 run" in summary


@needs_bash
def test_its_step_gates_on_a_rate_and_on_a_drop(tmp_path):
    half = NAIVE | {"scenarios": "booking/control booking/lost-reply", "min-pass": "0.5"}
    lostreply.run_agent("booking/lost-reply", "builtin:careful", out=tmp_path / "base")
    assert take_step(tmp_path, half | {"base": "base"})[:2] == (0, "pass")
    strict = {"base": "base", "compare-fail-on": "drop", "out": "again"}
    *ended, summary = take_step(tmp_path, NAIVE | strict)
    assert ended == [1, "fail"] and "passes fell from 1 of 1 to 0 of 1" in summary


@needs_bash
def test_its_step_checks_a_server(tmp_path):
    *ended, summary = take_step(tmp_path, {"command": "check", "scenarios": "booking/control"})
    assert ended == [1, "fail"] and "key_conflict_accepted" in summary


@pytest.mark.real
@pytest.mark.parametrize(("name", "status"), [("scenarios", 0), ("scenario", 1)])
def test_actionlint_accepts_a_workflow_that_uses_it_rightly(tmp_path, name, status):
    workflow = tmp_path / ".github" / "workflows" / "agent.yml"
    workflow.parent.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    steps = [
        {"id": "grade", "uses": "./", "with": {name: "booking", "agent": "builtin:careful"}},
        {"run": 'ls "$PAGE"', "env": {"PAGE": "${{ steps.grade.outputs.html }}"}},
    ]
    YAML().dump(
        {"on": "push", "jobs": {"a": {"runs-on": "ubuntu-24.04", "steps": steps}}}, workflow
    )
    assert subprocess.run(component("actionlint"), cwd=tmp_path).returncode == status
