"""An outside agent: any command. It is given a URL and a task, and prints its answer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lostreply.agents.base import AgentResult, Assignment, Message
from lostreply.agents.output import add_turn, check_selector, read_output
from lostreply.agents.process import Tail
from lostreply.agents.program import Launcher, Program
from lostreply.grading.claims import claim_object
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Evidence

STDOUT_FILE = "agent.stdout"

_ANSWER_BYTES = 1 << 20
_WRAPPED_BYTES = 16 << 20


class CommandAgent:
    def __init__(
        self,
        command: str | Sequence[str],
        *,
        answer_from: str | None = None,
        evidence: Evidence = "unknown",
        folder: Path | None = None,
    ) -> None:
        self.program = Program(command, folder)
        if answer_from is not None:
            check_selector(answer_from)
        self.answer_from = answer_from
        self.evidence = evidence

    def describe(self) -> JsonObject:
        wrapped = {"answer_from": self.answer_from} if self.answer_from else {}
        return self.program.description | wrapped

    async def act(self, assignment: Assignment) -> AgentResult:
        """The command is started again for each turn, with the conversation so far."""
        messages = [Message(role="user", content=assignment.task)]
        result = assignment.so_far
        async with self.program.prepared(assignment) as launcher:
            while True:
                await self._turn(launcher, messages, assignment)
                # Many programs exit with 1 when they say that they failed. That is no crash.
                if result.answer is None or (
                    result.exit_status and not claim_object(result.answer)
                ):
                    return result
                if (reply := assignment.reply_to(result.answer)) is None:
                    return result
                messages.append(Message(role="assistant", content=result.answer))
                messages.append(Message(role="user", content=reply))

    async def _turn(
        self, launcher: Launcher, messages: list[Message], assignment: Assignment
    ) -> None:
        stdout = Tail(_WRAPPED_BYTES if self.answer_from else _ANSWER_BYTES)
        try:
            async with launcher.running(messages, stdout) as process:
                await process.wait()
        finally:
            output = stdout.text()
            if self.answer_from:
                assignment.keep(STDOUT_FILE, output)
            add_turn(assignment.so_far, read_output(output, self.answer_from))
