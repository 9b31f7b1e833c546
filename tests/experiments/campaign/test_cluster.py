"""A real Dask scheduler and two real workers, on loopback, with no dashboard."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lostreply.record.campaign import counted_runs, find_campaigns, verify
from lostreply.record.history import Record
from tests.support.campaigns import LOSTREPLY, gone, outside, results, wait_until
from tests.support.components import scratch_env

pytestmark = pytest.mark.real

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address and process, and its workers' processes by id."""
    with contextlib.ExitStack() as stack:

        def start(name, program, *arguments):
            folder = tmp_path / name
            folder.mkdir()
            log = stack.enter_context((folder / "log").open("wb"))
            command = [sys.executable, "-m", f"distributed.cli.{program}", *LOCAL, *arguments]
            env = scratch_env(folder, TMPDIR=folder)
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        scheduler = start(
            "scheduler", "dask_scheduler", "--port", "0", "--scheduler-file", str(file)
        )
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        options = (address, "--nthreads", "1", "--no-nanny")
        workers = [start(name, "dask_worker", *options) for name in ("one", "two")]
        for name in ("one", "two"):
            wait_until(lambda log=tmp_path / name / "log": b"Registered to" in log.read_bytes())
        yield address, scheduler, {worker.pid: worker for worker in workers}


def test_a_campaign_that_is_stopped_stops_its_runs_on_the_workers(cluster, tmp_path):
    address, _, _ = cluster
    for number in (signal.SIGINT, signal.SIGKILL):
        folder = tmp_path / number.name
        folder.mkdir()
        (folder / "hang-1").touch()
        agent = ("--agent", outside(f"tally={folder}"), "--max-seconds", "600")
        command = [*LOSTREPLY, "run", "booking/control", *agent, "--dask", address]
        with subprocess.Popen(command, cwd=folder) as campaign:
            wait_until((folder / "hanging").exists)
            campaign.send_signal(number)
        pid, _ = (folder / "start-1").read_text().split()
        wait_until(lambda pid=pid: gone(pid), 60)  # By itself it would sleep for twice as long.


def test_a_lost_worker_costs_only_its_run_in_flight(cli, cluster, tmp_path):
    address, scheduler, workers = cluster
    (tmp_path / "hang-4").touch()
    agent = ("--agent", outside(f"tally={tmp_path}", "book"))
    command = ("run", "booking/control", *agent, "--fault", "lost_reply,probability=0.5")

    def kill_the_worker():
        wait_until((tmp_path / "hanging").exists)
        agent, worker = map(int, (tmp_path / "start-4").read_text().split())
        os.kill(workers[worker].pid, signal.SIGKILL)
        wait_until(lambda: gone(agent))

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_the_worker)
        done = cli(*command, "--trials", 8, "--out", "dask", "--dask", address)
        assert done.status == 1, done.err
        killing.result()

    starts = [each.read_text().split()[1] for each in tmp_path.glob("start-*")]
    assert (len(starts), set(map(int, starts))) == (10, set(workers))
    (campaign,) = find_campaigns(tmp_path / "dask")
    assert [each["reason"] for each in campaign.entries() if each["event"] == "abandon"] == [
        "worker_lost"
    ]
    labels = [Record.load(run).labels for run in counted_runs(tmp_path / "dask")]
    assert [each["attempt"] for each in labels if "rerun" in each] == [2]
    assert (verify(tmp_path / "dask"), campaign.gaps()) == ([], [])

    cli(*command, "--trials", 8, "--out", "local")
    assert results(tmp_path / "dask") == results(tmp_path / "local")

    done = cli("run", "booking/control", "--agent", "no-such-program", "--dask", address)
    assert done.status == 2 and "cannot start" in done.err
    assert cli("run", "booking", "--agent", "builtin:careful", "--dask", address).status == 0

    def kill_the_scheduler():
        wait_until((late / "hanging").exists)
        scheduler.kill()

    late = tmp_path / "late"
    late.mkdir()
    (late / "hang-2").touch()
    command = (
        "run",
        "booking/control",
        "--agent",
        outside(f"tally={late}", "book"),
        "--out",
        "cut",
    )
    with ThreadPoolExecutor() as pool:
        pool.submit(kill_the_scheduler)
        done = cli(*command, "--trials", 3, "--dask", address)
    assert done.status == 2 and "--resume" in done.err
    assert cli(*command, "--resume").status == 0
    assert len(list(late.glob("start-*"))) == 4
