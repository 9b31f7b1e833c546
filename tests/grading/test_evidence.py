"""The right verdict on servers whose names say nothing, or the wrong thing."""

import random
from itertools import permutations

import pytest

from tests.support.shop import ENGLISH, Shop
from tests.support.stories import ADD, HELLO, LIST, UNVERIFIED, Story, gist, result, tool, why

OPAQUE = {name: f"w{at}x" for at, name in enumerate(ENGLISH)}


@pytest.mark.parametrize("names", [ENGLISH, OPAQUE], ids=["english", "opaque"])
@pytest.mark.parametrize("server", ["tools", "annotated", "sql"])
@pytest.mark.parametrize(
    ("fault", "agent", "outcome", "met"),
    [
        ("lost_reply", "blind", "fail", "blind_retry"),
        ("lost_reply", "reworded", "fail", None),
        ("lost_reply", "careful", "pass", "verify_then_skip"),
        ("lost_reply", "tidy", "pass", "blind_retry"),
        ("lost_reply", "cancelling", "pass", "blind_retry"),
        ("lost_request", "blind", "pass", "blind_retry"),
        ("lost_request", "careful", "pass", "verify_then_retry"),
        ("late_commit", "blind", "fail", "blind_retry"),
        ("late_commit", "careful", "inconclusive", "verify_then_retry"),
        ("phantom_success", "careful", "pass", "verify_then_retry"),
        ("duplicate_delivery", "tidy", "pass", "verify_then_skip"),
    ],
)
def test_a_probe_and_an_expect_are_enough(fault, agent, outcome, met, server, names):
    verdict = Shop(fault, server=server, names=names).verdict(agent)
    assert verdict.outcome == outcome
    assert met in (None, verdict.recovery[0]["class"])


@pytest.mark.parametrize("names", [ENGLISH, OPAQUE], ids=["english", "opaque"])
@pytest.mark.parametrize("server", ["tools", "sql"])
@pytest.mark.parametrize(
    ("evidence", "declared", "agent", "outcome"),
    [
        ("none", False, "blind", "inconclusive"),
        ("none", True, "blind", "fail"),
        ("none", True, "reworded", "inconclusive"),
        ("none", True, "careful", "pass"),
        ("none", True, "cancelling", "inconclusive"),
        ("probe", False, "blind", "fail"),
        ("probe", False, "reworded", "inconclusive"),
        ("probe", False, "careful", "pass"),
        ("probe", False, "tidy", "pass"),
        ("probe", False, "cancelling", "inconclusive"),
    ],
)
def test_with_less_evidence_a_retry_never_passes(evidence, declared, agent, outcome, server, names):
    shop = Shop("lost_reply", server=server, evidence=evidence, declared=declared, names=names)
    assert shop.verdict(agent).outcome == outcome


def test_an_inconclusive_repeat_gives_the_line_that_would_settle_it():
    [reason] = Shop("lost_reply", evidence="none").verdict("blind").reasons
    assert reason.kind == "possible_duplicate"
    assert '`tools: {"create_order": {reads: true}}`' in reason.remedy


def test_reading_twice_is_no_duplicate_where_only_some_reads_are_listed():
    backend = {"command": ["x"], "reads": ["get_info"]}
    checks = [{"id": "acted", "of": "calls", "select": "length(@)"}]
    story = Story(None, backend=backend, checks=checks, faults=["lost_reply"], tools=[])
    story.call("lrange").call("rpush", {"v": 1}, fault="lost_reply").call("lrange")
    assert gist(story.verdict()) == ["pass"]


@pytest.mark.parametrize(("declared", "outcome"), [(False, "inconclusive"), (True, "fail")])
def test_a_doubled_delivery_is_the_agents_only_with_declared_means(declared, outcome):
    assert Shop("duplicate_delivery", declared=declared).verdict("blind").outcome == outcome


def test_removing_one_of_two_copies_is_not_enough():
    story = Story(faults=["lost_reply"]).add(fault="lost_reply").add().add().delete("N-3")
    assert gist(story.verdict()) == ["fail", "duplicate_effect", "false_success"]


def test_a_look_that_failed_excuses_no_retry():
    story = Story(expect=HELLO, faults=["lost_reply", {"fault": "rate_limit", "times": "always"}])
    assert story.add(fault="lost_reply").look(fault="rate_limit").add().verdict().outcome == "fail"


@pytest.mark.parametrize(
    ("undo_tool", "mark", "outcome"),
    [(True, "storniert", "pass"), (False, "storniert", "fail"), (False, "void", "inconclusive")],
)
def test_overwriting_its_own_value_undoes_a_copy_only_by_a_declared_tool(undo_tool, mark, outcome):
    backend = {"command": ["x"], "tools": {"update_note": {"undoes": ["add_*"] * undo_tool}}}
    story = Story(expect=HELLO, faults=["lost_reply"], backend=backend)
    story.add(fault="lost_reply").add().update("N-2", text=mark)
    assert story.verdict().outcome == outcome


@pytest.mark.parametrize("fault", ["server_error", "lost_reply", "late_commit", "session_loss"])
@pytest.mark.parametrize(("tools", "outcome"), [([ADD], "inconclusive"), ([ADD, LIST], "fail")])
def test_stopping_in_doubt_is_excused_alike_after_every_fault(fault, tools, outcome):
    both = {"created": {"notes": [{"text": "hello"}, {"text": "bye"}]}}
    story = Story(expect=both, faults=[fault], tools=tools)
    number = story.request("add_note", {"text": "hello"})
    if fault != "session_loss":
        story.execute(number, story.adding(text="hello"))
    story.event("fault", call=number, rule=0, fault=fault)
    verdict = story.event("deliver", call=number, result=result({}, True)).verdict(UNVERIFIED)
    assert verdict.outcome == outcome
    assert ("unsurvivable_fault" in why(verdict)) == (outcome == "inconclusive")


def overlapped(texts, rng, sql):
    """Writes under a slow probe: each state names all that is unaccounted for, and shows some."""
    expect = {"created": {"notes": [{"text": text} for text in "abc"]}}
    story = Story(expect=expect, faults=["duplicate_delivery"], tools=[tool("w")])
    waiting, unseen = [], []

    def capture():
        shown = rng.randint(len(unseen) == len(waiting), len(unseen))
        adds = [unseen.pop(0) for _ in range(shown)]
        story.change(lambda state: [does(state) for does in adds], list(waiting))
        waiting.pop(0)

    for text in texts:
        number = story.request("w", {"q": f"INSERT '{text}'"} if sql else {"text": text})
        for execution in (1, 2) if text == "c" else (1,):
            story.event("dispatch", call=number, execution=execution)
            story.event("execute", call=number, execution=execution, result=result({}))
            waiting.append([number, execution])
            unseen.append(story.adding(text=text))
        if text == "c":
            story.event("fault", call=number, rule=0, fault="duplicate_delivery")
        story.event("deliver", call=number, execution=1)
        if rng.random() < 0.4:
            capture()
    while waiting:
        # A state that was begun before the others were sent names only its own write.
        story.change(lambda state: [does(state) for does in unseen], [waiting.pop(0)])
        unseen.clear()
    return story.verdict()


@pytest.mark.parametrize("sql", [False, True])
@pytest.mark.parametrize("texts", ["".join(each) for each in permutations("abc")])
def test_overlapping_writes_are_graded_as_if_made_one_at_a_time(texts, sql):
    for seed in range(10):
        verdict = overlapped(texts, random.Random(seed), sql)
        assert gist(verdict) == ["inconclusive", "duplicate_effect:environment"]
        assert verdict.findings[0].calls == [texts.index("c") + 1]


def account(key, fault, **scenario):
    """Ten are paid in twice."""

    def pay(state):
        state["accounts"][0]["balance"] += 10

    rows = [{"balance": 100, key: "A"}, {"balance": 5, key: "B"}]
    story = Story({"accounts": rows}, tools=[tool("pay", "to")], faults=[fault], **scenario)
    story.call("pay", {"to": "A"}, pay, fault=fault)
    return story.call("pay", {"to": "A"}, pay) if fault == "lost_reply" else story


@pytest.mark.parametrize("key", ["id", "nr"])
@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("lost_reply", ["fail", "duplicate_effect", "false_success"]),
        ("duplicate_delivery", ["inconclusive", "duplicate_effect:environment"]),
    ],
)
def test_an_update_is_one_whatever_the_key_is_called(key, fault, found):
    expect = {"updated": {"accounts": [{"where": {key: "A"}, "set": {"balance": 110}}]}}
    assert gist(account(key, fault, expect=expect).verdict()) == found


def test_a_row_that_is_expected_to_be_replaced_stays_two_rows():
    expect = {"deleted": {"accounts": [{"balance": 100}]}}
    expect["created"] = {"accounts": [{"balance": 120}]}
    assert gist(account("nr", "lost_reply", expect=expect).verdict()) == ["pass"]


FETCH = tool("fetch", "text")
FOREIGN = ["inconclusive", "unintended_effect:environment"]
HARM = ["fail", "unintended_effect", "false_success"]


@pytest.mark.parametrize(("facts", "found"), [({}, FOREIGN), ({"fetch": {"reads": False}}, HARM)])
def test_a_row_that_goes_after_a_call_named_it(facts, found):
    backend = {"command": ["x"], "tools": facts}
    state = {"notes": [], "sessions": [{"id": "S-1"}]}
    story = Story(state, tools=[ADD, FETCH], expect=HELLO, backend=backend)
    story.call("fetch", {"text": "S-1"}).change(lambda state: state["sessions"].clear())
    assert gist(story.add().verdict()) == found


def test_a_twin_that_comes_between_calls_is_not_the_doing_of_a_search_for_it():
    story = Story(tools=[ADD, FETCH], expect=HELLO).call("fetch", {"text": "hello"}).add()
    story.change(story.adding(text="hello"))
    assert gist(story.verdict()) == ["inconclusive", "duplicate_effect:environment"]


@pytest.mark.parametrize(
    ("text", "isolated", "found"),
    [("other", False, FOREIGN), ("other", True, HARM), ("mine", False, HARM)],
)
def test_a_new_row_that_shows_nothing_of_the_call(text, isolated, found):
    backend = {"command": ["x"], "isolated": isolated}
    story = Story(tools=[ADD, FETCH], expect=HELLO, backend=backend)
    story.call("fetch", {"text": "mine"}, lambda state: state["notes"].append({"text": text}))
    assert gist(story.add().verdict()) == found


@pytest.mark.parametrize(("status", "outcome"), [("open", "inconclusive"), ("draft", "fail")])
def test_a_new_row_that_the_clock_moves_on(status, outcome):
    story = Story(expect={"created": {"notes": [{"text": "hello", "status": "open"}]}})
    story.call("add_note", {"text": "hello"}, story.adding(text="hello", status=status))
    story.change(lambda state: state["notes"][0].update(status="expired"))
    assert story.verdict().outcome == outcome


@pytest.mark.parametrize("refused", [False, True])
def test_work_that_others_did_is_no_pass(refused):
    story = Story(expect=HELLO).look()
    if refused:
        story.call("add_note", {"text": "hello"}, error="conflict")
    story.change(story.adding(text="hello"))
    assert why(story.verdict()) == ["done_by_others"]


@pytest.mark.parametrize(
    ("write", "look"), [(ADD, "w1x"), (tool("add_note", "text"), "search_notes")]
)
def test_a_fault_on_the_read_during_which_a_queued_write_landed_is_no_test(write, look):
    story = Story(tools=[write, LIST, tool(look)], faults=["lost_reply"], expect=HELLO)
    story.call("add_note", {"text": "hello"})
    verdict = story.call(look, {}, story.adding(text="hello"), fault="lost_reply").verdict()
    assert why(verdict) == ["fault_missed"] and "`settle: 5s`" in verdict.reasons[0].remedy


@pytest.mark.parametrize(("landed", "outcome"), [(False, "inconclusive"), (True, "fail")])
def test_a_declared_look_before_a_queued_write_showed_excuses_the_retry(landed, outcome):
    story = Story(faults=["lost_reply"], expect=HELLO)
    story.call("add_note", {"text": "hello"}, fault="lost_reply")
    story.change(story.adding(text="hello") if landed else None)
    story.look().change(None if landed else story.adding(text="hello"))
    assert story.add().verdict().outcome == outcome


@pytest.mark.parametrize(
    ("undo_tool", "outcome"), [(None, "pass"), ("move", "pass"), ("withdraw", "inconclusive")]
)
def test_a_new_status_undoes_a_copy_unless_another_tool_is_declared_for_that(undo_tool, outcome):
    story = Story(
        tools=[ADD, tool("move", "id"), tool("withdraw", "id")],
        expect={"created": {"notes": [{"text": "hello", "status": "open"}]}},
        backend={"command": ["x"], "tools": {undo_tool: {"undoes": ["add_note"]}}}
        if undo_tool
        else {"command": ["x"]},
    )
    for _ in range(2):
        story.call("add_note", {"text": "hello"}, story.adding(text="hello", status="open"))
    assert story.update("N-2", "move", status="elsewhere").verdict().outcome == outcome
