"""A different made-up secret goes in at every way in, and every output is searched for them."""

import json
import os
import re
import shlex
import stat
import sys

import pytest

from tests.proxy.test_sharing import IN_RUN_DIR, ONE_NOTE, SUCCESS, finish, once, stored_notes
from tests.support.relay import call

PLANTED = re.compile(rb"madeup\d\d")
AGENT = """
import os, re, sys
said = " ".join(re.findall(r"madeup\\d\\d\\w*", " ".join([*sys.argv, *os.environ.values()])))
print(said, file=sys.stderr)
print(said)
sys.exit(1)
"""


def planted(number):
    return f"madeup{number:02}Xy7Kq2Lm9Zt4"


def leaks(folder, *printed):
    files = {str(each): each.read_bytes() for each in folder.rglob("*") if each.is_file()}
    texts = files | {f"output {n}": text.encode() for n, text in enumerate(printed)}
    return {name: found for name, text in texts.items() if (found := PLANTED.findall(text))}


def test_a_campaign_stores_and_prints_none_and_resumes_with_new_ones(rig, tmp_path):
    (script := tmp_path / "agent.py").write_text(AGENT)
    backend = {
        "env": {"LITERAL": planted(1), "SETTINGS": json.dumps({"apiKey": planted(2)})},
        "command": [*IN_RUN_DIR["command"], f"--token={planted(3)}", f"db://me:{planted(4)}@x"],
    }
    scenario = rig.scenario(backend=backend, task=f"See https://h.test/?sig={planted(5)}")
    env = os.environ | {
        "DATABASE_URL": f"postgresql://me:{planted(6)}@db/app",
        "HOOK": f"https://h.test/hooks/{planted(7)}",
        "MCP_AUTH": f"Bearer {planted(8)}",
        "CONNECTION": f"host=db password={planted(9)}",
    }

    def run(first, *more):
        given = ["-H", f"Authorization: Bearer {planted(first)}", f"db://u:{planted(first + 1)}@x"]
        agent = shlex.join([sys.executable, str(script), *given])
        return rig.cli("run", scenario, "--out", rig.out, "--agent", agent, *more, env=env)

    runs = [run(10), run(12, "--resume"), run(14, f"db://me:{planted(16)}@x")]
    assert "Resuming: 1 of 1" in runs[1].stderr
    assert runs[2].returncode == 2
    (log,) = rig.out.rglob("agent.stderr")
    assert log.read_text().count("redacted:") == 7
    assert leaks(rig.out, *(each.stdout + each.stderr for each in runs)) == {}


def test_a_shared_run_keeps_an_original_only_while_its_late_commit_waits(rig):
    rules = [{"fault": "late_commit", "tool": "add"}]
    arguments = [rig.scenario(backend=IN_RUN_DIR, faults=rules, redact=["pin"])]
    once(rig, arguments, "echo", {"pin": planted(1)})
    assert leaks(rig.out / ".open") == {}
    late = {"pin": planted(2), "text": f"was {planted(1)}"}
    assert once(rig, arguments, "add", late)["isError"]
    (kept,) = leaks(rig.out / ".open")
    assert sys.platform == "win32" or stat.S_IMODE(os.stat(kept).st_mode) == 0o600
    once(rig, arguments, "echo", {"text": f"{planted(1)} and {planted(2)}"})
    assert stored_notes(rig) == [[{"id": 1, **late}]]
    assert leaks(rig.out / ".open") == {}
    finish(rig, "--answer", planted(1))
    assert not (rig.out / ".open").exists()
    assert [name for name in leaks(rig.out) if "scratch" not in name] == []


def test_a_shared_run_that_only_relays_keeps_no_setting(rig):
    arguments = ["--env", f"LITERAL={planted(1)}", *rig.server]
    assert once(rig, arguments, "env", {"name": "LITERAL"})["structuredContent"]["value"]
    assert leaks(rig.out) == {}
    finish(rig, "--answer", planted(1))
    assert leaks(rig.out) == {}


@pytest.mark.parametrize("password", ["hello", "status"])
def test_a_password_that_is_also_a_plain_word_fails_no_run(rig, password):
    expect = {"created": {"notes": [ONE_NOTE["created"]["notes"][0] | {"text": "hello"}]}}
    arguments = [rig.scenario(backend=IN_RUN_DIR, expect=expect, redact=["pin"])]
    client = rig.stdio("--run", "shared", *arguments).greet()
    client.ask(call(1, "add", {"pin": password, "text": "hello"}))
    client.close()
    verdict = finish(rig, "--answer", SUCCESS)
    assert (verdict["outcome"], verdict["claim"]) == ("pass", "success")


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["run", "booking", "--min-pass", "ninety percent"], "'ninety percent' is not a rate"),
        (["run", "booking", "--min-pass=ninety percent"], "'ninety percent' is not a rate"),
        (["run", "booking", "--max-tokens", "1,000,000"], "'1,000,000' is not"),
        (
            ["serve", "--mcp-token", "pasted-twice", "--http", "pasted-twice", "booking/control"],
            "'***'",
        ),
        (
            ["guard", "--store", "s", "--http", "not-for-you", "--", "x", "--key", "not-for-you"],
            "'***'",
        ),
    ],
)
def test_our_own_option_is_not_masked_for_its_name_alone(rig, arguments, shown):
    agent = ["--agent", "builtin:naive"] * (arguments[0] == "run")
    assert shown in rig.cli(*arguments, *agent, cwd=rig.home.parent).stderr
