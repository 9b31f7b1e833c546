"""Which rule is due: a pure fold over the record's events, so that any process can catch up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random

from lostreply.faults.base import Fault
from lostreply.faults.rules import Rule, parse_rule
from lostreply.record import events
from lostreply.record.calls import Call, Reply, matches
from lostreply.record.jsonio import JsonObject, canonical

_SECOND = 1_000_000
_REMEMBERED_CALLS = 4096


@dataclass(slots=True)
class _Progress:
    rule: Rule
    identity: bytes
    """The rule itself and not its number, so that adding another rule moves nothing."""
    count: int = 0
    taken: int = 0
    """Firings, and reservations that have not been released."""
    owed: bool = False
    """A turn of `every` or `probability` has come and has not been used."""
    opened: int | None = None

    @property
    def takes_turns(self) -> bool:
        return self.rule.every is not None or self.rule.probability is not None

    def remaining(self, at: int) -> float | None:
        if self.rule.duration is None or self.opened is None:
            return self.rule.duration
        return max(0.0, self.rule.duration - max(0, at - self.opened) / _SECOND)

    def spent(self, at: int) -> bool:
        times = self.rule.times
        return (times is not None and self.taken >= times) or self.remaining(at) == 0

    def due(self, at: int) -> bool:
        reached = self.owed if self.takes_turns else self.count >= self.rule.nth
        return reached and not self.spent(at)


@dataclass(frozen=True, slots=True)
class Turn:
    """A rule's turn at one call."""

    rule: int
    definition: Rule
    random: Random

    @property
    def fault(self) -> Fault:
        return self.definition.fault


class Schedule:
    """Times are in microseconds since 1970, as in the record."""

    def __init__(self, seed: int) -> None:
        self.rules: dict[int, Rule] = {}
        """The rules in force, by number."""
        self.serves_past = False
        """Whether any of them serves earlier answers."""
        self.tells_reads_apart = False
        """Whether any of them has to know, before a call is sent, if it reads."""
        self.confined: dict[int, Rule] = {}
        """Those that are only for some callers."""
        self.reserved: set[tuple[int, int]] = set()
        """Each call that a rule has taken and has yet to fire on or release, with that rule."""
        self._seed = seed
        self._progress: list[_Progress] = []
        self._expires: int | None = None
        self._may_match: dict[tuple[str, str, bool], bool] = {}
        self._succeeded: set[str] = set()
        self._unproven: dict[int, str] = {}
        """By call, tools that have not succeeded yet: `execute` events do not name theirs."""

    def add(self, event: events.Event) -> None:
        match event["event"]:
            case "request":
                self._requested(event)
            case "execute" if event["call"] in self._unproven:
                reply = Reply(event.get("result"), rejected=event.get("rejected", False))
                if reply.ok and not reply.interim:
                    self._succeeded.add(self._unproven.pop(event["call"]))
            case "reserve" | "fault" | "release" if event["rule"] < len(self._progress):
                self._advance(event)
            case "rules":
                self._replace(event["rules"])
                self._expires = event.get("expires")

    def may_match(self, backend: str, tool: str, write: bool) -> bool:
        """Whether any rule could count a call of this tool, whatever its arguments."""
        known = self._may_match.get((backend, tool, write))
        if known is None:
            call = Call(0, tool, {}, write, backend)
            rules = (replace(rule, where=None) for rule in self.rules.values())
            known = any(rule.selects(call, may_read=True) for rule in rules)
            if len(self._may_match) < _REMEMBERED_CALLS:
                self._may_match[backend, tool, write] = known
        return known

    def matching(
        self, call: Call, at: int, may_read: bool = False, may_write: bool = True
    ) -> list[int]:
        """The rules that count this call."""
        if not self.rules or self._expired(at):
            return []
        return [
            number
            for number, rule in self.rules.items()
            if (not rule.after or any(matches(tool, rule.after) for tool in self._succeeded))
            and rule.selects(call, may_read=may_read, may_write=may_write)
        ]

    def discount(self, matched: Iterable[int], *, wrote: bool) -> None:
        """A rule with no `tool` counts what its fault suits, and this call has proved otherwise."""
        for number in matched:
            rule = self.rules.get(number)
            if rule and not rule.tool and rule.fault.suits == ("reads" if wrote else "writes"):
                self._progress[number].count -= 1

    def turn(
        self, matched: Iterable[int], at: int, counted: bool = False, idle: Sequence[int] = ()
    ) -> Turn | None:
        """The rule that takes a call. It is `counted` if its `request` has been added.

        `idle` has a rule's number for each of its reservations that is likely to be released.
        """
        for number in () if self._expired(at) else matched:
            if number not in self.rules:
                continue
            progress = self._progress[number]
            if number in idle:
                progress = replace(progress, taken=progress.taken - idle.count(number))
            if not progress.spent(at):
                if not counted:
                    self._count(progress := replace(progress))
                if progress.due(at):
                    return Turn(number, progress.rule, self._random(progress, b"fault"))
        return None

    def has_fired_enough(self, rule: int) -> bool:
        progress, held = self._progress[rule], sum(each == rule for _, each in self.reserved)
        return progress.rule.times is not None and progress.taken - held >= progress.rule.times

    def remaining(self, rule: int, at: int) -> float | None:
        """The seconds left of the rule's `for`: all of it, until the rule first fires."""
        return self._progress[rule].remaining(at)

    def wants_past(self, at: int) -> bool:
        """Whether a rule that serves earlier answers may still fire."""
        if self._expired(at):
            return False
        # A reservation is often released: most reads that a stale rule takes are not stale.
        held = {number for _, number in self.reserved}
        return any(
            rule.fault.needs_past and (number in held or not self._progress[number].spent(at))
            for number, rule in self.rules.items()
        )

    def _expired(self, at: int) -> bool:
        return self._expires is not None and at >= self._expires

    def _random(self, progress: _Progress, purpose: bytes) -> Random:
        # Random hashes a bytes seed with SHA-512, the same on every platform and release.
        return Random(b"%d %s %d %s" % (self._seed, purpose, progress.count, progress.identity))

    def _replace(self, documents: Iterable[JsonObject]) -> None:
        self.rules, self._may_match = {}, {}
        twins: Counter[bytes] = Counter()
        for document in documents:
            rule = parse_rule(document)
            # A header's value may be a hash that is new in each run, and must not move the dice.
            text = canonical(replace(rule, header=()).document())
            twins[text] += 1
            self.rules[len(self._progress)] = rule
            self._progress.append(_Progress(rule, b"%s %d" % (text, twins[text])))
        self.confined = {n: rule for n, rule in self.rules.items() if rule.header or rule.client}
        self.serves_past = any(rule.fault.needs_past for rule in self.rules.values())
        self.tells_reads_apart = self.serves_past or any(
            not rule.tool and rule.fault.suits != "any" for rule in self.rules.values()
        )

    def _requested(self, event: events.Request) -> None:
        if event["tool"] not in self._succeeded:
            self._unproven[event["call"]] = event["tool"]
            if len(self._unproven) > _REMEMBERED_CALLS:
                del self._unproven[next(iter(self._unproven))]
        for number in event.get("matched", ()):
            if number < len(self._progress):
                self._count(self._progress[number])

    def _count(self, progress: _Progress) -> None:
        progress.count += 1
        if progress.takes_turns and not progress.owed:
            progress.owed = self._has_turn(progress)

    def _has_turn(self, progress: _Progress) -> bool:
        rule = progress.rule
        if progress.count < rule.nth or (progress.count - rule.nth) % (rule.every or 1):
            return False
        chance = None if progress.taken < rule.at_least else rule.probability
        return chance is None or self._random(progress, b"chance").random() < chance

    def _advance(self, event: events.Reservation | events.Fault) -> None:
        progress, claim = self._progress[event["rule"]], (event["call"], event["rule"])
        held = claim in self.reserved
        self.reserved.discard(claim)
        if event["event"] == "release":
            if held:
                progress.taken -= 1
                progress.owed = True
            return
        if not held:
            progress.taken += 1
            progress.owed = False
        if event["event"] == "reserve":
            self.reserved.add(claim)
        elif progress.opened is None:
            progress.opened = event["at"]
