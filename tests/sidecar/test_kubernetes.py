"""deploy/sidecar.yaml."""

import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.components import component, scratch_env
from tests.support.relay import call

EXAMPLE = Path(__file__).parents[2] / "deploy" / "sidecar.yaml"


def test_its_container_serves_as_it_is_configured(spawn, rig, tmp_path, monkeypatch):
    config, _, pods = YAML(typ="safe").load_all(EXAMPLE)
    (container,) = pods["spec"]["template"]["spec"]["initContainers"]
    mounted = tmp_path / "scenarios"
    (mounted / "..data").mkdir(parents=True)
    for name, text in config["data"].items():  # As the kubelet lays a ConfigMap out.
        (mounted / "..data" / name).write_text(text)
        (mounted / name).symlink_to(f"..data/{name}")
    tools = rig.upstream(lambda each: each.routine() or each.reply({"content": []}))
    monkeypatch.setenv("TOOLS_URL", tools.url)
    env = {each["name"]: each.get("value") for each in container["env"]}
    hosts = env["LOSTREPLY_ALLOW_HOST"].replace("$(POD)", "agent-1").replace("$(NAMESPACE)", "qa")
    _, *arguments = [mounted if each == "/scenarios" else each for each in container["args"]]
    ports = spawn(*arguments, ALLOW_HOST=hosts).ports()

    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        path = container[probe]["httpGet"]["path"]
        assert ports.get(path, headers={"authorization": ""}).status_code == 200
    ports.headers["host"] = "agent-1.agent-pods:8001"
    assert ports.rules("default", {"faults": ["lost_request"], "ttl": "10m"}).status_code == 200
    agent = ports.agent().greet()
    assert ["isError" in agent.ask(call(n, "add"))["result"] for n in (1, 2)] == [True, False]
    assert [each.message.get("method") for each in tools.seen].count("tools/call") == 1


@pytest.mark.real
def test_it_fits_the_kubernetes_schemas(tmp_path):
    command = [*component("kubernetes-validate"), "--strict", str(EXAMPLE)]
    done = subprocess.run(command, env=scratch_env(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "statefulset/agent" in done.stdout
