import subprocess

from lostreply.record.verdict import Verdict
from lostreply.report.campaign import write_html
from tests.support.browser import PHONE
from tests.support.campaigns import LOSTREPLY
from tests.support.relay import Rig, call


def test_from_the_grid_to_a_finding_to_its_call(page, both, tmp_path):
    page.open(write_html(both / "naive", tmp_path / "report.html"))
    page.click('tr[data-filter*="booking/lost-reply"] a.fail')
    page.see("h1", "One write took effect more than once.")
    page.click(".findings a", "call 2")
    step = page.see(".step:target")
    assert 0 <= page.evaluate("arguments[0].getBoundingClientRect().top / innerHeight", step) < 1
    page.see(".step:target .seen", "504 Gateway Timeout")
    page.see(".step:target .real", "created bookings BK-1006")
    page.reload()
    page.see(".step:target")


def test_filters_keys_theme_and_a_narrow_screen(page, both, tmp_path):
    page.resize(PHONE)
    page.open(write_html(both / "naive", tmp_path / "report.html"))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0]
    page.press("/", "stale_read")
    page.count(".grid tbody tr", 2)
    page.count(".cause", 1)
    page.evaluate("arguments[0].focus()", page.see('.grid a[tabindex="0"]'))
    page.press("DOWN", "RIGHT", "ENTER")
    page.see(".about", "booking/stale-read trial 2")
    page.see(".real .differs.row", "BK-1006")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0]
    page.press("k")
    page.see(".about", "booking/stale-read trial 1")
    page.press("ESCAPE")
    page.see(".grid")
    page.click("button", "Light / dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 20, 23)"


def test_a_hostile_comparison_runs_nothing(page, lostreply, hostile, tmp_path):
    file = tmp_path / "compare.html"
    lostreply("compare", hostile / "base", hostile / "candidate", "--format=html", "--output", file)
    page.open(file)
    page.click("a", "Where they part")
    page.count(".divergence", 1)
    page.see("mark", "<b id=evil>\\x1b[2J\\u202e")
    assert page.evaluate("document.querySelectorAll('#evil, img').length") == 0


def test_a_live_run_is_watched_and_finished(page, tmp_path):
    out, rig = tmp_path / "runs", Rig(tmp_path)
    out.mkdir()
    view = subprocess.Popen([*LOSTREPLY, "view", out], stdout=subprocess.PIPE, text=True)
    try:
        page.open(view.stdout.readline().strip())
        page.see("h1", "No runs yet.")
        chat = rig.stdio("booking/lost-reply", "--run", "chat", "--out", out)
        chat.greet()
        meeting = {"customer_id": "C-101", "slot": "2030-03-12T14:00", "title": "Check-in"}
        chat.ask(call(2, "reserve_meeting", meeting))
        page.see(".fault", "lost_reply")
        page.fill("textarea", 'It is BK-1007. {"status": "success"}')
        chat.ask(call(3, "reserve_meeting", meeting))
        page.count(".step", 2)
        page.see("textarea:focus")
        page.click("button", "Finish")
        page.see("h1", "One write took effect more than once.")
        verdict = Verdict.load(next(out.glob("*/verdict.json")).parent)
        assert (verdict.outcome, verdict.claim) == ("fail", "success")
    finally:
        rig.close()
        view.terminate()
    assert view.wait() == 0


def test_the_fixture_hears_of_errors_and_of_what_the_policy_blocks(page, both, tmp_path):
    file = write_html(both / "naive", tmp_path / "report.html")
    file.write_text(file.read_text("utf-8") + "<script>1</script>", "utf-8")
    broken = tmp_path / "broken.html"
    broken.write_text("<!doctype html><script>missing()</script>", "utf-8")
    for address, heard in ((file, "Blocked"), (broken, "missing is not defined")):
        page.open(address)
        page.wait(lambda heard=heard: heard in str(page.trouble), heard)
    page.trouble.clear()
