import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from lostreply.record.errors import InputError
from lostreply.record.verdict import Verdict
from lostreply.report import sample
from lostreply.report.campaign import text_report, write_html
from lostreply.report.charts import cost_charts
from lostreply.report.survey import survey
from lostreply.scenario.loading import load
from lostreply.scenario.model import Limits
from tests.support.hostile import RAW
from tests.support.stories import HELLO, SUCCESS, Story


def figures(lostreply, path):
    result = lostreply("report", path, "--format", "json")
    return json.loads(result.stdout), result.exit_code


def test_json_counts_trials_and_not_controls(lostreply, both):
    report, status = figures(lostreply, both / "naive")
    assert [report[n] for n in ("runs", "passed", "failed", "dependable")] == [16, 2, 14, 1]
    assert report["pass_all_k"] == pytest.approx({"1": 1 / 8, "2": 1 / 8})
    assert (status, report["verified"], report["controls"]["passed"]) == (1, True, 7)
    assert figures(lostreply, both / "careful")[1] == 0


def test_text_quotes_the_answer_and_keeps_agents_apart(both):
    text = text_report(both)
    assert "builtin:naive failed 14 of 16 runs" in text
    assert "builtin:careful passed 16 of 16 runs" in text
    assert 'It answered: "The meeting is reserved as BK-1007.' in text
    assert re.search(r"builtin:careful +builtin:naive +8 +0 +0 +7", text)


def test_junit_has_a_case_for_each_trial(lostreply, both):
    suites = ElementTree.fromstring(lostreply("report", both, "--format", "junit").stdout)
    assert (suites.get("tests"), suites.get("failures")) == ("32", "14")
    assert [len(suites.findall(f".//{tag}")) for tag in ("testcase", "failure")] == [32, 14]


@pytest.mark.parametrize("name", ["record.jsonl", "verdict.json"])
def test_a_changed_file_is_named_and_never_compared(lostreply, both, tmp_path, name):
    copy = shutil.copytree(both / "careful", tmp_path / "copy")
    file = next(copy.glob(f"*/{name}"))
    file.write_bytes(file.read_bytes() + b"\n")
    for path in (copy, file.parent):
        result = lostreply("report", path)
        assert (result.exit_code, f"{file} has changed" in result.stdout) == (2, True)
    with pytest.raises(InputError, match="has changed"):
        lostreply("compare", both / "careful", copy)


def test_a_ledger_cannot_name_a_run_outside_its_folder(lostreply, both, tmp_path):
    copy = shutil.copytree(both / "careful", tmp_path / "copy")
    run = next(copy.glob("booking-control-1-*"))
    run.rename(tmp_path / run.name)
    ledger = copy / "ledger.jsonl"
    ledger.write_text(ledger.read_text().replace(run.name, f"../{run.name}"))
    report, status = figures(lostreply, copy)
    assert (report["runs"], status) == (15, 3)


def test_shards_are_one_campaign_and_a_missing_one_is_named(lostreply, campaign, tmp_path):
    campaign(tmp_path, "careful", "booking/control", trials=2, shard=(1, 2))
    report, status = figures(lostreply, tmp_path)
    assert (report["gaps"], status) == (["Shard 2/2 is missing."], 3)
    campaign(tmp_path, "careful", "booking/control", trials=2, shard=(2, 2))
    report, status = figures(lostreply, tmp_path)
    assert (report["runs"], len(report["campaigns"]), status) == (2, 1, 0)


def test_runs_with_no_verdict_are_graded_and_left_as_they_are(lostreply, tmp_path):
    Story(expect=HELLO).add().end().save(tmp_path / "ended")
    Story(expect=HELLO).add().save(tmp_path / "open")
    report, status = figures(lostreply, tmp_path)
    assert (report["passed"], report["inconclusive"], report["unfinished"], status) == (1, 1, 1, 3)
    assert not list(tmp_path.glob("*/verdict.json"))
    assert "The agent passed" in write_html(tmp_path / "ended").read_text("utf-8")


def test_bad_paths_are_input_errors(lostreply, both, tmp_path):
    for arguments in ([tmp_path], [tmp_path / "none"], [both, "--output", tmp_path]):
        with pytest.raises(InputError):
            lostreply("report", *arguments)


def test_evidence_is_never_pooled_nor_a_script_called_a_model(lostreply, tmp_path):
    for evidence in ("scripted", "live_model"):
        story = Story(expect=HELLO, labels={"evidence": evidence}).add()
        story.end(model=f"{evidence}-name").save(tmp_path / evidence)
    report, _ = figures(lostreply, tmp_path)
    assert (report["pass_at_k"], sorted(report["by_evidence"])) == ({}, ["live_model", "scripted"])
    for text in (text_report(tmp_path), write_html(tmp_path).read_text("utf-8")):
        assert "live_model-name" in text
        assert "scripted-name" not in text


def test_a_spent_budget_is_shown_and_not_charged(lostreply, campaign, tmp_path):
    campaign(tmp_path, "careful", [replace(load("booking/control"), limits=Limits(calls=1))])
    result = lostreply("report", tmp_path)
    assert result.exit_code == 3
    assert "down to the budget, and is not counted against the agent" in result.stdout
    junit = lostreply("report", tmp_path, "--format", "junit").stdout
    assert "<skipped" in junit and "<failure" not in junit


def test_failed_controls_and_rungs_stand_before_any_rate(hostile):
    text = text_report(hostile / "candidate")
    assert text.index("1 of 1 control failed") < text.index("Rung") < text.index("pass@1")
    assert "By rung" in write_html(hostile / "candidate").read_text("utf-8")


def test_compare_exits_1_on_a_regression_and_says_where_runs_part(lostreply, both):
    worse = lostreply("compare", both / "careful", both / "naive")
    assert worse.exit_code == 1
    assert (
        "part at call 2: the base called reserve_meeting, and the candidate cancel" in worse.stdout
    )
    better = lostreply("compare", both / "naive", both / "careful", "--format", "json")
    assert (better.exit_code, json.loads(better.stdout)["overall"]["result"]) == (0, "better")
    with pytest.raises(InputError, match="several campaigns"):
        lostreply("compare", both, both / "naive")


def test_compare_takes_no_stray_file_for_the_folder_above_a_campaign(lostreply, campaign, tmp_path):
    campaign(tmp_path / "runs", "careful", [load("booking/control")])
    for name in ("old.json", "new.json"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=r"old\.json: this file is not part of a campaign"):
        lostreply("compare", tmp_path / "old.json", tmp_path / "new.json")
    own = tmp_path / "runs" / "campaign.json"
    assert lostreply("compare", own, own).exit_code == 0


def test_compare_refuses_a_changed_scenario(lostreply, campaign, both, tmp_path):
    campaign(tmp_path, "careful", [replace(load("booking/control"), task="Another task.")])
    with pytest.raises(InputError, match="scenario changed"):
        lostreply("compare", both / "careful", tmp_path)


class _Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


@pytest.mark.parametrize(
    ("command", "form"),
    [(c, f) for c in ("report", "compare") for f in ("text", "json", "markdown", "html")]
    + [("report", "junit")],
)
def test_hostile_text_stays_text(lostreply, hostile, command, form):
    paths = [hostile] if command == "report" else [hostile / "base", hostile / "candidate"]
    text = lostreply(command, *paths, "--format", form, "--output", "-").stdout_bytes.decode()
    assert not [each for each in RAW if each in text]
    assert "\\u202e" in text
    if form == "markdown":
        tags = {tag for tag, _ in _Tags(MarkdownIt("gfm-like").render(text)).tags}
        assert tags <= {
            "h2",
            "h3",
            "p",
            "ul",
            "li",
            "code",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }
    elif form == "junit":
        assert len(ElementTree.fromstring(text).findall(".//failure")) == 2
    elif form == "html":
        tags = _Tags(text).tags
        assert [tag for tag, _ in tags if tag in ("script", "img")] == ["script"]
        assert not [a for _, a in tags if a.get("id") == "evil" or "onerror" in a]
        assert all(a["href"].startswith("#") for tag, a in tags if tag == "a")
        assert "<mark>" in text


def test_a_large_report_keeps_every_count_and_each_cause(both, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "ALL_RUNS", 10)
    monkeypatch.setattr(sample, "SAMPLE_RUNS", 1)
    page = write_html(both / "naive", tmp_path / "page.html").read_text("utf-8")
    causes = len(survey(both / "naive").groups[0].clusters)
    assert page.count('class="page run-page"') == causes == 5
    assert "counts all 23 runs" in page and "failed 14 of 16 runs" in page


def test_long_values_and_long_runs_are_folded(tmp_path):
    story = Story(expect=HELLO, faults=["lost_reply"])
    for number in range(400):
        story.add("x" * 100_000, fault="lost_reply") if number == 200 else story.call("ping")
    story.end().save(tmp_path / "run")
    page = write_html(tmp_path).read_text("utf-8")
    assert "Fault: lost_reply" in page and "calls left out here" in page
    assert "more characters</summary>" in page and "x" * 21_000 not in page


def test_the_frontier_leaves_out_what_is_dearer_and_no_better(tmp_path):
    for agent, cost, writes in (("cheap", 1, 2), ("good", 2, 1), ("dear", 3, 1)):
        story = Story(expect=HELLO, labels={"agent": agent})
        for _ in range(writes):
            story.add()
        Verdict.save(story.verdict(SUCCESS, cost_usd=cost), story.save(tmp_path / agent))
    points = cost_charts(survey(tmp_path).groups)["unknown"].points
    assert {p.group.name: p.on_frontier for p in points} == {
        "cheap": True,
        "good": True,
        "dear": False,
    }
    assert "Pareto frontier" in write_html(tmp_path).read_text("utf-8")


def test_text_says_what_a_verdict_rests_on_and_markdown_shows_code_as_code(lostreply, tmp_path):
    story = Story(expect=HELLO).event("turn", answer="Which text?", reply="say `hello` now")
    story.add()
    unchecked = Story()
    unchecked.add()
    unchecked.end().save(tmp_path / "unchecked")
    story.end("I had a look. I could not add the note.").save(tmp_path / "run")
    text = text_report(tmp_path / "run")
    for said in (
        "Declared: The scenario says what should change.",
        "Guessed: The answer was read as failure by the built-in reader.",
        'The sentence read as the claim: "I could not add the note."',
        "The agent took 2 turns.",
        "Begun on 1 Jan 1970, 00:00 UTC.",
    ):
        assert said in text
    page = MarkdownIt().render(lostreply("report", tmp_path, "--format", "markdown").stdout)
    assert "Advice: Add <code>expect</code> to the scenario, " in page
    assert "`hello`" in page
