"""Where runs are kept on Windows, with its folders laid out here."""

import json

import platformdirs
import pytest

from lostreply.record import platform
from lostreply.record.errors import InputError
from lostreply.runs.run import Run
from lostreply.scenario.loading import load


@pytest.fixture
def windows(home, monkeypatch):
    """The last release's folder, and where the packaged app's writes to it went."""
    local = home / "AppData" / "Local"
    cache = local / "Packages" / "Claude_abc123" / "LocalCache"
    cache.mkdir(parents=True)
    monkeypatch.setattr(platform, "WINDOWS", True)
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name, **_: local / name)
    monkeypatch.setattr(
        platformdirs,
        "user_config_path",
        lambda roaming=False: local.with_name("Roaming") if roaming else local,
    )
    return local / "lostreply" / "runs", cache / "Local" / "lostreply" / "runs"


def leave_open(out, name):
    async def opened():
        run = Run(load("booking/control"), out, name=name)
        run.open()
        await run.close()
        return run.folder

    return platform.run_async(opened())


def test_new_runs_are_kept_where_nothing_is_redirected(home, windows):
    assert platform.default_out() == home / ".lostreply" / "runs"
    assert platform.run_folders(None) == [platform.default_out(), *windows]
    assert platform.run_folders(windows[1]) == [windows[1]]
    roaming = windows[1].parents[2] / "Roaming" / "mine"
    assert platform.redirected(home / "AppData" / "Roaming" / "mine") == [roaming]


def test_finish_finds_the_runs_in_each_former_place(windows, lostreply):
    old, private = windows
    runs = [leave_open(old, "a"), leave_open(private, "b"), leave_open(private, "c")]
    with pytest.raises(InputError, match=r"a in .*; b, c in .*LocalCache"):
        lostreply("finish")
    for run, options in zip(runs, (["--run", "a"], ["--run", "b", "--out", old], []), strict=True):
        assert json.loads(lostreply("finish", "--json", *options, status=1))["run"] == run.name


def test_view_shows_the_folder_with_an_open_run_and_names_the_others(
    windows, lostreply, monkeypatch
):
    platform.default_out().mkdir(parents=True)
    leave_open(windows[1], "a")
    monkeypatch.setattr(platform, "on_stop_signals", lambda stop: stop())
    said = lostreply("view", "--no-open")
    assert f"Showing the runs in {windows[1]}." in said
    assert f"more runs in {platform.default_out()}." in said
