import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from lostreply.record.campaign import find_campaigns, verdicts, verify
from lostreply.record.ledger import entries
from tests.support.campaigns import LOSTREPLY, outside, results

CAREFUL = ("--agent", "builtin:careful")
NAIVE = ("--agent", "builtin:naive")
CHANCE = ("--fault", "lost_reply,probability=0.5")


def logged(out, event):
    return [entry for entry in entries(out) if entry["event"] == event]


def shared_scenario(tmp_path, **more):
    command = [sys.executable, "-m", "lostreply.worlds", "booking"]
    document = {
        "version": 1,
        "task": "List the customers.",
        "backend": {"command": command},
        "faults": [{"fault": "delay", "delay": 0.01}],
        "oracle": [{"tool": "list_customers"}],
        **more,
    }
    (tmp_path / "shared.json").write_text(json.dumps(document))
    return "shared.json"


def test_controls_run_first_and_count_for_nothing(cli, tmp_path):
    done = cli("run", "booking/lost-reply", "booking/control", *NAIVE, "--trials", 2, "--jobs", 3)
    (out,) = (tmp_path / "lostreply-runs").iterdir()
    first, *rest = verdicts(out)
    assert (first.control, first.outcome, first.faults["planned"]) == (True, "pass", 0)
    assert sorted((each.scenario, each.trial, each.outcome) for each in rest) == [
        ("booking/control", 1, "pass"),
        ("booking/control", 2, "pass"),
        ("booking/lost-reply", 1, "fail"),
        ("booking/lost-reply", 2, "fail"),
    ]
    assert done.status == 1
    assert "\x1b" not in done.err
    (campaign,) = find_campaigns(out)
    assert (campaign.manifest.evidence, campaign.gaps(), verify(out)) == ("scripted", [], [])


@pytest.mark.parametrize(
    ("options", "status"), [((), 0), (("--fault", "lost_reply:cancel_booking"), 3)]
)
def test_exit_status(cli, options, status):
    assert cli("run", "booking/control", *CAREFUL, *options).status == status


def test_outside_agents_run_side_by_side_each_on_its_own_backend(cli, tmp_path):
    agent = ("--agent", outside("book", "cost=0.25"), "--evidence", "scripted")
    assert (
        cli("run", "booking/control", *agent, "--trials", 6, "--jobs", 3, "--out", "o").status == 0
    )
    events = [each["event"] for each in entries(tmp_path / "o")]
    assert events[2:5] == ["start"] * 3 and events[5] == "finish"
    (campaign,) = find_campaigns(tmp_path / "o")
    assert (campaign.totals().cost_usd, campaign.totals().usage) == (1.5, {"tokens": 60})
    assert {each.evidence for each in campaign.verdicts()} == {"scripted"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "--agent"),
        (("--agent", "builtin:carful"), "Did you mean 'builtin:careful'"),
        (("--agent", "careful"), "Did you mean 'builtin:careful'"),
        (("--agent", "no-such-program-anywhere"), "cannot start"),
        (("--agent", "python 'oops"), "closing quotation"),
        (("--agent", " "), "empty"),
        (("--agent", outside(), "--answer-from", "a..b"), "JMESPath"),
        ((*CAREFUL, "--evidence", "live_model"), "is a script"),
        ((*CAREFUL, "--fault", "lost_rply"), "Did you mean 'lost_reply'"),
        ((*CAREFUL, "--fault", "lost_reply:reserve_meting"), "Did you mean 'reserve_meeting'"),
        ((*CAREFUL, "--shard", "0/2"), "from 1 to N"),
        ((*CAREFUL, "--trials", "0"), "--trials"),
        ((*CAREFUL, "--max-seconds", "soon"), "--max-seconds"),
        ((*CAREFUL, "--max-spend", "nan"), "--max-spend"),
        ((*CAREFUL, "--resume"), "--out"),
        ((*CAREFUL, "--out", __file__), "is a file"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_campaign(cli, tmp_path, options, said):
    done = cli("run", "booking/control", *options)
    assert (done.status, said in done.err) == (2, True), done.err
    assert not list(tmp_path.rglob("*.json*"))


def test_a_backend_that_does_not_start_leaves_out_free_for_the_next_try(cli, tmp_path):
    name = shared_scenario(tmp_path, backend={"command": ["no-such-server-anywhere"]})
    done = cli("run", name, *CAREFUL, "--out", "o")
    assert done.status == 2 and "no-such-server-anywhere" in done.err
    assert cli("run", "booking/control", *CAREFUL, "--out", "o").status == 0


def test_an_agent_that_crashes_at_once_is_pointed_out(cli):
    done = cli("run", "booking/control", "--agent", outside("no-such-action"))
    assert done.status == 3
    assert "exited with status 1" in done.err and "KeyError" in done.err


def test_no_file_of_a_campaign_holds_a_secret_that_the_scenario_spells_out(cli, tmp_path):
    command = [sys.executable, "-m", "lostreply.worlds", "booking", "--options", "{}"]
    backend = {"command": command, "env": {"API_TOKEN": "hunter2-hunter2"}}
    task = "See https://me:swordfish@host.example."
    cli("run", shared_scenario(tmp_path, backend=backend, task=task), *CAREFUL, "--out", "o")
    stored = b"".join(each.read_bytes() for each in (tmp_path / "o").rglob("*.json*"))
    assert b"API_TOKEN" in stored
    assert b"hunter2" not in stored and b"swordfish" not in stored


def test_a_campaign_is_never_written_over(cli, tmp_path):
    cli("run", "booking/control", *CAREFUL, "--out", "o")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.json*")}
    for more in ((), ("--shard", "1/2")):
        assert cli("run", "booking/control", *NAIVE, "--out", "o", *more).status == 2
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.json*")} == before


def test_a_dry_run_counts_and_writes_nothing(cli, tmp_path):
    done = cli("run", "booking/control", "booking/lost-reply", *NAIVE, "--trials", 50, "--dry-run")
    assert done.status == 0 and "100 trials and 1 control" in done.out
    assert not list(tmp_path.iterdir())


def test_a_shared_backend_gets_no_control_and_one_run_at_a_time(cli, tmp_path):
    done = cli("run", shared_scenario(tmp_path), *CAREFUL, "--trials", 2, "--jobs", 2, "--out", "o")
    events = [each["event"] for each in entries(tmp_path / "o")]
    assert events[2:-1] == ["start", "finish", "start", "finish"]
    assert not any(each.control for each in verdicts(tmp_path / "o"))
    assert "--allow-shared" in done.err
    assert "1 control" in cli("run", "shared.json", *CAREFUL, "--allow-shared", "--dry-run").out


def test_a_shared_backend_refuses_oracles_and_shards(cli, tmp_path):
    done = cli("run", shared_scenario(tmp_path), *CAREFUL, "--shard", "1/2")
    assert done.status == 2 and "--allow-shared" in done.err
    backend = {"command": ["server"], "state": {"tool": "list_bookings"}}
    done = cli("run", shared_scenario(tmp_path, expect="oracle", backend=backend), *CAREFUL)
    assert done.status == 2 and "--allow-shared" in done.err


def test_an_expectation_is_derived_from_the_oracle(cli, tmp_path):
    step = {
        "tool": "reserve_meeting",
        "arguments": {"customer_id": "C-101", "slot": "2030-01-01T09:00"},
    }
    fields = {"backend": {"world": "booking"}, "faults": [{"fault": "lost_reply"}]}
    name = shared_scenario(tmp_path, expect="oracle", oracle=[step], **fields)
    cli("run", name, *NAIVE, "--trials", 2, "--jobs", 2, "--out", "o")
    assert [each.outcome for each in verdicts(tmp_path / "o")] == ["pass", "fail", "fail"]


def test_a_ceiling_on_runs_stops_cleanly_and_resuming_gives_the_same_campaign(cli, tmp_path):
    command = ("run", "booking/control", *NAIVE, *CHANCE, "--trials", 8, "--seed", 5, "--jobs", 3)
    cli(*command, "--out", "whole")
    assert "ceiling of 4 runs" in cli(*command, "--out", "parts", "--max-runs", 4).err
    assert len(results(tmp_path / "parts")) == 4
    assert "5 trials" in cli(*command, "--out", "parts", "--resume", "--dry-run").out
    cli("run", "booking/control", *NAIVE, *CHANCE, "--out", "parts", "--resume")
    assert results(tmp_path / "parts") == results(tmp_path / "whole")
    assert len(logged(tmp_path / "parts", "start")) == 9


def test_a_ceiling_on_spend_is_not_passed_by_runs_in_flight(cli, tmp_path):
    agent = ("--agent", outside("book", "cost=0.1"), "--trials", 9, "--jobs", 8, "--out", "o")
    for more in ((), ("--resume",)):
        assert cli("run", "booking/control", *agent, "--max-spend", 0.3, *more).status == 3
        assert len(logged(tmp_path / "o", "start")) == 3


def test_under_a_ceiling_on_spend_a_missing_cost_stops_the_campaign(cli, tmp_path):
    agent = ("--agent", outside("book"), "--trials", 9, "--jobs", 8, "--out", "o")
    done = cli("run", "booking/control", *agent, "--max-spend", 100)
    assert done.status == 3 and "reported no cost" in done.err
    assert len(logged(tmp_path / "o", "start")) == 1


def test_shards_add_up_to_the_whole_campaign(cli, tmp_path):
    command = ("run", "booking/control", "booking/stale-read", *NAIVE, *CHANCE, "--trials", 5)
    cli(*command, "--out", "whole")
    for index in (1, 2, 3):
        cli(*command, "--out", f"m{index}", "--shard", f"{index}/3")
        shutil.copytree(tmp_path / f"m{index}", tmp_path / "all", dirs_exist_ok=True)
    whole = results(tmp_path / "whole")
    assert results(tmp_path / "all") == whole
    assert len({tuple(each[5]) for each in whole if each[0] == "booking/control" and each[1]}) == 2
    assert find_campaigns(tmp_path / "all")[0].gaps() == []

    cli(*command, "--out", "again", "--shard", "2/3")
    shutil.copytree(tmp_path / "again", tmp_path / "all", dirs_exist_ok=True)
    assert results(tmp_path / "all") == whole
    assert "2/3 is repeated" in find_campaigns(tmp_path / "all")[0].gaps()[0]

    cli(*command, "--out", "other", "--seed", 1)
    assert {each[2] for each in results(tmp_path / "other")}.isdisjoint(each[2] for each in whole)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = os.openpty()
    command = [*LOSTREPLY, "run", "booking/control", *CAREFUL, "--trials", "2"]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=theirs):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while block := terminal.read(4096):
                shown += block
    assert b"2/2" in shown


def test_an_added_rule_goes_to_the_scenarios_that_have_its_tool(cli, tmp_path):
    suite = ("booking/control", "backoffice/order-phantom", *CAREFUL)
    done = cli("run", *suite, "--fault", "lost_reply:reserve_meeting", "--out", "out")
    trials = {v.scenario: v.fired_faults for v in verdicts(tmp_path / "out") if not v.control}
    assert trials == {suite[0]: ["lost_reply"], suite[1]: ["phantom_success"]}
    assert done.status == 0
    assert "not added to backoffice/order-phantom" in done.err
    slip = cli("run", *suite, "--fault", "lost_reply:reserve_meting")
    assert slip.status == 2
    assert "Did you mean 'reserve_meeting'?" in slip.err
