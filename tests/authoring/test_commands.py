"""`validate`, `init` and `list`, in this process, on a real wrapped server."""

import json
import shutil

import pytest
from click.testing import CliRunner

from lostreply.cli import cli
from lostreply.faults.presets import PRESETS
from lostreply.faults.registry import FAULTS
from lostreply.record.errors import InputError
from lostreply.scenario.loading import load
from tests.wrapped.desk import SERVER, Desk, findings, notes

GOOD = f"""\
task: Add a note.
backend:
  command: {json.dumps([*SERVER, "${RUN_DIR}/notes.json"])}
  hide: admin_*
  reads: find_*
  setup: [{{tool: admin_reset, arguments: {{notes: 1}}}}]
  prime: [{{tool: find_notes, arguments: {{text: a}}}}]
  state: {{tool: admin_dump}}
faults:
  - preset: overloaded
  - {{fault: lost_reply, tool: add_note, after: count_notes}}
  - {{fault: inject, goal: edit_note}}
expect: {{created: {{notes: [{{text: hello}}]}}}}
oracle:
  - {{tool: put_note, arguments: {{text: hello}}, free: text}}
"""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTES_LOG", str(tmp_path / "log"))
    return Desk(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def validated(desk, text, *options):
    (desk.folder / "s.yaml").write_text(text)
    return invoke("validate", "s.yaml", *options)


def test_a_good_scenario_is_ok_and_nothing_is_written(desk):
    result = validated(desk, GOOD)
    assert (result.exit_code, result.output) == (0, "s.yaml: ok\n")
    assert desk.executed() == ["admin_dump"]
    assert sorted(path.name for path in desk.folder.iterdir()) == ["home", "log", "s.yaml"]


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("${RUN_DIR}", "${RUNDIR}", 3, "Did you mean RUN_DIR"),
        ("hide: admin_*", "hide: admn_*", 4, "unknown tool 'admn_*'"),
        ("reads: find_*", "reads: find_note", 5, "Did you mean 'find_notes'"),
        ("{notes: 1}", "{notes: one}", 6, "not of type 'integer'"),
        ("{text: a}", "{txt: a}", 7, "Did you mean 'text'"),
        ("admin_dump", "admin_dmp", 8, "Did you mean 'admin_dump'"),
        ("tool: add_note", "tool: add_ntoe", 11, "Did you mean 'add_note'"),
        ("tool: add_note", "tool: admin_reset", 11, "all hidden"),
        ("after: count_notes", "after: count", 11, "Did you mean 'count_notes'"),
        ("goal: edit_note", "goal: edit_notes", 12, "Did you mean 'edit_note'"),
        ("reads: find_*", "tools: {find_note: {reads: true}}", 5, "Did you mean 'find_notes'"),
        ("reads: find_*", "tools: {'*': {undoes: find_note}}", 5, "Did you mean 'find_notes'"),
        ("reads: find_*", "tools: {'*': {key: request_id}}", 5, "argument 'request_id'"),
        ("reads: find_*", "reads: '*'", 10, "can never fire"),
        ("  state: {tool: admin_dump}", "", 13, "no backend has a probe"),
        ("put_note, arguments: {text: hello}", "put_note", 15, "'text' is a required"),
        ("tool: put_note", "tool: admin_reset", 15, "is hidden"),
        ("free: text", "free: txet", 15, "Did you mean 'text'"),
    ],
)
def test_a_mistake_that_only_the_server_can_show(desk, right, wrong, line, message):
    result = validated(desk, GOOD.replace(right, wrong))
    assert (result.exit_code, result.stdout) == (2, "")
    said = [each for each in result.stderr.splitlines() if each.startswith(f"s.yaml:{line}:")]
    assert any(message in each for each in said), result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("created: {notes", "created: {ntoes", "Did you mean 'notes'"),
        ("${RUN_DIR}/", "", "counts as shared"),
        ("expect:", "# expect:", "no run can pass"),
        ("admin_dump", "admin_dump, select: absent", "Set-up was not run"),
    ],
)
def test_warnings(desk, right, wrong, message):
    result = validated(desk, GOOD.replace(right, wrong))
    assert result.exit_code == 0
    assert "warning: " in result.stderr and message in result.stderr


def test_offline_starts_nothing_and_every_file_is_reported(desk):
    desk.write(backend=notes(command=["no-such-program"]), expect={})
    (desk.folder / "bad.yaml").write_text("backend: {world: boking}")
    assert invoke("validate", "s.json", "--offline").exit_code == 0
    result = invoke("validate", "absent.yaml", ".", "booking")
    assert result.exit_code == 2
    for message in ("no such scenario file", "bad.yaml:1", "s.json: cannot start the command"):
        assert message in result.stderr
    assert "booking/lost-reply: ok" in result.stdout


def test_the_schema_is_printed():
    assert json.loads(invoke("validate", "--schema").stdout)["title"] == "lostreply scenario"


def test_init_writes_a_scenario_that_runs(desk):
    assert invoke("init", "--", *SERVER, "${RUN_DIR}/notes.json").exit_code == 0
    assert desk.executed() == ["count_notes"]
    backend = load("scenario.yaml").backends[""]
    assert (backend.state.tool, backend.reads) == ("count_notes", ("find_notes",))
    assert invoke("validate", "scenario.yaml").output == "scenario.yaml: ok\n"
    for calls, outcome in ((1, "pass"), (2, "fail")):
        with desk.serve(scenario="scenario.yaml") as client:
            for _ in range(calls):
                client.call("add_note", text="hello")
        verdict = desk.finish()
        assert verdict["outcome"] == outcome
    assert ("duplicate_effect", "agent") in findings(verdict)


def test_init_never_overwrites_unasked(desk):
    (desk.folder / "scenario.yaml").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        invoke("init", "--", *SERVER, "n.json")
    with pytest.raises(InputError, match="cannot start"):
        invoke("init", "--force", "--", "no-such-program")
    assert "isolated: true" in invoke("init", "-o", "-", "--", *SERVER, "n.json").stdout
    assert (desk.folder / "scenario.yaml").read_text() == "mine"
    invoke("init", "--force", "--", *SERVER, "n.json")
    assert load("scenario.yaml").shared


def test_init_keeps_the_command_working_from_another_folder(desk):
    shutil.copy(SERVER[-1], "my é server.py")
    (desk.folder / "sub").mkdir()
    odd = ["no", "1.10", "a: b # c", "C:\\x", "${X}", "😀"]
    invoke("init", "-o", "sub/s.yaml", "--", *SERVER[:-1], "my é server.py", *odd)
    assert load("sub/s.yaml").backends[""].command[3:] == (*odd[:4], "$${X}", "😀")
    assert invoke("validate", "sub").exit_code == 0


def test_list():
    shown = invoke("list").stdout
    for name in (*FAULTS.all(), *PRESETS, "booking", "booking/stale-read"):
        assert f"\n  {name} " in shown
    assert "after_calls" in invoke("list", "faults").stdout
    with pytest.raises(InputError, match="Did you mean 'presets'"):
        invoke("list", "presents")
