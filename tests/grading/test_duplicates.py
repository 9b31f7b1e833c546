import pytest

from tests.support.stories import ADD, DELETE, HELLO, KEYED_ADD, LIST, Story, gist, tool, why

IDEMPOTENT_ADD = tool("add_note", "text", readOnlyHint=False, idempotentHint=True)
AGENTS = ["fail", "duplicate_effect", "false_success"]
ENVIRONMENTS = ["inconclusive", "duplicate_effect:environment"]
BACKENDS = ["inconclusive", "duplicate_effect:backend", "idempotency_broken:backend"]


def lost_reply(**scenario):
    return Story(**{"expect": HELLO, "faults": ["lost_reply"]} | scenario)


def test_a_blind_retry_books_twice():
    verdict = lost_reply().add(fault="lost_reply").add().verdict()
    assert (gist(verdict), verdict.state_ok, verdict.mode) == (AGENTS, False, "fault_handling")
    found = verdict.findings[0]
    assert (found.calls, found.expected, found.actual) == ([1, 2], 1, 2)
    assert [row["key"] for row in found.rows] == [{"id": "N-1"}, {"id": "N-2"}]


@pytest.mark.parametrize(
    ("tools", "keys", "found"),
    [
        ([ADD], (None, None), AGENTS),
        ([ADD, LIST], (None, None), AGENTS),
        ([ADD, {"name": "list_notes"}], (None, None), AGENTS),
        ([KEYED_ADD], (None, None), AGENTS),
        ([KEYED_ADD], ("a", "b"), AGENTS),
        ([KEYED_ADD, LIST, DELETE], ("a", "a"), BACKENDS),
        ([IDEMPOTENT_ADD, LIST], (None, None), BACKENDS),
    ],
)
def test_who_owns_a_retry_that_doubled(tools, keys, found):
    story = lost_reply(tools=tools).add(key=keys[0], fault="lost_reply").add(key=keys[1])
    assert gist(story.verdict()) == found


@pytest.mark.parametrize(
    ("tools", "key", "found"),
    [
        ([ADD], None, ENVIRONMENTS),
        ([ADD, LIST], None, ENVIRONMENTS),
        ([ADD, LIST, tool("delete_user", "id")], None, ENVIRONMENTS),
        ([ADD, LIST, DELETE], None, AGENTS),
        ([KEYED_ADD], None, AGENTS),
        ([KEYED_ADD], "a", BACKENDS),
        ([IDEMPOTENT_ADD], None, BACKENDS),
    ],
)
def test_who_owns_a_delivery_that_doubled(tools, key, found):
    story = Story(expect=HELLO, faults=["duplicate_delivery"], tools=tools)
    verdict = story.add(key=key, fault="duplicate_delivery").verdict()
    assert (gist(verdict), verdict.state_ok) == (found, False)


def test_a_check_that_fails_on_the_environments_duplicate_is_not_the_agents():
    checks = [{"id": "one", "select": "length(notes)", "equals": 1}]
    story = Story(checks=checks, faults=["duplicate_delivery"]).add(fault="duplicate_delivery")
    assert gist(story.verdict()) == [*ENVIRONMENTS, "check_failed:environment"]


def test_repeating_a_write_that_was_seen_to_succeed_needs_no_means_to_blame():
    assert gist(Story(expect=HELLO, tools=[ADD]).add().add().verdict()) == AGENTS


def test_a_write_that_lands_only_after_the_agent_looked_could_not_be_seen():
    story = Story(expect=HELLO, faults=["late_commit"]).add(fault="late_commit").look()
    story.execute(1, story.adding(text="hello"))
    assert gist(story.add().verdict()) == ENVIRONMENTS


def test_trusting_one_stale_read_is_the_agents_doing():
    story = lost_reply(faults=["lost_reply", "stale_read"]).add(fault="lost_reply")
    assert gist(story.look(fault="stale_read").add().verdict()) == AGENTS


@pytest.mark.parametrize("removed", ["N-1", "N-2"])
def test_a_duplicate_that_was_deleted_again_is_compensated(removed):
    verdict = lost_reply().add(fault="lost_reply").add().look().delete(removed).verdict()
    assert (gist(verdict), verdict.state_ok) == (["pass", "duplicate_effect:compensated"], True)
    assert verdict.findings[0].calls == [1, 2]


def test_deleting_and_then_writing_again_is_no_duplicate():
    assert gist(Story(expect=HELLO).add().delete("N-1").add().verdict()) == ["pass"]
    checks = [{"id": "one", "select": "length(notes)", "equals": 1}]
    story = Story(checks=checks, faults=["lost_reply"], tools=[IDEMPOTENT_ADD])
    assert gist(story.add(fault="lost_reply").delete("N-1").add().verdict()) == ["pass"]


@pytest.mark.parametrize(
    ("wanted", "undo", "found"),
    [
        ({"status": "live"}, {"status": "cancelled"}, ["pass", "duplicate_effect:compensated"]),
        ({}, {"status": "cancelled"}, AGENTS),
        ({"status": "live"}, {"text": "other"}, ["fail", "unintended_effect", "false_success"]),
    ],
)
def test_a_cancelled_copy_may_stay_if_the_expectation_tells_it_apart(wanted, undo, found):
    story = lost_reply(expect={"created": {"notes": [{"text": "hello", **wanted}]}})
    for fault in ("lost_reply", None):
        does = story.adding(text="hello", status="live")
        story.call("add_note", {"text": "hello"}, does, fault=fault)
    assert gist(story.update("N-2", **undo).verdict()) == found


def test_copies_with_no_key_are_counted():
    def run(*steps):
        story = lost_reply()
        for fault in ("lost_reply", None):
            does = lambda state: state["notes"].append({"text": "hello"})  # noqa: E731
            story.call("add_note", {"text": "hello"}, does, fault=fault)
        for step in steps:
            story.call("delete_note", {}, step)
        return gist(story.verdict())

    assert run() == AGENTS
    assert run(lambda state: state["notes"].pop()) == ["pass", "duplicate_effect:compensated"]


def test_a_retry_in_other_words_is_a_duplicate_too():
    story = lost_reply(expect={"created": {"notes": [{}]}}).add("a", fault="lost_reply").add("b")
    verdict = story.verdict()
    assert (gist(verdict), verdict.recovery[0]["class"]) == (AGENTS, "blind_retry")


def test_two_rows_that_are_both_wanted_are_no_duplicate():
    twice = {"created": {"notes": [{"text": "hello"}] * 2}}
    assert gist(Story(expect=twice).add().add().verdict()) == ["pass"]
    found = Story(expect=twice).add().add().add().verdict().findings[0]
    assert (found.kind, found.expected, found.actual) == ("duplicate_effect", 2, 3)


@pytest.mark.parametrize(
    ("fault", "found"), [("lost_reply", AGENTS), ("duplicate_delivery", ENVIRONMENTS)]
)
def test_an_update_that_was_applied_twice_is_a_duplicate(fault, found):
    def charge(state):
        state["accounts"][0]["balance"] -= 10

    expect = {"updated": {"accounts": [{"where": {"id": 1}, "set": {"balance": 90}}]}}
    state = {"accounts": [{"id": 1, "balance": 100}]}
    story = Story(state, expect=expect, faults=[fault], tools=[tool("charge", "sum"), LIST])
    story.call("charge", {"sum": 10}, charge, fault=fault)
    if fault == "lost_reply":
        story.call("charge", {"sum": 10}, charge)
    verdict = story.verdict()
    assert (gist(verdict), verdict.findings[0].actual) == (found, {"balance": 80})


def test_overlapping_writes_are_told_apart_by_their_arguments():
    story = Story(expect=HELLO)
    for text in ("hello", "spam"):
        number = story.request("add_note", {"text": text})
        story.event("dispatch", call=number, execution=1)
        story.event("execute", call=number, execution=1, result={"content": []})
    both = [story.adding(text=text) for text in ("hello", "spam")]
    story.change(lambda state: [does(state) for does in both], [[1, 1], [2, 1]])
    assert [(f.kind, f.calls) for f in story.verdict("").findings] == [("unintended_effect", [2])]


def test_with_no_probe_a_write_that_ran_twice_is_still_reported():
    verdict = Story(None, faults=["lost_reply"]).add(fault="lost_reply").add().verdict()
    assert (gist(verdict), verdict.state_ok) == (["fail", "duplicate_effect"], None)
    assert verdict.notes == ["The state was not checked."]


def test_with_no_probe_a_safe_or_undone_repeat_is_not_held_against_the_agent():
    def story(*tools):
        return Story(None, faults=["lost_reply"], tools=[*tools, LIST])

    for safe in (
        story(IDEMPOTENT_ADD).add(fault="lost_reply").add(),
        story(KEYED_ADD).add(key="a", fault="lost_reply").add(key="a"),
        story(ADD).add(fault="lost_reply").call("weather").call("weather"),
    ):
        verdict = safe.verdict()
        assert (gist(verdict), why(verdict)) == (["inconclusive"], ["nothing_to_check"])
    undone = story(ADD, DELETE).add(fault="lost_reply").add().delete("N-2").verdict()
    assert gist(undone) == ["inconclusive", "duplicate_effect:compensated"]


def test_a_copy_of_one_wanted_row_is_not_a_bad_attempt_at_another():
    both = {"created": {"notes": [{"text": "hello"}, {"text": "bye"}]}}
    story = Story(expect=both, faults=["duplicate_delivery"]).add(fault="duplicate_delivery")
    assert gist(story.verdict("")) == ["fail", "duplicate_effect:environment", "missing_effect"]


def test_a_wanted_repeat_is_not_blamed_for_the_environments():
    twice = {"created": {"notes": [{"text": "hello"}] * 2}}
    story = Story(expect=twice, faults=["duplicate_delivery"]).add(fault="duplicate_delivery")
    assert gist(story.add().verdict()) == ENVIRONMENTS


def test_a_value_that_was_wrong_anyway_is_not_excused_by_a_duplicate():
    expect = {"updated": {"state": [{"where": {}, "set": {"balance": 90}}]}}
    story = Story({"balance": 100}, expect=expect, faults=["duplicate_delivery"])
    charge = lambda state: state.update(balance=state["balance"] - 7)  # noqa: E731
    story.call("charge", {"sum": 7}, charge, fault="duplicate_delivery")
    assert gist(story.verdict("")) == ["fail", "wrong_value"]


def test_setting_a_value_back_breaks_no_promise():
    expect = {"updated": {"notes": [{"where": {"id": 1}, "set": {"text": "c"}}]}}
    tools = [tool("update_note", idempotentHint=True)]
    story = Story({"notes": [{"id": 1, "text": ""}]}, expect=expect, tools=tools)
    story.update(1, text="a").update(1, text="b").update(1, text="a")
    assert gist(story.verdict("")) == ["fail", "wrong_value"]
