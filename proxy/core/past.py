"""The backends' earlier answers, for faults that serve or imitate them."""

from __future__ import annotations

from collections import Counter

from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import JsonObject, canonical

_READS_KEPT = 2000
_ANSWERS_KEPT = 8


class Past:
    def __init__(self, *, keep_writes: bool) -> None:
        self.version: Counter[str] = Counter()
        """By backend, how many calls have written."""
        self.writes: dict[str, list[tuple[str, JsonObject]]] = {}
        """By backend, each write that was executed, if a replica is to repeat them."""
        self.successes: dict[tuple[str, str], tuple[JsonObject, Reply]] = {}
        self.frozen_at: dict[int, int] = {}
        """By rule, the version that it first served."""
        self._keep_writes = keep_writes
        self._answers: dict[tuple[str, str, bytes], dict[int, Reply]] = {}

    def executed(self, call: Call, arguments: JsonObject, reply: Reply, *, again: bool) -> None:
        if reply.ok:
            self.successes[call.backend, call.tool] = (arguments, reply)
            if call.write and not again:
                self.version[call.backend] += 1
            if call.write and self._keep_writes:
                self.writes.setdefault(call.backend, []).append((call.tool, arguments))
        if not call.write:
            self.read(call.backend, call.tool, arguments, reply)

    def read(self, backend: str, tool: str, arguments: JsonObject, reply: Reply) -> None:
        if reply.result is None:
            return
        read = (backend, tool, canonical(arguments))
        answers = self._answers[read] = self._answers.pop(read, {})
        answers[self.version[backend]] = Reply(result=reply.result, rejected=reply.rejected)
        if len(answers) > _ANSWERS_KEPT:
            del answers[list(answers)[1]]  # The first stays, for a rule that is frozen.
        if len(self._answers) > _READS_KEPT:
            del self._answers[next(iter(self._answers))]

    def answer(self, call: Call, version: int) -> Reply | None:
        """The latest answer to this read that was given at `version` or before."""
        answers = self._answers.get((call.backend, call.tool, canonical(call.arguments)), {})
        return next((answers[each] for each in reversed(answers) if each <= version), None)
