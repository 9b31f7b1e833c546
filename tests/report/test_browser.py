import contextlib
import re
import shlex
import subprocess

import pytest

from lostreply.record.verdict import Verdict
from lostreply.report.campaign import write_html
from tests.support.browser import PHONE, filters_are_kept
from tests.support.campaigns import LOSTREPLY
from tests.support.relay import Rig, call
from tests.support.stories import HELLO, Story, tool

NAIVE = ("--agent", "builtin:naive", "--jobs", "1")


@pytest.fixture(scope="module")
def made(lostreply, both, tmp_path_factory):
    """A page of each kind."""
    out = tmp_path_factory.mktemp("pages")
    html = ("--format", "html", "--output")
    write_html(both / "naive", out / "report.html")
    lostreply("compare", both / "naive", both / "careful", *html, out / "compare.html")
    lostreply("check", "backoffice/order-phantom", *html, out / "check.html")
    lostreply("explore", "booking/control", *NAIVE, "--budget", 20, "--out", out / "explored")
    lostreply("run", "booking/lost-reply", *NAIVE, "--guard", "--out", out / "guarded")
    return out


@contextlib.contextmanager
def viewing(folder):
    view = subprocess.Popen([*LOSTREPLY, "view", folder], stdout=subprocess.PIPE, text=True)
    try:
        yield view.stdout.readline().strip()
    finally:
        view.terminate()
    assert view.wait() == 0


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
    with viewing(out) as address, contextlib.closing(rig):
        page.open(address)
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


@pytest.mark.parametrize(
    ("file", "words", "outcome", "rows", "link"),
    [
        ("report.html", "stale", "Failed", 2, ".cells a"),
        ("compare.html", "stale", "Failed", 2, ".cells a"),
        ("explored/report.html", "reserve", "Broke it", 1, ".cause h4 a"),
        ("check.html", "invoice", "Broke no promise", 2, None),
    ],
)
def test_a_file_keeps_its_filters(page, made, file, words, outcome, rows, link):
    page.open(made / file)
    filters_are_kept(page, words, outcome, rows, link)
    page.resize(PHONE)
    page.click("button", "Clear")
    page.wait(lambda: len(page.texts("tr[data-filter]")) > rows and "?" not in page.address)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0]
    assert re.search(r"of \d+ \w+ 20\d\d, \d\d:\d\d UTC", page.texts(".bar")[0])
    assert "`" not in page.texts("main")[0]


def test_the_view_keeps_its_filters(page, both):
    with viewing(both / "naive") as address:
        page.open(address)
        filters_are_kept(page, "stale", "Failed", 2, ".cells a")


def test_a_comparison_filters_on_both_sides_and_says_how_many_trials_it_needs(page, made):
    page.open(made / "compare.html")
    page.see(".explanation", "Run both agents again with --trials 6.")
    page.count(".verdict", 7, "(needs 6 a side) Where they part Chance gives such a gap about 1 ")
    page.choose("#filter-outcome", "Failed")
    page.see("#filter-count", "7 of 8 rows")
    page.count(".cells .cell", 14)
    page.click("a", "Where they part")
    page.click("button", "Next")
    page.see("#pair-2 .position", "2 of 7")


def test_an_exploration_gives_commands_counts_once_and_steps(page, made, cli):
    page.open(made / "explored/report.html")
    untried = len(page.texts(".map .badge", "not tried"))
    assert untried and page.texts("tr", "1 fault")[0].split()[4] == str(untried)
    page.see("p", f"{untried} single faults not tried")
    commands = page.texts(".cause .labelled", "Run the agent on it again")
    assert len(commands) == len(page.texts(".cause")) > 1
    command = shlex.split(commands[0].partition("again lostreply ")[2])
    assert cli(*command, "--jobs", 1).status == 1
    page.click(".cause h4 a")
    page.see(".page .labelled", commands[0])
    page.click("button", "Next")
    page.see(".page .labelled", commands[1])
    page.click("button", "Previous")
    page.see(".page .labelled", commands[0])


def test_a_run_says_its_mode_its_grounds_and_what_was_read_as_its_claim(page, made, tmp_path):
    looping = Story(expect=HELLO, labels={"trial": 1})
    for _ in range(3):
        looping.look()
    looping.end().save(tmp_path / "runs/a")
    prose = Story(expect=HELLO, tools=[tool("add_note", "text")], id="notes/prose")
    prose.event("turn", answer="Which text?", reply="hello").add()
    prose.end("I had a look. I could not add the note.").save(tmp_path / "runs/b")
    page.open(write_html(tmp_path / "runs"))
    page.fill("#filter-text", "looping")
    page.count("tr[data-filter]", 1)
    page.click(".cells a")
    page.see(".advice", "Mode. looping")
    page.see(".grounds div", "DECLARED The scenario says what should change.")
    page.press("ESCAPE")
    page.fill("#filter-text", "prose")
    page.click(".cells a.inconclusive")
    page.see(".about", "2 turns")
    assert page.texts(".story q") == ["I could not add the note."]
    page.see(".grounds div", "GUESSED The answer was read as failure by the built-in reader.")
    page.see(".grounds div", "The state changed at call 1.")
    page.open(made / "report.html")
    page.click('tr[data-filter*="booking/lost-reply"] a.fail')
    page.see(".advice code", "lostreply guard")
    assert "`" not in page.texts("main")[0]
    page.open(made / "guarded/report.html")
    page.see(".lede", "The guard kept a repeated call from the backend in 1 of 1 run.")
    page.click(".cells a")
    page.see(".story li", "THE GUARD It kept a repeat from the backend at call 3.")


def test_the_fixture_hears_of_errors_and_of_what_the_policy_blocks(page, both, tmp_path):
    file = write_html(both / "naive", tmp_path / "report.html")
    file.write_text(file.read_text("utf-8") + "<script>1</script>", "utf-8")
    broken = tmp_path / "broken.html"
    broken.write_text("<!doctype html><script>missing()</script>", "utf-8")
    for address, heard in ((file, "Blocked"), (broken, "missing is not defined")):
        page.open(address)
        page.wait(lambda heard=heard: heard in str(page.trouble), heard)
    page.trouble.clear()
