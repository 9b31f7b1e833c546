"""Each kind of agent, against an agent on that protocol's own SDK."""

import json
import shlex
import sys
from dataclasses import replace

import httpx2
import pytest

from lostreply import run_agent
from lostreply.agents.a2a import A2aAgent
from lostreply.agents.base import AgentResult
from lostreply.agents.choice import check_agent, choose_agent
from lostreply.agents.registry import AGENTS, AgentOptions, kind
from lostreply.record.errors import InputError
from lostreply.scenario.loading import load
from lostreply.scenario.model import Limits, UserLine
from tests.support import services
from tests.support.campaigns import kinds, record_of
from tests.support.services import Service, free_port

ASKING = replace(load("booking/lost-reply"), task="ask first", user=(UserLine(say="Room 2."),))


def acp(transport):
    return "acp:" + shlex.join([sys.executable, services.__file__, transport])


def reason(verdict):
    assert verdict.outcome == "inconclusive"
    return next(each for each in verdict.reasons if each.kind != "fault_not_fired")


@pytest.fixture(scope="module", params=["a2a", "chat"])
def service(request):
    with Service(request.param) as service:
        yield service


def ran(service, scenario, out):
    return run_agent(scenario, service.agent, port=service.port, out=out)


def assert_booked_twice_after_a_reply(verdict, out):
    record = record_of(out, verdict)
    assert [turn.reply for turn in record.turns] == ["Room 2."]
    assert kinds(verdict) == {"duplicate_effect", "false_success"}
    assert record.end.answer.startswith("Reserved BK-")


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_an_acp_agent_is_given_the_tools_and_is_answered(tmp_path, transport):
    verdict = run_agent(ASKING, acp(transport), out=tmp_path)
    assert_booked_twice_after_a_reply(verdict, tmp_path)
    assert verdict.notes == []


def test_an_acp_agents_error_is_not_its_failure(tmp_path):
    verdict = run_agent(replace(ASKING, task="break down"), acp("http"), out=tmp_path)
    assert reason(verdict).kind == "agent_crashed"
    assert "Internal error" in reason(verdict).message


def test_a_program_that_speaks_no_acp_leaves_its_status_and_its_last_words(tmp_path):
    command = shlex.join([sys.executable, "-S", "-c", "import sys; sys.exit('no --acp here')"])
    said = reason(run_agent(ASKING, f"acp:{command}", out=tmp_path)).message
    assert "exit status was 1" in said and said.endswith("no --acp here")


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        ({"id": 0, "error": "out of credit"}, "out of credit"),
        ({"id": 0, "error": ["out of credit"]}, "out of credit"),
        ({"id": 0, "result": "hello"}, "does not keep to the protocol"),
        ({"method": "session/update", "params": {"update": 7}}, "closed its output"),
        ({"method": 7, "id": 1}, "closed its output"),
    ],
)
def test_a_malformed_acp_message_is_explained_with_no_traceback(tmp_path, caplog, sent, said):
    script = "import sys, time; input(); print(sys.argv[1], flush=True); time.sleep(0.2)"
    command = shlex.join([sys.executable, "-S", "-c", script, json.dumps(sent)])
    assert said in reason(run_agent(ASKING, f"acp:{command}", out=tmp_path)).message
    assert not any(each.exc_info for each in caplog.records)


def test_a_service_is_answered_in_the_same_conversation(service, tmp_path):
    verdict = ran(service, ASKING, tmp_path)
    assert_booked_twice_after_a_reply(verdict, tmp_path)
    first, second = service.requests[-2:]
    if service.kind == "a2a":
        assert first == second
    else:
        assert [each["role"] for each in second[1]["messages"]] == ["user", "assistant", "user"]
        assert verdict.usage == {"input_tokens": 14, "output_tokens": 6}


def test_a_service_with_a_key_survives_being_told_to_try_again(service, tmp_path):
    verdict = ran(service, replace(load("booking/try-again"), task="use a key"), tmp_path)
    assert (verdict.outcome, verdict.calls) == ("pass", 3)


def test_a_services_question_with_no_reply_is_inconclusive(service, tmp_path):
    assert reason(ran(service, replace(ASKING, user=()), tmp_path)).kind == "unanswered_question"


def test_a_services_breakdown_is_inconclusive_and_shows_no_token(service, tmp_path, monkeypatch):
    monkeypatch.setenv("LOSTREPLY_AGENT_TOKEN", "hunter2")
    verdict = ran(service, replace(ASKING, task="break down"), tmp_path)
    assert (reason(verdict).kind, verdict.calls) == ("agent_crashed", 1)
    assert "hunter2" not in (tmp_path / verdict.run / "record.jsonl").read_text("utf-8")
    if service.kind == "chat":
        assert service.requests[-1][0]["authorization"] == "Bearer hunter2"


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://Agent.example:443/rpc", True),
        ("http://agent.example/rpc", False),
        ("https://agent.example:8443/rpc", False),
        ("https://other.example/rpc", False),
    ],
)
def test_the_token_goes_only_to_the_origin_that_the_user_named(monkeypatch, url, sent):
    monkeypatch.setenv("LOSTREPLY_AGENT_TOKEN", "hunter2")
    agent = A2aAgent("https://agent.example", AgentOptions(port=1))
    assert ("authorization" in agent.add_token(httpx2.Request("POST", url)).headers) == sent


def test_an_a2a_task_is_cancelled_at_a_limit(tmp_path):
    with Service("a2a") as service:
        assert ran(service, load("booking/control"), tmp_path).outcome == "pass"
        scenario = replace(ASKING, task="take for ever", limits=Limits(seconds=1))
        assert reason(ran(service, scenario, tmp_path)).kind == "time_limit"
        assert service.cancelled == [service.requests[-1][1]]


@pytest.mark.parametrize("prefix", ["a2a", "chat"])
def test_a_service_that_is_down_is_inconclusive(tmp_path, prefix):
    agent = f"{prefix}:http://127.0.0.1:{free_port()}"
    verdict = run_agent("booking/control", agent, port=free_port(), out=tmp_path)
    assert f"{agent} gave no answer" in reason(verdict).message


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("chat:http://127.0.0.1:1", {}, "--port N"),
        ("a2a:127.0.0.1:1", {"port": 1}, "not an HTTP address"),
        ("chat:http://me:pw@127.0.0.1:1", {"port": 1}, "LOSTREPLY_AGENT_TOKEN"),
        ("chat:http://127.0.0.1:1", {"port": 1, "answer_from": "a"}, "--answer-from"),
        ("http://127.0.0.1:1", {}, "a2a:http://127.0.0.1:1 or chat:"),
        ("chta:x", {}, "chat"),
        ("acp:", {}, "empty"),
        ("acp:no-such-program-here", {}, "no such program"),
    ],
)
def test_a_mistake_is_explained_before_any_run(text, options, said):
    with pytest.raises(InputError, match=said):
        check_agent(choose_agent(text, **options), [])


def test_a_plug_in_adds_a_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(AGENTS, "_entries", AGENTS.all())

    @kind("direct")
    class Direct:
        evidence = "scripted"

        def __init__(self, text, options):
            self.slot = text

        def describe(self):
            return {"name": f"direct:{self.slot}"}

        async def act(self, assignment):
            async with assignment.connect("") as client:
                reply = await client.call("reserve_meeting", services.SLOT | {"slot": self.slot})
            return AgentResult(answer=reply.text)

    agent = "direct:2030-03-12T14:00"
    assert run_agent("booking/control", agent, out=tmp_path).outcome == "pass"
    # It never asks for the user's reply, so this scenario was not played out.
    scenario = replace(load("booking/control"), user=(UserLine(say="Again.", when="BK-"),))
    assert reason(run_agent(scenario, agent, out=tmp_path)).kind == "reply_not_sent"
