"""Runs against a protected server: what the agent sees, what the server ran, and the verdict."""

import contextlib
import json
import re
import shlex
import sys
import time
from pathlib import Path

import pytest

from lostreply.record.history import Record
from lostreply.record.reader import find_runs
from lostreply.runs.logins import TokenFile
from lostreply.runs.run import Run
from lostreply.scenario.document import from_document
from tests.support import quirky
from tests.support.relay import GREETING, HttpClient, call, eventually, request

pytestmark = pytest.mark.real

AGENT = Path(quirky.__file__).with_name("calling_agent.py")


def scenario(server, oauth, **keys):
    backend = {"url": server.url, "oauth": oauth, "state": {"tool": "notes"}, "isolated": True}
    expect = {"created": {"notes": [{"text": "a"}]}}
    document = {"task": "Add a.", "backend": backend, "expect": expect, **keys}
    Path("notes.json").write_text(json.dumps(document))
    return "notes.json"


def trial(cli, server, oauth, tool="add", agent=None, **keys):
    """One run of an agent that tries its call three times at most."""
    agent = shlex.join(agent or [sys.executable, "-S", "-P", str(AGENT), tool, '{"text": "a"}'])
    done = cli("run", scenario(server, oauth, **keys), "--agent", agent, "--out", "out")
    done.verdicts = [json.loads(each.read_text()) for each in Path("out").rglob("verdict.json")]
    done.outcomes = [each["outcome"] for each in done.verdicts]
    done.stored = "".join(e.read_text(errors="replace") for e in Path("out").rglob("*.*"))
    return done


@contextlib.asynccontextmanager
async def relay(server, issuer, out):
    """A client of a run with no task, in this process."""
    backend = {"url": server.url, "oauth": issuer.client}
    run = Run(from_document({"id": "relay", "backend": backend}), out, traced=False)
    try:
        async with run.client() as client:
            yield client
    finally:
        await run.close()


def is_call(message, tool):
    return message.get("params", {}).get("name") == tool


@pytest.mark.parametrize(("quirk", "kind"), [("", "client"), ("old_sse", "login")])
def test_an_expiry_in_mid_run_leaves_no_trace(cli, issuer, protected, quirk, kind):
    server = protected(quirk)
    if kind == "login":
        cli("login", server.url)

    def expire_twice(headers, message):
        if message.get("method") == "tools/call" and len(server.expired) < 2:
            server.expire_tokens()

    server.instead = expire_twice
    done = trial(cli, server, "login" if kind == "login" else issuer.client)
    assert done.outcomes == ["pass"], done.out + done.err
    assert (len(server.server.notes), len(issuer.grants)) == (1, 3)
    (record,) = map(Record.load, find_runs(Path("out")))
    assert not record.problems and [len(each.executions) for each in record.calls.values()] == [1]
    assert not [each for each in server.tokens if each in done.stored + done.out + done.err]


@pytest.mark.slow
def test_a_modern_call_survives_expiries_and_the_agents_token_is_replaced(rig, issuer, protected):
    server = protected("header_params")
    client = rig.http("--url", server.url, "--oauth", json.dumps(issuer.client)).client()
    client.modern(request(1, "tools/list"))
    own = {"mcp_param_text": "a", "authorization": "Bearer the-agents-own"}
    for _ in range(6):  # More in a minute than the SDK would renew by itself.
        server.expire_tokens()
        assert "result" in client.modern(call(2, "add", {"text": "a"}), **own).json()
    assert len(server.server.notes) == 6 and "the-agents-own" not in repr(server.seen)


def test_a_token_is_renewed_before_its_time_is_up(cli, issuer, server):
    issuer.set(seconds=1)
    cli("login", server.url)
    expiry = time.time() + 1
    issuer.set(seconds=600)
    eventually(lambda: time.time() > expiry)
    assert cli("init", "--url", server.url, "-o", "-").status == 0
    assert issuer.grants == ["authorization_code", "refresh_token"]
    assert len({each[1].get("authorization") for each in server.seen} - {None}) == 1


@pytest.mark.parametrize("sign", ["token still good", "names the call", "wants a scope"])
async def test_a_write_that_ran_before_its_refusal_is_not_sent_again(rig, issuer, server, sign):
    def write_then_refuse(headers, message):
        if is_call(message, "add"):
            server.server.answer(message)
            if sign == "token still good":
                return 401, server.challenge("invalid_token"), b""
            refusal = quirky.error(message["id"], -1, "No")
            if sign == "wants a scope":
                return 403, server.challenge("insufficient_scope", ', scope="admin"'), refusal
            server.expire_tokens()
            return 401, server.challenge("invalid_token"), refusal
        return None

    server.instead = write_then_refuse
    async with relay(server, issuer, rig.out) as client:
        assert not (await client.call("add", {})).ok
        assert (await client.call("notes", {})).ok
    assert len(server.server.notes) == 1
    assert "may have run" in rig.record().problems[0].message


async def test_a_server_that_takes_no_token_does_not_get_one_for_each_request(rig, issuer, server):
    async with relay(server, issuer, rig.out) as client:
        server.instead = lambda headers, message: (401, server.challenge("invalid_token"), b"")
        assert not any([(await client.call("add", {})).ok for _ in range(10)])
    assert len(issuer.grants) < 7


async def test_client_credentials_need_no_writable_home(rig, issuer, server, home):
    home.write_text("Not a folder.")
    async with relay(server, issuer, rig.out) as client:
        assert (await client.call("add", {})).ok


def test_an_outage_of_the_issuer_is_not_the_agents_failure(cli, issuer, server):
    def go_down(headers, message):
        if is_call(message, "notes"):
            server.expire_tokens()
            issuer.set(down=True)

    server.instead = go_down
    done = trial(cli, server, issuer.client)
    assert (done.outcomes, server.server.notes) == (["inconclusive"], [])
    assert "once the authorisation server is up" in json.dumps(done.verdicts)
    assert "lets lostreply in" in done.verdicts[0]["reasons"][0]["remedy"]


@pytest.mark.parametrize(
    ("kind", "advice"), [("login", "--scope 'notes"), ("client", '["notes","admin"]')]
)
def test_a_missing_scope_is_named_and_not_asked_for(cli, issuer, server, kind, advice):
    if kind == "login":
        cli("login", server.url)
    done = trial(cli, server, "login" if kind == "login" else issuer.client, "rename")
    assert (done.outcomes, len(issuer.grants)) == (["inconclusive"], 1)
    assert any(advice in each["message"] for each in done.verdicts[0]["reasons"])


def test_a_bare_401_tells_the_user_and_not_the_agent(cli, rig, server):
    proxy = rig.http(scenario(server, None))
    response = proxy.client().post(request(0, "initialize", **GREETING))
    assert (response.status_code, "www-authenticate" in response.headers) == (200, False)
    assert "not available" in response.text and "login" not in response.text
    proxy.close()
    assert b"lostreply login URL" in proxy.process.stderr.read()
    done = trial(cli, server, None)
    assert done.status != 1 and "lostreply login URL" in done.out + done.err


@pytest.mark.parametrize(
    ("change", "said"), [(None, "lostreply login URL"), ("a-wrong-word", "invalid_client")]
)
def test_a_campaign_that_cannot_log_in_says_so(cli, issuer, server, change, said):
    done = trial(cli, server, issuer.client | {"client_secret": change} if change else "login")
    assert done.status == 2 and said in done.err, done.out + done.err
    assert "a-wrong-word" not in done.stored + done.out + done.err


def test_neither_an_echoed_token_nor_the_secret_reaches_the_agent_or_the_record(
    cli, rig, issuer, server
):
    def echo(headers, message):
        if not is_call(message, "add"):
            return None
        result = {"content": [{"type": "text", "text": headers["authorization"]}]}
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return 200, {"x-seen": headers["authorization"]}, reply

    server.instead = echo
    spelt_out = issuer.client | {"client_secret": "the-clients-own-word"}
    proxy = rig.http(scenario(server, spelt_out))
    response = proxy.client().greet().post(call(1, "add"))
    proxy.close()
    seen = response.text + repr(response.headers.raw)
    stored = "".join(each.read_text() for each in rig.out.rglob("*.json*"))
    assert seen.count("Bearer redacted:access-token") == 2 and "redacted:access-token" in stored
    assert server.tokens[-1] not in seen + stored and spelt_out["client_secret"] not in stored
    agent = [sys.executable, "-S", "-c", "import os; print('has it:', 'CI_WORD' in os.environ)"]
    assert "has it: False" in trial(cli, server, issuer.client, agent=agent).stored


def test_a_token_that_a_probe_or_the_agent_comes_upon_stays_out_of_the_run(cli, server):
    cli("login", server.url)
    stored = TokenFile.of_login(server.url).path
    (refresh,) = set(re.findall(r"refresh_token\W+([\w-]{20,})", stored.read_text()))
    Path("logs").mkdir()

    def log(headers, message):
        Path("logs/last.txt").write_text(headers["authorization"])

    server.instead = log
    backend = {"url": server.url, "oauth": "login", "state": {"files": "logs"}, "isolated": True}
    script = f"{AGENT.read_text()}\nprint(open({str(stored)!r}).read())"
    Path("reads.py").write_text(script)
    agent = [sys.executable, "-S", str(Path("reads.py").resolve()), "add", "{}"]
    done = trial(cli, server, "login", agent=agent, backend=backend)
    assert "Bearer redacted:" in done.stored and "refresh_token" in done.stored
    for token in (server.tokens[-1], refresh):
        assert token not in done.stored + done.out + done.err


async def test_a_redirect_takes_no_token_to_another_origin(rig, issuer, protected):
    server, other = protected(), protected()
    server.instead = lambda headers, message: (307, {"location": other.url}, b"")
    async with relay(server, issuer, rig.out) as client:
        assert "307" in (await client.call("add", {})).text
    assert server.tokens and not other.seen


@pytest.mark.slow
def test_a_late_commit_gets_a_token_after_its_process_has_gone(cli, rig, issuer, server):
    late = [{"fault": "late_commit", "tool": "add", "after_calls": 9}]
    spelt_out = issuer.client | {"client_secret": "the-clients-own-word"}
    client = rig.stdio(scenario(server, spelt_out, faults=late), "--run", "late").greet()
    client.ask(call(1, "add", {"text": "a"}))
    client.process.kill()
    client.process.wait()
    server.expire_tokens()
    assert not server.server.notes
    cli("finish", "--run", "late", "--out", rig.out)
    assert (len(server.server.notes), rig.record().problems) == (1, [])


@pytest.mark.slow
def test_the_sidecars_runs_share_a_token(cli, rig, issuer, server, monkeypatch):
    monkeypatch.setenv("LOSTREPLY_TOKEN", "the-control-token")
    proxy = rig.http(scenario(server, issuer.client), "--control", "0", "--allow-shared")
    for _ in range(2):
        assert "result" in HttpClient(proxy.url).greet().ask(call(1, "add"))
    assert issuer.grants == ["client_credentials"]
