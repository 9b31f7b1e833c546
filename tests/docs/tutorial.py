"""Follows the tutorial in a real shell. tests/test_packaging.py does so with a built wheel."""

import re
import subprocess

from ruamel.yaml import YAML

from tests.docs.pages import ROOT, Page

PAGE = Page(ROOT / "docs/tutorial.md")
WORKFLOW = list(PAGE.blocks("yaml"))[-1].text


def is_shown(shown, printed):
    """Three dots stand for anything that the page leaves out."""
    parts = (re.escape(part.strip()) for part in shown.split("..."))
    return re.search(".*".join(parts), printed, re.DOTALL)


def follow(folder, env):
    """Saves each file and runs each command as written. Gives the commands, with their statuses."""
    ran, printed = [], ""
    for block in PAGE.blocks("python", "yaml", "sh", "text"):
        if block.language == "sh":
            done = subprocess.run(
                ["sh", "-ec", block.text],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            printed = done.stdout
            ran.append((block.text.strip(), done.returncode))
        elif block.language == "text":
            assert is_shown(block.text, printed), f"docs/tutorial.md shows other output:\n{printed}"
        elif block.text != WORKFLOW:
            name = re.search(r"Save\sthis\sas\s`(.+)`:$", block.lead)[1]
            (folder / name).write_text(block.text, "utf-8")
    return ran


def commands_in_ci():
    [job] = YAML(typ="safe").load(WORKFLOW)["jobs"].values()
    return {step["run"] for step in job["steps"] if step.get("run", "").startswith("lostreply")}
