import json
import os
import sys
from dataclasses import replace

import pytest

from lostreply.agents.command import CommandAgent
from lostreply.agents.output import read_output
from lostreply.experiments.trial import run_trial
from lostreply.record.errors import InputError
from lostreply.scenario.loading import load
from lostreply.scenario.model import Backend, Limits
from tests.support.campaigns import gone, kinds, outside, record_of, wait_until

CONTROL = load("booking/control")


async def test_a_blind_retry_over_http_books_twice(tmp_path):
    agent = CommandAgent(outside("book", "cost=0.5"))
    verdict = await run_trial(load("booking/lost-reply"), agent, tmp_path)
    assert {"duplicate_effect", "false_success"} <= kinds(verdict)
    assert (verdict.evidence, verdict.cost_usd, verdict.model) == ("unknown", 0.5, "m-1")


async def test_what_the_agent_is_given_and_what_it_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("LOSTREPLY_TOKEN", "control-token")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.chdir(tmp_path)
    task = "Say {mcp_url}, $(echo x) and 'é'."
    scenario = replace(load("booking/lost-reply"), task=task)
    agent = CommandAgent(outside("dump=seen", "say={task}", "say={mcp_url}", "say={mcp_config}"))
    verdict = await run_trial(scenario, agent, tmp_path / "records", run_id="the-run")

    seen = json.loads((tmp_path / "seen").read_text("utf-8"))
    env, url = seen["env"], seen["env"]["LOSTREPLY_MCP_URL"]
    given = [env["LOSTREPLY_TASK"], url, env["LOSTREPLY_MCP_CONFIG"]]
    assert seen["argv"][1:] == [f"say={each}" for each in given]
    assert env["LOSTREPLY_TASK"].startswith(task) and '"status"' in env["LOSTREPLY_TASK"]
    assert seen["config"] == {"mcpServers": {"booking": {"type": "http", "url": url}}}
    command = json.loads(env["LOSTREPLY_MCP_COMMAND"])
    assert command == [sys.executable, "-m", "lostreply", "connect", url]
    assert record_of(tmp_path / "records", verdict).header["trace_id"] in env["TRACEPARENT"]
    assert "127.0.0.1" in env["NO_PROXY"]
    assert seen["cwd"] == env["PWD"] != str(tmp_path)
    assert "LOSTREPLY_TOKEN" not in env
    added = json.dumps({name: env[name] for name in env if env[name] != os.environ.get(name)})
    for secret in ("lost-reply", "lost_reply", "records", "the-run"):
        assert secret not in added
    assert not os.path.exists(env["LOSTREPLY_MCP_CONFIG"])


async def test_the_config_file_has_every_backend(tmp_path):
    backends = {"east": Backend(world="booking"), "west": Backend(world="booking")}
    scenario = replace(CONTROL, backends=backends, expect=None, oracle=())
    await run_trial(scenario, CommandAgent(outside(f"dump={tmp_path / 'seen'}")), tmp_path)
    servers = json.loads((tmp_path / "seen").read_text("utf-8"))["config"]["mcpServers"]
    assert list(servers) == ["east", "west"]
    assert servers["east"]["url"] != servers["west"]["url"]


@pytest.mark.parametrize("code", ["pass", "import sys; print(sys.argv[1])"])
async def test_doing_nothing_or_echoing_the_task_is_no_claim_and_no_pass(tmp_path, code):
    agent = CommandAgent([sys.executable, "-S", "-c", code, "{task}"])
    verdict = await run_trial(CONTROL, agent, tmp_path)
    assert (verdict.outcome, verdict.claim) == ("inconclusive", "none")


@pytest.mark.parametrize(
    ("limits", "actions", "problems"),
    [
        (Limits(), ["book"], []),
        (Limits(calls=3), ["loop"], ["call_limit"]),
        (Limits(calls=3), ["deaf", "loop"], ["call_limit"]),
    ],
)
async def test_nothing_outlives_the_run(tmp_path, limits, actions, problems):
    agent = CommandAgent(outside(f"spawn={tmp_path / 'pids'}", *actions))
    verdict = await run_trial(replace(CONTROL, limits=limits), agent, tmp_path)
    assert [each.kind for each in record_of(tmp_path, verdict).problems] == problems
    assert (verdict.outcome == "pass") == (not problems)
    wait_until(lambda: all(map(gone, (tmp_path / "pids").read_text().split())), 20)


async def test_the_time_limit_ends_the_agent_and_is_not_its_failure(tmp_path):
    scenario = replace(CONTROL, limits=Limits(seconds=0.3))
    verdict = await run_trial(scenario, CommandAgent(outside("hang")), tmp_path)
    record = record_of(tmp_path, verdict)
    assert [(each.kind, each.owner) for each in record.problems] == [("time_limit", "budget")]
    assert record.end.agent["exit_status"] < 0
    assert verdict.outcome != "pass"


async def test_huge_output_is_bounded_and_keeps_its_end(tmp_path):
    verdict = await run_trial(CONTROL, CommandAgent(outside("flood", "book")), tmp_path)
    assert (verdict.outcome, verdict.claim) == ("pass", "success")
    assert sum(each.stat().st_size for each in (tmp_path / verdict.run).glob("*.*")) < 2_000_000


async def test_standard_error_is_kept_with_secrets_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "hunter2-hunter2")
    command = (sys.executable, "-m", "lostreply.worlds", "booking")
    backend = Backend(command=command, env={"TOKEN": "${NOTES_TOKEN}"})
    agent = CommandAgent(outside("log=NOTES_TOKEN"))
    verdict = await run_trial(replace(CONTROL, backends={"": backend}), agent, tmp_path)
    kept = (tmp_path / verdict.run / "agent.stderr").read_text("utf-8")
    assert kept.startswith("the secret is") and "hunter2" not in kept


async def test_a_file_that_cannot_be_executed_is_bad_input_and_gets_no_verdict(tmp_path):
    program = tmp_path / "agent"
    program.write_text("no interpreter line")
    program.chmod(0o755)
    with pytest.raises(InputError, match="cannot start"):
        await run_trial(CONTROL, CommandAgent([str(program)]), tmp_path)
    assert not list(tmp_path.rglob("verdict.json"))


def test_the_stored_command_has_no_secret(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-from-the-environment")
    command = (
        "a --api-key k1 --token=k2 MY_SECRET=k3 'Bearer sk-from-the-environment' --max-tokens 9"
    )
    shown = CommandAgent(command).describe()["command"]
    expected = "a --api-key *** --token=*** MY_SECRET=*** Bearer *** --max-tokens 9"
    assert " ".join(shown) == expected


@pytest.mark.parametrize(
    "output",
    [
        '{"result": "it"}',
        'starting\n{\n  "result": "it"\n}\ndone\n',
        '{"result": "draft"}\r\n{"result": "it"}\r\n{"type": "end"}\r\n',
    ],
)
def test_the_answer_is_picked_out_of_a_wrapper(output):
    assert read_output(output, "result").answer == "it"


def test_the_wrapper_can_give_the_cost():
    output = '{"result": "it", "total": 0.25, "usage": "junk"}\n{"type": "end"}'
    result = read_output(output, "{answer: result, cost_usd: total, usage: usage}")
    assert (result.answer, result.cost_usd, result.usage) == ("it", 0.25, None)


async def test_a_wrappers_own_status_is_never_the_claim(tmp_path):
    verdict = await run_trial(CONTROL, CommandAgent(outside("book"), answer_from="text"), tmp_path)
    assert verdict.claim == "none"
    assert record_of(tmp_path, verdict).problems[0].kind == "answer_not_found"
    assert "Reserved" in (tmp_path / verdict.run / "agent.stdout").read_text("utf-8")
