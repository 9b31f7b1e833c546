"""Makes timeline.png from a real run: `python docs/images/draw_timeline.py`. It needs Chromium."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from playwright.sync_api import sync_playwright

from lostreply.agents.scripted import builtin
from lostreply.experiments.trial import run_trial
from lostreply.record.platform import run_async
from lostreply.report.campaign import write_html
from lostreply.scenario.loading import load

WIDTH = 1000

with tempfile.TemporaryDirectory() as out, sync_playwright() as driver:
    scenario, agent = load("booking/lost-reply"), builtin("builtin:naive")
    browser = driver.chromium.launch(
        executable_path=shutil.which("chromium") or shutil.which("google-chrome")
    )
    page = browser.new_page(viewport={"width": WIDTH, "height": 1200})
    with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop.
        apart.submit(run_async, run_trial(scenario, agent, Path(out), labels={"trial": 1})).result()
    page.goto(write_html(Path(out)).as_uri())
    top = page.locator(".about").bounding_box()["y"] - 8
    last = page.locator(".step").nth(2).bounding_box()
    clip = {"x": 0, "y": top, "width": WIDTH, "height": last["y"] + last["height"] + 7 - top}
    page.screenshot(path=Path(__file__).with_name("timeline.png"), clip=clip)
