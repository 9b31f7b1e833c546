"""Nothing that lostreply starts outlives it, however it ends."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.campaigns import gone
from tests.support.relay import LOSTREPLY, RAW_SERVER, call, eventually


class Family:
    def __init__(self, folder):
        self._folder = folder
        self.command = [sys.executable, "-S", str(Path(__file__).with_name("stubborn.py"))]
        self.command.append(str(folder))
        self.server = [*self.command, RAW_SERVER, str(folder / "server")]

    def pids(self):
        return [int(file.stem) for file in self._folder.glob("*.pid")]

    def wait_for_all(self):
        eventually(lambda: len(self.pids()) >= 3)
        assert not any(map(gone, self.pids()))

    def wait_for_none(self):
        eventually(lambda: all(map(gone, self.pids())))

    def ends_with(self, process):
        self.wait_for_all()
        process.kill()
        self.wait_for_none()


@pytest.fixture
def family(folder):
    made = Family(folder)
    yield made
    for pid in made.pids():
        with contextlib.suppress(psutil.Error):
            psutil.Process(pid).kill()


@pytest.mark.systems
def test_a_server_ends_when_its_client_leaves(rig, family):
    client = rig.stdio("--", *family.server).greet()
    family.wait_for_all()
    assert client.close() == 0
    family.wait_for_none()


def test_a_server_ends_with_a_killed_proxy_and_its_late_commit_still_lands(rig, family):
    client = rig.stdio("--run", "r", "--fault", "late_commit:add", "--", *family.server).greet()
    client.ask(call(1, "add", {"text": "a"}))
    family.ends_with(client.process)
    assert rig.notes() == []
    rig.cli("finish", "--out", rig.out)
    assert rig.notes() == [{"id": 1, "text": "a"}]
    family.wait_for_none()


@pytest.mark.systems
def test_a_server_ends_with_a_killed_guard(rig, family, folder):
    rig.command = ["guard", "--store", str(folder / "store")]
    family.ends_with(rig.stdio("--", *family.server).greet().process)


@pytest.mark.systems
def test_a_server_ends_with_a_killed_http_proxy(rig, family):
    proxy = rig.http("--", *family.server)
    proxy.client().greet()
    family.ends_with(proxy.process)


@pytest.mark.parametrize("key", ["state", pytest.param("setup", marks=pytest.mark.systems)])
def test_a_scenarios_command_ends_with_a_killed_proxy(rig, family, key):
    step = {"command": family.command}
    client = rig.stdio(rig.scenario(backend={key: step if key == "state" else [step]})).greet()
    client.send(call(1, "add"))
    family.ends_with(client.process)


def test_what_a_finished_set_up_leaves_running_is_left_alone(rig, family):
    leaf = [*family.command, "leaf"]
    start = f"import subprocess as s; s.Popen({leaf!a}, stdout=s.DEVNULL, stderr=s.DEVNULL)"
    scenario = rig.scenario(backend={"setup": [{"command": [sys.executable, "-c", start]}]})
    client = rig.stdio(scenario).greet()
    client.ask(call(1, "add"))
    (daemon,) = eventually(family.pids)
    started = [each.pid for each in psutil.Process(client.process.pid).children(recursive=True)]
    client.process.kill()
    eventually(lambda: all(gone(pid) for pid in started))
    assert not gone(daemon)


@pytest.mark.systems
@pytest.mark.parametrize("part", ["agent", "server"])
def test_a_killed_campaign_takes_all_with_it(rig, family, folder, part):
    scenario = rig.scenario(backend={"command": family.command} if part == "server" else {})
    agent = ["--agent", shlex.join(family.command), "--out", rig.out]
    with subprocess.Popen([*LOSTREPLY, "run", scenario, *agent], cwd=folder) as campaign:
        try:
            family.ends_with(campaign)
        finally:
            campaign.kill()
