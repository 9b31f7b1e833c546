"""`lostreply serve --http --control`, as a process."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from click.testing import CliRunner

from lostreply.cli.commands.serve import command
from lostreply.record.errors import InputError
from tests.support.relay import PATIENCE, RAW_SERVER, call, eventually
from tests.support.sidecar import TOKEN


def test_a_restart_after_sigkill_picks_up_urls_counters_rules_and_state(spawn):
    first = spawn("booking/lost-reply", "booking/late-commit")
    ports = first.ports()
    (counted, agent), (late, waiter) = ports.open(), ports.open(scenario="booking/late-commit")
    done, closed = ports.open()
    verdict = ports.finish(done)
    ports.rules(counted, {"faults": ["lost_request,nth=3"], "ttl": "1h"})
    assert agent.reserve() and agent.reserve()
    assert waiter.reserve() is ports.agent().reserve() is None
    before = [ports.show(run) | {"ttl": None} for run in (counted, late, "default")]
    first.process.kill()
    first.process.wait()

    ports = spawn("booking/lost-reply", HTTP=httpx2.URL(ports.mcp_url).port).ports()
    assert [ports.show(run) | {"ttl": None} for run in (counted, late, "default")] == before
    assert 0 < ports.show(counted)["ttl"] < 3600
    agent = ports.agent(agent.url)
    assert [bool(agent.reserve()), bool(agent.reserve()), len(agent.booked())] == [False, True, 3]
    assert ports.agent().reserve()
    assert len(ports.agent().booked()) == 2
    assert ports.finish(late)["state_ok"] is True
    assert ports.agent(closed.url).status() == 404
    assert ports.finish(done) == verdict


def test_sigterm_lets_a_call_land_and_leaves_the_run_for_the_next_start(spawn, rig):
    scenario = rig.scenario(expect={"created": {"notes": [{"text": "a"}]}})
    first = spawn(scenario, DRAIN_TIMEOUT=PATIENCE)
    ports = first.ports()
    run, agent = ports.open()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(agent.use, "add", {"text": "a", "until": "go"})
        eventually(lambda: b"until" in rig.wire())
        first.process.terminate()
        first.until("draining")
        assert [ports.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert ports.post("/runs").status_code == ports.agent().status() == 503
        rig.release()
        assert slow.result()["text"] == "a"
    assert first.until("stopped")["open_runs"] == 1
    assert first.process.wait(PATIENCE) == 0
    assert not any(os.path.exists(f"/proc/{pid}") for pid in rig.pids())

    second = spawn(scenario)
    assert second.until("run_resumed")["run"] == run
    second.ports()
    finished = rig.cli("finish", "--out", rig.out, "--json")
    assert json.loads(finished.stdout)["outcome"] == "pass"
    assert second.until("run_finished")["outcome"] == "pass"


def test_the_drain_has_an_end(spawn, rig):
    sidecar = spawn("--drain-timeout", "0.2", *rig.server)
    agent = sidecar.ports().agent()
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.use, "add", {"until": "never"})
        eventually(lambda: b"until" in rig.wire())
        assert sidecar.stop() == 0


def test_a_token_is_made_and_printed_once_and_a_child_inherits_no_setting(spawn, rig):
    sidecar = spawn(
        *("--", sys.executable, RAW_SERVER, "${RUN_DIR}"),
        TOKEN="",
        MCP_TOKEN="agents-token-for-tests",
        FAULT="lost_request:add,where=text == 'a b'\ndelay:notes,delay=1ms",
        ENV='["GREETING=hello there"]',
        ALLOW_HOST="one, two",
        MAX_RUNS=0,
        TASK="the agent's own",
    )
    token = sidecar.until("token")["token"]
    ports = sidecar.ports(token)
    assert ports.post("/runs", headers={"host": "two"}).status_code == 429
    assert ports.agent().status() == 401
    agent = ports.agent(authorization="Bearer agents-token-for-tests")
    assert agent.use("add", {"text": "a b"}) is None

    def seen(name):
        return agent.use("env", {"name": name})["value"]

    ours = ("TOKEN", "MCP_TOKEN", "HTTP", "CONTROL", "FAULT", "OUT")
    assert [seen(f"LOSTREPLY_{name}") for name in ours] == [None] * len(ours)
    assert (seen("GREETING"), seen("LOSTREPLY_TASK")) == ("hello there", "the agent's own")
    port = str(ports.base_url.port)
    health = [sys.executable, "-m", "lostreply.runner.sidecar.health"]
    env = os.environ | {"LOSTREPLY_CONTROL": f"0.0.0.0:{port}"}
    assert subprocess.run(health, env=env).returncode == 0
    assert sidecar.stop() == 0
    assert [entry["event"] for entry in sidecar.logs if token in str(entry)] == ["token"]
    assert "agents-token" not in str(sidecar.logs)
    assert all({"time", "level", "event", "message"} <= entry.keys() for entry in sidecar.logs)


def test_the_health_check_fails_when_nothing_answers():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        env = os.environ | {"LOSTREPLY_CONTROL": str(unused.getsockname()[1])}
        health = [sys.executable, "-m", "lostreply.runner.sidecar.health"]
        assert subprocess.run(health, env=env, capture_output=True).returncode == 1


def test_a_command_that_fails_at_once_is_bad_input(spawn):
    sidecar = spawn("--", sys.executable, "-c", "raise SystemExit(3)")
    assert "exited with status 3" in sidecar.until("output")["message"]
    assert sidecar.process.wait(PATIENCE) == 2


def test_plain_http_can_require_a_token_too(rig):
    agent = rig.http("--mcp-token", TOKEN, *rig.server).client()
    assert agent.modern(call(1, "add")).status_code == 401
    assert agent.modern(call(1, "add"), authorization=f"Bearer {TOKEN}").status_code == 200
    assert len(rig.notes()) == 1


def test_every_option_has_a_variable_that_no_agent_is_given():
    variables = [parameter.envvar for parameter in command.params]
    assert all(variables) and len(set(variables)) == len(variables)
    given_to_agents = {"TASK", "MCP_URL", "MCP_CONFIG", "MCP_COMMAND"}
    assert not given_to_agents & {each.removeprefix("LOSTREPLY_") for each in variables}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--control 0", "--control: it needs --http"),
        ("--mcp-token x", "--mcp-token: it needs --http"),
        ("--http 0 --max-runs 3", "--max-runs: it needs --control"),
        ("--http 0 booking/lost-reply", "Several scenarios need --control"),
        ("--http 0 --control here", "--control: 'here' is not"),
        ("--http 0 --control 0 --max-disk lots", "--max-disk: 'lots' is not a size"),
        ("--http 0 --control 0 --idle-timeout 0", "--idle-timeout: it must be longer"),
        ("--http 0 --control 0 --drain-timeout x", "--drain-timeout: 'x' is not"),
        ("--http 0 --control 0 --public-url proxy:8000", "--public-url: give a plain URL"),
        ("--http 0 --control 0 --mcp-token ' '", "--mcp-token: it is empty"),
        (f"--http 0 --control 0 --mcp-token {TOKEN}", "would hold the control token"),
        ("--http 0 --control 0 --url http://127.0.0.1/${NOT_SET}", "NOT_SET"),
    ],
)
def test_bad_options(tmp_path, arguments, complaint):
    env = {"LOSTREPLY_TOKEN": TOKEN, "LOSTREPLY_OUT": str(tmp_path)}
    error = CliRunner().invoke(command, f"booking/control {arguments}", env=env).exception
    assert isinstance(error, InputError)
    assert complaint in str(error)
