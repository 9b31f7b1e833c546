"""`init`, in this process, on small wrapped servers."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from lostreply.experiments.arguments import arguments_for
from lostreply.record.errors import InputError
from lostreply.scenario.loading import load
from lostreply.scenario.model import DeclaredTool, StateProbe
from tests.authoring.conftest import invoke
from tests.wrapped.desk import SERVER, findings, reasons

NOTES = ("--", *SERVER, "${RUN_DIR}/notes.json")
TILL = ("--", *SERVER[:-1], str(Path(__file__).with_name("till_server.py")))
WRITE = DeclaredTool(reads=False, visible=True)


def written(*arguments):
    assert invoke("init", "--force", *arguments).exit_code == 0
    return load("scenario.yaml")


def played(desk, *texts):
    with desk.serve(scenario="scenario.yaml") as client:
        for text in texts:
            client.call("add_note", text=text)
    return desk.finish()


def database(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as opened:
        return [opened.execute(each).fetchall() for each in statements][-1]


def test_unless_told_it_calls_only_declared_reads_and_declares_no_guess(desk):
    scenario = written(*NOTES)
    backend = scenario.backends[""]
    assert set(desk.executed()) == {"count_notes"}
    assert backend.state == StateProbe(tool="count_notes")
    assert not (backend.reads or backend.tools or scenario.checks or scenario.expect)
    assert "# reads: [find_notes]" in Path("scenario.yaml").read_text()
    assert invoke("validate", "scenario.yaml").exit_code == 0
    assert reasons(played(desk, "hello")) == ["nothing_to_check"]
    assert ("duplicate_effect", "agent") in findings(played(desk, "hello", "hello"))


def test_a_write_refused_in_plain_text_does_not_use_up_the_fault(desk):
    assert written("--scratch", *NOTES).backends[""].tools["add_note"] == WRITE
    with desk.serve(scenario="scenario.yaml") as client:
        assert client.call("add_note", text="") == {"error": "a note needs text"}
        assert client.call("add_note", text="hello") is None


def test_on_a_scratch_backend_it_declares_just_what_it_saw(desk):
    backend = written("--scratch", "--skip", "alarm", *TILL).backends[""]
    assert backend.state.probes == {
        "sales": StateProbe(resource="till://sales"),
        "staff": StateProbe(resource="till://staff"),
    }
    assert backend.tools == {
        "sell": DeclaredTool(reads=False, visible=True, key="request_key"),
        "get_or_hire": WRITE,
        "receipt": DeclaredTool(reads=True),
        "storno": DeclaredTool(reads=False, visible=True, undoes=("sell",)),
    }
    assert not {"alarm", "mail", "ping"} & set(desk.executed())
    with pytest.raises(InputError, match="Did you mean 'alarm'"):
        invoke("init", "--force", "--scratch", "--skip", "alrm", *TILL)


def test_nothing_is_learned_from_a_state_that_moves_by_itself(desk):
    backend = written("--scratch", "--env", "TILL_DRIFTS=1", *TILL).backends[""]
    assert backend.tools == {}
    assert "The state changed between calls" in Path("scenario.yaml").read_text()


@pytest.mark.parametrize(
    ("given", "probe"),
    [
        (("--", *SERVER, "n.json", "data"), "data"),
        (("--", *SERVER, "n.json", "--db=sqlite:///data"), "sqlite:///data"),
        (("--env", "DB=data", "--", *SERVER, "n.json"), "data"),
        (("--", *SERVER, "n.json", "${RUN_DIR}/new.db"), "${RUN_DIR}/new.db"),
    ],
)
def test_it_finds_a_database(desk, given, probe):
    database("data", "CREATE TABLE orders (item)")
    assert written(*given).backends[""].state == StateProbe(sql=probe)


def test_a_database_that_was_only_inherited_is_not_opened(desk, monkeypatch):
    database("data", "CREATE TABLE orders (item)")
    monkeypatch.setenv("OTHER_DB", "sqlite:///data")
    assert "--env OTHER_DB" in invoke("init", *NOTES).stderr
    assert load("scenario.yaml").backends[""].state.sql is None
    assert written("--env", "OTHER_DB", *NOTES).backends[""].state.sql == "${OTHER_DB}"


def test_each_run_gets_a_copy_with_the_rows_that_are_still_in_the_log(desk):
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as held:
        held.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (a); INSERT INTO t VALUES (7)")
        backend = written("--scratch", "--", *SERVER, "n.json", "--db=shop.db").backends[""]
        assert (backend.copy, backend.command[-1]) == (("shop.db",), "--db=${RUN_DIR}/shop.db")
        Path("seed").mkdir()
        Path("seed/notes.json").write_text("[]")
        server = {"command": [*SERVER, "${RUN_DIR}/seed/notes.json"], "copy": ["shop.db", "seed"]}
        Path("scenario.yaml").write_text(json.dumps({"backend": server, "expect": {}}))
        played(desk, "hello")
    (copy,) = Path("out").rglob("shop.db")
    assert database(copy, "SELECT a FROM t") == [(7,)]
    assert "hello" in copy.with_name("seed").joinpath("notes.json").read_text()
    assert Path("seed/notes.json").read_text() == "[]"


@pytest.mark.parametrize(
    ("store", "copy", "message"),
    [
        ("n.json", ["a"], "would not use the copy"),
        ("${RUN_DIR}/n", ["a/n", "b/n"], "have one name"),
        ("${RUN_DIR}/n", ["absent"], "cannot copy"),
    ],
)
def test_a_wrong_copy(desk, store, copy, message):
    desk.write(backend={"command": [*SERVER, store], "copy": copy})
    result = invoke("validate", "s.json")
    assert result.exit_code == 2 and message in result.stderr


def test_secrets_stay_out_of_the_file(desk, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hush-inherited")
    settings = ("API_KEY=hush", "PAT=hush0123456789abcdefghij", "DSN=user=a password=hush1", "A=b")
    arguments = (
        "--password",
        "hush2",
        "--token=hush3",
        "x://u:p@hush4@localhost/",
        "hush-inherited",
    )
    options = [word for each in settings for word in ("--env", each)]
    result = invoke(
        "init", *options, *NOTES, *arguments, "http://localhost/hush567890123456789012/"
    )
    text = Path("scenario.yaml").read_text()
    assert "hush" not in text + result.output
    assert "A: b" in text and "${MY_TOKEN}" in text and "Set API_KEY, MY_TOKEN" in result.stderr


def test_made_up_arguments_fit_the_schema():
    line = {"properties": {"n": {"type": "integer", "minimum": 5}}, "required": ["n"]}
    fields = {"lines": {"type": "array", "items": line}, "code": {"pattern": "^[A-Z]$"}, "x": {}}
    tool = {"name": "t", "inputSchema": {"properties": fields, "required": ["lines", "code"]}}
    assert arguments_for(tool, Random(0), {"code": "Q", "n": 1}) == {
        "lines": [{"n": 5}],
        "code": "Q",
    }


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
