"""The scenario's `user`: it replies to the agent from a script, and records each turn."""

from __future__ import annotations

from collections.abc import Callable

from lostreply.agents.base import AgentResult
from lostreply.grading.stops import is_question
from lostreply.runs.run import Run
from lostreply.scenario.expressions import found_in
from lostreply.scenario.model import UserLine


class ScriptedUser:
    def __init__(self, run: Run, fault_fired: Callable[[], bool]) -> None:
        self._run, self._fault_fired = run, fault_fired
        self._unused = list(run.scenario.user)

    def reply_to(self, answer: str, *, asks: bool = False) -> str | None:
        if (line := self._fitting(answer, asks)) is None:
            return None
        self._unused.remove(line)
        reply = str(self._run.expand(line.say))
        self._run.add_turn(answer, reply)
        return reply

    def check_last(self, result: AgentResult) -> None:
        """A run in which the user never got to speak has not tried what the scenario describes."""
        answered = result.answer is not None and not result.problem
        if answered and self._fitting(result.answer or "", result.asks):
            text = "The scenario's `user` had a reply to the last answer, and it was not sent."
            self._run.problem("reply_not_sent", "environment", text)

    def _matches(self, when: str, answer: str) -> bool:
        try:
            return found_in(when, answer)
        except TimeoutError as error:
            self._run.problem(
                "reply_not_sent", "environment", f"In the scenario's `user`, {error}."
            )
            return False

    def _fitting(self, answer: str, asks: bool) -> UserLine | None:
        for line in self._unused:
            if line.after_fault and not self._fault_fired():
                continue
            if line.when is not None:
                if self._matches(line.when, answer):
                    return line
            elif line.after_fault or asks or is_question(answer):
                return line
        return None
