import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lostreply.grading import state, values
from tests.support.stories import ADD, HELLO, LIST, Story, gist, tool, why


def judged(before, after, expect, **scenario):
    return Story(before, expect=expect, **scenario).becomes(after).verdict("")


def test_the_expected_row_passes():
    verdict = Story(expect=HELLO).add().verdict()
    assert (gist(verdict), verdict.state_ok, verdict.mode) == (["pass"], True, None)


def test_a_wrong_value_names_the_call_the_row_and_both_values():
    verdict = Story(expect=HELLO).look().add("hullo").verdict()
    assert gist(verdict) == ["fail", "wrong_value", "false_success"]
    wrong = verdict.findings[0]
    assert (wrong.calls, wrong.expected, wrong.actual) == (
        [2],
        {"text": "hello"},
        {"text": "hullo"},
    )
    row = {"id": "N-1", "text": "hullo"}
    assert wrong.rows == [{"collection": "notes", "key": {"id": "N-1"}, "row": row}]


def test_any_other_change_is_unintended():
    story = Story({"notes": [{"id": "N-0", "text": "old"}]}, expect=HELLO).add().add("more")
    verdict = story.update("N-0", text="new").verdict("")
    assert gist(verdict) == ["fail", "unintended_effect", "unintended_effect"]
    assert sorted(each.calls for each in verdict.findings) == [[2], [3]]


def test_a_change_that_no_write_explains_is_not_the_agents():
    story = Story({"notes": [], "uptime": 1}, expect=HELLO).add()
    story.change(lambda state: state.update(uptime=2))
    assert gist(story.verdict()) == ["inconclusive", "unintended_effect:environment"]


def test_a_write_that_the_backend_applies_after_its_reply_is_still_the_agents():
    story = Story(expect={}).call("add_note", {"text": "spam"})
    story.change(story.adding(text="spam"))
    assert story.verdict("").findings[0].calls == [1]


ROWS = [{"id": 1, "n": 1}, {"id": 2, "n": 2}]
SET_N = {"updated": {"t": [{"where": {"id": 1}, "set": {"n": 5}}]}}


@pytest.mark.parametrize(
    ("before", "after", "expect", "found"),
    [
        ({"t": ROWS}, {"t": ROWS[::-1]}, {}, []),
        ({"t": [{"n": 1}, {"n": 2}]}, {"t": [{"n": 2}, {"n": 1}]}, {}, []),
        ({"t": [{"n": 1}]}, {"t": [{"n": 1}, {"n": 1}]}, {}, ["unintended_effect"]),
        ({"t": [{"id": 1, "l": ROWS}]}, {"t": [{"id": 1, "l": ROWS[::-1]}]}, {}, []),
        ({"t": [{"id": 1, "n": 1}]}, {"t": [{"id": 1, "n": 1.0}]}, {}, []),
        ({"t": [{"id": 1, "n": 1}]}, {"t": [{"id": 1, "n": True}]}, {}, ["unintended_effect"]),
        ({"t": []}, {"t": [{"n": 1.0}]}, {"created": {"t": [{"n": 1}]}}, []),
        ({"t": []}, {"t": [{"n": True}]}, {"created": {"t": [{"n": 1}]}}, ["wrong_value"]),
        ({"t": []}, {"t": [{"n": "0." + "3" * 20}]}, {"created": {"t": [{"n": 1 / 3}]}}, []),
        ({"t": []}, {"t": [{"n": "0.5"}]}, {"created": {"t": [{"n": 0.5}]}}, ["wrong_value"]),
        ({"count": 1}, {"count": 2}, {}, ["unintended_effect"]),
        ({"tags": []}, {"tags": ["a"]}, {}, ["unintended_effect"]),
        ({"a": {"b": 1}}, {}, {}, ["unintended_effect"]),
        ("one", "two", {}, ["unintended_effect"]),
        ({"n": 1}, {"n": 2}, {"updated": {"state": [{"where": {}, "set": {"n": 2}}]}}, []),
        (
            {"s": {"n": 1}},
            {"s": {"n": 2}},
            {"updated": {"s": [{"where": {}, "set": {"n": 2}}]}},
            [],
        ),
        ({"db": {"t": []}}, {"db": {"t": [{"n": 1}]}}, {"created": {"t": [{"n": 1}]}}, []),
        ({"db": {"t": []}}, {"db": {"t": [{"n": 1}]}}, {"created": {"db.t": [{"n": 1}]}}, []),
        ({}, {"t": [{"n": 1}]}, {"created": {"t": [{"n": 1}]}}, []),
        ([], [{"n": 1}], {"created": {"state": [{"n": 1}]}}, []),
        ([], [{"n": 1}], {"created": {"notes": [{"n": 1}]}}, []),
        ({"t": ROWS}, {"t": ROWS[1:]}, {"deleted": {"t": [{"id": 1}]}}, []),
        (
            {"t": ROWS},
            {"t": ROWS[:1]},
            {"deleted": {"t": [{"id": 1}]}},
            ["missing_effect", "unintended_effect"],
        ),
        ({"t": ROWS}, {"t": [{"id": 1, "n": 5}, ROWS[1]]}, SET_N, []),
        ({"t": ROWS}, {"t": [{"id": 1, "n": 6}, ROWS[1]]}, SET_N, ["wrong_value"]),
        ({"t": ROWS}, {"t": [{"id": 1, "n": 5, "x": 0}, ROWS[1]]}, SET_N, ["unintended_effect"]),
        ({"t": ROWS}, {"t": ROWS}, SET_N, ["missing_effect"]),
        (
            {"t": [{"id": 1, "n": 5}]},
            {"t": [{"id": 1, "n": 5}, {"id": 2}]},
            SET_N | {"created": {"t": [{"id": 2}]}},
            [],
        ),
        ({"t": [{"id": 1, "n": 5}]}, {"t": [{"id": 1, "n": 4}]}, SET_N, ["wrong_value"]),
        (
            {"t": [{"name": "a", "n": 1}]},
            {"t": [{"name": "a", "n": 2}]},
            {"updated": {"t": [{"where": {"name": "a"}, "set": {"n": 2}}]}},
            [],
        ),
        (
            {"t": []},
            {"t": [{"id": 1, "a": 1, "b": 1}, {"id": 2, "a": 1, "b": 2}]},
            {"created": {"t": [{"a": 1}, {"a": 1, "b": 1}]}},
            [],
        ),
        (
            {"t": [{"id": 1, "lines": []}, {"id": 2, "lines": []}]},
            {"t": [{"id": 1, "lines": [{"id": 1}]}, {"id": 2, "lines": []}]},
            {"created": {"lines": [{"_parent": 1}]}},
            [],
        ),
        (
            {"t": [{"id": 1, "lines": []}, {"id": 2, "lines": []}]},
            {"t": [{"id": 1, "lines": []}, {"id": 2, "lines": [{"id": 1}]}]},
            {"created": {"t.lines": [{"_parent": 1}]}},
            ["wrong_value"],
        ),
    ],
)
def test_what_counts_as_a_change(before, after, expect, found):
    assert gist(judged(before, after, expect)) == ["fail" if found else "pass", *found]


def test_keys_say_what_identifies_a_row():
    before, after = ({"db": {"t": [{"name": "a", "n": n}]}} for n in (1, 2))
    (finding,) = judged(before, after, {}, keys={"t": ["name"]}).findings
    assert (finding.rows[0]["key"], finding.expected) == ({"name": "a"}, {"n": 1})


@pytest.mark.parametrize("glob", ["*.seen", "t.seen", "db.t.seen", "seen", "t", "db"])
def test_ignored_changes_are_no_effects(glob):
    before, after = ({"db": {"t": [{"id": 1, "seen": n}]}} for n in (1, 2))
    assert gist(judged(before, after, {}, ignore=[glob])) == ["pass"]
    assert gist(judged(before, after, {}, ignore=["other.seen"]))[0] == "fail"


def test_a_file_is_known_by_its_path_and_its_size_is_no_second_change():
    before, after = ({"files": [{"path": "a", "size": len(t), "text": t}]} for t in ("x", "xy"))
    expect = {"updated": {"files": [{"where": {"path": "a"}, "set": {"text": "xy"}}]}}
    backend = {"command": ["x"], "state": {"files": "${RUN_DIR}"}}
    assert gist(judged(before, after, expect, backend=backend)) == ["pass"]


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"created": {"note": [{"text": "hello"}]}}, "Did you mean 'notes'?"),
        ({"created": {"notes": [{"txet": "hello"}]}}, "Did you mean 'text'?"),
        ({"created": {"notes": [{"text": "${GREETING}"}]}}, "${GREETING}"),
        ({"created": {"logs": [{}]}}, "a.logs or b.logs"),
        ({"created": {"a": [{}]}}, "not a list"),
        ({"deleted": {"notes": [{"id": "N-9"}]}}, "none when the run began"),
    ],
)
def test_a_mistake_in_the_scenario_is_not_the_agents(expect, said):
    verdict = (
        Story({"notes": [], "a": {"logs": []}, "b": {"logs": []}}, expect=expect).add().verdict()
    )
    assert (gist(verdict), verdict.state_ok) == (["inconclusive"], None)
    assert why(verdict) == ["scenario_mistake"]
    assert said in verdict.reasons[0].message + verdict.reasons[0].remedy


def test_a_field_that_the_agent_never_passed_is_its_own_mistake():
    expect = {"created": {"notes": [{"text": "hello", "tag": "x"}]}}
    story = Story(expect=expect, tools=[tool("add_note", "text", "tag")]).add()
    assert gist(story.verdict("")) == ["fail", "wrong_value"]


def test_the_scratch_folder_compares_by_its_name():
    expect = {"created": {"notes": [{"text": "${RUN_DIR}/a"}]}}
    assert gist(Story(expect=expect, tools=[ADD, LIST]).add("${RUN_DIR}/a").verdict()) == ["pass"]


def test_rows_that_two_states_share_are_not_looked_into():
    class Untouchable(dict):
        def items(self):
            raise AssertionError("compared")

    old = [Untouchable(id=number) for number in range(3)]
    (effect,) = state.diff({"t": old}, {"t": [*old, {"id": 9}]})
    assert (effect.kind, effect.key) == ("created", {"id": 9})


@given(st.lists(st.sets(st.integers(0, 4)), max_size=5))
def test_assignment_is_as_large_as_any(options):
    pairs = values.assign(options, range(5), lambda allowed, row: row in allowed)
    best = max(
        sum(row in allowed for allowed, row in zip(options, order, strict=False))
        for order in itertools.permutations(range(5))
    )
    assert len(set(pairs.values())) == len(pairs) == best
    assert all(row in options[at] for at, row in pairs.items())


def test_a_list_of_plain_values_is_no_collection():
    verdict = judged({"notes": []}, {"notes": ["hello"]}, HELLO)
    assert (gist(verdict), why(verdict)) == (["inconclusive"], ["scenario_mistake"])


def test_a_collection_may_be_called_state():
    expect = {"created": {"state": [{"n": 1}]}}
    assert gist(judged({"state": []}, {"state": [{"n": 1}]}, expect)) == ["pass"]
