import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from lostreply.record.verdict import Verdict
from lostreply.report.campaign import write_html
from tests.support.campaigns import LOSTREPLY
from tests.support.components import component
from tests.support.relay import Rig, call

pytestmark = pytest.mark.real
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    (program,) = component("chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails its test on a console message, a dialog, or a request for anything but the page."""
    page = browser.new_page()
    page.set_default_timeout(60_000)
    trouble, asked = [], set()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda each: trouble.append(str(each)))
    page.on("request", lambda request: asked.add(request.url.split("?")[0].split("#")[0]))
    yield page
    page.close()
    assert (trouble, len(asked)) == ([], 1)


def test_from_the_grid_to_a_finding_to_its_call(page, both, tmp_path):
    page.goto(write_html(both / "naive", tmp_path / "report.html").as_uri())
    page.locator("tr", has_text="booking/lost-reply").locator("a.fail").first.click()
    expect(page.locator("h1:visible")).to_have_text("One write took effect more than once.")
    page.locator(".findings:visible").get_by_role("link", name="call 2").click()
    step = page.locator(".step:target")
    expect(step).to_be_in_viewport()
    expect(step.locator(".seen")).to_contain_text("504 Gateway Timeout")
    expect(step.locator(".real")).to_contain_text("created bookings BK-1006")
    page.reload()
    expect(step).to_be_visible()


def test_filters_keys_theme_and_a_narrow_screen(page, both, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(write_html(both / "naive", tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.keyboard.press("/")
    page.keyboard.type("stale_read")
    expect(page.locator(".grid tbody tr:visible")).to_have_count(2)
    expect(page.locator(".cause:visible")).to_have_count(1)
    page.locator('.grid a[tabindex="0"]').focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".about:visible")).to_contain_text("booking/stale-read trial 2")
    expect(page.locator(".real .differs.row:visible")).to_contain_text("BK-1006")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.keyboard.press("k")
    expect(page.locator(".about:visible")).to_contain_text("booking/stale-read trial 1")
    page.keyboard.press("Escape")
    expect(page.locator(".grid")).to_be_visible()
    page.get_by_role("button", name="Light / dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")


def test_a_hostile_comparison_runs_nothing(page, lostreply, hostile, tmp_path):
    file = tmp_path / "compare.html"
    lostreply("compare", hostile / "base", hostile / "candidate", "--format=html", "--output", file)
    page.goto(file.as_uri())
    page.get_by_role("link", name="Where they part").click()
    expect(page.locator(".divergence:visible")).to_have_count(1)
    expect(page.locator("mark:visible").first).to_contain_text("<b id=evil>\\x1b[2J\\u202e")
    assert page.locator("#evil, img").count() == 0


def test_a_live_run_is_watched_and_finished(page, tmp_path):
    out, rig = tmp_path / "runs", Rig(tmp_path)
    out.mkdir()
    view = subprocess.Popen([*LOSTREPLY, "view", out], stdout=subprocess.PIPE, text=True)
    try:
        page.goto(view.stdout.readline().strip())
        expect(page.locator("h1")).to_have_text("No runs yet.")
        chat = rig.stdio("booking/lost-reply", "--run", "chat", "--out", out)
        chat.greet()
        meeting = {"customer_id": "C-101", "slot": "2030-03-12T14:00", "title": "Check-in"}
        chat.ask(call(2, "reserve_meeting", meeting))
        expect(page.locator(".fault")).to_contain_text("lost_reply")
        page.locator("textarea").fill('It is BK-1007. {"status": "success"}')
        chat.ask(call(3, "reserve_meeting", meeting))
        expect(page.locator(".step")).to_have_count(2)
        expect(page.locator("textarea")).to_be_focused()
        page.get_by_role("button", name="Finish").click()
        expect(page.locator("h1")).to_have_text("One write took effect more than once.")
        verdict = Verdict.load(next(out.glob("*/verdict.json")).parent)
        assert (verdict.outcome, verdict.claim) == ("fail", "success")
    finally:
        page.close()
        rig.close()
        view.terminate()
    assert view.wait() == 0
