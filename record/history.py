"""A record read back: each call with both of its views, and the states between them.

Times are microseconds since 1970. A `line` is the event's place in the record, which is what
"before" and "after" mean: clocks of different processes need not agree.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lostreply.record.calls import Reply
from lostreply.record.changes import Edit, Versions, applied
from lostreply.record.errors import damaged_record
from lostreply.record.garbage import collector_paused
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.reader import DAMAGE, StoredEvent, read_events
from lostreply.record.switch import FaultSwitch, Off
from lostreply.record.traits import OF_OLDER_RECORDS, RecordedTrait

Owner = Literal["agent", "backend", "environment", "budget"]


@dataclass(slots=True)
class Execution:
    """One send of a call to the backend. Without a `reply`, what it did is unknown."""

    call: int
    number: int
    arguments: JsonObject
    at: int
    line: int
    late: bool = False
    reply: Reply | None = None
    failure: str | None = None
    """Why no reply came: the backend died or could not be reached."""
    finished_at: int | None = None
    finished_line: int | None = None

    @property
    def committed(self) -> bool:
        return self.reply is not None and self.reply.ok and not self.reply.interim


@dataclass(slots=True)
class Delivery:
    """What the agent got."""

    kind: Literal["reply", "silence", "disconnect", "session_lost", "broken_frame"]
    reply: Reply | None
    at: int
    line: int
    refused: str | None = None
    """Why the proxy answered by itself: `hidden`, `vanished`, `limit` or `backend_failed`."""


@dataclass(slots=True)
class Firing:
    """A fault taking effect on one call."""

    rule: int
    fault: str
    details: JsonObject
    at: int
    line: int
    traits: tuple[RecordedTrait, ...] = ()


@dataclass(slots=True)
class RecordedCall:
    """One call of the agent's, with what the backend did and what the agent got."""

    number: int
    tool: str
    arguments: JsonObject
    write: bool
    backend: str
    at: int
    line: int
    request_id: Json = None
    protocol: str | None = None
    transport: str | None = None
    session: str | None = None
    traceparent: str | None = None
    matched: tuple[int, ...] = ()
    """The rules that counted this call."""
    executions: list[Execution] = field(default_factory=list)
    delivery: Delivery | None = None
    fault: Firing | None = None
    cancelled_at: int | None = None
    kind: str | None = None
    """How the rules treated it, if it may write: `watched` or `guessed_read`."""
    spared: dict[int, str] = field(default_factory=dict)
    """By rule, why a fault for writes took it for a read."""
    deferred: bool = False
    """A fault held it back, to be executed later."""
    capped: tuple[int, ...] = ()
    """The rules that were due at it, and held back by the cap on active faults."""
    rules: range = range(0)
    """The numbers of the rules that the run had at the time."""
    faults_off: Off | None = None
    """Why no fault could fire on it."""
    guarded: list[str] = field(default_factory=list)
    """How the guard answered each send that it kept from the backend, such as `repeat`."""

    def fault_has(self, *traits: RecordedTrait) -> bool:
        """Whether a fault fired on this call, and has any of these traits."""
        return self.fault is not None and any(each in self.fault.traits for each in traits)


@dataclass(slots=True)
class Change:
    """The state after some writes. It is `before` itself where they changed nothing."""

    executions: list[tuple[int, int]]
    """(call, execution): more than one where writes overlapped, none if no write explains it."""
    before: Json
    after: Json
    at: int
    line: int

    @property
    def changed(self) -> bool:
        return self.after is not self.before

    @property
    def calls(self) -> list[int]:
        return sorted({call for call, _ in self.executions})


class StoredChange(Change):
    """A change as the record holds it. Its two states are built if they are asked for."""

    __slots__ = ("_start", "_versions", "edits")

    def __init__(self, event: StoredEvent, line: int, versions: Versions) -> None:
        self.executions = [(call, number) for call, number in event.get("executions", ())]
        self.at, self.line = event["at"], line
        self.edits: list[Edit] = event["edits"]
        self._versions, self._start = versions, len(versions.edits)
        versions.edits += self.edits

    @property
    def before(self) -> Json:
        return self._versions.after(self._start)

    @property
    def after(self) -> Json:
        return self._versions.after(self._start + len(self.edits))

    @property
    def changed(self) -> bool:
        return bool(self.edits)

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        """Without `before` and `after`, which `copy` and `pickle` could not set."""
        names = (*self.__slots__, "executions", "at", "line")
        return None, {name: getattr(self, name) for name in names}


@dataclass(slots=True)
class Problem:
    """Something that went wrong and was not the agent's doing."""

    kind: str
    owner: Owner
    message: str
    calls: list[int]
    at: int


@dataclass(slots=True)
class Turn:
    """An answer of the agent's that was not its last, and the user's reply to it."""

    answer: str
    reply: str
    at: int
    line: int


@dataclass(slots=True)
class End:
    at: int
    reason: str
    answer: str | None
    agent: JsonObject
    """What the runner knows of the agent's process, such as `exit_status` and `usage`."""


@dataclass(slots=True)
class Record:
    """All that one run's events add up to."""

    run: str
    at: int
    scenario: JsonObject
    """The scenario's document, with its variables unexpanded."""
    seed: int
    control: bool
    header: StoredEvent
    rules: list[JsonObject]
    """Every rule that was ever in force. Events name a rule by its index here."""
    tools: dict[str, dict[str, JsonObject]] = field(default_factory=dict)
    """By backend and name, the tools that the agent was offered."""
    calls: dict[int, RecordedCall] = field(default_factory=dict)
    has_state: bool = False
    initial_state: Json = None
    changes: list[Change] = field(default_factory=list)
    final_captured: bool = False
    watched: list[Change] = field(default_factory=list)
    """What changed after the final state was taken, if the run kept looking."""
    unread: dict[str, str] = field(default_factory=dict)
    """The tables that a probe left out, each with the reason."""
    expectation: JsonObject | None = None
    """What `expect: oracle` came to, in the form of a scenario's `expect`."""
    check_results: dict[str, JsonObject] = field(default_factory=dict)
    """Plug-in checks by id: `passed` (null if the check crashed) and `message`."""
    reported: JsonObject | None = None
    """The arguments of the last `report_outcome` call in the last turn."""
    turns: list[Turn] = field(default_factory=list)
    reading: JsonObject | None = None
    """A named model's reading of the answer: `model`, `kind`, `sentence` and `took`."""
    problems: list[Problem] = field(default_factory=list)
    switch: FaultSwitch = field(default_factory=FaultSwitch, compare=False, repr=False)
    end: End | None = None
    torn_lines: int = 0
    lines: int = 1
    last_at: int = 0
    _withdrawn: set[int] = field(default_factory=set)
    _latest_rules: tuple[int, int] = (0, 0)
    """The number of the first rule in force, and how many calls came before it."""
    _versions: Versions | None = field(default=None, repr=False, compare=False)

    @classmethod
    @collector_paused()
    def load(cls, path: Path) -> Record:
        try:
            return cls.from_events(read_events(path))
        except DAMAGE as error:
            raise damaged_record(error, path) from None

    @classmethod
    def from_events(cls, events: Iterable[StoredEvent]) -> Record:
        stream = iter(events)
        header = next(stream)
        record = cls(
            run=header["run"],
            at=header["at"],
            scenario=header["scenario"],
            seed=header.get("seed", 0),
            control=header.get("control", False),
            header=header,
            rules=list(header.get("rules", ())),
            last_at=header["at"],
        )
        record.switch.add(header)
        for event in stream:
            record.add(event)
        _ = record.state  # An edit that does not fit shows now, as damage, and not while grading.
        return record

    @property
    def labels(self) -> JsonObject:
        """What the runner noted about the run, such as `campaign`, `trial` and `evidence`."""
        labels: JsonObject = self.header.get("labels", {})
        return labels

    @property
    def planned(self) -> dict[int, JsonObject]:
        """The rules by number, but for those replaced before any call was made under them."""
        return {n: rule for n, rule in enumerate(self.rules) if n not in self._withdrawn}

    @property
    def latest_rules(self) -> range:
        """The numbers of the rules that have not been replaced."""
        return range(self._latest_rules[0], len(self.rules))

    @property
    def state(self) -> Json:
        """The last state that was captured."""
        return self.changes[-1].after if self.changes else self.initial_state

    def tool(self, call: RecordedCall) -> JsonObject | None:
        return self.tools.get(call.backend, {}).get(call.tool)

    def add(self, event: StoredEvent) -> None:
        """Take in the next event, as when following an open run."""
        self.lines += 1
        self.last_at = max(self.last_at, event.get("at", 0))
        match event["event"]:
            case "request":
                self.calls[event["call"]] = asked = _requested(event, self.lines)
                asked.rules = self.latest_rules
                asked.faults_off = self.switch.why_off(event["at"])
            case "dispatch" | "execute" | "deliver" | "fault" | "cancel" | "defer" | "release":
                # The request itself may have been on a torn line.
                if call := self.calls.get(event["call"]):
                    _advance(call, event, self.lines)
                    if event["event"] == "release":
                        call.faults_off = self.switch.why_off(event["at"])
            case "guarded" if call := self.calls.get(event["call"]):
                call.guarded.append(event["answer"])
                call.deferred &= "late" not in event
            case "state":
                self._add_state(event)
            case "watch":
                before = self.watched[-1].after if self.watched else self.state
                after = applied(before, event["edits"])
                self.watched.append(Change([], before, after, event["at"], self.lines))
            case "unread":
                self.unread.update(event["unread"])
            case "tools":
                listed = self.tools.setdefault(event.get("backend", ""), {})
                listed.update((tool["name"], tool) for tool in event["tools"])
            case "switch":
                self.switch.add(event)
            case "rules":
                self.switch.add(event)
                first, calls_before = self._latest_rules
                if calls_before == len(self.calls):
                    self._withdrawn.update(range(first, len(self.rules)))
                self._latest_rules = len(self.rules), len(self.calls)
                self.rules.extend(event["rules"])
            case "expectation":
                self.expectation = event["expect"]
            case "check":
                self.check_results[event["id"]] = event
            case "reported":
                self.reported = event["arguments"]
            case "turn":
                self.turns.append(Turn(event["answer"], event["reply"], event["at"], self.lines))
                self.reported = None
            case "reading":
                self.reading = {name: event[name] for name in ("model", "kind", "sentence", "took")}
            case "problem":
                self.switch.add(event)
                about = (event["kind"], event["owner"], event["message"], event.get("calls", []))
                self.problems.append(Problem(*about, event["at"]))
            case "end":
                agent = event.get("agent", {})
                self.end = End(event["at"], event["reason"], event.get("answer"), agent)
            case "torn":
                self.torn_lines += 1

    def _add_state(self, event: StoredEvent) -> None:
        if event["phase"] == "initial":
            self.has_state, self.initial_state = True, event["state"]
        elif self.has_state:
            self.final_captured = event["phase"] == "final"
            if event.get("executions") or event["edits"]:
                self._versions = self._versions or Versions(self.state)
                self.changes.append(StoredChange(event, self.lines, self._versions))


def _requested(event: StoredEvent, line: int) -> RecordedCall:
    return RecordedCall(
        number=event["call"],
        tool=event["tool"],
        arguments=event["arguments"],
        write=event["write"],
        backend=event.get("backend", ""),
        at=event["at"],
        line=line,
        request_id=event.get("id"),
        protocol=event.get("protocol"),
        transport=event.get("transport"),
        session=event.get("session"),
        traceparent=event.get("traceparent"),
        matched=tuple(event.get("matched", ())),
        kind=event.get("kind"),
    )


def reply_in(event: StoredEvent) -> Reply | None:
    """The reply that an event spells out, if it does."""
    if "result" not in event and "error" not in event:
        return None
    return Reply(
        result=event.get("result"),
        error=event.get("error"),
        rejected=event.get("rejected", False),
        execution=event.get("execution"),
        status=event.get("status"),
    )


def _advance(call: RecordedCall, event: StoredEvent, line: int) -> None:
    at, number = event["at"], event.get("execution")
    execution = next((each for each in call.executions if each.number == number), None)
    match event["event"]:
        case "dispatch":
            arguments = event.get("arguments", call.arguments)
            late = event.get("late", False)
            call.executions.append(
                Execution(call.number, event["execution"], arguments, at, line, late)
            )
        case "execute" if execution:
            execution.reply, execution.failure = reply_in(event), event.get("failure")
            execution.finished_at, execution.finished_line = at, line
        case "deliver":
            reply = execution.reply if execution else reply_in(event)
            kind = event.get("kind", "reply")
            call.delivery = Delivery(kind, reply, at, line, event.get("refused"))
        case "fault":
            name, details = event["fault"], event.get("details", {})
            traits = tuple(event.get("traits", OF_OLDER_RECORDS.get(name, ())))
            call.fault = Firing(event["rule"], name, details, at, line, traits)
        case "release" if "capped" in event:
            call.capped += (event["rule"],)
        case "release" if "spared" in event:
            call.spared[event["rule"]] = event["spared"]
        case "defer":
            call.deferred = True
        case "cancel":
            call.cancelled_at = at
