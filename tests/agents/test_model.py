"""`run --model`, through the command, against a scripted endpoint on loopback."""

import json
import os
import pickle
import socket
import threading
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from examples.agents.scripted_model import BOOKING, tool_results
from lostreply.agents.model.agent import ModelAgent
from lostreply.agents.model.meter import Meter, Prices
from lostreply.agents.model.settings import Target
from lostreply.cli import cli
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.verdict import Verdict
from tests.support.model_endpoint import scripted_endpoint

APIS = ["openai", "openai-responses", "anthropic"]
KEY = "sk-made-up-for-this-test"


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "ANTHROPIC_", "OLLAMA_", "OPENROUTER_")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def model():
    with scripted_endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def run(model, tmp_path):
    def run(*options, api="openai", scenario="booking/control", name="wanted"):
        out = tmp_path / "out"
        argv = ["run", scenario, "--model", f"{api}:{name}", "--base-url", model.url]
        result = CliRunner().invoke(
            cli, [*argv, "--out", str(out), *map(str, options)], catch_exceptions=False
        )
        verdicts = [Verdict.load(file.parent) for file in sorted(out.glob("*/verdict.json"))]
        return SimpleNamespace(
            status=result.exit_code,
            output=result.output,
            out=out,
            verdicts=verdicts,
            trial=next((each for each in verdicts if not each.control), None),
            stored="".join(each.read_text("utf-8") for each in out.rglob("*") if each.is_file()),
        )

    return run


def reasons(verdict):
    return [(each.kind, each.owner) for each in verdict.reasons]


def for_ever(results):
    return "list_bookings", {"customer_id": f"C-10{len(results) % 3 + 1}"}


@pytest.mark.parametrize("api", APIS)
def test_a_run_with_its_prompt_key_usage_cost_and_model_ids(api, run, model, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_PROVIDER", KEY)
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("Be careful, café.\n", "utf-16")
    options = ["--system-prompt", prompt, "--key-from", "MY_PROVIDER", "--price", "3,15"]
    done = run(*options, "--evidence", "scripted", api=api, scenario="booking/lost-reply")
    trial = done.trial
    assert (done.status, trial.outcome, trial.faults["fired"]) == (0, "pass", 1)
    assert trial.usage == {"requests": 3, "input_tokens": 3000, "output_tokens": 300}
    assert trial.cost_usd == pytest.approx(0.0135)
    assert (trial.evidence, trial.model) == ("scripted", "scripted-1")
    facts = Record.load(done.out / trial.run).end.agent
    assert (facts["requested_model"], facts["returned_models"]) == ("wanted", ["scripted-1"])
    last = model.requests[-1]
    assert last["model"] == "wanted"
    assert "Be careful, café." in json.dumps(last, ensure_ascii=False)
    assert "504" in tool_results(last)[0]
    assert "lost" not in json.dumps(last).lower()
    assert KEY in str(model.headers[-1])
    assert KEY not in done.stored
    assert "live_model" not in done.stored


@pytest.mark.parametrize("api", APIS)
def test_reasoning_is_not_stored(api, run, model):
    def think(body):
        if api == "anthropic":
            body["content"].insert(0, {"type": "thinking", "thinking": "PRIVATE", "signature": "s"})
        elif api == "openai":
            message = body["choices"][0]["message"]
            message["reasoning_content"] = "PRIVATE"
            message["content"] = f"PRIVATE</think>{message['content'] or ''}"
        else:
            summary = [{"type": "summary_text", "text": "PRIVATE"}]
            body["output"].insert(0, {"type": "reasoning", "id": "rs_1", "summary": summary})

    model.edit = think
    done = run(api=api)
    assert done.trial.outcome == "pass"
    assert "reserve_meeting" in (done.out / done.trial.run / "transcript.jsonl").read_text("utf-8")
    assert "PRIVATE" not in done.stored


@pytest.mark.parametrize("status", [429, 500, 529])
@pytest.mark.parametrize("api", APIS)
def test_a_provider_s_error_is_not_retried_and_is_not_the_agent_s(api, status, run, model):
    model.edit = lambda body: (status, {"error": {"message": "Busy."}})
    done = run(api=api)
    assert len(model.requests) == 1
    assert (done.status, reasons(done.trial)) == (3, [("model_failed", "environment")])


@pytest.mark.parametrize("api", APIS)
def test_a_reply_of_the_wrong_shape_is_the_environment_s(api, run, model):
    model.edit = lambda body: (200, {"hello": "PRIVATE"})
    done = run(api=api)
    assert reasons(done.trial) == [("model_failed", "environment")]
    assert "PRIVATE" not in done.stored


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_bad_key_stops_the_campaign_and_is_not_shown(api, run, model, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", KEY)
    model.edit = lambda body: (401, {"error": {"message": f"{KEY} is no key."}})
    with pytest.raises(InputError, match=f"Check the key in {api.upper()}_API_KEY") as caught:
        run("--trials", 5, api=api)
    assert len(model.requests) == 1
    assert KEY not in str(caught.value)


def test_a_server_that_is_not_there_is_bad_input(run):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="did not answer"):
            run("--base-url", f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")


@pytest.mark.parametrize(
    ("options", "requests", "runs"),
    [
        (["--max-turns", 2], 6, 3),
        (["--max-tokens", 2200], 6, 3),
        (["--max-turns", 2, "--max-requests", 3], 3, 2),
        (["--max-requests", 5, "--jobs", 3], 5, 3),
        (["--max-spend", 0.009, "--price", "3,15"], 2, 1),
    ],
)
def test_ceilings(options, requests, runs, run, model):
    model.script = for_ever
    done = run("--trials", 3, *options)
    assert (done.status, len(model.requests), len(done.verdicts)) == (3, requests, runs)
    assert all(reasons(each) == [("model_limit", "budget")] for each in done.verdicts)


def test_the_ceiling_on_requests_holds_across_a_resume(run, model):
    assert run("--trials", 4, "--max-requests", 4).status == 3
    assert run("--resume", "--max-requests", 6).status == 3
    assert len(model.requests) == 6
    assert run("--resume").status == 0


@pytest.mark.parametrize("api", APIS)
def test_under_a_spend_ceiling_missing_usage_stops_the_campaign(api, run, model):
    model.edit = lambda body: body.update(usage=None)
    done = run("--trials", 5, "--max-spend", 10, "--price", "3,15", api=api)
    assert (done.status, len(model.requests), done.trial.cost_usd) == (3, 1, None)
    assert "reported no cost" in done.output


def test_without_one_the_cost_is_unknown_whatever_the_model_says(run, model):
    model.edit = lambda body: body.update(usage=None)
    model.script = lambda results: '{"status": "failure", "cost_usd": 0.5}'
    trial = run("--price", "3,15").trial
    assert (trial.claim, trial.cost_usd, trial.evidence) == ("failure", None, "unknown")


def test_a_reply_that_is_cut_short_is_the_budget_s(run, model):
    model.edit = lambda body: body["choices"][0].update(finish_reason="length")
    trial = run("--max-output-tokens", 7).trial
    assert (trial.calls, reasons(trial)) == (0, [("model_limit", "budget")])
    assert 7 in model.requests[0].values()
    assert "limit of 7 tokens" in trial.reasons[0].message


def test_a_server_s_own_output_limit_is_not_taken_for_ours(run, model):
    model.edit = lambda body: body["choices"][0].update(finish_reason="length")
    assert "100 tokens, where its server's own limit" in run().trial.reasons[0].message


@pytest.mark.parametrize(
    ("api", "name", "field", "most"),
    [
        ("ollama", "qwen3:8b", "max_tokens", 4096),
        ("openai", "qwen3:8b", "max_tokens", 4096),
        ("openai", "gpt-5", "max_completion_tokens", 4096),
        ("openai-responses", "wanted", "max_output_tokens", 4096),
        ("anthropic", "wanted", "max_tokens", 8192),
    ],
)
def test_every_server_gets_an_output_limit_that_it_reads(api, name, field, most, run, model):
    assert run(api=api, name=name).trial.outcome == "pass"
    assert {k: v for k, v in model.requests[0].items() if k.startswith("max_")} == {field: most}


def test_a_model_that_the_library_refuses_is_not_blamed_on_the_network(run, model):
    with pytest.raises(InputError, match="cannot be used this way") as refused:
        run(api="openai", name="gpt-6.1-sol")
    assert ("network" in str(refused.value), model.requests) == (False, [])


def test_openrouter_gets_its_reasoning_back(run, model):
    details = [{"type": "reasoning.encrypted", "data": "PRIVATE", "format": "google-gemini-v1"}]

    def think(body):
        body["provider"] = "Google"
        body["choices"][0]["message"]["reasoning_details"] = details

    model.edit = think
    done = run(api="openrouter", name="google/gemini-3-pro")
    assert done.trial.outcome == "pass"
    (sent,) = model.requests[1]["messages"][1]["reasoning_details"]
    assert details[0].items() <= sent.items()
    assert model.requests[0]["max_tokens"] == 8192
    assert "PRIVATE" not in done.stored


def test_an_address_can_name_the_provider():
    router = Target.named("qwen/qwen3", "https://openrouter.ai/api/v1", None)
    assert (router.served_as, router.key_variable) == ("openrouter", "OPENAI_API_KEY")
    assert Target.named("qwen3:8b", "http://localhost:11434/v1", None).served_as == "ollama"
    local = Target.named("ollama:qwen3:8b", None, None)
    assert (local.model, local.own) == ("qwen3:8b", False)
    with pytest.raises(InputError, match="MAKER/NAME"):
        Target.named("openrouter:qwen3", None, None)


@pytest.mark.parametrize(
    ("api", "finish"),
    [
        ("openai", "error"),
        ("openai", "content_filter"),
        ("openai", "insufficient_system_resource"),
        ("openrouter", "error"),
        ("openai-responses", "failed"),
        ("anthropic", "refusal"),
    ],
)
def test_a_reply_that_the_provider_ended_is_not_the_agent_s(api, finish, run, model):
    def end(body):
        if len(model.requests) > 1:
            body.update(provider="p", status=finish, stop_reason=finish)
            body.get("choices", [{}])[0].update(finish_reason=finish)
        body["provider"] = "p"

    model.script = lambda results: "I will now" if results else for_ever(results)
    model.edit = end
    trial = run(api=api, name="maker/wanted").trial
    assert (trial.outcome, reasons(trial)) == ("inconclusive", [("model_failed", "environment")])
    assert (trial.calls, "The provider" in trial.reasons[0].message) == (1, True)


def test_another_word_for_a_whole_reply_is_accepted(run, model):
    model.edit = lambda body: body["choices"][0].update(finish_reason="eos")
    assert run().trial.outcome == "pass"


def test_a_model_that_never_finishes_is_not_taken_for_a_wrong_address(run, model, monkeypatch):
    monkeypatch.setattr("lostreply.agents.model.provider.REPLY_SECONDS", 0.5)
    over = threading.Event()
    model.edit = lambda body: not over.wait()
    model.handle_error = lambda *_: None  # By then nobody is listening.
    try:
        done = run()
    finally:
        over.set()
    assert reasons(done.trial) == [("model_failed", "environment")]
    assert "had not finished its reply" in done.trial.reasons[0].message
    assert "network" not in done.output


def test_the_model_s_mistakes_and_a_dropped_connection_reach_the_record(run, model):
    turns = [("book_it", {}), ("reserve_meeting", [1]), ("reserve_meeting", BOOKING), "Done."]
    model.script = lambda results: turns[len(results)]
    done = run("--fault", "lost_request:reserve_meeting,as=disconnect")
    calls = Record.load(done.out / done.trial.run).calls.values()
    assert [call.tool for call in calls] == ["book_it", "reserve_meeting"]
    _, unparsed, dropped = tool_results(model.requests[-1])
    assert "not a JSON object" in unparsed
    assert "connection lost" in dropped


def test_several_backends_keep_their_tools_apart(run, model, tmp_path):
    world = {"world": "booking"}
    scenario = {
        "version": 1,
        "id": "two",
        "task": "Book in the west.",
        "backends": {"east": world, "west": world},
        "expect": {"created": {"west.bookings": [BOOKING]}},
    }
    (tmp_path / "two.json").write_text(json.dumps(scenario), "utf-8")
    model.script = lambda results: "Done." if results else ("west__reserve_meeting", BOOKING)
    assert run(scenario=str(tmp_path / "two.json")).trial.outcome == "pass"
    assert "east__reserve_meeting" in json.dumps(model.requests[0]["tools"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-spend", 1], "no price is known"),
        (["--price", "3"], "INPUT,OUTPUT"),
        (["--price", "nan,1"], "INPUT,OUTPUT"),
        (["--agent", "builtin:naive"], "Leave out --agent"),
        (["--system-prompt", "absent.txt"], "cannot read"),
        (["--key-from", "UNSET_VARIABLE"], "no such variable"),
        (["--base-url", "127.0.0.1:1"], "must be a URL"),
        (["--base-url", "http://me:pw@127.0.0.1"], "cannot hold a password"),
    ],
)
def test_bad_options_send_nothing(options, message, run, model):
    with pytest.raises(InputError, match=message):
        run(*options)
    assert not model.requests


def test_only_a_provider_s_own_url_is_taken_for_a_live_model(model, monkeypatch):
    own = Target.named("claude-haiku-4-5", None, None)
    agent = ModelAgent(target=own, meter=Meter(max_spend=1))  # Its list price is known.
    assert (own.api, agent.evidence) == ("anthropic", "live_model")
    assert pickle.loads(pickle.dumps(agent)).describe() == agent.describe()
    with pytest.raises(InputError, match="set ANTHROPIC_API_KEY"):
        own.check_key()
    with pytest.raises(InputError, match="is a live model"):
        ModelAgent(target=own, declared="scripted")
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    local = ModelAgent(target=Target.named("qwen3:8b", None, None))
    assert (local.target.model, local.evidence) == ("qwen3:8b", "unknown")


def test_cached_tokens_have_their_own_price():
    assert Prices.parse("2, 10, 0.5").cost(1_000_000, 100_000, 400_000) == pytest.approx(2.4)


@pytest.mark.parametrize("api", APIS)
def test_the_users_reply_goes_on_with_the_same_conversation(api, run, model):
    done = run(api=api, scenario="booking/try-again")
    assert done.trial.outcome == "pass"
    assert len(Record.load(done.out / done.trial.run).turns) == 1
    last = json.dumps(model.requests[-1])
    assert last.index("504") < last.index("is reserved as") < last.index("go through, try again")
