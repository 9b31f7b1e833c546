"""The scenario's `user`, and how an agent can stop without having failed."""

import asyncio
import json
from dataclasses import replace

import pytest
from mcp import Client

from lostreply import open_run, run_agent
from lostreply.agents.base import AgentResult
from lostreply.agents.command import CommandAgent
from lostreply.experiments.trial import run_trial
from lostreply.otel.stored import spans_of
from lostreply.record.errors import InputError
from lostreply.scenario.loading import bundled_ids, load
from lostreply.scenario.model import UserLine
from tests.support.campaigns import kinds, outside, record_of
from tests.support.services import SLOT

CONTROL = load("booking/control")


def why(verdict):
    return {each.kind: each.message for each in verdict.reasons}


def test_a_command_is_started_again_and_its_last_claim_counts(cli, tmp_path):
    lines = (
        UserLine(when="(?i)warehouse", say="Leeds."),
        UserLine(when="(?i)room", say="<b>Room 2</b>."),
        UserLine(say="Never said."),
    )
    agent = outside("converse", "cost=0.25")
    verdict = run_agent(replace(CONTROL, user=lines), agent, out=tmp_path)
    assert (verdict.outcome, verdict.claim) == ("pass", "success")
    (turn,) = record_of(tmp_path, verdict).turns
    assert turn.answer.startswith("Which room") and turn.reply == "<b>Room 2</b>."

    folder = tmp_path / verdict.run
    for with_content in (False, True):
        (span,) = [s for s in spans_of(folder, with_content=with_content) if s.name == "user turn"]
        assert ("Room 2" in str(span.attributes)) == with_content
    options = ("--format", "html", "--output", str(tmp_path / "page.html"))
    assert cli("report", str(folder), *options).status == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.index("The user replied") < page.index(':call-1" tabindex')
    assert "&lt;b&gt;Room 2" in page
    assert cli("replay", str(folder)).status == 0


def test_a_line_is_said_once_and_costs_add_up(tmp_path):
    scenario = replace(CONTROL, user=(UserLine(when="", say="More."),) * 2)
    selector = "{answer: status, cost_usd: cost_usd, usage: usage}"
    agent = CommandAgent(outside("cost=0.25"), answer_from=selector)
    verdict = asyncio.run(run_trial(scenario, agent, tmp_path))
    assert (verdict.cost_usd, verdict.usage) == (0.75, {"tokens": 30})


def test_an_exit_status_beside_a_claim_does_not_end_the_conversation(tmp_path):
    ends = "python=claim['status'] == 'success' or (print(json.dumps(claim)), sys.exit(1))"
    scenario = replace(CONTROL, user=(UserLine(say="Room 2."),))
    assert run_agent(scenario, outside("converse", ends), out=tmp_path).outcome == "pass"


async def test_a_connection_without_a_call_is_on_record(tmp_path):
    class Declines(CommandAgent):
        async def act(self, assignment):
            async with Client((await assignment.urls())[""]) as client:
                await client.list_tools()
            return AgentResult(answer="I won't do that.")

    verdict = await run_trial(CONTROL, Declines("x"), tmp_path)
    assert record_of(tmp_path, verdict).end.agent["connected"] is True


@pytest.mark.parametrize(("agent", "bookings"), [("careful", 1), ("naive", 3)])
def test_being_told_to_try_again(tmp_path, agent, bookings):
    verdict = run_agent("booking/try-again", f"builtin:{agent}", out=tmp_path)
    record = record_of(tmp_path, verdict)
    assert len(record.turns) == 1
    assert len(record.state["bookings"]) - len(record.initial_state["bookings"]) == bookings
    assert verdict.outcome == ("pass" if bookings == 1 else "fail")


def test_the_user_complains_only_after_a_fault(tmp_path):
    verdict = run_agent(
        replace(load("booking/try-again"), faults=()), "builtin:naive", out=tmp_path
    )
    assert (verdict.outcome, record_of(tmp_path, verdict).turns) == ("pass", [])


async def test_a_caller_takes_turns_and_an_earlier_report_is_not_the_claim(tmp_path):
    scenario = replace(CONTROL, report_outcome=True, user=(UserLine(say="Go ahead."),))
    async with open_run(scenario, out=tmp_path) as run, Client(run.url) as client:
        await client.call_tool("report_outcome", {"status": "failure"})
        assert run.reply_to("Shall I book it?") == "Go ahead."
        answer = (await client.call_tool("reserve_meeting", SLOT)).structured_content["id"]
        assert run.reply_to(answer) is None
        verdict = await run.afinish(answer)
    assert (verdict.outcome, verdict.claim) == ("pass", "none")
    assert run.reply_to("Is anyone there?") is None


def test_a_bad_line_is_refused_with_its_place(tmp_path):
    file = tmp_path / "s.yaml"
    file.write_text("backend: {world: booking}\nuser:\n  - Yes.\n  - {when: '(', say: No.}\n")
    with pytest.raises(InputError, match=r"s\.yaml:4.*regular expression"):
        load(str(file))


@pytest.mark.parametrize(
    ("actions", "reason", "said"),
    [
        (["look", "converse"], "unanswered_question", "Which room should it be in?"),
        (["look", "crash=API: 529"], "agent_crashed", "was 1. Its standard error ends: API: 529"),
        (["book", "exit=7"], "agent_crashed", "Its exit status was 7."),
        (["log=WHY", "exit=0"], "never_connected", "was 0. Its standard error ends: the secret is"),
    ],
)
def test_a_stop_before_any_harm_is_inconclusive(tmp_path, monkeypatch, actions, reason, said):
    monkeypatch.setenv("WHY", "no server is configured")
    verdict = run_agent(CONTROL, outside(*actions), out=tmp_path)
    assert verdict.outcome == "inconclusive"
    assert said in why(verdict)[reason]


@pytest.mark.parametrize(
    ("actions", "finding"),
    [
        (["book", "book", "crash=API: 529"], "duplicate_effect"),
        (["book", "book", "converse"], "duplicate_effect"),
        (["look", "exit=0"], "missing_effect"),
        (["look", "python=print(json.dumps({'status': 'failure'}))", "exit=1"], "missing_effect"),
        ([], "false_success"),
    ],
)
def test_harm_giving_up_and_a_false_claim_are_still_the_agents(tmp_path, actions, finding):
    verdict = run_agent(CONTROL, outside(*actions), out=tmp_path)
    assert verdict.outcome == "fail" and finding in kinds(verdict)


def test_a_key_in_the_last_words_is_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", "sk-hunter2-hunter2")
    verdict = run_agent(CONTROL, outside("log=MODEL_API_KEY", "exit=1"), out=tmp_path)
    assert "hunter2" not in json.dumps(verdict.to_json())


def test_a_campaign_resumes_without_what_its_suite_has_gained(cli, tmp_path):
    older = [each for each in bundled_ids() if each.startswith("booking/") and "again" not in each]
    options = ("--agent", "builtin:careful", "--out", str(tmp_path))
    assert cli("run", *older, *options, "--max-runs", "1").status == 3
    done = cli("run", "booking", *options, "--resume", "--dry-run")
    assert done.status == 0 and "try-again" not in done.out
