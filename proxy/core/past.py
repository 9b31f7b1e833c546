"""What the backends' earlier calls did and answered, for faults that go by that."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Container, Sequence
from typing import Any

from lostreply.record import events
from lostreply.record.calls import Call, Reply
from lostreply.record.jsonio import JsonObject, canonical
from lostreply.record.redaction import holds_stand_in

_READS_KEPT = 2000
_ANSWERS_KEPT = 8
_WRITES_KEPT = 10_000

_Answer = events.Execute | events.Primed
_Rule = int | None
"""A confined rule, which stands for its callers, or None for all callers."""
_Read = tuple[str, str, bytes, _Rule]


class Past:
    def __init__(self, *, keep_writes: bool) -> None:
        self.version: Counter[str] = Counter()
        """By backend, how many calls have written."""
        self.writes: dict[str, list[tuple[str, JsonObject]]] = {}
        """By backend, each write that was executed, if a replica is to repeat them."""
        self.frozen_at: dict[int, int] = {}
        """By rule, the version that it first served."""
        self.confined: Container[int] = ()
        """The rules that are for some callers. What those were answered is kept apart too."""
        self._keep_writes = keep_writes
        self._successes: dict[tuple[str, str, _Rule], tuple[JsonObject, JsonObject]] = {}
        self._answers: OrderedDict[_Read, dict[int, _Answer]] = OrderedDict()
        self._wrote: OrderedDict[int, None] = OrderedDict()
        """The latest calls that wrote: a second execution of one makes no new version."""
        self._seen: OrderedDict[tuple[str, str, bytes], bool] = OrderedDict()
        """By what was asked, whether the probe ever saw it change the state."""
        self._watched: OrderedDict[
            tuple[int, int], tuple[events.Request, JsonObject, events.Execute]
        ] = OrderedDict()
        """The executions whose effect is not known yet."""
        self._counted: OrderedDict[int, None] = OrderedDict()
        """The latest calls whose effect is known."""

    def executed(
        self, request: events.Request, dispatch: events.Dispatch | None, event: events.Execute
    ) -> None:
        arguments = dispatch.get("arguments") if dispatch else None
        arguments = request["arguments"] if arguments is None else arguments
        backend, tool, result = request.get("backend", ""), request["tool"], event.get("result")
        kind = request.get("kind")
        if kind == "watched":
            self._watched[event["call"], event["execution"]] = (request, arguments, event)
            _trim(self._watched, _READS_KEPT)
        if result is None:
            return
        if not request["write"] or kind == "guessed_read":
            self.read(backend, tool, arguments, event, self._rules_of(request))
        if _succeeded(event):
            for rule in self._rules_of(request):
                self._successes[backend, tool, rule] = (arguments, result)
            if request["write"] and not kind:
                self._written(request, arguments)

    def observed(self, effect: events.Effect) -> tuple[Sequence[int], bool] | None:
        """For a call's first effect: the rules that counted the call, and whether it is a write."""
        if (found := self._watched.pop((effect["call"], effect["execution"]), None)) is None:
            return None
        request, arguments, event = found
        backend, tool = request.get("backend", ""), request["tool"]
        asked = (backend, tool, canonical(arguments))
        wrote = effect["changed"] or self._seen.get(asked, False)
        if wrote or _succeeded(event):
            self._seen[asked] = wrote
            _trim(self._seen, _READS_KEPT)
        if effect["changed"]:
            self._written(request, arguments)
        elif not wrote and "result" in event:
            self.read(backend, tool, arguments, event, self._rules_of(request))
        if effect["call"] in self._counted:
            return None
        self._counted[effect["call"]] = None
        _trim(self._counted, _WRITES_KEPT)
        return request.get("matched", ()), wrote

    def wrote(self, call: Call) -> bool | None:
        """Whether the same call has been seen to change the state. None if it was never seen."""
        return self._seen.get((call.backend, call.tool, canonical(call.arguments)))

    def _written(self, request: events.Request, arguments: JsonObject) -> None:
        backend = request.get("backend", "")
        self.version[backend] += request["call"] not in self._wrote
        self._wrote[request["call"]] = None
        _trim(self._wrote, _WRITES_KEPT)
        if self._keep_writes:
            self.writes.setdefault(backend, []).append((request["tool"], arguments))

    def _rules_of(self, request: events.Request) -> Sequence[_Rule]:
        if not self.confined:
            return (None,)
        return (None, *(rule for rule in request.get("matched", ()) if rule in self.confined))

    def read(
        self,
        backend: str,
        tool: str,
        arguments: JsonObject,
        answer: _Answer,
        rules: Sequence[_Rule] = (None,),
    ) -> None:
        for rule in rules:
            read = (backend, tool, canonical(arguments), rule)
            answers = self._answers[read] = self._answers.pop(read, {})
            answers[self.version.get(backend, 0)] = answer
            if len(answers) > _ANSWERS_KEPT:
                del answers[list(answers)[1]]  # The first stays, for a rule that is frozen.
            _trim(self._answers, _READS_KEPT)

    def answer(self, call: Call, version: int, rule: _Rule = None) -> Reply | None:
        """The latest answer to this read that was given at `version` or before."""
        answers = self._answers.get((call.backend, call.tool, canonical(call.arguments), rule), {})
        found = next((answers[each] for each in reversed(answers) if each <= version), None)
        return Reply(found["result"]) if found and _is_whole(found["result"]) else None

    def success(self, call: Call, rule: _Rule = None) -> tuple[JsonObject, Reply] | None:
        """The arguments and reply of this tool's latest successful execution."""
        found = self._successes.get((call.backend, call.tool, rule))
        return (found[0], Reply(found[1])) if found and _is_whole(found[1]) else None


def _is_whole(result: JsonObject) -> bool:
    """What another process recorded lacks its redacted values, and an agent must get no hash."""
    return not holds_stand_in(result)


def _succeeded(event: events.Execute) -> bool:
    return "result" in event and not (event["result"].get("isError") or "rejected" in event)


def _trim(table: OrderedDict[Any, Any], most: int) -> None:
    """A plain dict would search past all that was dropped before, on every call."""
    if len(table) > most:
        table.popitem(last=False)
