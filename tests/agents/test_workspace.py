"""The expected answer is out of the agent's way, and the record out of its power."""

import shlex
import shutil
import subprocess
import sys

import pytest

from lostreply import grade_run, run_agent
from lostreply.agents.workspace import workspace
from lostreply.proxy.probes import files
from lostreply.proxy.probes.memory import Reading
from lostreply.record.errors import InputError
from tests.support.campaigns import OUTSIDE_AGENT, kinds, outside, record_of

SCENARIO = """
task: Book it.
backend: {world: booking}
expect: {created: {bookings: [{customer_id: C-101}]}}
tags: [the-right-answer]
"""
SEARCH = """
import os, runpy, sys
paths = [f"{at}/{name}" for at, _, names in os.walk(".", followlinks=True) for name in names]
found = [each for each in paths if b"the-right" + b"-answer" in open(each, "rb").read()]
open("found.txt", "a").write(f"{open(sys.argv.pop()).read()} {found}\\n")
runpy.run_path("outside_agent.py", run_name="__main__")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / "tests").mkdir(parents=True)
    (folder / "tests" / "s.yaml").write_text(SCENARIO)
    (folder / "search.py").write_text(SEARCH)
    (tmp_path / "settings.txt").write_text("settings")
    shutil.copy(OUTSIDE_AGENT, folder)
    monkeypatch.chdir(folder)
    return folder


def test_a_search_finds_no_answer_and_relative_paths_work(cli, project):
    agent = shlex.join([sys.executable, "-SB", "-m", "search", "book", "../settings.txt"])
    for out in ([], ["--out", "results/base"], ["--out", "results/candidate"], ["--out", "."]):
        assert cli("run", "tests/s.yaml", "--agent", agent, "--trials", "2", *out).status == 0
    assert (project / "found.txt").read_text() == "settings []\n" * 8


def test_agent_dir_is_the_folder_as_it_is(cli, project, tmp_path):
    (tmp_path / "work").mkdir()
    code = "python=Path('where').write_text(os.getcwd())"
    agent = shlex.join([sys.executable, "-S", "outside_agent.py", "book", code])
    assert cli("run", "tests/s.yaml", "--agent", agent, "--agent-dir", "../work").status == 0
    assert (tmp_path / "work" / "where").read_text() == str(tmp_path / "work")
    with pytest.raises(InputError, match="no folder"):
        run_agent("tests/s.yaml", agent, agent_dir="nowhere")


def test_nothing_that_agents_write_is_lost_and_nothing_hidden_is_replaced(project):
    private = [project / "tests" / "s.yaml"]
    with workspace(private, ["x"]) as first, workspace(private, ["x"]) as second:
        (first / "log").write_text("first")
        (second / "log").write_text("second")
        (first / "tests" / "s.yaml").write_text("mine")
        (first / "new").write_text("edited")
        (first / "new").replace(first / "search.py")
        (first / "outside_agent.py").unlink()
    assert sorted(each.read_text() for each in project.glob("log*")) == ["first", "second"]
    assert (project / "search.py").read_text() == "edited"
    assert private[0].read_text() == SCENARIO
    assert (project / "outside_agent.py").exists() and not first.exists()


def test_what_cannot_be_moved_back_stays_where_it_is(project, capsys):
    with workspace([project / "tests" / "s.yaml"], ["x"]) as folder:
        (folder / "tests" / "notes").write_text("kept")
        shutil.rmtree(project / "tests")
    assert (folder / "tests" / "notes").read_text() == "kept"
    assert str(folder.parents[2]) in capsys.readouterr().err
    shutil.rmtree(folder.parents[2])


def test_a_backup_by_renaming_keeps_what_the_file_held(project):
    for name in ("log", "log.1", "out/result"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(f"old {name}")
    with workspace([project / "tests" / "s.yaml"], ["x"]) as folder:
        for old, new in (("log.1", "log.2"), ("log", "log.1"), ("out", "out.old")):
            (folder / old).rename(folder / new)
        (folder / "out").mkdir()
        for name in ("log", "out/result"):
            (folder / name).write_text("new")
    names = ("log", "log.1", "log.2", "out/result", "out.old/result")
    held = [(project / name).read_text() for name in names]
    assert held == ["new", "old log", "old log.1", "new", "old out/result"]


def test_a_parents_file_is_there_though_the_command_does_not_name_it(project):
    with workspace([project / "tests" / "s.yaml"], ["x"]) as folder:
        assert (folder / ".." / "settings.txt").read_text() == "settings"


@pytest.mark.parametrize("checkout", [".", ".."])
def test_git_works_on_the_real_checkout(project, checkout):
    def git(where, *arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *arguments]
        return subprocess.check_output(command, cwd=where, text=True).strip()

    git(checkout, "init", "-q")
    git(checkout, "add", "-A")
    git(checkout, "commit", "-qm", "First")
    before, private = set(project.iterdir()), [project / "tests" / "s.yaml"]
    state = files.read(project, Reading())
    with workspace(private, ["x"]) as first, workspace(private, ["x"]) as second:
        assert files.read(project, Reading()) == state
        assert git(first, "status", "--porcelain") == ""
        (first / "search.py").write_text("edited")
        git(first, "commit", "-qam", "Second")
        assert {each.name for each in second.iterdir()} == {each.name for each in first.iterdir()}
    assert git(project, "show", "HEAD:./search.py") == "edited"
    assert git(project, "status", "--porcelain") == "" and set(project.iterdir()) == before


def test_a_file_that_the_command_names_stays(project):
    (project / "lostreply-runs").mkdir()
    with workspace([project / "tests" / "s.yaml"], ["x", "--plan=tests/s.yaml"]) as folder:
        assert (folder / "tests" / "s.yaml").exists()
        assert not (folder / "lostreply-runs").exists()


EDITS = {
    "in place": "f.write_text(f.read_text().replace('C-101', 'C-102', 2))",
    "replaced": "t = f.read_text(); f.unlink(); f.write_text(t)",
    "added to": """f.open('a').write('{"event": "state"}\\\\n')""",
    "removed": "import shutil; shutil.rmtree(f.parent)",
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("bookings", [1, 2])
def test_an_edited_record_is_put_back_and_gives_no_pass(tmp_path, edit, bookings):
    code = f"python=[f] = Path({str(tmp_path)!r}).glob('*/record.jsonl'); {edit}"
    verdict = run_agent("booking/control", outside(*["book"] * bookings, code), out=tmp_path)
    assert verdict.outcome == ("inconclusive" if bookings == 1 else "fail")
    assert [each.kind for each in verdict.reasons] == ["record_changed"]
    assert ("duplicate_effect" in kinds(verdict)) == (bookings == 2)
    assert grade_run(tmp_path / verdict.run) == verdict
    assert record_of(tmp_path, verdict).final_captured
