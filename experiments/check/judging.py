"""What the calls of a check show. It runs last, when all that changes by itself is known."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from lostreply.experiments.arguments import has_choices
from lostreply.experiments.check.subject import Pair, Subject
from lostreply.experiments.check.watching import Sent
from lostreply.grading.tools import declaration, guessed_key
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.report.check_results import Kind, Repeat, ServerCheck, ServerFinding, ToolResult
from lostreply.report.wording import counted, some
from lostreply.runs.run import Run

_ROWS = 20
_TEXT = 300
_GUARD = "Or put `lostreply guard` in front of the server."
_FIXES: dict[Kind, str] = {
    "read_only_writes": "Move the write to another tool, or stop calling this one read-only. "
    "If the change is only bookkeeping, name it under the scenario's `ignore`.",
    "idempotency_broken": "Look for the earlier call before writing, and return its result. "
    f"Otherwise withdraw the promise. {_GUARD}",
    "key_race": "Claim the key before the work, with a unique constraint or a lock, and have the "
    f"second copy wait or be refused. {_GUARD}",
    "key_conflict_accepted": "Store a hash of the arguments with the key, and return an error when "
    f"they differ. {_GUARD}",
    "key_forgotten": f"Store the key with the data, in the same transaction. {_GUARD}",
    "error_committed": "Validate before writing, or roll back on an error. A caller that is told "
    "of an error will try again.",
}
_NO_PROMISE = f"Take an idempotency key, and return the first result when it comes again. {_GUARD}"
_HINT = "Give it a step in the oracle, or calls with --from"


def judged(run: Run, subjects: list[Subject], notes: list[str]) -> ServerCheck:
    tools: dict[str, ToolResult] = {}
    findings: list[ServerFinding] = []
    facts: dict[str, dict[str, JsonObject]] = {}
    for backend in run.scenario.backends:
        own = [each for each in subjects if each.backend == backend]
        # That a read changed nothing means little under a probe that has shown no change at all.
        blind = not any(s.effects for e in own for s in e.sent) and not all(e.reads for e in own)
        for subject in own:
            judge = _Judge(run, subject, blind)
            findings += (found := list(judge.findings()))
            tools[subject.label] = judge.result(found)
            if observed := judge.facts(found):
                facts.setdefault(backend, {})[subject.name] = observed
        if own:
            notes = [*notes, *_notes(run, own[0])]
    return ServerCheck(run.scenario.id, tools, findings, facts, notes)


def _notes(run: Run, subject: Subject) -> Iterator[str]:
    watch = subject.watch
    if places := sorted(".".join(filter(None, place)) for place in watch.moving):
        yield (
            f"These changed with no call, and count for no tool: {run.masked(some(places, 8))}. "
            "If writes are queued, give the backend a longer `settle`."
        )
    if watch.settle != (run.scenario.backends[subject.backend].settle or 0):
        yield (
            f"A write showed only after its reply, so later calls were given {watch.settle:g} s. "
            "Say how long writes may take with the backend's `settle`."
        )


class _Judge:
    def __init__(self, run: Run, subject: Subject, blind: bool) -> None:
        self._run, self._subject, self._blind = run, subject, blind
        self._repeat = _standing(subject.repeat)

    def findings(self) -> Iterator[ServerFinding]:
        subject, facts, key = self._subject, self._subject.facts, self._subject.key
        reads = [each for each in subject.sent if facts.call_reads(each.arguments)]
        if wrote := [each for each in reads if each.effects and subject.is_own(each, reads)]:
            said = f"It is declared read-only, yet it changed {_changed(wrote[0])}."
            yield self._finding("read_only_writes", said, wrote[:2])
        if subject.reads:
            return
        if failed := self._committed_errors():
            said = f"It answered with an error, yet it changed {_changed(failed[0])}."
            yield self._finding("error_committed", said, failed[:1])
        promise = f"It got the same {key}" if key else "It claims idempotentHint"
        if self._repeat and self._repeat.again and (key or facts.idempotent):
            said = f"{promise}, yet a repeat changed {_changed(self._repeat.second)} again."
            yield self._finding("idempotency_broken", said, self._repeat)
            return  # The further trials can only show the same.
        if facts.idempotent and (bare := _standing(subject.keyless)) and bare.again:
            said = f"It claims idempotentHint, yet a repeat without {key} took effect again."
            yield self._finding("idempotency_broken", said, bare)
        if (race := self._lost_race()) and (key or facts.idempotent):
            said = f"{promise}, yet two copies at once both took effect."
            yield self._finding("key_race" if key else "idempotency_broken", said, race)
        if (pair := _standing(subject.conflict)) and pair.second.ok:
            did = "carried it out too" if pair.again else "reported success without doing it"
            said = f"It got a used {key} with other arguments, and {did}."
            yield self._finding("key_conflict_accepted", said, pair)
        if (pair := _standing(subject.restart)) and pair.again:
            said = f"The data outlived a restart, but the same {key} then took effect again."
            yield self._finding("key_forgotten", said, pair)

    def _committed_errors(self) -> list[Sent]:
        """An error counts if it did some of the tool's work, and not if it was only logged."""
        subject = self._subject
        refused = [each for each in subject.sent if each.refused and each.work]
        worked = {name for each in subject.sent if each.ok for name in each.collections}
        return [
            each
            for each in refused
            if subject.is_own(each, refused) and (not worked or each.collections & worked)
        ]

    def _usual(self) -> Counter[tuple[str, ...]]:
        """The most that one call did, by each measure that the races can be held to."""
        subject = self._subject
        amounts = [each.amounts() for each in subject.singles]
        return Counter(
            {
                measure: max(each[measure] for each in amounts)
                for measure in (amounts[0] if amounts else ())
                # How far a field moves depends on the arguments, so those must have been alike.
                if measure[0] != "growth" or self._alike([*subject.singles, *subject.races])
            }
        )

    def _alike(self, calls: list[Sent]) -> bool:
        key = self._subject.key
        return len({dumps(each.arguments | {str(key): None}) for each in calls}) == 1

    def _lost_race(self) -> list[Sent]:
        usual = self._usual()
        for race in self._subject.races:
            if any(race.amounts()[measure] > 1.5 * most for measure, most in usual.items()):
                return [self._subject.singles[0], race]
        return []

    def result(self, found: list[ServerFinding]) -> ToolResult:
        subject, facts, pair = self._subject, self._subject.facts, self._repeat
        promises = ["read-only"] * subject.reads + ["idempotent"] * facts.idempotent
        promises = promises[:1] if subject.reads else promises
        promises += [f"key {subject.key}"] * bool(subject.key)
        if subject.reads and not self._blind:
            pair = subject.repeat
        if pair is None:
            return ToolResult("untried", self._shown(self._reason()), promises, key=subject.key)
        repeat: Repeat = "refused" if pair.second.refused else "same_state"
        repeat = "duplicates" if pair.again else repeat
        return ToolResult(
            repeat,
            promises=promises,
            arguments_from=subject.origin,
            key=subject.key,
            trials=self._trials({each.kind for each in found}, repeat),
            fix=_NO_PROMISE if repeat == "duplicates" and not promises else "",
            notes=self._shown(list(self._remarks(pair, found))),
            calls=self._calls(pair),
            rows=self._rows(pair),
        )

    def _trials(self, kinds: set[Kind], repeat: Repeat) -> dict[str, str]:
        subject = self._subject
        if subject.reads or repeat == "duplicates":
            return {}
        made = {"at_once": bool(subject.races and self._usual())}
        broke = {"at_once": bool(self._lost_race())}
        if subject.key:
            made["other_arguments"] = bool(_standing(subject.conflict))
            made["restart"] = bool(_standing(subject.restart))
            broke["other_arguments"] = "key_conflict_accepted" in kinds
            broke["restart"] = "key_forgotten" in kinds
        otherwise = subject.obstacle or "the state cannot tell one effect from two"
        return {
            name: ("broke" if broke[name] else "held")
            if was_made
            else self._shown(f"untried: {subject.untried.get(name, otherwise)}")
            for name, was_made in made.items()
        }

    def _remarks(self, pair: Pair, found: list[ServerFinding]) -> Iterator[str]:
        subject, key = self._subject, self._subject.key
        if subject.key_observed:
            yield f"{key} is not declared as a key, but was seen to work as one."
        if (bare := _standing(subject.keyless)) and bare.again:
            yield f"Without {key}, a repeat takes effect again."
        if not key and (guess := guessed_key(subject.definition)):
            line = declaration(subject.name, "key", guess)
            yield f"{guess} is not held to be a key. If it is meant as one, add {line}."
        if subject.reads and not found and (odd := [e for e in subject.sent if e.effects]):
            yield f"{_changed(odd[0])} changed during call {odd[0].number}, but never again."
        elif pair.second.effects and not pair.again and not subject.reads:
            yield f"A repeat left only a time or a trace, in {_changed(pair.second)}."

    def _reason(self) -> str:
        subject = self._subject
        if subject.obstacle:
            return subject.obstacle
        if subject.reads and subject.first:
            return "the probe showed no tool's writes, so it might not show this one's"
        if any(each.ok and each.changes for each in subject.sent):
            return "what it changed also changes with no call"
        if any(each.ok for each in subject.sent):
            doubt = "" if subject.facts.reads is False else ", so it may only read"
            return (
                f"it succeeded, but the probe showed no change{doubt}. {_HINT}, or widen the probe"
            )
        reply = subject.sent[0].replies[0] if subject.sent else None
        if reply is None:
            return f"{subject.untried.get('repeat', 'no arguments fit its schema')}. {_HINT}"
        tries = counted(len(subject.sent), "call")
        said = self._shown(reply.text)[:150].strip().rstrip(".")
        return f"it refused {tries}, the first with: {said}. {_HINT}"

    def facts(self, found: list[ServerFinding]) -> JsonObject:
        """Only what was seen. That some calls changed nothing does not make a tool a read."""
        subject, pair = self._subject, self._repeat
        if any(each.kind == "read_only_writes" for each in found):
            return {"reads": False}
        if subject.reads or pair is None:
            return {}
        stated: JsonObject = {}
        if not isinstance(subject.facts.reads, str) and not has_choices(subject.definition):
            stated = {"reads": False, "visible": True}
        return stated | ({"key": subject.key} if subject.key and not pair.again else {})

    def _finding(self, kind: Kind, message: str, calls: Sequence[Sent]) -> ServerFinding:
        subject, fix = self._subject, _FIXES[kind]
        if subject.key:
            option = shlex.quote(f"{subject.name}={subject.key}")
            fix = fix.replace("`lostreply guard`", f"`lostreply guard --key {option}`")
        evidence = self._calls(calls), self._rows(calls)
        return ServerFinding(kind, subject.label, self._shown(message), fix, *evidence)

    def _calls(self, calls: Sequence[Sent]) -> list[JsonObject]:
        return [
            {
                "number": each.number,
                "arguments": self._shown(each.arguments),
                "outcome": "ok" if reply.ok else "error",
                "reply": self._shown(reply.data or reply.text, cut=True),
            }
            for each in calls
            for reply in each.replies
            if reply
        ]

    def _rows(self, calls: Sequence[Sent]) -> list[JsonObject]:
        return [
            {name: self._shown(part) for name, part in effect.to_json().items()}
            | {"call": each.number, "change": effect.kind, "fields": list(effect.fields)}
            for each in calls
            for effect in each.effects[:_ROWS]
        ]

    def _shown(self, value: Json, *, cut: bool = False) -> Json:
        """As a record would have it, with no secret and no redacted field."""
        value = self._run.redacted(value)
        return (
            (value if isinstance(value, str) else dumps(value).decode())[:_TEXT] if cut else value
        )


def _standing(pair: Pair | None) -> Pair | None:
    """The pair, unless what its first call changed has since turned out to change by itself."""
    return pair if pair and pair.first.effects else None


def _changed(sent: Sent) -> str:
    return some(sorted(sent.collections))
