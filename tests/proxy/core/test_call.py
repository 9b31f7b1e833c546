"""What the agent sent, what the backend did and what the agent saw."""

import pytest

from lostreply.faults.base import BrokenFrame, Disconnect, SessionLost, Silence
from lostreply.proxy.protocol import wire
from lostreply.record.calls import Reply
from tests.proxy.core.conversation import DONE, Conversation

TIMED_OUT = Reply({"content": [{"type": "text", "text": "Timed out."}], "isError": True})


def taken_by_a_rule():
    talk = Conversation("lost_reply")
    call = talk.arrives(7)
    assert talk.admit(call) == "intercept"
    return talk, call


def executed_under_a_rule():
    talk, call = taken_by_a_rule()
    talk.carry_out(call.execute(0, awaited=True))
    message, [(kind, _, reply, final)] = talk.backend_answers(call)
    assert (kind, reply.result, final) == ("resume", DONE, True)
    return talk, call, message, reply


def test_with_nothing_due_both_messages_pass_as_they_came():
    talk = Conversation()
    call = talk.arrives(7)
    assert talk.admit(call) == "send"
    message, [delivery] = talk.backend_answers(call)
    assert [each[0] for each in talk.commands[1:]] == ["append", "send", "append", "deliver"]
    assert talk.of_kind("send")[0][1] is call.message
    assert delivery[1] is message
    assert (talk.kinds, talk.state.open) == ("request dispatch execute deliver", {})


def test_a_lost_reply_is_recorded_and_the_agent_gets_the_faults():
    talk, call, _, _ = executed_under_a_rule()
    [(_, message, progress_of, _)] = talk.carry_out(call.resolved(0, TIMED_OUT, {}))
    assert (message.id, message.body["result"], progress_of) == (7, TIMED_OUT.result, None)
    assert [each["result"] for each in talk.record[-2:]] == [DONE, TIMED_OUT.result]


def test_a_reply_that_the_interceptors_hand_back_is_the_backends_own_bytes():
    talk, call, message, reply = executed_under_a_rule()
    assert talk.carry_out(call.resolved(0, reply, {}))[0][1] is message
    assert talk.record[-1]["execution"] == 1


def test_a_copy_goes_under_another_id_and_its_reply_under_the_agents():
    talk, call, _, _ = executed_under_a_rule()
    [(_, copy, execution, _)] = talk.carry_out(call.execute(0, {"n": 2}, awaited=True))
    assert (copy.id != 7, copy.params["arguments"], execution) == (True, {"n": 2}, 2)
    _, [(_, _, reply, _)] = talk.backend_answers(call, 2)
    assert talk.carry_out(call.resolved(0, reply, {}))[0][1].id == 7


@pytest.mark.parametrize(
    ("outcome", "kind"),
    [(Silence(), "silence"), (Disconnect(), "disconnect"), (SessionLost(), "session_lost")],
)
def test_no_reply_at_all(outcome, kind):
    talk, call, _, _ = executed_under_a_rule()
    assert talk.carry_out(call.resolved(0, outcome, {})) == [("drop", kind)]
    assert talk.record[-1]["kind"] == kind


def test_a_broken_frame_is_not_json():
    talk, call, _, reply = executed_under_a_rule()
    [delivery] = talk.carry_out(call.resolved(0, BrokenFrame(reply), {}))
    assert wire.Message.parse(delivery[1].raw).data is None


def test_a_cancellation_does_not_overtake_its_call():
    talk, call = taken_by_a_rule()
    assert talk.carry_out(call.cancelled(0)) == []
    sent = talk.carry_out(call.execute(0, awaited=True))
    assert [each[0] for each in sent] == ["send", "pass_on_cancellation", "drop", "resume"]
    assert sent[-1][2] is None


def test_an_agent_can_give_up_on_a_silence_that_the_backend_never_heard_of():
    talk, call = taken_by_a_rule()
    talk.carry_out(call.resolved(0, Silence(), {}))
    assert ("pass_on_cancellation",) in talk.carry_out(call.cancelled(0))
    assert talk.kinds == "request reserve deliver cancel"


def test_a_reply_to_a_client_that_has_gone_is_recorded_as_not_received():
    talk = Conversation()
    talk.admit(call := talk.arrives(7))
    call.client_gone()
    talk.backend_answers(call)
    assert (talk.record[-2]["result"], talk.record[-1]["kind"]) == (DONE, "disconnect")


def test_a_backend_that_fails_leaves_what_it_did_unknown():
    talk, call = taken_by_a_rule()
    talk.carry_out(call.execute(0, awaited=True))
    [(_, _, _, final)] = talk.carry_out(call.replied(0, 1, wire.failure(7, "It exited.")))
    assert (final, talk.record[-1]["failure"]) == (False, "It exited.")


def test_a_task_keeps_its_call_open_until_a_poll_brings_the_result():
    talk = Conversation()
    talk.admit(call := talk.arrives(7))
    _, commands = talk.backend_answers(call, result={"resultType": "task", "taskId": "t"})
    assert (commands[0][:3], list(talk.state.open)) == (("follow_task", 1, "t"), [1])
    poll = wire.result(8, {"taskId": "t", "status": "completed", "result": DONE})
    [delivery] = talk.carry_out(call.polled(0, 1, poll, nested=True, gone=False))
    assert delivery[1] is poll
    assert (talk.record[-2]["result"], talk.state.open) == (DONE, {})


def test_admission():
    talk = Conversation("lost_reply,nth=2", limit=4, hide=("admin",))
    talk.tools.learn([{"name": name} for name in ("pay", "get", "admin")])
    calls = [talk.arrives(n, tool) for n, tool in enumerate(["pay", "get", "admin", "pay", "pay"])]
    assert [talk.admit(each) for each in calls] == ["send", "send", "hidden", "intercept", "limit"]


def test_asking_whether_a_call_would_pass_through_uses_up_nothing():
    talk = Conversation("lost_reply")
    for tool, passes in [("get", True), ("pay", False), ("pay", False)]:
        assert talk.admission.is_passthrough(talk.arrives(1, tool), talk.tools, 0) == passes
    assert talk.record == []
    assert talk.admit(talk.arrives(1)) == "intercept"
