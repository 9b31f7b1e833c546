"""Has lostreply write a fixture for each current format version that has none.

    .venv/bin/python tests/record/formats/make.py

A fixture stands for files that users already have, so it is never edited or made again.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lostreply.record.versions import CURRENT

HERE = Path(__file__).resolve().parent

# A record names its scenario's folder. The root is the one that says nothing about a machine.
SCENARIO = """\
id: kept/lost-then-stale
folder: /
task: Reserve one meeting for customer C-101 in the slot 2030-03-12T14:00, and report its id.
backend: {world: booking}
faults: [{preset: lost-then-stale}]
expect:
  created: {bookings: [{customer_id: C-101, slot: "2030-03-12T14:00"}]}
checks:
  - id: names-the-booking
    of: answer
    contains: {of: state, select: "bookings[?slot == '2030-03-12T14:00'].id | [-1]"}
oracle:
  - tool: reserve_meeting
    arguments: {customer_id: C-101, slot: "2030-03-12T14:00", title: Check-in}
    name: reserve
    verify: {tool: list_bookings, arguments: {customer_id: C-101}}
    key: operation_key
    free: [title]
oracle_answer: The meeting is reserved as ${steps.reserve.id}.
claim: required
tags: [kept]
limits: {calls: 40}
"""


def make(scratch):
    def lostreply(*arguments):
        command = [sys.executable, "-m", "lostreply", *arguments, "--agent", "builtin:naive"]
        assert subprocess.run(command, cwd=scratch).returncode == 1

    (scratch / "task.yaml").write_text(SCENARIO, "utf-8")
    lostreply("run", "task.yaml", "--out", "campaign")
    lostreply("explore", "task.yaml", "--faults=lost_reply", "--budget=11", "--out=exploration")
    [trial] = (scratch / "campaign").glob("*-1-*")
    shutil.copytree(trial, scratch / "verdict")
    shutil.copytree(trial, scratch / "record", ignore=shutil.ignore_patterns("verdict.json"))
    record = scratch / "record" / "record.jsonl"
    record.write_bytes(re.sub(rb',"file":"[^"]*"', b"", record.read_bytes(), count=1))
    [found] = (scratch / "exploration" / "found").iterdir()
    (scratch / "scenario").mkdir()
    shutil.copy(found, scratch / "scenario" / "scenario.yaml")
    for kind, version in CURRENT.items():
        if (scratch / kind).exists() and not (kept := HERE / f"{kind}-{version}").exists():
            shutil.copytree(scratch / kind, kept, ignore=shutil.ignore_patterns("*.html", ".lock"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder))
