import json
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from lostreply.record.campaign import find_campaigns, verdicts, verify
from lostreply.record.history import Record
from tests.support.campaigns import LOSTREPLY, OUTSIDE_AGENT, gone, outside, results, wait_until


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_finished_runs_are_kept_and_the_unfinished_one_is_run_again(cli, tmp_path, name):
    out = tmp_path / "o"
    (tmp_path / "hang-3").touch()
    agent = outside(f"tally={tmp_path}", "book")
    command = ["run", "booking/control", "--agent", agent, "--trials", "4", "--out", str(out)]
    with subprocess.Popen([*LOSTREPLY, *command], stderr=subprocess.PIPE) as runner:
        try:
            wait_until((tmp_path / "hanging").exists)
            assert "another process" in cli(*command, "--resume").err
        finally:
            runner.send_signal(getattr(signal, name))
        assert b"Traceback" not in runner.stderr.read()
    assert runner.returncode == (3 if name == "SIGINT" else -9)
    wait_until(lambda: gone((tmp_path / "start-3").read_text().split()[0]), 20)
    kept = [each.run for each in verdicts(out)]
    assert len(kept) == 2

    assert cli(*command, "--resume").status == 0
    assert [each.trial for each in verdicts(out)] == [1, 2, 3, 4]
    assert [each.run for each in verdicts(out)][:2] == kept
    assert len(list(tmp_path.glob("start-*"))) == 5
    assert len(list(out.rglob("verdict.json"))) == 4
    (abandoned,) = (out / ".abandoned").iterdir()
    assert Record.load(abandoned).end.reason == "abandoned"
    assert (verify(out), find_campaigns(out)[0].gaps()) == ([], [])


def test_a_crash_at_any_point_of_the_ledger_loses_no_run_and_repeats_none(cli, tmp_path):
    command = ("run", "booking/lost-reply", "--agent", "builtin:naive", "--trials", 2)
    cli(*command, "--out", "whole")
    ledger = (tmp_path / "whole" / "ledger.jsonl").read_bytes()
    ends = [place + 1 for place, byte in enumerate(ledger) if byte == ord("\n")]
    for cut in [*ends, *(end - 9 for end in ends[1:])]:
        out = shutil.copytree(tmp_path / "whole", tmp_path / f"cut-{cut}")
        (out / "ledger.jsonl").write_bytes(ledger[:cut])
        whole_lines = ledger[:cut].rpartition(b"\n")[0].decode()
        begun = []
        for run in out.glob("booking-*"):
            if run.name not in whole_lines:
                shutil.rmtree(run)
                continue
            begun.append(run.name)
            if whole_lines.count(run.name) == 1:
                (run / "verdict.json").unlink()
        assert cli(*command, "--out", out, "--resume").status == 1
        assert results(out) == results(tmp_path / "whole")
        assert set(begun) <= {each.run for each in verdicts(out)}
        assert verify(out) == []


def test_it_refuses_whatever_changed(cli, tmp_path):
    script = shutil.copy(OUTSIDE_AGENT, tmp_path / "agent.py")
    agent = ("--agent", shlex.join([sys.executable, "-S", "agent.py", "book"]))
    command = ("run", "booking/control", *agent, "--out", "o", "--resume")
    assert cli(*command).status == 0
    for change, said in [
        (("--fault", "lost_reply"), "booking/control has changed"),
        (("booking/lost-reply",), "booking/lost-reply is new"),
        (("--agent", "builtin:naive"), "the agent has changed"),
        (("--seed", 4), "--seed was 0"),
        (("--trials", 4), "--trials was 1"),
        (("--shard", "1/2"), "without --shard"),
    ]:
        done = cli(*command, *change)
        assert (done.status, said in done.err) == (2, True), done.err
    with open(script, "a", encoding="utf-8") as file:
        file.write("# edited\n")
    assert "its script or settings differ" in cli(*command).err
    assert len(list(verdicts(tmp_path / "o"))) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_backend_that_hangs_before_the_first_run_can_be_interrupted(tmp_path):
    hang = shlex.split(outside(f"spawn={tmp_path / 'pids'}", "hang"))
    scenario = {"task": "Wait.", "backend": {"command": hang}}
    (tmp_path / "s.json").write_text(json.dumps(scenario))
    command = [*LOSTREPLY, "run", "s.json", "--agent", outside()]
    with subprocess.Popen(command, cwd=tmp_path) as runner:
        try:
            wait_until(lambda: any(each.read_text() for each in tmp_path.glob("pids")))
        finally:
            runner.send_signal(signal.SIGINT)
    assert runner.returncode == 3
    assert not list(tmp_path.rglob("campaign.json"))
    wait_until(lambda: all(map(gone, (tmp_path / "pids").read_text().split())), 20)
