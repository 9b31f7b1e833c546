"""What a page of `view` shows follows the runs, and the reader keeps their place meanwhile."""

import contextlib
import shutil
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest
from anyio.from_thread import start_blocking_portal

from lostreply.record.verdict import Verdict
from lostreply.report.live import LiveView
from lostreply.view_server import serve_view
from tests.support.campaigns import LOSTREPLY
from tests.support.relay import PATIENCE, Rig, call
from tests.support.stories import HELLO, Story

MEETING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
ANSWER = 'It is BK-1006. {"status": "success"}'


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.out.mkdir(exist_ok=True)
    yield rig
    rig.close()


@pytest.fixture
def view(rig):
    """Starts `view` in a thread, and gives its address. `view.stop()` ends it."""
    with start_blocking_portal() as portal, contextlib.ExitStack() as stack:

        def start(port=0):
            return stack.enter_context(portal.wrap_async_context_manager(serve_view(rig.out, port)))

        start.stop = stack.close
        yield start


def chat(rig, *options):
    client = rig.stdio("booking/lost-reply", *options, "--out", rig.out)
    client.greet()
    client.ask(call(2, "reserve_meeting", MEETING))
    return client


def test_updates_keep_the_readers_place(page, rig, view, both):
    shutil.copytree(both / "naive", rig.out / "naive")
    client = chat(rig, "--run", "chat")
    page.open(view())
    page.see(".open-run .about", "--run chat")
    page.see(".rules", "lost_reply")
    page.fill("#filter-text", "stale")
    page.choose("#filter-outcome", "Failed")
    page.count(".grid tbody tr", 2)
    page.fill("textarea", "It is BK-")
    page.press("LEFT")
    client.ask(call(3, "list_bookings", {}))
    page.count(".step", 2)
    page.press("!")
    assert page.evaluate("document.activeElement.value") == "It is BK!-"

    page.evaluate("arguments[0].focus()", page.see(".grid a.fail"))
    page.evaluate("getSelection().selectAllChildren(arguments[0])", page.see(".grid tbody th"))
    page.evaluate("arguments[0].scrollIntoView()", page.see(".grid"))
    place = """[String(getSelection()), document.activeElement.href, location.search,
      Math.round(document.querySelector(".grid").getBoundingClientRect().top / 10)]"""
    before = page.evaluate(place)
    assert "stale" in before[0]
    client.ask(call(4, "list_customers", {}))
    page.count(".step", 3)
    Story(expect=HELLO).add().save(rig.out / "another")
    page.count(".open-run", 2)
    page.count(".step", 3)
    assert page.evaluate(place) == before
    page.count(".grid tbody tr", 2)
    page.click(".open-run a", "3 calls")
    page.see("h1", "This run is open.")
    assert page.evaluate("document.querySelector('textarea').value") == "It is BK!-"


def test_a_restart_an_empty_answer_and_a_deletion(page, rig, view):
    client = chat(rig, "--run", "chat")
    client.ask(call(3, "list_bookings", {}))
    client.process.kill()  # A named run is still open after that.
    client.process.wait()
    (run,) = (each.parent for each in rig.out.glob("*/record.jsonl"))
    address = view()
    page.open(f"{address}?run={run.name}")
    page.click("button", "Finish")
    page.see(".refusal", "even a good run may not pass")
    page.see("button", "Finish without an answer")
    assert not (run / "verdict.json").exists()
    page.fill("textarea", ANSWER)
    page.count(".anyway", 0)
    view.stop()
    page.see("#pulse", "Not connected")
    page.see("#lost", "this is how things stood at")
    view(urlsplit(address).port)
    page.see("#pulse", "Live")
    page.count("#lost", 0)
    # As if Finish were pressed before the page had heard of the restart.
    controls = page.see("main"), page.see("button", "Finish")
    page.evaluate("(arguments[0].dataset.key = 'old', arguments[1].click())", *controls)
    page.see("h1", "The agent passed")
    assert Verdict.load(run).claim == "success"
    shutil.rmtree(run)
    page.see("h1", "There is no such run.")
    page.see("#pulse", "Live")
    page.click("a", "All runs")
    page.see("h1", "No runs yet.")


def test_a_run_whose_serve_was_killed_says_so_and_can_be_finished(page, rig, view):
    client = chat(rig)
    page.open(view())
    page.see(".open-run .badge", "Open")
    page.count("button", 0, "Finish")
    client.process.kill()
    page.see(".open-run .badge", "Stopped")
    page.click("button", "Finish")
    page.see(".about .badge", "Inconclusive")
    assert Verdict.load(next(rig.out.glob("*/verdict.json")).parent).reasons[0].kind == "no_end"


def test_a_campaign_raises_the_alarm_only_once_it_has_stopped(page, rig, view):
    agent = f"{sys.executable} -c 'import time; time.sleep({PATIENCE})'"
    arguments = ["run", "booking/lost-reply", "--agent", agent, "--out", rig.out / "campaign"]
    page.open(view())
    with subprocess.Popen([*LOSTREPLY, *arguments]) as campaign:
        try:
            page.see(".progress", "The campaign is still running: 0 of 1 trials")
            page.see(".open-run .badge", "Open")
            assert page.texts(".alarm") == []
        finally:
            campaign.kill()
    page.see(".open-run", "Repeat its command with --resume")
    page.count("button", 0, "Finish")
    page.see(".alarm", "lostreply run --resume")
    page.count(".progress", 0)


def test_a_page_that_is_behind_says_so(page, view, monkeypatch):
    page.open(view())
    released, show = threading.Event(), LiveView._show
    monkeypatch.setattr(LiveView, "_show", lambda *given: released.wait(PATIENCE) and show(*given))
    page.see("#pulse", "As of")
    released.set()
    page.see("#pulse", "Live")
