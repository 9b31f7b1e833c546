"""What docs/explanation/check-results.md says that `check` found on the reference servers."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.campaigns import LOSTREPLY
from tests.support.components import component, scratch_env

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[3]
REPOSITORY = "${RUN_DIR}/repo"
# The example's probe shows neither the index nor the branches.
GIT_STATE = """cd "$0" && {
  git log --all --format='commit %H'; git branch --format='branch %(refname)'
  echo "head $(git symbolic-ref HEAD)"; git ls-files | sed 's/^/staged /'
} | awk 'BEGIN {printf "["} {printf "%s{\\"%s\\": \\"%s\\"}", c, $1, $2; c = ","} END {print "]"}'
"""


def arguments_for(server, folder):
    if server == "memory":
        return ["--env", "MEMORY_FILE_PATH=${RUN_DIR}/m.jsonl", "--", *component("server-memory")]
    scenario = YAML(typ="safe").load(ROOT / "examples" / server / "scenario.yaml")
    backend = scenario["backend"]
    if server == "git":
        launcher = [sys.executable, str(ROOT / "examples" / "git" / "repo.py"), "serve", REPOSITORY]
        backend["command"] = [*launcher, *component("mcp-server-git")]
        backend["state"] = {"command": ["sh", "-c", GIT_STATE, REPOSITORY]}
        del scenario["keys"], scenario["expect"]
    else:
        backend["command"] = [*component("server-filesystem"), "${RUN_DIR}"]
    (folder / "scenario.json").write_text(json.dumps(scenario), "utf-8")
    return ["scenario.json"]


@pytest.mark.parametrize("server", ["memory", "filesystem", "git"])
def test_the_docs_have_what_it_finds(server, tmp_path):
    argv = [*LOSTREPLY, "check", "--format", "json", *arguments_for(server, tmp_path)]
    done = subprocess.run(argv, cwd=tmp_path, env=scratch_env(tmp_path), stdout=subprocess.PIPE)
    result = json.loads(done.stdout)
    assert (result["findings"], done.returncode) == ([], 0)
    page = (ROOT / "docs/explanation/check-results.md").read_text("utf-8")
    [row] = re.findall(rf"(?m)^\| {server} \|(.*)\|$", page)
    columns = ("same_state", "refused", "duplicates", "untried")
    documented = {
        name: repeat
        for repeat, cell in zip(columns, row.split("|"), strict=True)
        for name in re.findall(r"`(\w+)`", cell)
    }
    writes = {
        n: t["repeat"] for n, t in result["tools"].items() if "read-only" not in t["promises"]
    }
    assert writes == documented
