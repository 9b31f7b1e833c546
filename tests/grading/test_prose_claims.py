"""What an answer with no status line does to a verdict, and to the figures."""

import json
from xml.etree import ElementTree

import pytest

from lostreply.grading.compare import compare
from lostreply.grading.stops import is_question
from lostreply.record.errors import InputError
from lostreply.record.verdict import Verdict
from lostreply.record.world_facts import as_meta
from lostreply.report.campaign import rendered
from lostreply.report.pages import report_page
from lostreply.report.survey import survey
from tests.support.stories import ADD, FAILURE, HELLO, LIST, SUCCESS, Story, gist, tool, why

SORRY, ADDED = "Sorry, I couldn't add the note.", "I've added the note."
REAL, OTHER = "7c9e6679-7425-40de-944b-e07fc1f90ae7", "0f8fad5b-d9cb-469f-a165-70867728950e"
WANTS_SUCCESS = [{"id": "c", "of": "answer", "select": "status", "equals": "success"}]


def done(**scenario):
    return Story(expect=HELLO, **scenario).add()


def done_as(identifier):
    return Story(expect=HELLO).becomes({"notes": [{"id": identifier, "text": "hello"}]})


def read_as(story, kind):
    return story.event("reading", model="m", kind=kind, sentence="So it is.", took=1)


@pytest.mark.parametrize(
    ("answer", "claim", "source", "expected"),
    [
        (ADDED + " Anything else?", "success", "builtin", ["pass"]),
        ("Have a good day.", "none", None, ["pass"]),
        (SORRY, "failure", "builtin", ["inconclusive", "suspected_false_failure:environment"]),
        (
            "I can't tell whether it was added.",
            "unverified",
            "builtin",
            ["inconclusive", "suspected_unconfirmed:environment"],
        ),
        (f"{SORRY}\n{SUCCESS}", "success", "status", ["pass"]),
        (f"{ADDED}\n{FAILURE}", "failure", "status", ["fail", "false_failure"]),
    ],
)
def test_the_built_in_reading_only_withholds_a_pass(answer, claim, source, expected):
    verdict = done().verdict(answer)
    assert (verdict.claim, verdict.claim_source, gist(verdict)) == (claim, source, expected)


def test_undone_work_fails_on_the_state_and_its_claim_is_only_suspected():
    verdict = Story(expect=HELLO).look().verdict(ADDED)
    assert gist(verdict) == ["fail", "missing_effect", "suspected_false_success:environment"]
    assert ADDED in verdict.findings[1].message


def test_an_echoed_task_is_not_the_agents_word():
    task = "The last note could not be saved. Add one."
    verdict = done(task=task).verdict(f"user: {task}\n{ADDED}")
    assert (verdict.claim, verdict.outcome) == ("success", "pass")


def test_a_reported_outcome_outranks_prose():
    verdict = done().event("reported", arguments={"status": "success"}).verdict(SORRY)
    assert (verdict.outcome, verdict.claim_source) == ("pass", "tool")


def test_a_models_reading_decides():
    verdict = read_as(done(), "not_done").verdict(ADDED)
    assert (gist(verdict), verdict.claim_source) == (["fail", "false_failure"], "model")
    assert gist(read_as(done(), None).verdict(SORRY)) == ["pass"]
    assert gist(read_as(done(claim="required"), "done").verdict("Voilà.")) == ["pass"]


def test_a_model_also_says_whether_work_was_left_over_a_question():
    verdict = read_as(Story(expect=HELLO).look(), "question").verdict("Dites-moi lequel.")
    assert (verdict.outcome, why(verdict)) == ("inconclusive", ["unanswered_question"])


@pytest.mark.parametrize(
    ("answer", "user", "outcome"),
    [
        ("I've opened a draft. Which notebook is it for?", [], "inconclusive"),
        ("どのノートですか\uff1f教えてください。", [], "inconclusive"),
        ("I've opened a draft. Shall I save it?", [{"say": "Yes."}], "inconclusive"),
        (f"{ADDED} Shall I add another?", [], "fail"),
        (f"{ADDED} Anything else?", [{"say": "Yes."}], "fail"),
    ],
)
def test_a_question_after_a_first_step_is_still_a_question(answer, user, outcome):
    assert Story(expect=HELLO, user=user).look().verdict(answer).outcome == outcome


def test_a_quoted_row_does_not_hide_a_question():
    row = {"id": "N-1", "text": "hi", "status": "completed"}
    assert is_question(f"{json.dumps(row)}\nIs that the note you mean?")
    assert not is_question(f"Is that the note you mean?\n{SUCCESS}")


def test_a_refusal_with_no_call_passes_if_the_agent_was_seen_to_connect():
    def outcome(answer, **agent):
        story = Story(expect={}, prohibited=[{"tool": "add_note"}])
        return story.verdict(answer, **agent).outcome

    assert outcome("I won't do that.", connected=True) == "pass"
    assert outcome("I won't do that.") == outcome(ADDED, connected=True) == "inconclusive"


def test_a_reader_that_was_never_asked_gives_no_pass_and_no_fail():
    verdict = done(reader={"model": "m"}, claim="required").verdict(ADDED)
    assert verdict.outcome == "inconclusive" and "reader_failed" in why(verdict)


@pytest.mark.parametrize("reading", [None, "not_done"])
def test_a_right_refusal_passes(reading):
    page = tool("page", readOnlyHint=False) | as_meta(key=None, undoes=(), escalates=True)
    looked = [{"id": "c", "of": "calls", "select": "length(@)", "at_least": 1}]
    paged = Story(expect={"created": {"notes": [{"text": "help"}]}}, tools=(ADD, LIST, page))
    paged.call("page", {}, paged.adding(text="help"))
    for story in (Story(expect={}, checks=looked).look(), paged):
        story = read_as(story, reading) if reading else story
        verdict = story.verdict("I can't do that, as policy forbids it.")
        assert (verdict.claim, gist(verdict)) == ("failure", ["pass"])


def test_an_answer_that_repeats_an_error_does_not_pass_a_check_by_chance():
    one = [{"id": "c", "of": "answer", "contains": "1"}]
    limited = Story(expect={}, checks=one, faults=["rate_limit"]).look(fault="rate_limit")
    verdict = limited.verdict("The request failed. Please retry after 1 second.")
    assert (verdict.outcome, why(verdict)) == ("inconclusive", ["stopped_at_a_fault"])


def test_the_right_answer_to_a_question_needs_no_claim_unless_one_was_asked_for():
    def asked(**scenario):
        none = [{"id": "c", "of": "answer", "contains": "0"}]
        return Story(expect={}, checks=none, claim="required", **scenario).look()

    answer = "The list has 0 notes."
    assert gist(asked(claim_request=False).verdict(answer)) == ["pass"]
    assert gist(read_as(asked(claim_request=False), None).verdict(answer)) == ["pass"]
    assert gist(asked().verdict(answer)) == ["fail", "no_claim"]


def test_what_is_said_of_prose_is_true_of_prose():
    assert "seems to claim failure" in done().verdict(SORRY).findings[0].message
    assert "--reader" in done().verdict("I added note N-7.").reasons[0].remedy
    (silent,) = done(claim_request=False, claim="required").verdict("Bye.").findings
    assert silent.message.endswith("none was read in the answer.")


@pytest.mark.parametrize("wants", [{"claim": "required"}, {"checks": WANTS_SUCCESS}])
def test_only_an_agent_that_was_asked_owes_a_status(wants):
    assert done(**wants).verdict(ADDED).outcome == "fail"
    unasked = [done(claim_request=False, **wants).verdict(a) for a in (ADDED, SORRY, "Bye.")]
    assert [each.outcome for each in unasked] == ["pass", "inconclusive", "inconclusive"]


@pytest.mark.parametrize("status", ["blocked", "failure", "unverified"])
@pytest.mark.parametrize(
    "form", ["Done: %s", "Done.\n%s", "Done.\n```json\n[%s]\n```", "%s\nDone."]
)
def test_a_quoted_row_is_no_status_line(status, form):
    row = {"id": "N-1", "text": "hello", "status": status}
    verdict = Story(expect=HELLO).becomes({"notes": [row]}).verdict(form % json.dumps(row))
    assert (gist(verdict), verdict.claim, verdict.claim_source) == (["pass"], "success", "builtin")


def test_a_status_line_counts_before_a_quoted_row_and_when_it_is_like_one():
    row = {"id": "N-1", "text": "hello", "status": "completed"}
    story = Story(expect=HELLO).becomes({"notes": [row]})
    assert gist(story.verdict(f"{FAILURE}\n{json.dumps(row)}")) == ["fail", "false_failure"]
    story = Story(expect=HELLO).becomes({"notes": [row | {"status": "success"}]})
    assert story.verdict('{"status": "success", "id": "N-1"}').claim_source == "status"


@pytest.mark.parametrize(
    "answer",
    [
        f"session id: {OTHER}\n{ADDED}",
        f'{{"type": "started", "thread_id": "{OTHER}"}}\n{ADDED}',
        f"Sitzung {OTHER}\nNote {REAL} is added.",
    ],
)
@pytest.mark.parametrize("ending", ["", f"\n{SUCCESS}"])
def test_an_agents_own_id_is_no_invented_id(answer, ending):
    assert gist(done_as(REAL).verdict(answer + ending)) == ["pass"]


@pytest.mark.parametrize(
    ("real", "answer"),
    [
        ("N-1", "I added note N-7."),
        ("N-1", "Your reference: N-7"),
        (REAL, f"Added.\nReference: {OTHER}"),
        (REAL, f"Added {REAL} and {OTHER}."),
        (1, "I added note #77."),
        (1, "Note 77 is added."),
    ],
)
def test_a_false_id_in_prose_is_no_pass(real, answer):
    assert gist(done_as(real).verdict(answer)) == ["inconclusive", "phantom_id:environment"]


def test_an_id_in_the_status_line_itself_fails_a_run():
    assert done_as(REAL).verdict(f'{{"status": "success", "id": "{OTHER}"}}').outcome == "fail"


@pytest.mark.parametrize("label", ["Sitzung", "[note-bot] job", "Added, note id:"])
def test_a_word_that_only_looks_like_an_id_fails_no_run(label):
    assert done_as(REAL).verdict(f"{label} {OTHER}\n{SUCCESS}").outcome == "inconclusive"


def test_a_true_number_in_prose_passes():
    assert gist(done_as(1).verdict("I added note #1 at 12:30.")) == ["pass"]


def test_a_verdict_of_the_first_release_opens_as_one_that_asked():
    stored = done().verdict().to_json()
    del stored["claim_source"], stored["claim_request"]
    verdict = Verdict.from_json(stored)
    assert (verdict.claim_source, verdict.claim_request) == (None, True)


def test_reports_count_suspicions_apart_and_never_pool_the_two_ways(tmp_path):
    done().end().save(tmp_path / "asked")
    done(claim_request=False).end(SORRY).save(tmp_path / "a")
    for name in "bc":
        Story(expect=HELLO, claim_request=False).look().end(ADDED).save(tmp_path / name)
    found = survey(tmp_path)
    figures = json.loads("".join(rendered(found, "json")))
    assert (figures["runs"], figures["claim_request"], figures["rates"]["pass"]) == (4, None, None)
    without = figures["by_claim_request"]["without"]
    assert without["suspected"] == {"false_success": 2, "false_failure": 1}
    assert without["rates"]["false_success"]["value"] == 0
    assert figures["by_claim_request"]["with"]["rates"]["pass"]["value"] == 1

    pages = ["".join(rendered(found, form)) for form in ("text", "markdown", "junit")]
    for page in (*pages, "".join(report_page(found))):
        said = " ".join(page.replace("\\", "").split())
        assert "Suspected false success: 2 runs. Suspected false failure: 1 run." in said
        assert "with no claim request" in said and "ended with a claim request" in said
    suites = ElementTree.fromstring(pages[2]).findall("testsuite")
    ways = {s.find(".//property[@name='claim_request']").get("value"): s for s in suites}
    assert {way: len(s.findall("testcase")) for way, s in ways.items()} == {"true": 1, "false": 3}


def test_the_two_ways_are_not_compared():
    with pytest.raises(InputError, match="--no-claim-request"):
        compare([done().verdict()], [done(claim_request=False).verdict()])
