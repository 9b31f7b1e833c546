import json
import subprocess
import sys

from click.testing import CliRunner

from lostreply.cli import cli
from lostreply.record.verdict import Verdict
from tests.support.stories import HELLO, Story


def grade(*arguments):
    return CliRunner().invoke(cli, ["grade", *map(str, arguments)], catch_exceptions=False)


def test_exit_status_follows_the_worst_trial_and_no_control(tmp_path):
    control = Story(expect=HELLO).end()
    control.events[0]["control"] = True
    control.save(tmp_path / "a")
    for name, story, status in [
        ("b", Story(expect=HELLO).add(), 0),
        ("c", Story().add(), 3),
        ("d", Story(expect=HELLO).add().add(), 1),
    ]:
        story.end().save(tmp_path / "deep" / name)
        assert grade(tmp_path).exit_code == status
    verdicts = [json.loads(line) for line in grade(tmp_path, "--json").stdout.splitlines()]
    assert [each["outcome"] for each in verdicts] == ["fail", "pass", "inconclusive", "fail"]
    assert verdicts[0]["control"] is True


def test_a_verdict_is_stored_where_that_loses_nothing(tmp_path):
    run = Story(expect=HELLO).add().end().save(tmp_path / "done")
    still_open = Story(expect=HELLO).add().save(tmp_path / "open")
    assert "no end" in grade(tmp_path).stdout
    assert Verdict.load(run).outcome == "pass"
    assert not (still_open / "verdict.json").exists()

    file = run / "verdict.json"
    stored = file.read_bytes()
    assert (grade(run).stderr, file.read_bytes()) == ("", stored)
    file.write_bytes(stored[:20])
    assert (grade(run).stderr, file.read_bytes()) == ("", stored)
    other = stored.replace(b'"pass"', b'"fail"')
    file.write_bytes(other)
    result = grade(run)
    assert (result.exit_code, file.read_bytes()) == (0, other)
    assert "differs" in result.stderr


def test_a_single_run_is_shown_with_what_its_verdict_rests_on(tmp_path):
    run = Story(expect=HELLO).add().end().save(tmp_path / "one")
    assert "Declared: The scenario says what should change." in grade(run).stdout
    assert "Observed: The backend got 1 request." in grade(run).stdout
    assert "Declared:" not in grade(tmp_path).stdout


def test_one_bad_record_does_not_stop_the_others(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "record.jsonl").write_text("not a record\n", encoding="utf-8")
    Story(expect=HELLO).add().end().save(tmp_path / "b")
    result = grade(tmp_path)
    assert result.exit_code == 2
    assert "not a lostreply record" in result.stderr and "PASS" in result.stdout


def test_a_folder_with_no_runs_is_bad_input(tmp_path):
    command = [sys.executable, "-m", "lostreply", "grade", str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 2
    assert "no runs here" in done.stderr and "Traceback" not in done.stderr


def test_hostile_text_never_reaches_the_terminal(tmp_path):
    hostile = "\x1b]0;x\x07\x9b\u202e\u200b\U000e0041\ud800\nPASS"
    story = Story(expect=HELLO, id=hostile).add(hostile).problem(hostile, "backend")
    run = story.end(hostile).save(tmp_path / "run")
    for text in (grade(run).stdout, grade(run, "--json").stdout):
        assert all(line.isprintable() and not line.startswith("PASS") for line in text.split("\n"))
    assert r"\x1b]0;x\x07\x9b\u202e\u200b\U000e0041\ud800\nPASS" in grade(run).stdout
