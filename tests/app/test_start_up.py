"""What comes before any command: the imports, the help, and an early Ctrl-C."""

import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from click.testing import CliRunner

from lostreply.cli import cli
from tests.support.components import scratch_env
from tests.support.relay import Rig

INTERRUPT_AT_IMPORT = """
import signal, sys
from importlib import import_module

class Interrupter:
    def find_spec(self, name, *_):
        if name == slow:
            signal.raise_signal(signal.SIGINT)

_, slow, module, function, *sys.argv[1:] = sys.argv
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
getattr(import_module(module), function)()
"""


@pytest.mark.parametrize(
    "slow", ["click", "lostreply.record.errors", "lostreply.cli.commands.run", "ruamel.yaml"]
)
def test_ctrl_c_during_start_up_gives_no_traceback_and_no_verdicts_status(slow, tmp_path):
    [script] = entry_points(group="console_scripts", name="lostreply")
    (tmp_path / "task.yaml").write_text("backend: {world: booking}\ntask: Wait.\n", "utf-8")
    start = [sys.executable, "-c", INTERRUPT_AT_IMPORT, slow, script.module, script.attr]
    done = subprocess.run(
        [*start, "run", "task.yaml", "--agent", "builtin:naive"],
        capture_output=True,
        encoding="utf-8",
        cwd=tmp_path,
        env=scratch_env(tmp_path),
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == 130


def test_help_gives_each_commands_whole_summary():
    listed = CliRunner().invoke(cli, ["--help"]).output.split("Commands:")[1]
    assert "explore" in listed
    assert "..." not in listed


@pytest.mark.parametrize("options", [[], ["--fault", "lost_reply,nth=2", "--fault", "overloaded"]])
def test_a_bare_serve_imports_nothing_heavy(options, tmp_path):
    rig = Rig(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "lostreply", "serve", "--out", rig.out]
    done = subprocess.run(
        [*command, *options, *rig.server], input="", capture_output=True, text=True, check=True
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    heavy = {"mcp", "pydantic", "rich", "jsonschema", "ruamel", "starlette", "opentelemetry"}
    assert "orjson" in imported and not imported & heavy
