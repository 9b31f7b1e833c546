import pickle

import pytest

from lostreply.faults.rules import parse_spec
from lostreply.faults.schedule import Schedule
from lostreply.record.calls import Call

SECOND = 1_000_000


class Driver:
    """Writes the events that the relay would."""

    def __init__(self, *specs, seed=0):
        self.schedule, self.events, self.calls, self.at = Schedule(seed), [], 0, 0
        self.draws = []
        self.add("rules", rules=[rule for spec in specs for rule in parse_spec(spec)])

    def add(self, event, **fields):
        self.events.append({"event": event, "at": self.at, **fields})
        self.schedule.add(self.events[-1])

    def call(self, tool="pay", then="fault", result=None, backend="", **arguments):
        self.calls += 1
        call = Call(self.calls, tool, arguments, not tool.startswith("get"), backend)
        matched = self.schedule.matching(call, self.at)
        turn = self.schedule.turn(matched, self.at)
        rule = turn and turn.rule
        self.draws += [turn.random.random()] if turn else []
        self.add("request", call=call.number, tool=tool, matched=matched)
        if rule is not None:
            self.add("reserve", call=call.number, rule=rule)
            if then:
                self.add(then, call=call.number, rule=rule)
        self.add("execute", call=call.number, result=result or {"content": []})
        return rule

    def pattern(self, calls):
        return "".join("." if (rule := self.call()) is None else str(rule) for _ in range(calls))


@pytest.mark.parametrize(
    ("specs", "pattern"),
    [
        (["lost_reply"], "0......."),
        (["lost_reply,nth=3,times=2"], "..00...."),
        (["lost_reply,nth=3,times=always"], "..000000"),
        (["lost_reply,every=3"], "..0..0.."),
        (["lost_reply,every=3,nth=1"], "0..0..0."),
        (["lost_reply,every=2,times=2"], ".0.0...."),
        (["lost_reply,probability=1,nth=7"], "......00"),
        (["lost_reply,probability=0"], "........"),
        (["permission_revoked,nth=2"], ".0000000"),
        (["lost_reply", "lost_reply", "server_error,nth=2"], "012....."),
        (["lost_reply,nth=3", "server_error,every=3"], "..01.1.."),
        (["lost_reply,times=5", "server_error,every=2"], "000001.1"),
        (["stale_read", "inject", "lost_reply:send_*"], "........"),
    ],
)
def test_which_rule_takes_each_call(specs, pattern):
    assert Driver(*specs).pattern(8) == pattern


def test_without_a_tool_a_rule_matches_what_its_fault_suits():
    run = Driver("stale_read,times=always", "lost_reply:get_b", "rate_limit,times=always")
    assert [run.call("pay"), run.call("get_a")] == [2, 0]
    run = Driver("lost_reply:get_b", "lost_request")
    assert [run.call("get_a"), run.call("get_b")] == [None, 0]


def test_where_and_backend_narrow_what_is_counted():
    run = Driver("lost_reply,where=length(to) > `2`,nth=2,backend=mail")
    misses = [{"to": "ab"}, {"to": 5}, {}]
    assert [run.call(backend="mail", **each) for each in misses] == [None] * 3
    assert run.call(backend="crm", to="abc") is None
    assert [run.call(backend="mail", to="abc") for _ in range(3)] == [None, 0, None]


def test_after_waits_for_a_success():
    run = Driver("rate_limit,after=log*,nth=2")
    run.call("login", result={"content": [], "isError": True})
    run.call("login", result={"resultType": "input_required"})
    assert run.pattern(3) == "..."
    assert run.call("login") is None
    assert run.pattern(3) == ".0."


@pytest.mark.parametrize("spec", ["lost_reply,nth=3", "lost_reply,every=3,times=1"])
def test_a_reservation_counts_until_it_is_released(spec):
    run = Driver(spec)
    assert [run.call(then=None) for _ in range(4)] == [None, None, 0, None]
    run.add("release", call=3, rule=0)
    assert run.schedule.turn([0], run.at, counted=True).rule == 0
    assert run.pattern(4) == "0..."


def test_the_window_opens_at_the_first_firing():
    run = Driver("rate_limit,for=10s")
    run.call(then="release")
    run.at = 60 * SECOND
    assert run.schedule.remaining(0, run.at) == 10
    assert run.pattern(2) == "00"
    run.at += 7 * SECOND
    assert (run.schedule.remaining(0, run.at), run.call()) == (3, 0)
    run.at += 3 * SECOND
    assert run.pattern(2) == ".."


def test_replaced_rules_are_numbered_on_and_expire():
    run = Driver("lost_reply,times=always")
    run.call(then=None)
    run.add("rules", rules=parse_spec("stale_read:pay,times=always"), expires=5 * SECOND)
    run.add("fault", call=1, rule=0)
    assert (run.pattern(2), run.schedule.wants_past(run.at)) == ("11", True)
    run.at = 5 * SECOND
    assert (run.pattern(2), run.schedule.wants_past(run.at)) == ("..", False)


def test_the_past_is_wanted_until_the_stale_rule_has_fired():
    run = Driver("lost_reply", "stale_read")
    run.call("get", then=None)
    assert run.schedule.wants_past(0)
    run.add("fault", call=1, rule=1)
    assert not run.schedule.wants_past(0)


def test_chance_depends_on_the_seed_and_the_rule_alone():
    spec = "lost_reply,probability=0.3"
    pattern = Driver(spec, seed=7).pattern(1000)
    assert 250 < pattern.count("0") < 350
    assert pattern != Driver(spec, seed=8).pattern(1000)
    crowded = Driver("stale_read,probability=0.5", spec, seed=7)
    again = ""
    for _ in range(1000):
        crowded.call("get")
        again += crowded.pattern(1)
    assert again == pattern.replace("0", "1")


def test_a_process_that_joins_late_agrees():
    first, second = Driver("flaky-network", seed=3), Driver(seed=3)
    first.pattern(50)
    for event in first.events:
        second.schedule.add(event)
    second.calls = first.calls
    first.draws.clear()
    assert first.pattern(50) == second.pattern(50)
    assert first.draws == second.draws != []


def test_memory_does_not_grow_with_calls():
    run = Driver("lost_reply,every=2")
    sizes = []
    for _ in range(2):
        for _ in range(5000):
            run.call(result={"isError": True})
        sizes.append(len(pickle.dumps(run.schedule)))
    assert sizes[1] < sizes[0] * 1.05


def test_flaky_network_fires_every_rule_on_a_task_of_one_write_and_then_goes_by_chance():
    patterns = {Driver("flaky-network", seed=seed).pattern(12) for seed in range(20)}
    assert {pattern[:1] for pattern in patterns} == {"0"}
    assert all(pattern.lstrip("0").startswith("1") for pattern in patterns)
    assert len(patterns) > 10
