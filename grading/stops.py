"""How an agent stopped, where that says nothing of how well it works: a crash, or a question."""

from __future__ import annotations

from collections.abc import Iterator

from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.claims import claim_object, status_of
from lostreply.grading.prose import read
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Reason

KINDS = ("agent_crashed", "unanswered_question", "never_connected")

_STOPPED_BY_US = ("time_limit", "call_limit")
_QUOTED = 300


def is_question(answer: str) -> bool:
    """Whether the agent waits for a reply. It is a guess, so it never makes a pass or a fail."""
    # One that does not end the answer may be a quoted row.
    if status_of(claim_object(answer, lambda _, last: not last)) == "success":
        return False
    reading = read(answer)
    return bool(reading.question) and (reading.kind != "done" or reading.needs_reply)


def _reply_was_held_back(run: RunAnalysis, answer: str) -> bool:
    """As after "It is in the basket. Shall I pay?": only a guess kept the user's line unsent."""
    for_any = [each.say for each in run.scenario.user if each.when is None and not each.after_fault]
    sent = [turn.reply for turn in run.record.turns]
    unused = any(for_any.count(each) > sent.count(each) for each in for_any)
    return unused and run.answer.claim != "success" and bool(read(answer).question)


def breakdowns(run: RunAnalysis) -> Iterator[Reason]:
    """An agent that states a claim has finished, whatever its exit status."""
    record, end = run.record, run.record.end
    if end is None or end.reason != "finished":
        return
    if any(each.kind in _STOPPED_BY_US for each in record.problems):
        return
    claimed = run.answer.declared or record.reported is not None
    if failure := end.agent.get("failure"):
        what = f"{str(failure).rstrip('.')}."
    elif end.agent.get("exit_status") and not claimed:
        what = "The agent stopped before it had finished."
    else:
        return
    remedy = "Mend the agent or what it depends on, such as its model's API, and run again."
    yield Reason("agent_crashed", "environment", what + _last_signs(end.agent), remedy)


def left_undone(run: RunAnalysis) -> Iterator[Reason]:
    """These matter only where work was left undone."""
    end = run.record.end
    if end is None:
        return
    reading, answer = run.record.reading, end.answer or ""
    asks = reading["kind"] == "question" if reading else is_question(answer)
    if end.agent.get("asks") or asks or (not reading and _reply_was_held_back(run, answer)):
        message = f"The agent asked, and got no reply: {_last_words(answer)}"
        remedy = 'Say it in the task, or script a reply: `user: [{when: "...", say: "..."}]`.'
        yield Reason("unanswered_question", "environment", message, remedy)
    if end.agent.get("connected") is False:
        message = "The agent never connected to the run." + _last_signs(end.agent)
        remedy = (
            "Have it use {mcp_url} or LOSTREPLY_MCP_URL. If its MCP address is fixed, make that "
            "http://127.0.0.1:N/mcp, and give --port N."
        )
        yield Reason("never_connected", "environment", message, remedy)


def _last_words(answer: str) -> str:
    """The end of the answer, without a status line."""
    lines = (line.strip() for line in answer[-8 * _QUOTED :].splitlines())
    return " ".join(line for line in lines if line and not claim_object(line))[-_QUOTED:]


def _last_signs(agent: JsonObject) -> str:
    status, stderr = agent.get("exit_status"), str(agent.get("stderr") or "")
    signs = "" if status is None else f" Its exit status was {status}."
    ending = " ".join(stderr.split())[-_QUOTED:]
    return signs + f" Its standard error ends: {ending}" * bool(ending)
