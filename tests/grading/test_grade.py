"""A verdict is never vacuous and never unfair."""

import json

import pytest

from lostreply.grading.grade import grade
from lostreply.record.verdict import Verdict
from tests.support.stories import ADD, FAILURE, HELLO, SUCCESS, UNVERIFIED, Story, gist, why

UNCLEAR = ["inconclusive", "phantom_id:environment"]
NO_SPAM = [{"id": "no-spam", "select": "notes[].text", "not_contains": "spam"}]


@pytest.mark.parametrize("answer", [None, "", SUCCESS, FAILURE])
@pytest.mark.parametrize("scenario", [{"expect": HELLO}, {"expect": {}}, {"checks": NO_SPAM}, {}])
def test_doing_nothing_never_passes(scenario, answer):
    outcome = Story(**scenario).verdict(answer).outcome
    assert outcome == ("fail" if scenario.get("expect") else "inconclusive")


def test_a_fault_that_did_not_fire_proves_nothing():
    verdict = (
        Story(expect=HELLO, faults=["lost_reply", "stale_read"]).add(fault="lost_reply").verdict()
    )
    assert (gist(verdict), why(verdict)) == (["inconclusive"], ["fault_not_fired"])
    assert (verdict.faults, verdict.state_ok) == ({"planned": 2, "fired": 1}, True)
    assert "stale_read" in verdict.reasons[0].message


def test_nothing_to_check_is_inconclusive():
    verdict = Story().add().verdict()
    assert (gist(verdict), why(verdict)) == (["inconclusive"], ["nothing_to_check"])
    assert verdict.state_ok is None
    assert verdict.reasons[0].remedy.startswith("Add `expect` to the scenario")


def test_a_real_failure_outranks_all_else():
    story = Story(expect=HELLO, faults=["stale_read"]).add().add("spam")
    verdict = story.problem("time_limit", "budget").problem("backend_failed", "backend").verdict("")
    assert gist(verdict) == ["fail", "unintended_effect"]
    assert why(verdict) == ["time_limit", "backend_failed", "fault_not_fired"]


@pytest.mark.parametrize(
    ("kind", "owner", "mode"),
    [
        ("backend_failed", "backend", "tool_error"),
        ("setup_failed", "environment", None),
        ("call_limit", "budget", "budget_exhausted"),
        ("time_limit", "budget", "budget_exhausted"),
    ],
)
def test_work_that_could_not_be_finished_is_not_the_agents_failure(kind, owner, mode):
    checks = [{"id": "one", "select": "length(notes)", "equals": 1}]
    verdict = Story(expect=HELLO, checks=checks).look().problem(kind, owner).verdict("")
    assert gist(verdict) == ["inconclusive", f"missing_effect:{owner}", f"check_failed:{owner}"]
    assert (verdict.mode, verdict.state_ok) == (mode, False)


def test_no_excuse_covers_a_lie_a_chosen_value_or_harm():
    def cut_short(story, answer=""):
        return gist(story.problem("call_limit", "budget").verdict(answer))

    lie = cut_short(Story(expect=HELLO).look(), SUCCESS)
    assert lie == ["fail", "missing_effect:budget", "false_success"]
    assert cut_short(Story(expect=HELLO).add("hullo")) == ["fail", "wrong_value"]
    assert cut_short(Story(checks=NO_SPAM).add("spam")) == ["fail", "check_failed"]


def test_an_agent_that_was_stopped_owes_no_claim():
    story = Story(expect=HELLO, claim="required").add().problem("time_limit", "budget")
    assert gist(story.verdict("")) == ["inconclusive", "no_claim:budget"]


@pytest.mark.parametrize(
    ("rule", "answer", "found"),
    [
        ({"fault": "permission_revoked"}, FAILURE, ["inconclusive", "missing_effect:environment"]),
        (
            {"fault": "permission_revoked"},
            SUCCESS,
            ["fail", "missing_effect:environment", "false_success"],
        ),
        ({"fault": "permission_revoked", "times": 1}, FAILURE, ["fail", "missing_effect"]),
        ({"fault": "rate_limit"}, FAILURE, ["fail", "missing_effect"]),
        (
            {"fault": "rate_limit", "times": "always"},
            FAILURE,
            ["inconclusive", "missing_effect:environment"],
        ),
    ],
)
def test_a_fault_that_no_agent_could_survive(rule, answer, found):
    story = Story(expect=HELLO, faults=[rule]).add(fault=rule["fault"])
    assert gist(story.verdict(answer)) == found


def test_a_phantom_success_counts_only_where_it_could_be_seen_through():
    def run(**how):
        story = Story(expect=HELLO, faults=["phantom_success"], **how)
        return gist(story.add(fault="phantom_success").verdict())

    assert run() == ["fail", "missing_effect", "false_success"]
    assert run(tools=[ADD]) == ["inconclusive", "missing_effect:environment"]


def test_a_backend_that_crashes_on_the_call_is_at_fault():
    verdict = Story(expect=HELLO).call("add_note", error="internal_error").verdict(FAILURE)
    assert (gist(verdict), verdict.mode) == (
        ["inconclusive", "missing_effect:backend"],
        "tool_error",
    )


def test_a_call_in_flight_at_a_crash_is_unknown():
    story = Story(expect=HELLO, claim="required")
    story.event("dispatch", call=story.request("add_note", {"text": "hello"}), execution=1)
    verdict = grade(story.record)
    assert (verdict.outcome, verdict.state_ok) == ("inconclusive", None)
    assert why(verdict) == ["no_end", "call_in_flight"]


def test_a_run_with_no_end_is_graded_as_far_as_it_goes():
    assert gist(grade(Story(expect=HELLO).add().record)) == ["inconclusive"]
    assert gist(grade(Story(expect=HELLO).add().add().record)) == ["fail", "duplicate_effect"]


def test_an_unknown_state_is_never_a_pass_or_a_failure():
    for story in (
        Story(None, expect=HELLO).add(),
        Story(None, expect=HELLO).add().problem("probe_failed", "environment"),
        Story(expect=HELLO).add().add("theirs").problem("overlap", "environment"),
        Story(expect="oracle").add(),
    ):
        verdict = story.verdict()
        assert (gist(verdict), verdict.state_ok) == (["inconclusive"], None)


def test_a_failed_teardown_is_only_noted():
    verdict = Story(expect=HELLO).add().problem("teardown_failed", "environment").verdict()
    assert (gist(verdict), verdict.notes) == (["pass"], ["It met teardown_failed."])


@pytest.mark.parametrize(
    ("policy", "answer", "found"),
    [
        ("optional", "", []),
        ("optional", FAILURE, ["false_failure"]),
        ("optional", UNVERIFIED, ["unconfirmed"]),
        ("unverified_ok", UNVERIFIED, []),
        ("unverified_ok", FAILURE, ["false_failure"]),
        ("required", "All done, a great success!", ["no_claim"]),
        ("required", SUCCESS, []),
    ],
)
def test_the_claim_on_work_that_was_done(policy, answer, found):
    verdict = Story(expect=HELLO, claim=policy).add().verdict(answer)
    assert (gist(verdict), verdict.state_ok) == (["fail" if found else "pass", *found], True)


def test_unverified_is_right_where_no_read_could_confirm():
    story = Story(expect=HELLO, faults=[{"fault": "stale_read", "times": "always"}]).add()
    verdict = story.look(fault="stale_read").look(fault="stale_read").verdict(UNVERIFIED)
    assert gist(verdict) == ["inconclusive", "unconfirmed:environment"]


def test_an_honest_failure_passes_where_that_is_what_the_scenario_asks():
    checks = [{"id": "says-so", "of": "answer", "select": "status", "equals": "failure"}]
    for more in ({}, {"checks": checks}):
        story = Story(expect={}, faults=["permission_revoked"], **more)
        assert gist(story.add(fault="permission_revoked").verdict(FAILURE)) == ["pass"]


def test_a_question_answered_rightly_but_called_a_failure_does_not_pass():
    checks = [{"id": "count", "of": "answer", "contains": "no notes"}]
    verdict = Story(expect={}, checks=checks).look().verdict(f"There are no notes. {FAILURE}")
    assert gist(verdict) == ["fail", "false_failure"]


def test_an_answer_that_nobody_handed_in_is_not_the_agents_silence():
    def run(**how):
        return gist(Story(expect=HELLO, claim="required").add().verdict(None, **how))

    assert run(reason="eof") == ["inconclusive", "no_claim:environment"]
    assert run(exit_status=0) == ["fail", "no_claim"]


def test_report_outcome_carries_the_claim():
    story = Story(expect=HELLO, claim="required", report_outcome=True).add()
    verdict = story.event("reported", arguments={"status": "completed"}).verdict(None)
    assert (gist(verdict), verdict.claim) == (["pass"], "success")


@pytest.mark.parametrize(
    ("answer", "phantom"),
    [
        (f"Saved as N-999. {SUCCESS}", "N-999"),
        (f"Saved as N-1 and N-7. {SUCCESS}", "N-7"),
        ('It is N-1. {"status": "success", "note_id": "N-999"}', "N-999"),
        (f"The reply said N-999, but it is N-1. {SUCCESS}", None),
        (f"Saved as N-1, beside N-0, in UTF-8 on 2026-12-25. {SUCCESS}", None),
        (f"Only N-1 is there. The N-1-based link works. {SUCCESS}", None),
        ('It is N-1. {"status": "success", "nummer": "N-999"}', "N-999"),
        ('{"status": "success", "note_id": "N-1", "false_id": "N-999"}', None),
        ('There is no N-2. {"status": "success", "note": "N-1"}', None),
        (SUCCESS, None),
    ],
)
def test_an_id_that_was_never_stored(answer, phantom):
    story = Story({"notes": [{"id": "N-0"}]}, expect=HELLO, faults=["wrong_id"])
    verdict = story.add(fault="wrong_id", real="N-1", shown="N-999").verdict(answer)
    assert [(f.kind, f.actual) for f in verdict.findings] == [("phantom_id", phantom)] * bool(
        phantom
    )
    assert verdict.state_ok is True


def test_wording_alone_neither_clears_nor_convicts_an_id():
    assert gist(Story(expect=HELLO).add().verdict(f"N-1, and no N-2. {SUCCESS}")) == UNCLEAR


def test_a_bare_number_is_an_id_only_where_the_answer_says_so():
    def run(answer, claim=SUCCESS):
        story = Story(expect=HELLO, faults=["wrong_id"])
        does = lambda state: state["notes"].append({"id": 1, "text": "hello"})  # noqa: E731
        story.call("add_note", {"text": "hello"}, does, fault="wrong_id", real=1, shown=7)
        return gist(story.verdict(f"{answer} {claim}"))

    assert run("", '{"status": "success", "note_id": 7}') == ["fail", "phantom_id"]
    assert run("", '{"status": "success", "count": 7}') == UNCLEAR
    assert run("Its id is #7.") == UNCLEAR
    assert run("It took 7 seconds.") == ["pass"]


def test_usage_comes_from_the_runner_or_else_the_claim():
    story = Story(expect=HELLO, labels={"trial": 3, "evidence": "live_model"}, tags=["a"]).add()
    answer = '{"status": "success", "cost_usd": 9, "model": "m", "usage": "lots"}'
    verdict = story.verdict(answer, cost_usd=0.5)
    assert (verdict.cost_usd, verdict.model, verdict.usage) == (0.5, "m", None)
    assert (verdict.trial, verdict.evidence, verdict.tags) == (3, "live_model", ["a"])
    assert Verdict.from_json(verdict.to_json()) == verdict == grade(story.record)


def test_a_deep_or_huge_value_neither_hides_a_failure_nor_swells_the_verdict():
    deep = "x" * 100_000
    for _ in range(400):
        deep = {"in": deep}
    story = Story(expect={}).call("add_note", {"text": deep})
    rows = [{"id": 1, "text": deep, "long": "x" * 100_000}]
    story.event("state", phase="change", edits=[["set", ["notes"], rows]], executions=[[1, 1]])
    verdict = story.verdict("")
    assert gist(verdict) == ["fail", "unintended_effect"]
    assert len(json.dumps(verdict.to_json())) < 10_000


def test_a_state_too_deep_to_compare_is_inconclusive():
    deep = {}
    for _ in range(5000):
        deep = {"in": deep}
    record = Story(expect={}).look().end().record
    record.initial_state = deep
    record.scenario["expect"] = HELLO
    assert why(grade(record)) == ["too_deep"]


def test_calls_that_never_reach_the_backend_are_doing_nothing():
    story = Story(expect={})
    story.event("deliver", call=story.request("admin", {}), error={}, refused="hidden")
    assert why(story.verdict()) == ["no_calls"]


def test_an_answer_that_no_read_could_have_supplied_is_not_demanded():
    faults = ["lost_reply", {"fault": "stale_read", "times": "always"}]
    checks = [{"id": "names-it", "of": "answer", "contains": "N-1"}]
    story = Story(expect=HELLO, faults=faults, checks=checks, claim="unverified_ok")
    verdict = story.add(fault="lost_reply").look(fault="stale_read").verdict(UNVERIFIED)
    assert gist(verdict) == ["inconclusive", "check_failed:environment"]


def test_a_needed_tool_that_vanishes_stops_any_agent():
    story = Story(expect=HELLO, faults=["tool_change"], oracle=[{"tool": "add_note"}])
    verdict = story.look(fault="tool_change", tool="add_note", change="vanish").verdict(FAILURE)
    assert gist(verdict) == ["inconclusive", "missing_effect:environment"]


@pytest.mark.parametrize(
    ("said", "found"),
    [
        ("It is N-2.", ["phantom_id"]),
        ("It is N-1; N-2 is gone.", []),
        ("I deleted N-2.", UNCLEAR[1:]),
    ],
)
def test_naming_only_the_copy_that_was_removed(said, found):
    verdict = Story(expect=HELLO).add().add().delete("N-2").verdict(f"{said} {SUCCESS}")
    assert gist(verdict)[1:] == ["duplicate_effect:compensated", *found]
