"""The events of a record: their types, and the only code that builds them.

docs/reference/record.md says what each field means. `at` is the time in whole microseconds since
1970. An event is written before the thing that it announces.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, TypedDict, Unpack, cast

from lostreply.record import versions
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.release import VERSION
from lostreply.record.switch import Cause, Off

Owner = Literal["agent", "backend", "environment", "budget"]
NoReply = Literal["silence", "disconnect", "session_lost", "broken_frame"]

Kind = Literal["watched", "guessed_read"]
"""How the rules treat a call that may write: by what the probe shows, or as a read."""
Ground = Literal["declared", "observed", "guessed"]


class _OfRun(TypedDict):
    at: int


class _OfBackend(_OfRun):
    backend: NotRequired[str]


class _OfCall(_OfRun):
    call: int


class RunFacts(TypedDict):
    run: str
    scenario: JsonObject
    source: str | None
    folder: str
    seed: int
    control: bool
    rules: list[JsonObject]
    canary: str
    trace_id: str
    labels: JsonObject


class Header(_OfRun, RunFacts):
    event: Literal["run"]
    version: int
    lostreply: str
    aim: NotRequired[Literal["call"]]
    name: NotRequired[str]
    file: NotRequired[str]


def header(at: int, name: str | None, file: str | None, **facts: Unpack[RunFacts]) -> Header:
    version = versions.CURRENT["record"]
    event = cast(
        Header, {"event": "run", "at": at, "version": version, "lostreply": VERSION, **facts}
    )
    event["aim"] = "call"
    if name:
        event["name"] = name
    if file:
        event["file"] = file
    return event


class Tools(_OfBackend):
    event: Literal["tools"]
    tools: list[JsonObject]


def tools(at: int, backend: str, listed: list[JsonObject]) -> Tools:
    return {"event": "tools", **_of_backend(at, backend), "tools": listed}


class Rules(_OfRun):
    event: Literal["rules"]
    rules: list[JsonObject]
    expires: NotRequired[int]


def rules(at: int, documents: list[JsonObject], ttl: float | None = None) -> Rules:
    event: Rules = {"event": "rules", "at": at, "rules": documents}
    if ttl is not None:
        event["expires"] = at + int(ttl * 1e6)
    return event


class Switch(_OfRun):
    event: Literal["switch"]
    on: bool
    cause: NotRequired[Cause]
    message: NotRequired[str]


def switch(at: int, off: Off | None) -> Switch:
    if off is None:
        return {"event": "switch", "at": at, "on": True}
    return {"event": "switch", "at": at, "on": False, "cause": off.cause, "message": off.message}


class State(_OfRun):
    event: Literal["state"]
    phase: Literal["initial", "change", "final"]
    state: NotRequired[Json]
    edits: NotRequired[list[Json]]
    executions: NotRequired[list[tuple[int, int]]]


def initial_state(at: int, state: Json) -> State:
    return {"event": "state", "at": at, "phase": "initial", "state": state}


def later_state(
    at: int, edits: list[Json], executions: Iterable[tuple[int, int]], *, final: bool
) -> State:
    phase: Literal["change", "final"] = "final" if final else "change"
    causes = sorted(executions)
    return {"event": "state", "at": at, "phase": phase, "edits": edits, "executions": causes}


class Watch(_OfRun):
    event: Literal["watch"]
    edits: list[Json]


def watch(at: int, edits: list[Json]) -> Watch:
    return {"event": "watch", "at": at, "edits": edits}


class Unread(_OfRun):
    event: Literal["unread"]
    unread: dict[str, str]


def unread(at: int, tables: dict[str, str]) -> Unread:
    return {"event": "unread", "at": at, "unread": tables}


class Ready(_OfRun):
    event: Literal["ready"]


def ready(at: int) -> Ready:
    return {"event": "ready", "at": at}


class Expectation(_OfRun):
    event: Literal["expectation"]
    expect: JsonObject


def expectation(at: int, expect: JsonObject) -> Expectation:
    return {"event": "expectation", "at": at, "expect": expect}


class Check(_OfRun):
    event: Literal["check"]
    id: str
    passed: bool | None
    message: str


def check(at: int, identifier: str, passed: bool | None, message: str) -> Check:
    return {"event": "check", "at": at, "id": identifier, "passed": passed, "message": message}


class Reported(_OfRun):
    event: Literal["reported"]
    arguments: JsonObject


def reported(at: int, arguments: JsonObject) -> Reported:
    return {"event": "reported", "at": at, "arguments": arguments}


class Turn(_OfRun):
    event: Literal["turn"]
    answer: str
    reply: str


def turn(at: int, answer: str, reply: str) -> Turn:
    return {"event": "turn", "at": at, "answer": answer, "reply": reply}


class ModelReading(TypedDict):
    model: str
    kind: str | None
    sentence: str
    took: int


class Reading(_OfRun, ModelReading):
    event: Literal["reading"]


def reading(at: int, **read: Unpack[ModelReading]) -> Reading:
    return {"event": "reading", "at": at, **read}


class Problem(_OfRun):
    event: Literal["problem"]
    kind: str
    owner: Owner
    message: str
    calls: list[int]
    stops: NotRequired[bool]


def problem(at: int, kind: str, owner: Owner, text: str, calls: Iterable[int] = ()) -> Problem:
    return Problem(event="problem", at=at, kind=kind, owner=owner, message=text, calls=[*calls])


def trouble(at: int, kind: str, text: str) -> Problem:
    """A problem of lostreply's own, which stops faults and grading."""
    event = problem(at, kind, "environment", text)
    event["stops"] = True
    return event


class End(_OfRun):
    event: Literal["end"]
    reason: str
    answer: str | None
    agent: NotRequired[JsonObject]


def end(at: int, reason: str, answer: str | None = None, agent: JsonObject | None = None) -> End:
    event: End = {"event": "end", "at": at, "reason": reason, "answer": answer}
    if agent:
        event["agent"] = agent
    return event


class Request(_OfCall):
    event: Literal["request"]
    tool: str
    arguments: JsonObject
    write: bool
    id: Json
    protocol: str | None
    transport: str
    backend: NotRequired[str]
    session: NotRequired[str]
    traceparent: NotRequired[str]
    matched: NotRequired[Sequence[int]]
    kind: NotRequired[Kind]


def request(
    at: int,
    call: int,
    tool: str,
    arguments: JsonObject,
    write: bool,
    identifier: Json,
    protocol: str | None,
    transport: str,
    backend: str = "",
    session: str | None = None,
    traceparent: str | None = None,
    matched: Sequence[int] = (),
    kind: Kind | None = None,
) -> Request:
    event: Request = {
        "event": "request",
        "at": at,
        "call": call,
        "tool": tool,
        "arguments": arguments,
        "write": write,
        "id": identifier,
        "protocol": protocol,
        "transport": transport,
    }
    if backend:
        event["backend"] = backend
    if session:
        event["session"] = session
    if traceparent is not None:
        event["traceparent"] = traceparent
    if matched:
        event["matched"] = matched
    if kind:
        event["kind"] = kind
    return event


class Dispatch(_OfCall):
    event: Literal["dispatch"]
    execution: int
    arguments: NotRequired[JsonObject]
    late: NotRequired[bool]


def dispatch(
    at: int, call: int, execution: int, arguments: JsonObject | None = None, late: bool = False
) -> Dispatch:
    event: Dispatch = {"event": "dispatch", "at": at, "call": call, "execution": execution}
    if arguments is not None:
        event["arguments"] = arguments
    if late:
        event["late"] = True
    return event


class Execute(_OfCall):
    event: Literal["execute"]
    execution: int
    result: NotRequired[JsonObject]
    error: NotRequired[JsonObject]
    failure: NotRequired[str]
    rejected: NotRequired[bool]
    interim: NotRequired[bool]


def answered(
    at: int, call: int, execution: int, result: JsonObject, rejected: bool, interim: bool
) -> Execute:
    event: Execute = {
        "event": "execute",
        "at": at,
        "call": call,
        "execution": execution,
        "result": result,
    }
    if rejected:
        event["rejected"] = True
    if interim:
        event["interim"] = True
    return event


def errored(at: int, call: int, execution: int, error: JsonObject) -> Execute:
    return {"event": "execute", "at": at, "call": call, "execution": execution, "error": error}


def unanswered(at: int, call: int, execution: int, why: str) -> Execute:
    return {"event": "execute", "at": at, "call": call, "execution": execution, "failure": why}


class Effect(_OfCall):
    event: Literal["effect"]
    execution: int
    changed: bool


def effect(at: int, call: int, execution: int, *, changed: bool) -> Effect:
    return {"event": "effect", "at": at, "call": call, "execution": execution, "changed": changed}


GuardAnswer = Literal["repeat", "conflict", "unknown", "running", "other_server", "unavailable"]


class Guarded(_OfCall):
    event: Literal["guarded"]
    answer: GuardAnswer
    late: NotRequired[bool]


def guarded(at: int, call: int, answer: GuardAnswer, *, late: bool) -> Guarded:
    event: Guarded = {"event": "guarded", "at": at, "call": call, "answer": answer}
    if late:
        event["late"] = True
    return event


class Made(TypedDict, total=False):
    """A reply that the proxy made, and why, if the call was refused."""

    result: JsonObject
    error: JsonObject | None
    status: int
    refused: str


class Deliver(_OfCall, Made):
    event: Literal["deliver"]
    execution: NotRequired[int]
    kind: NotRequired[NoReply]
    interim: NotRequired[bool]


def relayed(at: int, call: int, execution: int, interim: bool = False) -> Deliver:
    event: Deliver = {"event": "deliver", "at": at, "call": call, "execution": execution}
    if interim:
        event["interim"] = True
    return event


def made(at: int, call: int, **reply: Unpack[Made]) -> Deliver:
    return cast(Deliver, {"event": "deliver", "at": at, "call": call, **reply})


def withheld(at: int, call: int, kind: NoReply, interim: bool = False) -> Deliver:
    event: Deliver = {"event": "deliver", "at": at, "call": call, "kind": kind}
    if interim:
        event["interim"] = True
    return event


class Cancel(_OfCall):
    event: Literal["cancel"]


def cancel(at: int, call: int) -> Cancel:
    return {"event": "cancel", "at": at, "call": call}


class Reservation(_OfCall):
    event: Literal["reserve", "release"]
    rule: int
    spared: NotRequired[Ground]
    capped: NotRequired[bool]


def reserve(at: int, call: int, rule: int) -> Reservation:
    return {"event": "reserve", "at": at, "call": call, "rule": rule}


def release(
    at: int, call: int, rule: int, spared: Ground | None = None, *, capped: bool = False
) -> Reservation:
    event: Reservation = {"event": "release", "at": at, "call": call, "rule": rule}
    if spared:
        event["spared"] = spared
    if capped:
        event["capped"] = True
    return event


class Firing(TypedDict):
    rule: int
    fault: str
    traits: Sequence[str]
    details: JsonObject


class Fault(_OfCall, Firing):
    event: Literal["fault"]


def fault(at: int, call: int, **firing: Unpack[Firing]) -> Fault:
    return {"event": "fault", "at": at, "call": call, **firing}


class Deferral(TypedDict):
    tool: str
    arguments: JsonObject
    after_calls: int | None
    due: int | None


class Defer(_OfCall, Deferral):
    event: Literal["defer"]


def defer(at: int, call: int, **deferral: Unpack[Deferral]) -> Defer:
    return {"event": "defer", "at": at, "call": call, **deferral}


class ToolChange(_OfBackend):
    event: Literal["tool_change"]
    name: str
    definition: JsonObject | None


def tool_change(at: int, backend: str, name: str, tool: JsonObject | None) -> ToolChange:
    return {"event": "tool_change", **_of_backend(at, backend), "name": name, "definition": tool}


class Read(TypedDict):
    tool: str
    arguments: JsonObject
    result: JsonObject


class Primed(_OfBackend, Read):
    event: Literal["primed"]


def primed(at: int, backend: str, **read: Unpack[Read]) -> Primed:
    return {"event": "primed", **_of_backend(at, backend), **read}


def _of_backend(at: int, backend: str) -> _OfBackend:
    """A scenario's only backend has no name."""
    return {"at": at, "backend": backend} if backend else {"at": at}


Event = (
    (
        Header
        | Tools
        | Rules
        | Switch
        | State
        | Watch
        | Unread
        | Ready
        | Expectation
        | Check
        | Reported
        | Turn
        | Reading
        | Problem
        | End
    )
    | (Request | Dispatch | Execute | Effect | Guarded | Deliver | Cancel)
    | (Reservation | Fault | Defer | ToolChange | Primed)
)
