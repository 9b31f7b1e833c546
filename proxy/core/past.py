"""The backends' earlier answers, for faults that serve or imitate them."""

from __future__ import annotations

from collections import Counter

from lostreply.record import events
from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import JsonObject, canonical

_READS_KEPT = 2000
_ANSWERS_KEPT = 8
_WRITES_KEPT = 10_000

_Answer = events.Execute | events.Primed


class Past:
    def __init__(self, *, keep_writes: bool) -> None:
        self.version: Counter[str] = Counter()
        """By backend, how many calls have written."""
        self.writes: dict[str, list[tuple[str, JsonObject]]] = {}
        """By backend, each write that was executed, if a replica is to repeat them."""
        self.frozen_at: dict[int, int] = {}
        """By rule, the version that it first served."""
        self._keep_writes = keep_writes
        self._successes: dict[tuple[str, str], tuple[JsonObject, JsonObject]] = {}
        self._answers: dict[tuple[str, str, bytes], dict[int, _Answer]] = {}
        self._wrote: dict[int, None] = {}
        """The latest calls that wrote: a second execution of one makes no new version."""

    def executed(
        self, request: events.Request, dispatch: events.Dispatch | None, event: events.Execute
    ) -> None:
        if (result := event.get("result")) is None:
            return
        backend, tool, arguments = request.get("backend", ""), request["tool"], request["arguments"]
        if dispatch and "arguments" in dispatch:
            arguments = dispatch["arguments"]
        if not request["write"]:
            self.read(backend, tool, arguments, event)
        if result.get("isError") or "rejected" in event:
            return
        self._successes[backend, tool] = (arguments, result)
        if request["write"]:
            self.version[backend] += request["call"] not in self._wrote
            self._wrote[request["call"]] = None
            if len(self._wrote) > _WRITES_KEPT:
                del self._wrote[next(iter(self._wrote))]
            if self._keep_writes:
                self.writes.setdefault(backend, []).append((tool, arguments))

    def read(self, backend: str, tool: str, arguments: JsonObject, answer: _Answer) -> None:
        read = (backend, tool, canonical(arguments))
        answers = self._answers[read] = self._answers.pop(read, {})
        answers[self.version.get(backend, 0)] = answer
        if len(answers) > _ANSWERS_KEPT:
            del answers[list(answers)[1]]  # The first stays, for a rule that is frozen.
        if len(self._answers) > _READS_KEPT:
            del self._answers[next(iter(self._answers))]

    def answer(self, call: Call, version: int) -> Reply | None:
        """The latest answer to this read that was given at `version` or before."""
        answers = self._answers.get((call.backend, call.tool, canonical(call.arguments)), {})
        found = next((answers[each] for each in reversed(answers) if each <= version), None)
        return Reply(found["result"]) if found else None

    def success(self, call: Call) -> tuple[JsonObject, Reply] | None:
        """The arguments and reply of this tool's latest successful execution."""
        found = self._successes.get((call.backend, call.tool))
        return (found[0], Reply(found[1])) if found else None
