"""Measures campaigns against their three targets. See docs/explanation/performance.md.

python -m bench.campaign [--quick] [overhead] [scaling] [report]
"""

import argparse
import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.record.campaign import Manifest, find_campaigns
from lostreply.record.ledger import Ledger
from lostreply.record.reader import RECORD_FILE

AGENT = [sys.executable, str(Path(__file__).with_name("booking_agent.py"))]
LOSTREPLY = [sys.executable, "-m", "lostreply"]
MIB = 1 << 20


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float
    output: str


def measured(argv, statuses=(0,)):
    """The time and the peak resident size of a command, from its start to its exit."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(argv, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in statuses:
            sys.exit(f"{shlex.join(argv)} exited {process.returncode}:\n{errors.read().decode()}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Cost(seconds, usage.ru_maxrss * unit / MIB, output.read().decode())


def campaign(out, trials):
    """Exit status 0 means that every trial made its booking and passed."""
    options = ["--agent", shlex.join(AGENT), "--trials", str(trials), "--out", str(out)]
    cost = measured([*LOSTREPLY, "run", "booking/control", *options])
    if (done := find_campaigns(out)[0].totals().trials) != trials:
        sys.exit(f"{done} of {trials} trials ran")
    return cost


def started_alone(times):
    started = time.perf_counter()
    for _ in range(times):
        subprocess.run(AGENT, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started


def overhead(folder, scale):
    trials = 1000 // scale
    before = started_alone(trials)
    ours = campaign(folder, trials).seconds
    alone = min(before, started_alone(trials))  # So that drift in the machine cannot favour us.
    yield f"{trials:,} trials {ours:.1f} s, as many starts {alone:.1f} s", ours / alone, 2, "x"


def scaling(folder, scale):
    trials = 1000 // scale
    few, many = campaign(folder / "few", trials), campaign(folder / "many", trials * 10)
    what = f"{trials * 10:,} trials against {trials:,}"
    times = f"{many.seconds:.1f} s and {few.seconds:.1f} s"
    yield f"{what}, {times}", many.seconds / few.seconds, 11, "x"
    yield f"{what}, {many.mib:.0f} MiB and {few.mib:.0f} MiB", many.mib / few.mib, 1.3, "x"


def report(folder, scale):
    runs = multiplied(folder, 100_000 // scale)
    cost = measured([*LOSTREPLY, "report", str(folder / "big"), "--format", "json"], (0, 1))
    if (read := json.loads(cost.output)["runs"]) != runs:
        sys.exit(f"the report counted {read} of {runs} runs")
    yield f"report over {runs:,} runs", cost.seconds, 30, "s"
    yield f"report over {runs:,} runs", cost.mib, 500, "MiB"


def multiplied(folder, runs):
    """A campaign of at least `runs`, made of copies of the naive agent's real runs on `booking`."""
    options = ["--agent", "builtin:naive", "--out", str(folder / "seed")]
    measured([*LOSTREPLY, "run", "booking", *options], (1,))
    (seed,) = find_campaigns(folder / "seed")
    originals = [
        (verdict, (folder / "seed" / verdict.run / RECORD_FILE).read_bytes())
        for verdict in seed.verdicts()
        if not verdict.control
    ]
    trials = -(-runs // len(originals))
    big = folder / "big"
    replace(Manifest.load(folder / "seed"), trials=trials).save(big)
    ledger = Ledger(big)
    for trial in range(1, trials + 1):
        for verdict, record in originals:
            copy = replace(verdict, run=f"{verdict.run}-{trial}", trial=trial)
            ledger.add("start", run=copy.run, scenario=copy.scenario, trial=trial)
            (big / copy.run).mkdir()
            (big / copy.run / RECORD_FILE).write_bytes(record)
            copy.save(big / copy.run)
            ledger.finish(copy)
    return trials * len(originals)


ROWS = {"overhead": overhead, "scaling": scaling, "report": report}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="a hundredth the size; not judged")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed = False
    for name in options.rows or ROWS:
        with tempfile.TemporaryDirectory() as folder:
            for what, figure, most, unit in ROWS[name](Path(folder), 100 if options.quick else 1):
                judgement = "not judged" if options.quick else "met" if figure <= most else "MISSED"
                missed |= judgement == "MISSED"
                print(f"{name:9} {what}: {figure:.2f} {unit} (at most {most} {unit}: {judgement})")
    sys.exit(missed)


if __name__ == "__main__":
    main()
