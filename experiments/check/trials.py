"""The trials of one tool. They make the calls and keep them, and `judging` says what they mean."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from lostreply.experiments.check.sources import Sources
from lostreply.experiments.check.subject import Pair, Subject
from lostreply.experiments.check.watching import Sent
from lostreply.faults.schemas import required
from lostreply.grading.tools import guessed_key, parameters
from lostreply.grading.values import scalars
from lostreply.record.jsonio import Json, JsonObject

GRACE = 0.3
"""For how many seconds a write that shows nothing is waited for. A backend's first gets more."""
_RACES = 3
_ATTEMPTS = 6
_TURNS = 2
_KEYS = 8


class Trials:
    def __init__(self, subject: Subject, sources: Sources) -> None:
        self._subject, self._sources = subject, sources

    async def attempt(self, origin: str, arguments: JsonObject) -> Sent:
        """One call. If it is the first to take effect, it is repeated."""
        subject = self._subject
        sent = await subject.send(arguments if subject.key in arguments else self._keyed(arguments))
        if subject.first or not sent.ok:
            return sent
        first_success = not any(each.ok for each in subject.sent[:-1])
        if first_success and not sent.effects and not subject.facts.call_reads(arguments):
            await subject.watch.wait_for(sent, GRACE * (1 if subject.watch.written else 4))
        if sent.effects or subject.reads:
            subject.first, subject.origin = sent, origin
            subject.repeat = Pair(sent, await subject.send(sent.arguments))
        return sent

    async def find_a_call(self) -> None:
        """A tool may need what a later one makes, so one that fails gets a second turn."""
        subject, unseen = self._subject, 0
        subject.turns += 1
        if subject.turns > _TURNS:
            return
        async for origin, arguments in self._sources.candidates(subject):
            if origin == "records":  # The server may remember a recorded key.
                arguments = self._keyed(arguments)
            unseen += (await self.attempt(origin, arguments)).ok
            if subject.first or unseen >= _ATTEMPTS:
                return
        if why := self._sources.why_not_made_up(subject):
            subject.untried["repeat"] = why

    async def go_further(self) -> None:
        subject = self._subject
        if subject.reads or not (subject.first and subject.repeat):
            return
        if subject.key:
            await self._without_key(subject.first)
        elif subject.repeat.again:
            await self._find_key(subject.repeat)
        if subject.key or not subject.repeat.again:
            await self._race()
        if subject.key:
            await self._conflict()
        if not subject.shared and not self._sources.why_not_made_up(subject):
            await self._provoke_errors(subject.first)

    def _keyed(self, arguments: JsonObject) -> JsonObject:
        """With a new key, if the tool takes one."""
        key = self._subject.key
        return arguments | {key: self._new_key(key)} if key else arguments

    def _new_key(self, name: str) -> str | int:
        schema, text = self._subject.schema, self._sources.text()
        digits = text.removeprefix("sample")
        uuid = f"{digits}-0000-4000-8000-0000{digits}"
        part = parameters(self._subject.definition).get(name)
        forms: list[str | int] = [uuid, text, digits, int(digits, 16) // 2]
        return next((each for each in forms if not schema.errors(each, part or {})), uuid)

    def _operations(self) -> Iterator[JsonObject]:
        """Arguments that may do something new, each under a key of its own."""
        subject = self._subject
        assert subject.first
        same = [subject.first.arguments] * bool(subject.key)
        others = islice(self._sources.others(subject, subject.first.arguments), _ATTEMPTS)
        return map(self._keyed, [*same, *others])

    async def another(self, copies: int = 1) -> Sent | None:
        """A new operation that took effect, if one can be had."""
        for arguments in self._operations():
            sent = await self._subject.send(arguments, copies)
            if sent.ok and sent.effects:
                return sent
        return None

    async def _without_key(self, first: Sent) -> None:
        subject = self._subject
        if subject.key not in required(subject.schema.root):
            bare = {name: value for name, value in first.arguments.items() if name != subject.key}
            if (sent := await subject.send(bare)).ok and sent.effects:
                subject.keyless = Pair(sent, await subject.send(bare))

    async def _find_key(self, repeat: Pair) -> None:
        """An optional text is a key if a repeat with it does nothing, and a new one does."""
        subject, arguments = self._subject, repeat.first.arguments
        if self._sources.why_not_made_up(subject):
            return
        guess = guessed_key(subject.definition)
        unused = [name for name in parameters(subject.definition) if name not in arguments]
        for name in sorted(unused, key=lambda name: name != guess)[:_KEYS]:
            one, other = (arguments | {name: self._new_key(name)} for _ in range(2))
            if not isinstance(one[name], str) or subject.schema.errors(one):
                continue
            if not ((first := await subject.send(one)).ok and first.effects):
                continue
            pair = Pair(first, await subject.send(one))
            # A refusal may be that of any unique field, which promises nothing.
            if pair.second.ok and not pair.again and (await subject.send(other)).work:
                subject.key, subject.key_observed = name, True
                subject.keyless, subject.repeat, subject.first = repeat, pair, first
                return

    async def _race(self) -> None:
        subject = self._subject
        for copies in (1, *[2] * _RACES, 1):
            if not (sent := await self.another(copies)):
                break
            (subject.singles if copies == 1 else subject.races).append(sent)
        if not subject.races:
            subject.untried["at_once"] = "no further call could be made to take effect"

    async def _conflict(self) -> None:
        """The other arguments must work under a key of their own, or a refusal shows nothing."""
        subject, key = self._subject, self._subject.key
        assert key
        if first := await self.another():
            for arguments in islice(self._sources.others(subject, first.arguments), _ATTEMPTS):
                second = await subject.send(arguments)
                if second.effects or (await subject.send(self._keyed(arguments))).effects:
                    subject.conflict = Pair(first, second)
                    if subject.key_observed and _edits(second, arguments[key]):
                        subject.drop_key()
                    return
        subject.untried["other_arguments"] = "no other arguments could be made to take effect"

    async def _provoke_errors(self, first: Sent) -> None:
        subject = self._subject
        for arguments in islice(self._sources.spoilt(subject, first.arguments), _ATTEMPTS):
            await subject.send(self._keyed(arguments))
        suspect = next((each for each in subject.sent if each.refused and each.effects), None)
        if suspect and not subject.is_own(suspect, subject.sent):
            await subject.send(self._keyed(suspect.arguments))


def _edits(sent: Sent, name: Json) -> bool:
    """Whether all that the call did was to edit the row that `name` names, as an upsert does."""
    edited = (each.kind != "created" and name in scalars(each.row) for each in sent.work)
    return sent.ok and bool(sent.work) and all(edited)
