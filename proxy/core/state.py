"""What a run knows, folded from its events, so that any process can join it and catch up."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lostreply.proxy.core.past import Past
from lostreply.record.calls import Call, Reply
from lostreply.record.changes import applied
from lostreply.record.clock import now
from lostreply.record.journal import Cork, Journal
from lostreply.record.jsonio import Json, JsonObject, canonical
from lostreply.record.reader import RECORD_FILE, StoredEvent
from lostreply.record.redaction import Redactor

if TYPE_CHECKING:
    from lostreply.faults.schedule import Schedule
    from lostreply.runs.named import NamedRunStore

_OPEN_KEPT = 10_000
"""Calls that are never answered must not add up."""


class OpenCall:
    __slots__ = ("arguments", "call", "executions", "matched", "parent", "wrote")

    def __init__(self, call: Call, matched: Sequence[int], parent: str | None) -> None:
        self.call = call
        self.matched = matched
        self.parent = parent
        """The agent's `traceparent`."""
        self.executions = 0
        self.arguments = call.arguments
        self.wrote = False


class Ledger:
    """In a shared run, `with ledger:` holds the run's short lock and is up to date inside."""

    def __init__(
        self,
        folder: Path,
        redactor: Redactor,
        cork: Cork,
        *,
        seed: int,
        share: NamedRunStore | None,
        keep_writes: bool,
    ) -> None:
        self.journal = Journal(folder, redactor, cork)
        self.opened = False
        self.ready = False
        self.ended = False
        self.calls = 0
        self.open: dict[int, OpenCall] = {}
        self.deferred: dict[int, StoredEvent] = {}
        self.tools: dict[tuple[str, str], JsonObject] = {}
        self.rules: list[JsonObject] = []
        self.expires: int | None = None
        self.faults_on = True
        self.has_state = False
        self.state: Json = None
        self.running_writes: set[tuple[int, int]] = set()
        self.uncaptured_writes: set[tuple[int, int]] = set()
        self.past = Past(keep_writes=keep_writes)
        self._tool_changes: dict[tuple[str, str], JsonObject | None] = {}
        self._schedule: Schedule | None = None
        self._awaiting_input: dict[bytes, int] = {}
        self._redactor = redactor
        self._seed = seed
        self._share = share
        self._depth = 0

    @property
    def schedule(self) -> Schedule | None:
        """None while no fault may fire: no rules, switched off, or it could not be recorded."""
        return self._schedule if self.faults_on and not self.journal.failure else None

    @property
    def expired(self) -> bool:
        return self.expires is not None and now() >= self.expires

    @property
    def tool_changes(self) -> dict[tuple[str, str], JsonObject | None]:
        """They last only as long as the rules that made them."""
        return self._tool_changes if self.faults_on and not self.expired else {}

    def __enter__(self) -> None:
        if self._share:
            self._depth += 1
            if self._depth == 1:
                self._share.lock()
                self._catch_up()
                if self.opened and not self.ended:
                    self.ended = self._share.over

    def __exit__(self, *_: object) -> None:
        if self._share:
            self._depth -= 1
            if not self._depth:
                self.journal.flush()
                self._share.unlock()

    @property
    def writing(self) -> bool:
        """Whether a write, through any process, has yet to be answered."""
        with self:
            return any(
                entry.call.write and number not in self.deferred
                for number, entry in self.open.items()
            )

    def begin(self, header: StoredEvent) -> None:
        """Create the record, or join the one that another process has created."""
        with self:
            self.opened = True
            exists = self._share is not None and (self.journal.folder / RECORD_FILE).exists()
            self.journal.open(create=not exists)
            self._catch_up()
            if self.journal.is_empty:
                self.journal.append(header)

    def _catch_up(self) -> None:
        for event in self.journal.unseen():
            if event["event"] not in ("run", "state", "tools") and self._share:
                self._share.load_originals(self._redactor)
                event = self._redactor.restored(event)
            if event["event"] != "run":
                self.fold(event)

    def write(self, event: StoredEvent) -> None:
        if self._share and not self._depth:
            with self:
                self.write(event)
        elif self.opened and not self.ended:
            self.journal.append(event)
            self.fold(event)

    def note(self, kind: str, /, **fields: Json) -> None:
        self.write({"event": kind, "at": now(), **fields})

    def continued(self, backend: str, tool: str, params: JsonObject) -> OpenCall | None:
        """The call that this request goes on with, if it brings input that was asked for."""
        if not self._awaiting_input or not ("inputResponses" in params or "requestState" in params):
            return None
        waiting = canonical([backend, tool, params.get("requestState")])
        return self.open.get(self._awaiting_input.pop(waiting, 0))

    def fold(self, event: StoredEvent) -> None:
        kind = event["event"]
        if kind == "request":
            self._requested(event)
        elif "call" not in event:
            self._fold_run(kind, event)
        elif entry := self.open.get(event["call"]):
            self._fold_call(kind, event, entry)
        if self._schedule:
            self._schedule.add(event)

    def _requested(self, event: StoredEvent) -> None:
        number = event["call"]
        self.calls = max(self.calls, number)
        call = Call(
            number,
            event["tool"],
            event["arguments"],
            event["write"],
            event.get("backend", ""),
            event["protocol"],
        )
        self.open[number] = OpenCall(call, event.get("matched", ()), event.get("traceparent"))
        if len(self.open) > _OPEN_KEPT:
            del self.open[next(each for each in self.open if each not in self.deferred)]

    def _fold_call(self, kind: str, event: StoredEvent, entry: OpenCall) -> None:
        number = event["call"]
        if kind == "dispatch":
            entry.executions = event["execution"]
            entry.arguments = event.get("arguments", entry.call.arguments)
            if self.has_state and entry.call.write:
                self.running_writes.add((number, entry.executions))
            if "late" in event:
                self.deferred.pop(number, None)
        elif kind == "execute":
            self._executed(event, entry)
        elif kind == "deliver":
            if number not in self.deferred and "interim" not in event:
                del self.open[number]
        elif kind == "cancel":
            given_up = {each for each in self.running_writes if each[0] == number}
            self.running_writes -= given_up
            self.uncaptured_writes |= given_up
        elif kind == "defer":
            self.deferred[number] = event
        elif kind == "fault" and "version" in event["details"]:
            self.past.frozen_at.setdefault(event["rule"], event["details"]["version"])

    def _executed(self, event: StoredEvent, entry: OpenCall) -> None:
        call, result = entry.call, event.get("result")
        if "interim" in event:
            if result is None or result.get("resultType") != "input_required":
                return  # A task, which is still running.
            waiting = canonical([call.backend, call.tool, result.get("requestState")])
            self._awaiting_input[waiting] = call.number
            if len(self._awaiting_input) > _OPEN_KEPT:
                del self._awaiting_input[next(iter(self._awaiting_input))]
        elif self._schedule and "failure" not in event:
            reply = Reply(result, event.get("error"), "rejected" in event)
            self.past.executed(call, entry.arguments, reply, again=entry.wrote)
            entry.wrote |= reply.ok
        if self.has_state and call.write:
            self.running_writes.discard((call.number, event["execution"]))
            self.uncaptured_writes.add((call.number, event["execution"]))

    def _fold_run(self, kind: str, event: StoredEvent) -> None:
        backend = event.get("backend", "")
        if kind == "state":
            initial = event["phase"] == "initial"
            self.state = event["state"] if initial else applied(self.state, event["edits"])
            self.has_state = True
            self.uncaptured_writes.clear()
        elif kind == "tools":
            self.tools.update(((backend, tool["name"]), tool) for tool in event["tools"])
        elif kind == "tool_change":
            self._tool_changes[backend, event["name"]] = event["definition"]
        elif kind == "primed":
            self.past.read(backend, event["tool"], event["arguments"], Reply(event["result"]))
        elif kind == "ready":
            self.ready = True
        elif kind == "end":
            self.ended = True
        elif kind == "switch":
            self.faults_on = event["on"]
        elif kind == "rules":
            self.rules, self.expires, self._tool_changes = event["rules"], event.get("expires"), {}
            if self.rules and self._schedule is None:
                from lostreply.faults.schedule import Schedule

                self._schedule = Schedule(self._seed)


def of_backend(name: str) -> JsonObject:
    return {"backend": name} if name else {}


def execute_event(call: int, execution: int, reply: Reply, failure: str | None) -> StoredEvent:
    event: StoredEvent = {"event": "execute", "at": now(), "call": call, "execution": execution}
    if failure:
        event["failure"] = failure
    elif reply.result is None:
        event["error"] = reply.error
    else:
        event["result"] = reply.result
        if reply.rejected:
            event["rejected"] = True
        if reply.interim:
            event["interim"] = True
    return event
