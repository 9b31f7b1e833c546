"""Conversations with `lostreply serve`: what each side was sent, the record and the verdict.

Each step waits for the one before, so that the order of events never depends on the machine.
"""

import json

import pytest

from lostreply.grading.grade import grade
from lostreply.record.history import Record
from lostreply.record.reader import find_runs, read_events
from tests.pinned.pins import OWN_ID, SUCCESS, assert_pinned, line, record_lines, verdict_lines
from tests.support.relay import ENVELOPE, Rig, call, eventually, notice, request

HI = {"text": "hi"}
HELD = HI | {"until": "go"}


class Talk:
    """One `serve` process before the raw server, with all that its client was sent."""

    def __init__(self, rig):
        self.rig, self.got = rig, []

    def start(self, *options, modern=False, bare=False, **keys):
        scenario = {"expect": {"created": {"notes": [HI]}}, "claim": "optional"} | keys
        self.client = self.rig.stdio(
            *options, *(self.rig.server if bare else [self.rig.scenario(**scenario)])
        )
        self.send = self.client.send
        if not modern:
            self.client.greet()

    def hear(self):
        self.got.append(self.client.next())

    def ask(self, message):
        self.send(message)
        self.hear()

    def reached_backend(self, text):
        eventually(lambda: text.encode() in self.rig.wire())

    def recorded(self, kind, times=1):
        def count():
            events = (event for run in find_runs(self.rig.out) for event in read_events(run))
            return sum(event["event"] == kind for event in events)

        eventually(lambda: self.rig.out.exists() and count() >= times)

    def lines(self):
        assert self.client.close() == 0
        self.got += map(json.loads, iter(self.client.line, b""))
        lines = [line("client", {"got": each}) for each in self.got]
        sent = [line("backend", {"got": each}) for each in self.rig.received() if _acts(each)]
        lines += _without_timed_looks(sent)
        for run in sorted(find_runs(self.rig.out), key=lambda run: next(read_events(run))["at"]):
            lines += record_lines(run, transport="pipe") + verdict_lines(grade(Record.load(run)))
        return lines


def _without_timed_looks(sent):
    """The state is read again just before a write only if the last reading has grown old."""
    read = False
    for this, following in zip(sent, [*sent[1:], ""], strict=False):
        looks = OWN_ID.search(this) and '"name":"notes"' in this
        if not (looks and read and '"name":"add"' in following):
            yield this
        read = looks or (read and '"name":"add"' not in this)


def _acts(message):
    """The proxy's own greetings and listings are no part of a conversation."""
    return isinstance(message, list) or not message["method"].endswith(
        ("initialize", "initialized", "discover", "list")
    )


@pytest.fixture
def talk(tmp_path):
    rig = Rig(tmp_path)
    yield Talk(rig)
    rig.close()


CONVERSATIONS = {}


def pinned(**variants):
    """Hold the conversation once for each variant, whose value is a rule or None."""

    def add(conversation):
        for variant, rule in (variants or {"": None}).items():
            name = f"{conversation.__name__}_{variant}".strip("_").replace("_", "-")
            CONVERSATIONS[name] = conversation, ("--fault", rule) if rule else ()
        return conversation

    return add


def cancel(identifier):
    return notice("cancelled", requestId=identifier)


@pinned()
def bare_relay(talk):
    talk.start(bare=True)
    talk.ask(request(1, "tools/list"))
    talk.ask(call(2, "add", HI))
    talk.ask(call("three", "notes", _meta={"progressToken": "p"}))
    talk.hear()
    talk.ask(request(4, "ping"))


@pinned()
def bare_batch(talk):
    talk.start(bare=True)
    talk.ask([call(1, "add", HI), notice("roots/list_changed"), request(2, "ping")])
    talk.ask([call(3, "add", HI), cancel(3), call(4, "notes")])


@pinned()
def bare_cancel_with_a_reply_all_the_same(talk):
    talk.start(bare=True)
    talk.ask(call(1, "notes"))
    talk.send(call(2, "add", HELD))
    talk.reached_backend("until")
    talk.send(cancel(2))
    talk.reached_backend("cancelled")
    talk.rig.release()
    talk.hear()


@pinned()
def bare_task_and_input(talk):
    talk.start(bare=True, modern=True)
    talk.ask(call(1, "notes", _meta=ENVELOPE))
    talk.ask(call(2, "add_as_task", HI, _meta=ENVELOPE))
    talk.ask(request(3, "tasks/get", taskId="t1", _meta=ENVELOPE))
    talk.ask(call(4, "add_if_sure", HI, _meta=ENVELOPE))
    talk.ask(call(5, "add_if_sure", HI, _meta=ENVELOPE, inputResponses={}, requestState="s1"))


@pinned(whole="lost_reply:add")
def batch(talk, *rule):
    talk.start(*rule)
    talk.ask(call(1, "notes"))
    talk.ask([call(2, "notes"), notice("roots/list_changed"), request(3, "ping"), call(4, "notes")])


@pinned(split="lost_reply:add")
def batch_with_a_notification(talk, *rule):
    talk.start(*rule)
    talk.ask(call(1, "notes"))
    talk.send([request(2, "ping"), notice("roots/list_changed"), call(3, "add", HELD)])
    talk.reached_backend("until")
    talk.rig.release()
    talk.hear()


@pinned(split="lost_reply:add")
def batch_with_a_cancellation(talk, *rule):
    talk.start(*rule)
    talk.send(call(1, "notes", {"until": "never"}))
    talk.reached_backend("never")
    talk.ask([cancel(1), call(2, "add", HI)])


@pinned(split="lost_reply:add")
def batch_whose_member_is_cancelled(talk, *rule):
    talk.start(*rule)
    talk.ask(call(1, "notes"))
    talk.send([call(2, "notes", {"until": "never"}), call(3, "add", HI)])
    talk.recorded("deliver", 2)
    talk.ask(cancel(2))


@pinned(plain=None, under_a_fault="lost_reply:add")
def cancel_before_dispatch(talk, *rule):
    talk.start(*rule, backend={"setup": [{"tool": "echo", "arguments": {"until": "set_up"}}]})
    talk.send(call(1, "add", {"until": "never"}))
    talk.reached_backend("set_up")
    talk.send(cancel(1))
    talk.ask(request(2, "ping"))
    talk.rig.release("set_up")
    talk.reached_backend("cancelled")
    talk.ask(request(3, "ping"))
    talk.ask(call(4, "add", HI))


@pinned(plain=None, under_a_fault="lost_reply:add")
def cancel_in_flight(talk, *rule):
    talk.start(*rule)
    talk.send(call(1, "add", {"until": "never"}))
    talk.reached_backend("never")
    talk.send(cancel(1))
    talk.reached_backend("cancelled")
    talk.ask(request(2, "ping"))
    talk.ask(call(3, "add", HI))


@pinned(plain=None, under_a_fault="lost_reply:add")
def cancel_with_a_reply_all_the_same(talk, *rule):
    talk.start(*rule)
    talk.send(call(1, "add", HELD))
    talk.reached_backend("until")
    talk.send(cancel(1))
    talk.reached_backend("cancelled")
    talk.ask(request(2, "ping"))
    talk.rig.release()
    talk.hear()


@pinned(lost_reply="lost_reply,as=silence", lost_request="lost_request,as=silence")
def cancel_after_a_silence(talk, *rule):
    talk.start(*rule)
    talk.send(call(1, "add", HI))
    talk.recorded("deliver")
    talk.send(cancel(1))
    talk.ask(call(2, "add", HI))


@pinned(plain=None, lost_reply="lost_reply", duplicate_delivery="duplicate_delivery")
def task(talk, *rule):
    talk.start(*rule, modern=True)
    talk.ask(call(1, "add_as_task", HI, _meta=ENVELOPE))
    talk.ask(request(2, "tasks/get", taskId="t1", _meta=ENVELOPE))


@pinned(plain=None, lost_reply="lost_reply")
def input_required(talk, *rule):
    talk.start(*rule, modern=True)
    talk.ask(call(1, "add_if_sure", HI, _meta=ENVELOPE))
    talk.ask(call(2, "add_if_sure", HI, _meta=ENVELOPE, inputResponses={}, requestState="s1"))


@pinned()
def hidden_tool(talk):
    talk.start(backend={"hide": ["notes"]})
    talk.ask(request(1, "tools/list"))
    talk.ask(call(2, "notes"))
    talk.ask(call(3, "add", HI))


@pinned()
def call_limit(talk):
    talk.start(limits={"calls": 1})
    for number in (1, 2, 3):
        talk.ask(call(number, "add", HI))


@pinned()
def report_outcome(talk):
    talk.start("--report-outcome")
    talk.ask(call(1, "add", HI))
    talk.ask(call(2, "report_outcome", {"status": "fine"}))
    talk.ask(call(3, "report_outcome", {"status": "success", "summary": "Added."}))


@pinned(by_calls="late_commit,after_calls=2", at_the_end="late_commit,delay=1h")
def late_commit(talk, *rule):
    talk.start(*rule)
    talk.ask(call(1, "add", HI))
    for number in (2, 3, 4):
        talk.ask(call(number, "notes"))


@pinned(by_time="late_commit,delay=500ms")
def late_commit_left_alone(talk, *rule):
    talk.start(*rule)
    talk.ask(call(1, "add", HI))
    talk.recorded("state", 2)
    talk.ask(call(2, "notes"))


@pinned(finished_and_used_again="lost_reply")
def named_run(talk, *rule):
    talk.start(*rule, "--run", "chat")
    for number in (1, 3):
        talk.ask(call(number, "add", HI))
        talk.ask(call(number + 1, "notes"))
        assert talk.rig.cli("finish", "--out", talk.rig.out, "--answer", SUCCESS).returncode == 0


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_conversation(talk, name):
    conversation, rule = CONVERSATIONS[name]
    conversation(talk, *rule)
    assert_pinned(name, talk.lines())
