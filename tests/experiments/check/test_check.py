"""`check` on a server that is safe to retry, and on the same one with each flaw switched on."""

import json
import os
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

import lostreply
from lostreply.cli import cli
from lostreply.experiments.check import checker, trials
from lostreply.report.check import rendered
from lostreply.report.check_results import ServerCheck, ServerFinding, ToolResult
from tests.support.campaigns import LOSTREPLY
from tests.support.relay import Rig

SERVER = [sys.executable, "-S", str(Path(__file__).with_name("depot_server.py"))]
KEYS = {"order": {"key": "zeichen"}, "deposit": {"key": "zeichen"}}
SLOW = ["locked", "unseen"]


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(checker, "QUIET", 0.1)


@pytest.fixture
def depot(tmp_path):
    def written(*flaws, data="${RUN_DIR}/d.db", top=None, **backend):
        usual = {"command": [*SERVER, data, *flaws], "state": {"sql": data}, "tools": KEYS}
        file = tmp_path / "depot.json"
        file.write_text(json.dumps({"task": "Order.", "backend": usual | backend} | (top or {})))
        return file

    return written


def found(result):
    return {(each.kind, each.tool) for each in result.findings}


def command(*words):
    return CliRunner().invoke(cli, ["check", *map(str, words)], catch_exceptions=False)


def test_a_correct_server_has_no_finding_and_nothing_untried_is_called_safe(depot):
    result = lostreply.check_server(depot())
    assert (result.findings, result.exit_status) == ([], 0)
    assert {name: each.repeat for name, each in result.tools.items()} == {
        **dict.fromkeys(["order", "deposit", "label", "everything", "inbox"], "same_state"),
        **dict.fromkeys(["locked", "unseen", "mail"], "untried"),
        "note": "duplicates",
        "cancel": "refused",
    }
    for name in KEYS:
        assert result.tools[name].trials == dict.fromkeys(
            ["at_once", "other_arguments", "restart"], "held"
        )
    assert "Wrong password" in result.tools["locked"].reason
    assert "showed no change" in result.tools["unseen"].reason
    assert "openWorldHint" in result.tools["mail"].reason
    assert "idempotency key" in result.tools["note"].fix
    pasted = YAML(typ="safe").load("".join(rendered(result, "text")).partition("backend:\n")[2])
    assert pasted["tools"]["order"] == {"reads": False, "visible": True, "key": "zeichen"}
    assert lostreply.load_scenario(depot(**pasted))


@pytest.mark.parametrize(
    ("flaw", "kind", "tools"),
    [
        ("ignores_key", "idempotency_broken", KEYS),
        ("false_hint", "idempotency_broken", ["label"]),
        ("race", "key_race", KEYS),
        ("conflict", "key_conflict_accepted", KEYS),
        ("forgets", "key_forgotten", KEYS),
        ("commits_errors", "error_committed", ["order"]),
        ("read_writes", "read_only_writes", ["inbox"]),
        ("read_writes_once", "read_only_writes", ["inbox"]),
    ],
)
def test_each_flaw_is_found_and_no_other(depot, flaw, kind, tools):
    result = lostreply.check_server(depot(flaw), skip=SLOW)
    assert (found(result), result.exit_status) == ({(kind, each) for each in tools}, 1)
    assert all(each.calls and each.rows and each.fix for each in result.findings)


def test_what_changes_by_itself_is_no_tools_doing_and_hides_no_flaw(depot):
    result = lostreply.check_server(depot("heartbeat", "false_hint"), skip="locked")
    assert found(result) == {("idempotency_broken", "label")}
    assert result.tools["unseen"].repeat == "untried" and "beats" in result.notes[0]


def test_what_the_scenario_ignores_is_no_write(depot):
    scenario = depot("read_writes", top={"ignore": ["meters.value"]})
    assert found(lostreply.check_server(scenario, skip=[*SLOW, "deposit"])) == set()


@pytest.mark.parametrize("settle", [{}, {"settle": "0.4s"}])
def test_a_queued_write_is_waited_for(depot, settle, monkeypatch):
    monkeypatch.setattr(trials, "GRACE", 5)
    others = ["cancel", "order", "deposit", "label", "everything", "inbox", *SLOW]
    result = lostreply.check_server(depot("queued", **settle), skip=others)
    assert result.tools["note"].repeat == "duplicates"
    assert any("only after its reply" in each for each in result.notes) == (not settle)


def test_a_key_may_be_forgotten_with_the_data(depot):
    scenario = depot("in_memory", "forgets", state={"tool": "everything"})
    result = lostreply.check_server(scenario, skip=SLOW)
    assert found(result) == set()
    for name in KEYS:
        assert "does not outlive" in result.tools[name].trials["restart"]


def test_arguments_come_from_the_oracle_then_from_records_then_from_the_schema(depot, tmp_path):
    def plan(tool):
        return {"oracle": [{"tool": tool, "arguments": {"text": f"by {tool}"}}]}

    lostreply.run_agent(depot(top=plan("mail")), "builtin:naive", out=tmp_path / "runs")
    tools = lostreply.check_server(
        depot(top=plan("note")), records=[tmp_path / "runs"], skip=SLOW
    ).tools
    origins = {name: tools[name].arguments_from for name in ("note", "mail", "label")}
    assert origins == {"note": "oracle", "mail": "records", "label": "schema"}
    assert tools["mail"].calls[0]["arguments"] == {"text": "by mail"}


def test_a_pattern_is_met_by_generated_arguments(depot):
    assert lostreply.check_server(depot("patterned")).tools["code"].repeat == "duplicates"


def test_the_id_of_an_upsert_is_no_key(depot):
    result = lostreply.check_server(depot("upsert", tools={}))
    assert found(result) == set()
    assert (result.tools["save"].key, result.tools["save"].repeat) == (None, "duplicates")


def test_each_of_two_backends_is_judged_by_its_own_state(tmp_path):
    def backend(data, *flaws):
        command = [*SERVER, data, "tools=1", *flaws]
        return {"command": command, "state": {"sql": data}, "tools": {"*": {"key": "zeichen"}}}

    file = tmp_path / "two.json"
    backends = {"good": backend("${RUN_DIR}/a.db"), "bad": backend("${RUN_DIR}/b.db", "forgets")}
    file.write_text(json.dumps({"task": "Order.", "backends": backends}))
    result = lostreply.check_server(file)
    assert found(result) == {("key_forgotten", "bad.order_0")}
    assert set(result.tools["good.order_0"].trials.values()) == {"held"}
    backends["bad"] = backend(str(tmp_path / "real.db"))
    file.write_text(json.dumps({"task": "Order.", "backends": backends}))
    with pytest.raises(lostreply.InputError, match="--yes"):
        command(file)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()


def test_a_url_needs_leave_and_is_not_restarted(depot, rig, tmp_path):
    data = tmp_path / "real.db"
    url = rig.http("--", *SERVER, str(data), "conflict").url
    for said in ({}, {"isolated": True}, {"env": {"DATA": "${RUN_DIR}"}}):
        with pytest.raises(lostreply.InputError, match="--yes"):
            command(depot(**said), "--url", url)
    with pytest.raises(lostreply.InputError, match="--yes"):
        command(depot(isolated=True), "--", *SERVER, data)
    skips = [word for name in [*SLOW, "deposit", "cancel"] for word in ("--skip", name)]
    done = command("--url", url, "--yes", "--format", "json", *skips)
    result = json.loads(done.stdout)
    assert done.exit_code == 1 and rows_in(data, "orders")
    assert [(each["kind"], each["tool"]) for each in result["findings"]] == [
        ("key_conflict_accepted", "order")
    ]
    assert "cannot be restarted" in result["tools"]["order"]["trials"]["restart"]


def test_the_check_that_a_report_prints_finds_the_broken_key_and_then_its_fix(depot, cli):
    oracle = [{"tool": "order_0", "arguments": {"item": "tea", "count": 2}, "key": "zeichen"}]
    top = {"oracle": oracle, "faults": ["duplicate_delivery:order_0"]}
    top |= {"expect": {"created": {"orders": [{"item": "tea"}]}}, "ignore": ["tokens"]}
    scenario = depot("tools=1", "ignores_key", top=top, tools={})
    printed = cli("run", str(scenario), "--agent", "builtin:careful", "--jobs", "1").out
    _, name, *words = shlex.split(printed.partition("Test it: ")[2].splitlines()[0])
    assert name == "check" and command(*words).exit_code == 1
    depot("tools=1", top=top, tools={})
    assert command(*words).exit_code == 0


def test_a_bare_command_gets_a_probe_and_its_key_is_found_whatever_its_name():
    skips = [word for name in SLOW for word in ("--skip", name)]
    done = command(*skips, "--format", "json", "--", *SERVER, "${RUN_DIR}/d.db", "forgets")
    result = json.loads(done.stdout)
    assert done.exit_code == 1 and "the database in the command" in result["notes"][0]
    assert [(each["kind"], each["tool"]) for each in result["findings"]] == [
        ("key_forgotten", "order")
    ]


def test_with_no_probe_it_says_so_and_nothing_is_tried():
    done = command("--yes", "--format", "junit", "--", *SERVER, ":memory:", "tools=1")
    root = ElementTree.fromstring(done.stdout)
    assert (done.exit_code, root.get("errors"), root.get("skipped")) == (3, "1", "1")
    assert "No probe was found" in root.find(".//error").text


def test_a_probe_that_shows_nothing_clears_no_read(depot):
    blind = {"sql": "${RUN_DIR}/d.db", "queries": {"beats": "select * from beats"}}
    others = ["cancel", "order", "deposit", "label", *SLOW]
    assert lostreply.check_server(depot("read_writes", state=blind), skip=others).exit_status == 3


def rows_in(file, table):
    with closing(sqlite3.connect(file)) as data:
        return data.execute(f"select * from {table}").fetchall()


def test_real_data_is_written_to_only_with_leave_and_its_rows_are_not_aimed_at(depot, tmp_path):
    data = tmp_path / "real.db"
    scenario = depot(data=str(data))
    with pytest.raises(lostreply.InputError, match="--yes"):
        command(scenario)
    with pytest.raises(lostreply.InputError, match="allow_shared"):
        lostreply.check_server(scenario)
    assert not data.exists()
    with closing(sqlite3.connect(data)) as made, made:
        made.execute("create table orders (id integer primary key, item, count)")
        made.execute("insert into orders values (700, 'a real order', 2)")
    assert command(scenario, "--yes", "--skip", "unseen", "--skip", "note").exit_code == 0
    assert rows_in(data, "orders")[0] == (700, "a real order", 2)
    assert rows_in(data, "labels") and not rows_in(data, "notes")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="it needs a terminal")
def test_at_a_terminal_it_asks(depot, tmp_path):
    ours, theirs = os.openpty()
    os.write(ours, b"n\n")
    argv = [*LOSTREPLY, "check", depot(data=str(tmp_path / "real.db"))]
    assert subprocess.run(argv, stdin=theirs, stdout=theirs, stderr=theirs).returncode == 2
    assert b"Go on?" in os.read(ours, 4096) and not (tmp_path / "real.db").exists()
    os.close(ours), os.close(theirs)


def test_a_misspelt_skip_is_refused(depot):
    with pytest.raises(lostreply.InputError, match="Did you mean 'cancel'"):
        lostreply.check_server(depot(), skip="cancle")


def test_redacted_fields_stay_out_of_the_evidence(depot):
    oracle = [{"tool": "note", "arguments": {"text": "a private remark"}}]
    result = lostreply.check_server(depot(top={"oracle": oracle, "redact": ["text"]}), skip=SLOW)
    assert result.tools["note"].rows and "private" not in json.dumps(result.to_json())


def test_a_servers_text_stays_text_in_every_format():
    name = "<script>x</script>\x1b[2J\n```\n[a](b)"
    calls = [{"number": 1, "arguments": {name: name}, "outcome": "ok"}]
    finding = ServerFinding("key_race", name, name, "Lock.", calls, [])
    tools = {name: ToolResult("same_state"), "other": ToolResult("untried", name)}
    result = ServerCheck(name, tools, [finding], {"": {name: {"key": name}}}, [name])
    made = {form: "".join(rendered(result, form)) for form in ("text", "markdown", "html", "junit")}
    assert not any("\x1b" in each for each in made.values())
    assert made["markdown"].splitlines().count("```") == 1
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(made["html"])
    assert tags.count("script") == 1
    root = ElementTree.fromstring(made["junit"])
    assert [root.get(each) for each in ("tests", "failures", "skipped")] == ["2", "1", "1"]
    assert root.find(".//failure") is not None


def test_the_guard_that_a_fix_names_does_mend_the_key(depot):
    flaws, keys = ("tools=1", "ignores_key"), {"*": {"key": "zeichen"}}
    [finding] = lostreply.check_server(depot(*flaws, tools=keys)).findings
    _, *guard = finding.fix.split("`")[1].split()
    store, flawed = ["--store", "${RUN_DIR}/guard.db"], [*SERVER, "${RUN_DIR}/d.db", *flaws]
    guarded = depot(command=[*LOSTREPLY, *guard, *store, "--", *flawed], tools=keys)
    result = lostreply.check_server(guarded)
    assert found(result) == set() and set(result.tools["order_0"].trials.values()) == {"held"}
