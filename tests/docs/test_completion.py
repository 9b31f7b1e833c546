"""Tab, pressed in real shells that were set up as the page says."""

import os
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from lostreply.cli import cli
from tests.docs.pages import ROOT, Page
from tests.support.components import component, scratch_env

pty = pytest.importorskip("pty")
PAGE = Page(ROOT / "docs/how-to/completion.md")
TYPED = "lostreply run booking/lost-r\tmi\t--agent builtin:ca\t--fault phantom_s\t"
COMPLETED = "run booking/lost-reply mine.yaml --agent builtin:careful --fault phantom_success"


@pytest.fixture
def env(tmp_path):
    (tmp_path / "mine.yaml").touch()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return scratch_env(tmp_path, PATH=path, TERM="dumb")


def set_up(shell):
    return next(PAGE.blocks(shell)).text


def after_tabs(shell, first, env, folder):
    """Types TYPED at a terminal, and has the shell echo what it became, in place of running it."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(shell, env=env, cwd=folder, start_new_session=True, **streams) as process:

        def until(pattern):
            seen = ""
            while not (found := re.search(pattern, seen)):
                assert select.select([ours], [], [], 120)[0], seen
                seen += os.read(ours, 4096).decode(errors="replace")
            return found

        try:
            os.write(ours, f"{first.strip()}; PS1=ready$((1 + 1))\n".encode())
            until("ready2")
            os.write(ours, f"{TYPED}\x01echo got$((1 + 1)) \n".encode())
            return until(r"got2 lostreply (.*?)\r?\n")[1]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has a bash that is too old")
def test_bash(env, tmp_path):
    shell = [shutil.which("bash"), "--norc", "-i"]
    assert after_tabs(shell, set_up("bash"), env, tmp_path) == COMPLETED


@pytest.mark.real
def test_zsh(env, tmp_path):
    first = f"bindkey -e; autoload compinit; compinit -u; {set_up('zsh')}"
    assert after_tabs([*component("zsh"), "-f", "-i"], first, env, tmp_path) == COMPLETED


@pytest.mark.real
def test_fish(env, tmp_path):
    lines = ("run booking/lost-r", "run mi", "run x --agent builtin:ca")
    script = set_up("fish") + "".join(f"complete -C 'lostreply {line}'\n" for line in lines)
    command = [*component("fish"), "--no-config", "-c", script]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, encoding="utf-8")
    offered = [line.split("\t")[0] for line in done.stdout.splitlines()]
    assert (offered, done.stderr) == (["booking/lost-reply", "mine.yaml", "builtin:careful"], "")


OFFERS = {
    "exp": ["explore", "export"],
    "install claude": ["claude-code", "claude-desktop"],
    "install cursor b": ["backoffice", "booking"],
    "serve booking/co": ["booking/control"],
    "serve --fault flaky": ["flaky-network"],
    "explore --faults delay,lost_": ["delay,lost_reply", "delay,lost_request"],
    "explore --max-seconds never --agent a": ["a2a:", "acp:"],
    "list pre": ["presets"],
    "no-such-command x": [],
}


@pytest.mark.parametrize("line", OFFERS)
def test_what_is_offered(line):
    *words, begun = line.split()
    offered = ShellComplete(cli, {}, "lostreply", "").get_completions(words, begun)
    assert [each.value for each in offered if each.type == "plain"] == OFFERS[line]
