import shutil

import pytest

NAIVE = "--agent builtin:naive --jobs 1"
NO_RUNS = ("empty", "scenarios", "missing", "torn")
NO_SCENARIOS = ("empty", "campaign", "run", "missing")
WRONG = {
    "compare {} campaign": (*NO_RUNS, "explored"),
    "compare campaign {}": (*NO_RUNS, "explored"),
    "report {}": NO_RUNS,
    "grade {}": NO_RUNS,
    "replay {}": NO_RUNS,
    "export {} --output spans.json": NO_RUNS,
    "shrink {}": NO_RUNS,
    "check booking/control --from {}": NO_RUNS,
    "finish --out {}": (*NO_RUNS, "campaign", "explored"),
    "view {}": ("missing",),
    "validate {}": NO_SCENARIOS,
    "audit {}": NO_SCENARIOS,
    "check {}": NO_SCENARIOS,
    "serve {}": NO_SCENARIOS,
    f"run {{}} {NAIVE}": NO_SCENARIOS,
    f"explore {{}} {NAIVE}": NO_SCENARIOS,
    f"run booking/control {NAIVE} --out {{}}": ("run", "campaign", "explored"),
    f"run booking/control {NAIVE} --resume --out {{}}": ("run", "explored"),
    f"explore booking/control {NAIVE} --out {{}}": ("run", "campaign", "explored"),
    f"explore booking/control {NAIVE} --resume --out {{}}": ("run", "campaign"),
}


@pytest.fixture(scope="module")
def folders(lostreply, tmp_path_factory):
    home = tmp_path_factory.mktemp("folders")
    lostreply("run", "booking/control", *NAIVE.split(), "--out", home / "campaign")
    explore = ("explore", "booking/control", *NAIVE.split(), "--budget", 1)
    lostreply(*explore, "--out", home / "explored")
    shutil.copytree(next(home.glob("campaign/*/record.jsonl")).parent, home / "run")
    for name in ("empty", "scenarios", "torn"):
        (home / name).mkdir()
    (home / "scenarios/a.yaml").write_text("backend: {world: booking}\n", "utf-8")
    (home / "torn/record.jsonl").write_text("junk\n", "utf-8")
    return home


@pytest.mark.parametrize("command", WRONG)
def test_a_wrong_kind_of_folder_gets_one_line_and_status_2(cli, folders, monkeypatch, command):
    monkeypatch.chdir(folders)
    for kind in WRONG[command]:
        done = cli(*command.format(kind).split())
        assert (done.status, len(done.err.splitlines())) == (2, 1), (kind, done.err)
