"""`validate` and `list`, in this process, on a real wrapped server."""

import json
import sys

import pytest

from lostreply.faults.presets import PRESETS
from lostreply.faults.registry import FAULTS
from lostreply.record.errors import InputError
from tests.authoring.conftest import invoke
from tests.support import quirky
from tests.wrapped.desk import SERVER, notes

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


def validated(desk, text, *options):
    (desk.folder / "s.yaml").write_text(text)
    return invoke("validate", "s.yaml", *options)


def test_a_rule_for_a_tool_that_the_server_may_add_is_only_warned_of(desk):
    backend = {"command": [sys.executable, quirky.__file__, "late_tool"]}
    result = validated(desk, json.dumps({"backend": backend, "faults": ["lost_reply:add"]}))
    assert result.exit_code == 0 and "warning: unknown tool 'add'" in result.output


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


def test_list():
    shown = invoke("list").stdout
    for name in (*FAULTS.all(), *PRESETS, "booking", "booking/stale-read"):
        assert f"\n  {name} " in shown
    assert "after_calls" in invoke("list", "faults").stdout
    with pytest.raises(InputError, match="Did you mean 'presets'"):
        invoke("list", "presents")
