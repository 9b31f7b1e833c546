"""Seeded properties of several calls at once, with cancellations and hang-ups at any point."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from lostreply.faults.base import Silence
from lostreply.proxy.core.state import RunState
from lostreply.proxy.protocol import wire
from lostreply.record import events
from lostreply.record.calls import Reply
from tests.proxy.core.conversation import DONE, Conversation

ACTIONS = ["admit", "execute", "reply", "fail", "resolve", "silence", "cancel", "hang_up"]
scripts = st.lists(st.tuples(st.integers(0, 2), st.sampled_from(ACTIONS)), max_size=40)


class Party:
    """The agent, the backend and an interceptor of one call. Each acts only when it could."""

    def __init__(self, talk, identifier):
        self.talk, self.call = talk, talk.arrives(identifier)
        self.handling, self.running, self.waiting = None, {}, set()
        self.cancels, self.resolved, self.reply, self.commands = 0, False, None, []

    def act(self, action):
        call, before = self.call, len(self.talk.commands)
        deciding = self.handling == "intercept" and not (self.waiting or self.resolved)
        answered = any(each[0] == "deliver" for each in self.commands)
        if action == "admit" and not self.handling:
            self.handling = self.talk.admit(call)
        elif action == "execute" and deciding:
            self.talk.carry_out(call.execute(0, awaited=True))
        elif action in ("reply", "fail") and self.running:
            execution, sent = self.running.popitem()
            message = wire.result(sent, DONE) if action == "reply" else wire.failure(sent, "Died.")
            self.talk.carry_out(call.replied(0, execution, message))
        elif action in ("resolve", "silence") and deciding:
            self.resolved = True
            outcome = Silence() if action == "silence" else self.reply or Reply(error={"code": 1})
            self.talk.carry_out(call.resolved(0, outcome, {}))
        elif action == "cancel" and not (self.cancels or answered):
            self.cancels += 1
            self.talk.carry_out(call.cancelled(0))
        elif action == "hang_up":
            call.client_gone()
        for command in self.talk.commands[before:]:
            self.commands.append(command)
            if command[0] == "send":
                self.running[command[2]] = command[1].id
                self.waiting |= {command[2]} if command[3] else set()
            elif command[0] == "resume":
                self.waiting.remove(command[1])  # Never twice, and never unasked.
                self.reply = command[2]
                self.resolved |= command[2] is None


def played(script):
    talk = Conversation("lost_reply,every=2")
    parties = [Party(talk, identifier) for identifier in range(3)]
    ending = [(who, action) for who in range(3) for action in ("admit", "reply", "resolve")]
    for who, action in script + ending:
        parties[who].act(action)
    return talk, parties


seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)


@seeded
@given(scripts)
def test_each_call_ends_once_under_its_own_id_and_nobody_is_left_waiting(script):
    talk, parties = played(script)
    assert sorted(party.call.number for party in parties) == [1, 2, 3]
    for identifier, party in enumerate(parties):
        kinds = Counter(each[0] for each in party.commands)
        assert kinds["deliver"] + party.commands.count(("drop", "silence")) == 1
        assert {each[1].id for each in party.commands if each[0] == "deliver"} <= {identifier}
        assert (kinds["pass_on_cancellation"], party.waiting) == (party.cancels, set())
    assert talk.state.open == {}


@seeded
@given(scripts)
def test_nothing_happens_before_the_record_has_it(script):
    for party in played(script)[1]:
        recorded, done = Counter(), Counter()
        for command in party.commands:
            if command[0] == "append":
                recorded.update(event["event"] for event in command[1])
            done[command[0]] += 1
            assert done["send"] <= recorded["dispatch"]
            assert done["deliver"] <= recorded["deliver"]
            assert done["pass_on_cancellation"] <= recorded["cancel"]
            if done["pass_on_cancellation"]:
                assert done["send"] or recorded["deliver"], "it overtook its call"


@seeded
@given(scripts, st.integers(0, 40))
def test_a_process_that_reads_the_record_so_far_knows_the_open_calls(script, cut):
    talk, _ = played(script)
    so_far, joined = talk.record[:cut], RunState()
    joined.fold([events.rules(0, talk.state.rules), *so_far])
    asked, answered = (
        {e["call"] for e in so_far if e["event"] == k} for k in ("request", "deliver")
    )
    assert (joined.calls, set(joined.open)) == (len(asked), asked - answered)
