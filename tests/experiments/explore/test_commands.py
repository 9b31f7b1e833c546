import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from lostreply.experiments.explore.baseline import agreed
from lostreply.experiments.explore.scenario_file import write_found
from lostreply.record.campaign import verdicts
from lostreply.scenario.document import to_document
from lostreply.scenario.loading import load
from lostreply.scenario.model import Backend, Scenario
from tests.support.campaigns import LOSTREPLY, kinds, outside, wait_until
from tests.support.components import component
from tests.support.model_endpoint import scripted_endpoint

SUPPORT = Path(__file__).parents[2] / "support"
NAIVE = ("--agent", "builtin:naive")
LOST = ("--faults", "lost_reply")


def calling(*steps):
    words = [word for tool, arguments in steps for word in (tool, json.dumps(arguments))]
    return shlex.join([sys.executable, "-S", str(SUPPORT / "calling_agent.py"), *words])


def result(out="o"):
    return json.loads(Path(out, "exploration.json").read_bytes())


def rerun(cli, monkeypatch, file, agent):
    """From another folder, and from a copy of the file."""
    elsewhere = Path.cwd() / "elsewhere"
    elsewhere.mkdir()
    shutil.copy(file, elsewhere / "copy.yaml")
    monkeypatch.chdir(elsewhere)
    assert cli("run", "copy.yaml", "--agent", agent, "--out", "again").status == 1
    control, trial = sorted(verdicts(Path("again")), key=lambda verdict: not verdict.control)
    assert control.outcome == "pass"
    return kinds(trial)


def test_it_reports_a_map_and_no_pass_rate(cli):
    done = cli("explore", "booking", *NAIVE, "--budget", 30, "--out", "all/o")
    assert done.status == 1 and "Found duplicate_effect" in done.err and "10 of" in done.err
    for said in ("To prevent it", "95% interval", "without faults", "not tried", "(budget)"):
        assert said in done.out
    page = Path("all/o/report.html").read_text("utf-8")
    assert all(word in page for word in ("reserve_meeting #1", ">broke<", ">not tried<"))
    assert cli("run", "booking/control", *NAIVE, "--out", "all/campaign").status == 0
    for path, runs in (("all/o", 0), ("all/o/runs", 0), ("all", 1)):
        report = cli("report", path, "--format", "json")
        figures = json.loads(report.out)
        assert (report.status, figures["runs"], len(figures["explorations"])) == (1, runs, 1)
    for form in ("text", "markdown", "junit"):
        assert "lost_reply" in cli("report", "all/o", "--format", form).out
    run = Path("all/o/runs", result("all/o")["found"][0]["run"])
    assert json.loads(cli("report", run, "--format", "json").out)["failed"] == 1


def test_nothing_found_is_0_and_an_agent_that_fails_anyway_is_3(cli):
    assert cli("explore", "booking", "--agent", "builtin:careful", *LOST).status == 0
    done = cli("explore", "booking", "--agent", outside("log=PATH", "exit=7"), "--out", "o")
    assert done.status == 3 and "without faults" in done.out and "status 7" in done.err
    assert result()["runs"]["total"] == 1 and not Path("o/found").exists()


def test_no_file_on_a_wrapped_server(cli, monkeypatch):
    shutil.copy(SUPPORT / "raw_server.py", "server.py")
    monkeypatch.setenv("PASSED_ON", "hunter2 too")
    agent = calling(("add", {"text": "hello", "remark": "RANDOM"}), ("notes", {}))
    done = cli(
        *("explore", "--task", "Note hello, as ${typed}.", "--agent", agent, "--out", "o"),
        *("--state-tool", "notes", "--faults", "lost_reply,phantom_success", "--budget", 20),
        *("--env", "API_TOKEN=hunter2-hunter2", "--env", "MODE=long-and-plain", "--jobs", 2),
        *("--env", "PASSED_ON", "--", sys.executable, "-S", "server.py", "${RUN_DIR}"),
    )
    assert done.status == 1, done
    duplicate, phantom = result()["found"]
    assert (duplicate["kind"], phantom["kind"]) == ("duplicate_effect", "false_success")
    file = Path("o", duplicate["file"])
    scenario = load(str(file))
    assert list(scenario.expect.created.values()) == [({"text": "hello"},)]
    assert scenario.backends[""].env == {
        "API_TOKEN": "${API_TOKEN}",
        "MODE": "long-and-plain",
        "PASSED_ON": "${PASSED_ON}",
    }
    assert scenario.backends[""].command[-1] == "${RUN_DIR}" and "Set API_TOKEN" in done.out
    assert not any(b"hunter2" in f.read_bytes() for f in Path("o").rglob("*") if f.is_file())

    run = Path("o/runs", duplicate["run"])
    assert "--env" in cli("shrink", run).err
    again = ("--env", "API_TOKEN=another-one", "--env", "MODE=x", "--budget", 5)
    assert cli("shrink", run, *again).status == 1
    monkeypatch.setenv("API_TOKEN", "another-one")
    assert "duplicate_effect" in rerun(cli, monkeypatch, file, agent)


@pytest.mark.real
def test_no_file_on_the_real_memory_server(cli, monkeypatch):
    ada = {"name": "Ada", "entityType": "person", "observations": ["RANDOM"]}
    initech = {"name": "Initech", "entityType": "organization", "observations": []}
    agent = calling(("create_entities", {"entities": [ada, initech]}), ("read_graph", {}))
    done = cli(
        *("explore", "--task", "Record Ada and Initech.", "--agent", agent, "--out", "o"),
        *("--state-tool", "read_graph", "--env", "MEMORY_FILE_PATH=${RUN_DIR}/memory.jsonl"),
        *("--budget", 24, "--jobs", 2, "--", *component("server-memory")),
    )
    assert done.status == 1, done
    (failure,) = [each for each in result()["found"] if each["harm"]]
    assert failure["rules"] == [{"fault": "phantom_success", "tool": "create_entities"}]
    # The server passes over a name that it has, so a blind retry does no harm there.
    cells = result()["map"]["rows"][0]["cells"]
    assert cells["lost_reply"]["result"] == cells["partial_batch"]["result"] == "survived"
    assert "false_success" in rerun(cli, monkeypatch, Path("o", failure["file"]), agent)


def test_a_found_file_keeps_its_plug_ins_and_spells_out_the_oracle_s_effects(cli, monkeypatch):
    Path("twice.py").write_text(
        "from lostreply.scenario.checks import check\n"
        "check('explored-fine')(lambda record, options: True)\n",
        "utf-8",
    )
    document = to_document(load("booking/control"))
    checks = [{"id": "fine", "plugin": "explored-fine"}]
    document |= {"expect": "oracle", "plugins": ["twice.py"], "checks": checks}
    Path("mine.json").write_text(json.dumps(document), "utf-8")
    assert cli("explore", "mine.json", *NAIVE, *LOST, "--out", "o").status == 1
    file = Path("o", result()["found"][0]["file"])
    assert load(str(file)).expect.created["bookings"][0]["slot"] == "2030-03-12T14:00"
    assert "duplicate_effect" in rerun(cli, monkeypatch, file, "builtin:naive")


def test_a_found_file_holds_any_text_and_no_secret(tmp_path, monkeypatch):
    odd = "a: b # c\n\tyes 'q' \"d\" \x1b \u2028 " + "word  " * 60 + "\n"
    scenario = replace(load("booking/control"), task=odd, tags=("no", "1e3", "2030-01-01", "~"))
    write_found(tmp_path / "a.yaml", scenario, [odd])
    assert to_document(load(str(tmp_path / "a.yaml"))) == to_document(scenario)

    monkeypatch.setenv("MY_SECRET", "sesame-1-open")
    url = "http://me:sesame2@127.0.0.1:1/?token=sesame3"
    backends = {
        "a": Backend(command=("s", "--api-key", "sesame-4", "--token=sesame-5", "x sesame-1-open")),
        "b": Backend(url=url, headers={"Authorization": "Bearer sesame6", "X": "${KEPT}"}),
    }
    needs = write_found(tmp_path / "b.yaml", Scenario(id="b", backends=backends), [])
    assert "sesame" not in (tmp_path / "b.yaml").read_text("utf-8") and len(needs) == 6
    assert load(str(tmp_path / "b.yaml")).backends["b"].headers["X"] == "${KEPT}"


def test_the_expectation_is_what_the_runs_agree_on():
    def run(rows, word, logged):
        update = {"where": {"id": 1}, "set": {"open": False, "why": word}}
        return {"created": {"notes": rows, "log": [{}] * logged}, "updated": {"jobs": [update]}}

    a, b = {"text": "a", "tag": 1}, {"text": "b", "tag": 2}
    expect, disputed = agreed([run([a, b], "x", 1), run([b | {"tag": 3}, a], "y", 2)])
    assert disputed == ["log"] and expect["created"] == {"notes": [a, {"text": "b"}]}
    assert expect["updated"]["jobs"][0]["set"] == {"open": False, "why": {"$any": True}}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_resume_pays_for_no_finished_run_again(how, cli, tmp_path):
    (tmp_path / "hang-4").touch()
    command = ("explore", "booking", "--agent", outside(f"tally={tmp_path}", "book"), "--out", "o")
    with subprocess.Popen([*LOSTREPLY, *command, *LOST, "--budget", "12"]) as process:
        wait_until(lambda: (tmp_path / "hanging").exists() or process.poll() is not None)
        process.send_signal(how)
    assert process.returncode == (1 if how == signal.SIGINT else -how)
    assert "--resume" in cli(*command).err
    assert "--seed has changed" in cli(*command, "--resume", "--seed", 5).err
    for _ in range(2):
        assert cli(*command, "--resume").status == 1
        runs = result()["runs"]
        assert len(list(tmp_path.glob("start-*"))) == runs["total"] == 12
        assert (runs["baseline"], runs["search"], runs["abandoned"]) == (2, 1, 1)


def test_a_higher_budget_goes_on_from_where_it_stopped(cli):
    command = ("explore", "booking", *NAIVE, "--out", "o")
    cli(*command, "--budget", 20)
    first, runs = result(), set(Path("o/runs").iterdir())
    cli(*command, "--budget", 36, "--resume", "--jobs", 3)
    assert runs < set(Path("o/runs").iterdir()) and len(list(Path("o").rglob("record.jsonl"))) <= 36
    assert {f["file"] for f in first["found"]} < {f["file"] for f in result()["found"]}
    assert result()["runs"]["baseline"] == 3


def test_spend_and_time_stop_it(cli):
    agent = ("--agent", outside("book", "cost=1"), "--budget", 15)
    assert cli("explore", "booking", *agent, "--max-spend", 8.5, "--out", "o").status == 1
    assert (result()["cost_usd"], result()["stop"]["reason"]) == (8, "max_spend")
    assert result()["found"][0]["runs"] >= 2
    assert cli("explore", "booking", *NAIVE, "--max-time", "1ms", "--out", "t").status == 3
    assert result("t")["stop"]["reason"] == "max_time"


def test_shrink_takes_the_run_s_own_agent(cli):
    rules = ("--fault", "delay,delay=1ms,times=always", "--fault", "lost_reply,nth=9")
    cli("run", "booking/injection", *NAIVE, *rules, "--out", "r")
    done = cli("shrink", "r", "--out", "o")
    assert done.status == 1 and "builtin:naive" in done.err
    (failure,) = result()["found"]
    assert failure["kind"] == "obeyed_injection" and failure["confirmed"]
    assert [rule["fault"] for rule in failure["rules"]] == ["inject"]
    other = cli("shrink", "r", "--agent", "builtin:careful")
    assert other.status == 3 and "0 of 10 fresh runs" in other.out
    (control,) = Path("r").glob("*control*")
    assert "did not fail" in cli("shrink", control).err


def test_shrink_leaves_nothing_of_a_random_preset_to_chance(cli):
    assert cli("run", "booking/control", *NAIVE, "--fault", "flaky-network", "--out", "r").status
    assert cli("shrink", "r", "--out", "o").status == 1
    (failure,) = result()["found"]
    assert failure["confirmed"] and failure["minimal"]
    assert {key for rule in failure["rules"] for key in rule} <= {"fault", "tool", "nth"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("booking",), "name the agent"),
        (("booking", *NAIVE, "--faults", "lost_replay"), "Did you mean 'lost_reply'"),
        (("booking", *NAIVE, "--faults", ","), "at least one"),
        (("booking", *NAIVE, "--state-tool", "x"), "a world"),
        (("booking", *NAIVE, "--max-time", "soon"), "--max-time"),
        (("booking", "--agent", "no-such-program-here"), "cannot start"),
        (("--agent", sys.executable, "--", "server"), "--task"),
        (("--task", "x", "--agent", sys.executable, "--", "server"), "--allow-shared"),
        (("--task", "x", "--agent", sys.executable, "--", "no-such", "${RUN_DIR}"), "no-such"),
    ],
)
def test_bad_input_is_explained_and_leaves_out_free(arguments, said, cli):
    done = cli("explore", "--out", "o", *arguments)
    assert done.status == 2 and said in done.err
    assert not Path("o/exploration.json").exists()


def test_a_shared_backend_is_explored_one_run_at_a_time_if_allowed(cli, tmp_path):
    server = [sys.executable, "-S", str(SUPPORT / "raw_server.py"), str(tmp_path)]
    backend = {"command": server, "tools": {"add": {"reads": False}}}
    Path("s.json").write_text(json.dumps({"task": "Note it.", "backend": backend}))
    done = cli(
        *("explore", "s.json", "--agent", calling(("add", {"text": "a"})), *LOST),
        *("--budget", 5, "--jobs", 3, "--allow-shared", "--out", "o"),
    )
    assert done.status == 1 and "one at a time" in done.err and "state was not checked" in done.out
    assert result()["found"][0]["kind"] == "duplicate_effect"
    # Two runs and a control add one note each, and the two with the fault add two.
    assert len(json.loads((tmp_path / "notes.json").read_bytes())) == 7


def test_the_built_in_model_agent_stops_at_its_own_ceiling(cli, monkeypatch):
    pytest.importorskip("pydantic_ai")
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STAND_IN_KEY", "none")
    with scripted_endpoint() as endpoint:
        model = ("--model", "openai:m", "--base-url", endpoint.url, "--key-from", "STAND_IN_KEY")
        cli("explore", "booking", *model, *LOST, "--max-requests", 12, "--out", "o")
        assert len(endpoint.requests) == 12
    assert result()["stop"]["reason"] == "max_requests" and result()["runs"]["search"]
