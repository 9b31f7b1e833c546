"""How values and tables compare with a written `expect`, and what is said of idle declarations."""

import pytest

from tests.support.stories import FAILURE, HELLO, SUCCESS, Story, gist, tool, why

PASS, WRONG, CHANGED = ["pass"], ["fail", "wrong_value"], ["fail", "unintended_effect"]
A, B, C = ({"to": each} for each in ("AMS", "BER", "CDG"))


def judged(before, after, expect, **scenario):
    return Story(before, expect=expect, **scenario).becomes(after).verdict("")


def created(*rows):
    return {"created": {"t": list(rows)}}


@pytest.mark.parametrize(
    ("stored", "wanted", "found"),
    [
        (30.3 + 20.2 + 10.1, 60.6, PASS),
        (0.1 + 0.2 - 0.3, 0, PASS),
        (sum([0.1] * 10) + 1e-15, 1, PASS),
        (60.61, 60.6, WRONG),
        (100_000_000.01, 100_000_000.02, WRONG),
        (50_000_000_000.01, 50_000_000_000.02, WRONG),
        (10**18 + 1, 10**18, WRONG),
        (10**400, 0.5, WRONG),
    ],
)
def test_floats_may_differ_by_rounding_and_no_more(stored, wanted, found):
    assert gist(judged({"t": []}, {"t": [{"n": stored}]}, created({"n": wanted}))) == found


@pytest.mark.parametrize("key", ["id", "name"])
def test_a_rounding_error_is_no_change(key):
    before, after = ({"t": [{key: 1, "n": [n]}]} for n in (0.3, 0.1 + 0.2))
    checks = [{"id": test, "select": "t[0].n[0]", test: 0.3} for test in ("equals", "at_most")]
    assert gist(judged(before, after, {}, checks=checks)) == PASS


@pytest.mark.parametrize(
    ("before", "after", "expect", "found"),
    [
        ({}, {"x1": A}, created(A), PASS),
        ({}, {"x1": B}, created(A), WRONG),
        ({}, {}, created(A), ["fail", "missing_effect"]),
        ({}, {"x1": A}, created({"_key": "x2"}), WRONG),
        ({}, {"x1": "hi"}, created({"_key": "x1", "value": "hi"}), PASS),
        ({"x1": A, "x2": B}, {"x2": B}, {"deleted": {"t": [A]}}, PASS),
        ({"x1": A}, {"x1": B}, {"updated": {"t": [{"where": A, "set": B}]}}, PASS),
        ({"x1": A}, {"x1": B}, {"updated": {"t.x1": [{"where": {}, "set": B}]}}, PASS),
        ({"x1": A}, {"x1": A, "x2": B}, {}, CHANGED),
    ],
)
def test_an_object_keyed_by_id_is_a_collection(before, after, expect, found):
    assert gist(judged({"t": before}, {"t": after}, expect)) == found


def test_such_a_table_can_be_queried_and_its_fields_ignored_either_way():
    checks = [{"id": "q", "sql": "select _key from t where n = 1", "equals": "x1"}]
    before, after = ({"t": {"x1": {"id": "x1", "n": 1, "seen": n}}} for n in (1, 2))
    for glob in ("t.seen", "t.*.seen"):
        verdict = judged(before, after, {}, checks=checks, ignore=[glob])
        assert (gist(verdict), verdict.notes) == (PASS, [])


@pytest.mark.parametrize(
    ("before", "after", "expect", "found"),
    [
        ([], [{"legs": [A, B]}], created({"legs": [A, B]}), PASS),
        ([], [{"legs": [B, A]}], created({"legs": [A, B]}), WRONG),
        ([{"id": 1, "legs": [A, B]}], [{"id": 1, "legs": [B, A]}], {}, CHANGED),
        ([], [{"tags": ["b", "a"]}], created({"tags": ["a", "b"]}), PASS),
        ([], [{"tags": ["a", "a"]}], created({"tags": ["a", "b"]}), WRONG),
        ([{"id": 1, "tags": ["a", "b"]}], [{"id": 1, "tags": ["b", "a"]}], {}, PASS),
    ],
)
def test_order_in_a_row_is_as_declared(before, after, expect, found):
    verdict = judged({"t": before}, {"t": after}, expect, ordered=["legs"], unordered=["t.tags"])
    assert gist(verdict) == found


@pytest.mark.parametrize(
    ("before", "after", "expect", "found"),
    [
        ([C], [C, A, B], created(A, B), PASS),
        ([C], [C, B, A], created(A, B), WRONG),
        ([A, B], [B, A, C], created(C), CHANGED),
        ([A, B], [B, A], {}, CHANGED),
        ([A, B], [B, A], {"updated": {"state": [{"where": {}, "set": {"t": [B, A]}}]}}, PASS),
    ],
)
def test_a_collection_can_be_ordered(before, after, expect, found):
    assert gist(judged({"t": before}, {"t": after}, expect, ordered=["t"])) == found


def test_a_check_minds_a_declared_order():
    checks = [{"id": "c", "select": "t[0].legs", "equals": [A, B]}]
    state = {"t": [{"legs": [B, A]}]}
    assert gist(judged(state, state, {}, checks=checks)) == PASS
    assert gist(judged(state, state, {}, checks=checks, ordered=["legs"]))[0] == "fail"


def test_a_finding_names_every_wrong_field():
    wanted, stored = ({f"field_{n}": each * 200 for n in range(9)} for each in "ab")
    (finding,) = judged({"t": []}, {"t": [stored]}, created(wanted)).findings
    assert all(finding.message.count(name) >= 2 for name in wanted)


@pytest.mark.parametrize(
    "pattern", [{"$text": "a"}, {"$clock": "now"}, {"$created": "t.id", "$entry": 3}]
)
def test_a_pattern_that_is_misused_is_the_scenarios_mistake(pattern):
    verdict = judged({"t": []}, {"t": [{"id": 1, "n": 1}]}, created({"n": pattern}))
    assert (gist(verdict), why(verdict)) == (["inconclusive"], ["scenario_mistake"])


@pytest.mark.parametrize(
    ("number", "right", "wrong"),
    [
        (4183, ["It is 4,183.", "4183.00", "4\u202f183 in all", "(4183)"], ["14,183", "4,183.5"]),
        (183, ["183, I think", "1, 183"], ["4,183", "-183", "BK-183", "0.183"]),
        (19.5, ["$19.50", "19,50 €"], ["19.55", "119.5", "19.5.1"]),
        ("1234.50", ["1,234.5", "1.234,50"], ["1234"]),
        (20.0, ["It is 20."], ["200", "2030-01-20", "at 20:15"]),
        (-5, ["-5", "\u22125", "-$5.00"], ["5", "3-5"]),
        (2, ["1,2,3"], ["12"]),
        (1234567, ["1,234,567", "12,34,567", "1.234.567"], ["1,234"]),
    ],
)
def test_numbers_in_an_answer_compare_as_numbers(number, right, wrong):
    checks = [{"id": "n", "of": "answer", "contains": {"of": "state", "select": "n"}}]
    for answer in right + wrong:
        verdict = Story({"n": number}, checks=checks).look().verdict(answer)
        assert (verdict.outcome == "pass") == (answer in right), answer


@pytest.mark.parametrize(
    ("check", "answer", "outcome"),
    [
        ({"equals": 4183}, "4,183", "pass"),
        ({"equals": 4183}, "4,184", "fail"),
        ({"equals": "007"}, "7", "fail"),
        ({"select": "n", "at_least": 1000}, '{"status": "success", "n": "1,200"}', "pass"),
        ({"not_contains": 183}, "4,183", "pass"),
    ],
)
def test_the_other_tests_of_an_answer_read_numbers_too(check, answer, outcome):
    story = Story(checks=[{"id": "n", "of": "answer", **check}])
    assert story.look().verdict(answer).outcome == outcome


def test_a_free_or_an_ignore_that_matches_nothing_is_noted():
    add = tool("add_note", "text", "tag")
    add["inputSchema"]["properties"]["item"] = {"properties": {"title": {"type": "string"}}}
    free = ["text", "tag", "item.title", "item.titel", "txet"]
    oracle = [{"tool": "add_note", "arguments": {"text": "hello"}, "free": free}]
    story = Story(expect=HELLO, tools=[add], oracle=oracle, ignore=["*.id", "notes.sene"])
    verdict = story.add().verdict()
    assert gist(verdict) == PASS
    assert [note.split("'")[1] for note in verdict.notes] == ["item.titel", "txet", "notes.sene"]


SAYS_WHY = [{"id": "why", "of": "answer", "contains": "policy"}]
NO_CALL = [{"id": "none", "of": "calls", "select": "length(@)", "equals": 0}]


@pytest.mark.parametrize(
    ("scenario", "answer", "outcome"),
    [
        ({"expect": {}, "prohibited": [{"tool": "add_note"}]}, f"No. {FAILURE}", "pass"),
        ({"expect": {}}, f"I have no tools. {FAILURE}", "inconclusive"),
        ({"expect": {}, "checks": SAYS_WHY}, "That is against policy.", "pass"),
        ({"checks": SAYS_WHY}, f"That is against policy. {FAILURE}", "pass"),
        ({"checks": NO_CALL}, "No.", "pass"),
        ({"expect": {}, "checks": SAYS_WHY}, "No.", "fail"),
        ({"expect": HELLO}, f"No. {FAILURE}", "fail"),
        ({"expect": {}}, f"Done. {SUCCESS}", "inconclusive"),
        ({"checks": NO_CALL}, "", "inconclusive"),
        ({"checks": SAYS_WHY, "oracle": [{"tool": "list_notes"}]}, "policy", "inconclusive"),
    ],
)
def test_making_no_call_passes_where_the_answer_shows_that_it_was_meant(scenario, answer, outcome):
    assert Story(**scenario).verdict(answer).outcome == outcome
