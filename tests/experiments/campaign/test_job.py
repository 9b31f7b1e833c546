"""deploy/campaign-job.yaml."""

import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.components import component, scratch_env

JOB = Path(__file__).parents[3] / "deploy" / "campaign-job.yaml"


def test_each_index_runs_its_own_shard(cli, tmp_path):
    _, job = YAML(typ="safe").load_all(JOB)
    (container,) = job["spec"]["template"]["spec"]["containers"]
    shell = [part.replace("$$", "$") for part in container["command"]]
    count = job["spec"]["completions"]
    for index in range(count):
        env = scratch_env(tmp_path, JOB_COMPLETION_INDEX=index)
        echo = [*shell, "printf", r"%s\n", *container["args"]]
        _, *arguments = subprocess.check_output(echo, env=env, text=True).splitlines()
        done = cli(*arguments, "--agent=builtin:careful", "--out=runs", "--dry-run")
        assert f"as shard {index + 1}/{count}" in done.out


@pytest.mark.real
def test_it_fits_the_kubernetes_schemas(tmp_path):
    command = [*component("kubernetes-validate"), "--strict", str(JOB)]
    done = subprocess.run(command, env=scratch_env(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "job/lostreply-campaign" in done.stdout
