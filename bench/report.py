"""How soon a large HTML report opens in Chromium: `python -m bench.report [--runs N]`.

Real runs of both reference scripts on `booking` are copied into one large campaign.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

from lostreply.demo import AGENTS, run_demo
from lostreply.record.campaign import Manifest, verdicts
from lostreply.record.ledger import Ledger
from lostreply.record.platform import run_async
from lostreply.record.reader import RECORD_FILE


def inflate(demo: Path, out: Path, runs: int) -> None:
    pool = {
        agent: {each.scenario: each for each in verdicts(demo / agent) if not each.control}
        for agent in AGENTS
    }
    manifest = Manifest.load(demo / "naive")
    trials = -(-runs // len(manifest.scenarios))
    replace(manifest, trials=trials, agent={"name": "copied runs"}).save(out)
    ledger, random = Ledger(out), Random(0)
    for trial in range(1, trials + 1):
        for index, scenario in enumerate(manifest.hashes):
            agent = "naive" if random.random() < 0.2 else "careful"
            verdict, folder = pool[agent][scenario], out / f"run-{index}-{trial}"
            folder.mkdir()
            shutil.copyfile(demo / agent / verdict.run / RECORD_FILE, folder / RECORD_FILE)
            verdict = replace(verdict, run=folder.name, trial=trial)
            verdict.save(folder)
            ledger.finish(verdict)


def report(path: Path, form: str) -> None:
    output = path / f"report.{form}"
    command = [sys.executable, "-m", "lostreply", "report", path, "--format", form]
    began = time.perf_counter()
    process = subprocess.Popen([*command, "--output", output], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if os.waitstatus_to_exitcode(status) != 1 or not output.exists():
        sys.exit(f"the {form} report did not end as one with failed runs should")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{path.name} {form}: {seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
        f"{peak:.0f} MiB, {output.stat().st_size / 1e6:.1f} MB written",
        flush=True,
    )


def open_page(file: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        page = driver.chromium.launch(executable_path=program).new_page()
        painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        meter = page.context.new_cdp_session(page)
        meter.send("Performance.enable", {"timeDomain": "threadTicks"})
        began = time.perf_counter()
        page.goto(file.as_uri())
        page.evaluate(painted)
        opened = time.perf_counter()
        metrics = meter.send("Performance.getMetrics")["metrics"]
        busy = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
        print(f"Chromium: open in {opened - began:.2f} s ({busy:.2f} s of CPU)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch:
        demo, out = Path(scratch, "demo"), Path(scratch, f"{runs}-runs")
        run_async(run_demo(demo))
        inflate(demo, out, runs)
        report(out, "html")
        open_page(out / "report.html")


if __name__ == "__main__":
    main()
