"""Rules confined to some callers, the cap on active faults, and stop conditions."""

import asyncio
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from lostreply.experiments.replay.origin import Origins
from lostreply.experiments.replay.replaying import replay
from lostreply.faults.base import Fault
from lostreply.faults.registry import FAULTS
from lostreply.faults.rules import expand_rule, parse_rule, parse_spec
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.scenario.loading import load
from lostreply.scenario.model import StopWhen
from lostreply.scenario.stop_when import with_options
from tests.support.relay import GREETING, RAW_SERVER, call, eventually, notice, request

OWN_COPY = {"command": [sys.executable, RAW_SERVER, "${RUN_DIR}"]}
ONE_NOTE = {"created": {"notes": [{"text": "a"}]}}
ALWAYS = "lost_reply:add,times=always"
SECRET = "hunter2-of-the-canary"


def add(agent):
    return agent.use("add", {"text": "a"}) is not None


def replayed(folder):
    return asyncio.run(replay(folder, Origins().of(Record.load(folder).header)))


def stored(rig):
    return b"".join(each.read_bytes() for each in rig.out.rglob("*") if each.is_file())


@pytest.mark.parametrize("source", ["scenario", "variable", "request"])
def test_a_secret_header_selects_calls_across_a_restart_and_in_a_replay(
    serve, rig, monkeypatch, source
):
    monkeypatch.setenv("WHO", SECRET)
    value = "${WHO}" if source == "variable" else SECRET
    rules = [{"fault": "lost_reply", "tool": "add", "every": 2, "header": f"X-Who: {value}"}]
    scenario = rig.scenario(backend=OWN_COPY, expect={}, faults=rules * (source != "request"))
    ports = serve(scenario)
    if source == "request":
        ports.rules("default", rules).raise_for_status()
    for _ in range(2):
        assert SECRET not in ports.get("/runs/default").text
        chosen, other = ports.agent(x_who=SECRET), ports.agent(x_who="another")
        agents = (other, chosen, ports.agent(), chosen)
        assert list(map(add, agents)) == [True, True, True, False]
        ports.stop()
        ports = serve(scenario)
    run = ports.finish("default")["run"]
    assert SECRET.encode() not in stored(rig)
    monkeypatch.delenv("WHO")
    assert replayed(rig.out / run).outcome == "same"


def test_a_campaign_keeps_a_headers_value_out_of_its_files(rig):
    spec = f"lost_reply,header=x-who:{SECRET}"
    trial = ("--agent", "builtin:naive", "--trials", "1", "--out", rig.out)
    assert rig.cli("run", "booking/control", *trial, "--fault", spec).returncode == 3
    assert b"header=x-who:redacted:" in stored(rig)
    assert SECRET.encode() not in stored(rig)


def test_a_rule_from_a_request_reads_no_variable(serve, rig, monkeypatch):
    monkeypatch.setenv("WHO", SECRET)
    ports = serve(rig.scenario(backend=OWN_COPY))
    ports.rules("default", [f"{ALWAYS},header=x-who:${{WHO}}"]).raise_for_status()
    assert add(ports.agent(x_who=SECRET))
    assert "confined by `header`" in ports.finish("default")["reasons"][0]["message"]


def test_a_client_is_known_by_its_name_in_both_eras(serve, rig):
    ports = serve(rig.scenario(backend=OWN_COPY, faults=[f"{ALWAYS},client=canary*"]))
    _, newer = ports.open()
    for name, hit in (("canary-1", True), ("staff", False), (7, False)):
        info, agent = {"name": name, "version": "1"}, ports.agent()
        modern = call(1, "add", _meta={"io.modelcontextprotocol/clientInfo": info})
        assert newer.modern(modern).json()["result"].get("isError", False) == hit
        opened = agent.post(request(0, "initialize", **GREETING | {"clientInfo": info}))
        agent.http.headers["mcp-session-id"] = opened.headers["mcp-session-id"]
        agent.post(notice("initialized"))
        assert agent.ask(call(2, "add"))["result"].get("isError", False) == hit


def tenants(rig, faults):
    """A scenario on a server that answers each user with their own count, and those counts."""
    counts = Counter()

    def respond(exchange):
        if exchange.message.get("method") == "tools/list":
            schema = {"inputSchema": {"type": "object"}}
            mine = {"name": "mine", "annotations": {"readOnlyHint": True}}
            exchange.reply({"tools": [{"name": "add"} | schema, mine | schema]})
        elif not exchange.routine():
            user = exchange.headers["x-user"]
            counts[user] += exchange.message["params"]["name"] == "add"
            exchange.reply({"content": [], "structuredContent": {"user": user, "n": counts[user]}})

    backend = {"command": None, "state": None, "url": rig.upstream(respond).url}
    return rig.scenario(backend=backend, faults=faults), counts


def test_a_late_commit_is_made_as_its_own_caller(serve, rig):
    scenario, counts = tenants(rig, ["late_commit:add,header=x-user:ann"])
    ports = serve(scenario)
    assert not add(ports.agent(x_user="ann"))
    ports.agent(x_user="bob").use("mine")
    assert counts == {"ann": 1, "bob": 0}


def test_a_confined_rule_hands_on_no_answer_of_another_caller(serve, rig):
    rules = ["stale_read:mine,header=x-user:ann", "phantom_success:add,nth=2,header=x-user:ann"]
    ports = serve(tenants(rig, rules)[0])
    ann, bob = ports.agent(x_user="ann"), ports.agent(x_user="bob")
    assert bob.use("mine") and add(bob)
    assert ann.use("mine") == {"user": "ann", "n": 0}
    assert add(ann) and bob.use("mine") and add(bob)
    assert ann.use("mine") == {"user": "ann", "n": 0}
    assert ann.use("add", {"text": "a"})["user"] == "ann"
    assert ports.finish("default")["faults"]["fired"] == 2


def test_runs_with_a_literal_secret_have_one_scenario_hash(serve, rig):
    backend = OWN_COPY | {"env": {"PASSWORD": SECRET}}
    ports = serve(rig.scenario(backend=backend, faults=[f"{ALWAYS},header=x-who:{SECRET}!"]))
    first, second = (ports.finish(ports.open()[0])["scenario_hash"] for _ in range(2))
    assert first == second


def test_the_flags_work_over_stdio(rig):
    limits = ("--stop-when", "duplicates=2", "--max-active-faults", "1")
    client = rig.stdio("--fault", f"{ALWAYS},client=test", *limits, *rig.server).greet()
    lost = [client.ask(call(n, "add"))["result"].get("isError", False) for n in range(1, 5)]
    assert (lost, len(rig.notes())) == ([True, True, False, False], 4)
    client.close()
    assert b"duplicate writes have reached 2" in client.process.stderr.read()


def test_the_cap_counts_the_faults_of_all_runs(serve, rig):
    faults = ["late_commit:add,delay=1h"]
    ports = serve(rig.scenario(backend=OWN_COPY, expect={}, faults=faults, max_active_faults=1))
    (first, one), (_, two), (third, three) = ports.open(), ports.open(), ports.open()
    assert [add(one), add(two), add(three)] == [False, True, True]
    assert "lostreply_faults_active 1.0" in ports.get("/metrics").text
    assert "max_active_faults" in ports.finish(third)["reasons"][0]["message"]
    ports.finish(first)
    assert not add(two)


def test_a_call_that_gets_no_answer_is_active_until_it_is_cancelled(serve, rig):
    faults = [f"{ALWAYS},as=silence"]
    ports = serve(rig.scenario(backend=OWN_COPY, faults=faults, max_active_faults=1))
    agent = ports.agent().greet()
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.post, call(1, "add"))
        eventually(lambda: "lostreply_faults_active 1.0" in ports.get("/metrics").text)
        assert agent.ask(call(2, "add"))["result"]["structuredContent"] == {"id": 2}
        agent.post(notice("cancelled", requestId=1))
        eventually(lambda: "lostreply_faults_active 0.0" in ports.get("/metrics").text)
        ports.stop()  # It ends the request that was left open.


def test_duplicates_stop_all_faults_and_everything_says_why(serve, rig):
    keys = {"expect": ONE_NOTE, "faults": [ALWAYS], "stop_when": {"duplicates": 2}}
    scenario = rig.scenario(backend=OWN_COPY, **keys)
    ports = serve(scenario)
    run, agent = ports.open()
    assert agent.use("add", {"text": "another write"}) is None
    assert [add(agent) for _ in range(3)] == [False, False, True]
    off = ports.show(run)["faults_off"]
    assert (off["cause"], "have reached 2" in off["message"]) == ("stop_condition", True)
    assert 'lostreply_stops_total{condition="duplicates"} 1.0' in ports.get("/metrics").text
    assert "have reached 2" in ports.get("/view", params={"run": run}).text
    verdict = ports.finish(run)
    assert (verdict["outcome"], verdict["reasons"][0]["message"]) == ("fail", off["message"])
    assert replayed(rig.out / run).outcome == "same"
    ports.stop()
    ports = serve(scenario)
    assert ports.get("/faults").json() == {"enabled": False, "faults_off": off}
    assert add(ports.agent())
    ports.put("/faults", json={"enabled": True})
    assert not add(ports.agent())


def test_a_retry_that_changes_nothing_is_no_duplicate(serve, rig):
    faults = ["delay:echo,delay=1ms,times=always"]
    ports = serve(rig.scenario(backend=OWN_COPY, faults=faults, stop_when={"duplicates": 1}))
    assert [ports.agent().use("echo") for _ in range(3)] == [{}] * 3
    assert ports.show("default")["faults_in_force"]


def test_the_backends_own_errors_stop_the_faults_and_injected_ones_do_not(serve, rig):
    def respond(exchange):
        if not exchange.routine():
            failed = "fail" in exchange.message["params"].get("arguments", {})
            exchange.reply({"content": [], "structuredContent": {}, "isError": failed})

    backend = {"command": None, "state": None, "url": rig.upstream(respond).url}
    stop_when = {"error_rate": "50%", "error_window": 4}
    ports = serve(rig.scenario(backend=backend, faults=[ALWAYS], stop_when=stop_when))
    agent = ports.agent()
    for _ in range(2):  # Switching on starts the count afresh.
        agent.use("other", {"fail": 1})
        assert not any(add(agent) for _ in range(4))
        agent.use("other", {"fail": 1})
        assert not add(agent)
        agent.use("other", {"fail": 1})
        assert add(agent)
        assert "failed 2 of its last 4" in ports.show("default")["faults_off"]["message"]
        ports.put("/faults", json={"enabled": True})


def test_a_failing_health_url_stops_the_faults_even_before_the_first(serve, rig):
    status = [200]
    health = rig.upstream(lambda exchange: exchange.start(status[0]))
    stop_when = {"health": health.url, "health_every": "50ms"}
    ports = serve(
        rig.scenario(backend=OWN_COPY, expect=ONE_NOTE, faults=[ALWAYS], stop_when=stop_when)
    )
    run, agent = ports.open()
    assert not add(agent)
    status[0] = 503
    assert "answered 503" in eventually(lambda: ports.show(run)["faults_off"])["message"]
    verdict = ports.finish(run)
    assert (verdict["outcome"], verdict["reasons"][0]["kind"]) == ("inconclusive", "faults_stopped")
    ports.put("/faults", json={"enabled": True})
    assert add(ports.agent())


@pytest.mark.parametrize("spec", ["header=X-A:b", "header=x-a=b", "header.x-a=b"])
def test_a_header_may_be_written_in_several_ways(spec):
    assert parse_spec(f"delay,{spec}") == expand_rule({"fault": "delay", "header": {"X-A": "b"}})


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: parse_spec(f"delay,header=a b:{SECRET}"), "NAME:VALUE"),
        (lambda: parse_spec("tool_change,client=a"), "every client"),
        (lambda: with_options(StopWhen(), ["duplicate=3"]), "Did you mean 'duplicates'"),
        (lambda: with_options(StopWhen(), ["error_rate=0"]), "above zero"),
        (lambda: with_options(StopWhen(), [f"health={SECRET}"]), "a URL"),
        (lambda: with_options(StopWhen(), ["health_every=1s"]), "goes with `health`"),
    ],
)
def test_bad_settings_are_refused_without_quoting_a_secret(attempt, said):
    with pytest.raises(InputError, match=said) as refusal:
        attempt()
    assert SECRET not in str(refusal.value)


def test_a_bad_condition_in_a_file_names_its_place(rig):
    with pytest.raises(InputError, match=r"(?s)scenario\.json:1.*`error_rate` must be"):
        load(str(rig.scenario(stop_when={"error_rate": 5})))


def test_a_plug_ins_own_setting_keeps_its_name(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Stamp(Fault):
        name = "stamp"
        header: str = ""

        async def apply(self, call, forward, context):
            return await forward()

    monkeypatch.setattr(FAULTS, "find", lambda _: Stamp)
    rule = parse_rule({"fault": "stamp", "header": "any text"})
    assert (rule.fault.header, rule.header) == ("any text", ())
