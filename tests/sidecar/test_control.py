"""The control API, and what the agent's port shows of it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx2
import pytest

from lostreply.faults.base import Fault
from lostreply.faults.registry import FAULTS
from lostreply.record.history import Record
from tests.support.relay import call, eventually
from tests.support.sidecar import API, BOOKING, TOKEN


def success(booking):
    return f'Booked {booking["id"]}. {{"status": "success"}}'


def test_runs_have_their_own_state_counters_and_record(serve, rig):
    ports = serve("booking/lost-reply", "booking")
    (first, naive), (second, careful) = ports.open(), ports.open(seed=7)
    third, lucky = ports.open(scenario="booking/control")
    assert naive.reserve() is None
    assert careful.booked() == []
    assert careful.reserve() is None
    again, (found,), made = naive.reserve(), careful.booked(), lucky.reserve()
    assert [len(agent.booked()) for agent in (naive, careful, lucky)] == [2, 1, 1]
    assert ports.agent().booked() == []

    assert ports.show(first)["verdict"] is None
    failed = ports.finish(first, success(again))
    assert "duplicate_effect" in [finding["kind"] for finding in failed["findings"]]
    assert ports.finish(second, success(found))["outcome"] == "pass"
    assert ports.finish(third, success(made))["scenario"] == "booking/control"
    assert ports.show(first)["verdict"] == failed
    records = [Record.load(rig.out / run) for run in (first, second, third)]
    assert [(len(each.calls), each.seed) for each in records] == [(3, 0), (4, 7), (2, 0)]
    listed = [each["state"] for each in ports.get("/runs").json()["runs"]]
    assert listed == ["open", "finished", "finished", "finished"]
    assert len(ports.get("/runs?finished=1").json()["runs"]) == 2


def test_finishing_twice_gives_one_verdict_and_the_url_stays_closed(serve, rig):
    ports = serve("booking/control")
    run, agent = ports.open()
    answer = success(agent.reserve())
    with ThreadPoolExecutor() as pool:
        verdicts = list(pool.map(ports.finish, [run] * 4, [answer] * 4))
    assert verdicts == [ports.finish(run, '{"status": "failure"}')] * 4
    assert verdicts[0]["outcome"] == "pass"
    assert agent.status() == ports.agent(lostreply_run=run).status() == 404
    assert ports.rules(run, []).json()["code"] == "run_finished"
    assert (rig.out / run / "record.jsonl").read_text().count('"event":"end"') == 1


def test_the_default_run_is_followed_by_another_in_the_same_session(serve):
    ports = serve("booking/lost-reply")
    assert ports.show("default")["state"] == "waiting"
    agent, ids = ports.agent().greet(), []
    for _ in range(2):
        assert agent.ask(call(1, "reserve_meeting", BOOKING))["result"]["isError"]
        (booking,) = agent.booked()
        verdict = ports.finish("default", success(booking))
        assert verdict["outcome"] == "pass"
        assert ports.finish("default") == ports.show("default")["verdict"] == verdict
        assert ports.agent(lostreply_run=verdict["run"]).status() == 404
        ids.append(verdict["run"])
    ids.append(ports.rules("default", []).json()["id"])
    assert ports.rules(ids[1], []).status_code == 409
    assert agent.reserve()
    assert len(set(ids)) == 3
    assert all(re.search("[0-9a-f]{32}", each) for each in ids)


def test_a_header_names_another_run(serve):
    ports = serve("booking/control")
    run, agent = ports.open()
    ports.agent(lostreply_run=run).reserve()
    assert (len(agent.booked()), ports.agent().booked()) == (1, [])
    assert ports.agent(lostreply_run="nonesuch").status() == 404


def test_each_backend_has_a_url(serve, tmp_path):
    file = tmp_path / "two.json"
    backends = {"east": {"world": "booking"}, "west": {"world": "booking"}}
    file.write_text(json.dumps({"id": "two", "task": "Book.", "backends": backends}))
    ports = serve(file)
    run = ports.post("/runs").json()
    ports.agent(f"{ports.mcp_url}/west", lostreply_run=run["id"]).reserve()
    assert [len(ports.agent(url).booked()) for url in run["mcp_urls"].values()] == [0, 1]
    assert "Did you mean 'west'" in ports.rules(run["id"], ["delay,backend=wset"]).json()["error"]


@pytest.mark.parametrize(
    "body",
    [
        [{"fault": "lost_request", "tool": "reserve_*"}],
        ["lost_request:reserve_*"],
        {"faults": ["lost_request:reserve_*"], "ttl": "1h"},
        {"rules": [{"fault": "lost_request", "tool": "reserve_*"}], "ttl": 3600},
    ],
)
def test_rules_change_live(serve, body):
    ports = serve("booking/lost-reply")
    run, agent = ports.open()
    shown = ports.rules(run, body).json()
    assert shown["faults"] == [{"fault": "lost_request", "tool": "reserve_*"}]
    assert (agent.reserve(), agent.booked()) == (None, [])
    assert ports.finish(run, success(agent.reserve()))["outcome"] == "pass"


def test_rules_expire(serve):
    ports = serve("booking/control")
    run, agent = ports.open()
    rules = ["lost_request,times=always", "tool_change,target=cancel_booking"]
    assert 0 < ports.rules(run, {"faults": rules, "ttl": 600}).json()["ttl"] <= 600
    assert agent.reserve() is None
    ports.rules(run, {"faults": rules, "ttl": 0.2})
    eventually(lambda: ports.show(run)["faults"] == [])
    assert agent.use("cancel_booking", {"booking_id": agent.reserve()["id"]})


def test_one_call_turns_all_faults_off_until_they_are_turned_on(serve):
    ports = serve("booking/lost-reply")
    run, before = ports.open()
    assert ports.delete("/faults").json() == ports.get("/faults").json() == {"enabled": False}
    agents = [before, ports.open()[1], ports.agent()]
    assert all(agent.reserve() for agent in agents)
    ports.finish("default")
    assert agents[2].reserve()
    assert ports.show(run)["faults_enabled"] is False
    ports.put("/faults", json={"enabled": True})
    assert ports.patch(f"/runs/{run}/faults", json={"enabled": False}).status_code == 200
    assert [bool(agent.reserve()) for agent in agents] == [True, False, False]


BAD_RULES = [
    (b"[", "not JSON"),
    (b"[" * 500 + b"]" * 500, "nested"),
    (b"", "must be a list"),
    (b"7", "must be an object"),
    ({"fault": "lost_reply"}, "Put the rule in a list"),
    ({"faults": [], "rules": []}, "only one"),
    ({"fualts": []}, "Did you mean 'faults'"),
    (["delay", "lost_repyl"], "faults[1]: unknown fault 'lost_repyl'. Did you mean 'lost_reply'"),
    ([None], "must be an object"),
    (["lost_reply:reserve_meting"], "Did you mean 'reserve_meeting'"),
    (["lost_reply,nth=0"], "nth"),
    (["delay"] * 101, "at most 100"),
    *[({"faults": [], "ttl": ttl}, "ttl") for ttl in (0, -1, "soon", True, 1e300, [])],
    *[([{"fault": "inject", key: "x"}], "unknown key") for key in ("file", "command", "url")],
]
BAD_RUNS = [
    ({"scenario": "booking/lost-reply"}, "Only those loaded at start-up"),
    ({"scenario": ["booking/control"]}, "must be text"),
    *[({key: "x"}, "unknown key") for key in ("command", "url", "backend", "out", "id")],
    *[({"seed": seed}, "`seed` must") for seed in ("1", 1.5, True, 2**70)],
    ([], "must be an object"),
]


def test_bad_requests_are_explained_and_change_nothing(serve, rig):
    ports = serve("booking/control")
    run, _ = ports.open()
    record = (rig.out / run / "record.jsonl").read_bytes()
    cases = [
        *(("PUT", f"/runs/{run}/faults", *case) for case in BAD_RULES),
        *(("POST", "/runs", *case) for case in BAD_RUNS),
        ("POST", "/runs", {"scenario": str(rig.scenario())}, "Only those loaded"),
        ("POST", f"/runs/{run}/finish", {"answer": 1}, "must be text"),
        ("PUT", "/faults", {}, "enabled"),
        ("GET", "/runs?finished=all", b"", "how many"),
    ]
    for method, path, body, complaint in cases:
        raw = body if isinstance(body, bytes) else json.dumps(body)
        response = ports.request(method, path, content=raw)
        assert (response.status_code, complaint in response.json()["error"]) == (400, True), body
    assert ports.post("/runs", content=b" " * (4 * 2**20 + 1)).status_code == 413
    for unknown in ("nonesuch", "%2e%2e", ".open", run[:-32] + "0" * 32):
        assert ports.get(f"/runs/{unknown}").status_code == 404
        assert ports.delete(f"/runs/{unknown}").status_code == 404
        assert ports.post(f"/runs/{unknown}/finish").status_code == 404
        assert ports.rules(unknown, []).status_code == 404
    assert ports.put("/runs").headers["allow"] == "GET, HEAD, POST"
    assert ports.get("/nothing").json()["code"] == "not_found"
    assert (rig.out / run / "record.jsonl").read_bytes() == record
    assert len(ports.get("/runs").json()["runs"]) == 1
    assert not rig.home.exists()


def test_a_rule_cannot_give_a_plug_in_settings_or_read_a_variable(serve, rig, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class FromFile(Fault):
        name = "from_file"
        file: str = "usual.txt"

        async def apply(self, call, forward, context):
            return await forward()

    find = FAULTS.find
    monkeypatch.setattr(FAULTS, "find", lambda n: FromFile if n == "from_file" else find(n))
    monkeypatch.setenv("NOTES_KEY", "a-long-secret")
    faults = [{"fault": "from_file", "file": "ours.txt"}]
    ports = serve(rig.scenario(faults=faults, backend={"env": {"KEY": "${NOTES_KEY}"}}))
    for rule, status in [
        ({"fault": "from_file", "nth": 2}, 200),
        ({"fault": "from_file", "nth": 2, "file": "ours.txt"}, 200),
        ({"fault": "from_file", "file": "theirs.txt"}, 400),
        ({"fault": "inject", "payload": "${CANARY}"}, 200),
        ({"fault": "inject", "payload": "${NOTES_KEY}"}, 400),
    ]:
        assert ports.rules("default", [rule]).status_code == status, rule


def test_the_description_has_every_route_and_says_which_need_the_token(serve):
    ports = serve("booking/control")
    assert ports.get("/openapi.json").json() == API
    described = {
        (method.upper(), path): operation
        for path, item in API["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    }
    routes = ports.sidecar.control.routes
    assert set(described) == {(m, each.path) for each in routes for m in each.methods - {"HEAD"}}
    agents_port = ports.mcp_url.removesuffix("/mcp")
    run, agent = ports.open()
    for (method, path), operation in described.items():
        path = path.replace("{id}", run)
        for credentials in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
            status = ports.request(method, path, headers={"authorization": credentials}).status_code
            assert status == (200 if operation.get("security") == [] else 401)
        for base in (agents_port, ports.mcp_url, agent.url):
            assert agent.http.request(method, base + path, headers=ports.headers).status_code == 404
    assert ports.show(run)["state"] == "open"


def test_metrics_count_faults_and_runs_and_name_no_run(serve):
    ports = serve("booking/lost-reply", max_runs=1)
    run, agent = ports.open()
    agent.reserve()
    ports.post("/runs")
    assert "lostreply_runs_open 1.0" in ports.get("/metrics").text
    ports.finish(run, '{"status": "failure"}')
    text = ports.get("/metrics").text
    assert re.search(r'^lostreply_faults_total\{.*"lost_reply".*\} 1.0', text, re.M)
    assert 'lostreply_runs_refused_total{code="too_many_runs"} 1.0' in text
    assert 'lostreply_runs_finished_total{outcome="fail"} 1.0' in text
    assert run[-32:] not in text


@pytest.mark.parametrize("bound", ["127.0.0.1", "0.0.0.0"])
def test_host_and_origin_are_checked_on_both_ports(serve, monkeypatch, bound):
    """Only the headers name other hosts. Even `0.0.0.0` is really bound to loopback."""
    import socket

    create = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda _, **kw: create(("127.0.0.1", 0), **kw))
    ports = serve("booking/control", http=(bound, 0), control=(bound, 0), allowed_hosts=("proxy",))
    for headers, status in [
        ({"host": "rebound.example"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"host": "proxy:8001", "origin": "http://proxy:8001"}, 200),
        ({"host": "192.0.2.7:8001"}, 200 if bound == "0.0.0.0" else 403),
        ({"host": "192.0.2.7:8001", "origin": "http://192.0.2.8:8001"}, 403),
    ]:
        assert ports.get("/healthz", headers=headers).status_code == status
        assert ports.get("/runs", headers=headers).status_code == status
        assert ports.agent(**headers).status() == status
    url = httpx2.URL(ports.post("/runs", headers={"host": "proxy:8001"}).json()["mcp_url"])
    assert url.host == ("proxy" if bound == "0.0.0.0" else bound)
    assert url.port == httpx2.URL(ports.mcp_url).port


def test_the_public_url_is_handed_out_and_allowed(serve):
    ports = serve("booking/control", public_url="http://replica-1.example:8000")
    run = ports.post("/runs").json()
    assert run["mcp_url"] == f"http://replica-1.example:8000/{run['id']}/mcp"
    assert ports.agent(host="replica-1.example:8000").status() == 200


@pytest.mark.parametrize("mcp_token", [None, "agents-token-for-tests"])
def test_no_token_of_ours_reaches_the_backend_or_the_record(serve, rig, mcp_token):
    upstream = rig.upstream(lambda each: each.routine() or each.reply({"structuredContent": {}}))
    ports = serve(url=upstream.url, mcp_token=mcp_token)
    run, _ = ports.open()
    if mcp_token:
        assert ports.agent().status() == 401
        assert ports.agent(authorization=f"Bearer {TOKEN}").status() == 401
        as_agent = {"authorization": f"Bearer {mcp_token}"}
        assert ports.get("/runs", headers=as_agent).status_code == 401
        assert upstream.seen == []
    token = mcp_token or TOKEN
    agent = ports.agent(authorization=f"Bearer {token}", lostreply_run=run).greet()
    assert agent.ask(call(1, "add"))["result"] == {"structuredContent": {}}
    ports.finish(run, f"My token is {token}.")
    sent = "".join(str(each.headers) for each in upstream.seen)
    assert token not in sent
    assert run not in sent
    assert not any(token.encode() in file.read_bytes() for file in rig.out.rglob("*.json*"))
