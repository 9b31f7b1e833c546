"""The spans of calls: SERVER for the agent's view, and CLIENT under it for each execution."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from lostreply.otel import names
from lostreply.otel.ids import Context, Ids, parse
from lostreply.otel.model import Span, SpanEvent, content, short
from lostreply.record.jsonio import JsonObject
from lostreply.record.reader import StoredEvent

_OPEN_KEPT = 10_000
_DONE_KEPT = 100
_UNANSWERED = {names.ERROR_TYPE: "unanswered"}


@dataclass(slots=True)
class _Call:
    number: int
    at: int
    agent: Context | None
    common: JsonObject
    """What its executions carry too."""
    own: JsonObject
    events: list[SpanEvent] = field(default_factory=list)
    running: dict[int, tuple[int, JsonObject]] = field(default_factory=dict)
    endings: dict[int, JsonObject] = field(default_factory=dict)
    answered: bool = False
    silenced: bool = False
    deferred: bool = False


class Calls:
    """A run's calls, in bounded memory. Each span is given by the one event that ends it."""

    def __init__(self, ids: Ids, run: str, *, with_content: bool) -> None:
        self._ids = ids
        self._run = run
        self._with_content = with_content
        self._open: dict[int, _Call] = {}
        self._done: dict[int, _Call] = {}
        """A fault may yet act on a call that the agent has cancelled."""

    def tool(self, number: int) -> str:
        call = self._open.get(number) or self._done.get(number)
        return str(call.common[names.TOOL]) if call else names.OTHER

    def add(self, event: StoredEvent) -> list[Span]:
        kind, number = event["event"], event["call"]
        if kind == "request":
            self._open[number] = self._requested(event)
            if len(self._open) > _OPEN_KEPT:
                return self._cut_short(self._open.pop(next(iter(self._open))), event["at"])
            return []
        call = self._open.get(number) or self._done.pop(number, None)
        if call is None:
            return []
        spans = self._advance(call, kind, event)
        if call.answered and not (call.running or call.deferred):
            self._open.pop(number, None)
            self._done[number] = call
            call.endings.clear()
            if len(self._done) > _DONE_KEPT:
                del self._done[next(iter(self._done))]
        else:
            self._open[number] = call
        return spans

    def close(self, at: int) -> list[Span]:
        calls, self._open, self._done = self._open, {}, {}
        return [span for call in calls.values() for span in self._cut_short(call, at)]

    def _requested(self, event: StoredEvent) -> _Call:
        common = {
            names.METHOD: names.TOOLS_CALL,
            names.OPERATION: names.EXECUTE_TOOL,
            names.TOOL: short(event["tool"]),
            names.RUN: self._run,
            names.CALL: event["call"],
            **_present(event, protocol=names.PROTOCOL, backend=names.BACKEND),
            **self._arguments(event),
        }
        own = _present(event, id=names.REQUEST_ID, session=names.SESSION, transport=names.TRANSPORT)
        own[names.WRITE] = event["write"]
        return _Call(event["call"], event["at"], parse(event.get("traceparent")), common, own)

    def _arguments(self, event: StoredEvent) -> JsonObject:
        wanted = self._with_content and "arguments" in event
        return {names.ARGUMENTS: content(event["arguments"])} if wanted else {}

    def _advance(self, call: _Call, kind: str, event: StoredEvent) -> list[Span]:
        at, number = event["at"], event.get("execution", 0)
        if kind == "dispatch":
            late = {names.LATE: True} if event.get("late") else {}
            call.running[number] = at, late | self._arguments(event)
            call.deferred &= not late
        elif kind == "execute" and number in call.running:
            # A task is still running. After `input_required` the next round is a new execution.
            if "interim" not in event or event["result"].get("resultType") == "input_required":
                call.endings[number] = self._ending(event)
                return self._client(call, number, at, call.endings[number])
        elif kind == "defer":
            call.deferred = True
        elif kind == "fault":
            return self._fault(call, event)
        elif call.answered:
            pass
        elif kind == "cancel":
            ending = {names.ERROR_TYPE: "timeout" if call.silenced else "cancelled"}
            return self._server(call, at, ending)
        elif kind == "deliver" and "interim" not in event:
            how = event.get("kind", "reply")
            if how == "silence":  # The agent is still waiting.
                call.silenced = True
            elif how != "reply":
                return self._server(call, at, {names.ERROR_TYPE: short(how)})
            else:
                ending = call.endings.get(number, {}) if number else self._ending(event)
                return self._server(call, at, ending | _present(event, refused=names.REFUSED))
        return []

    def _fault(self, call: _Call, event: StoredEvent) -> list[Span]:
        about = {names.FAULT: short(event["fault"]), names.RULE: event["rule"]}
        call.own |= about
        if self._with_content:
            about[names.DETAILS] = content(event.get("details", {}))
        at, ids = event["at"], self._ids
        if call.answered:  # Its span has gone, so the fault gets one of its own.
            context = ids.of(call.number, "fault", at)
            about |= {names.RUN: self._run, names.CALL: call.number}
            return [Span(names.FAULT, context, ids.of(call.number), at, at, about)]
        call.events.append(SpanEvent(names.FAULT, at, about))
        return []

    def _ending(self, event: StoredEvent) -> JsonObject:
        result, error = event.get("result"), event.get("error")
        ending: JsonObject = {}
        if "failure" in event:
            return {names.ERROR_TYPE: "backend_failed"}
        if isinstance(result, dict):
            if result.get("isError") or event.get("rejected"):
                ending[names.ERROR_TYPE] = names.TOOL_ERROR
        elif isinstance(error, dict) and type(error.get("code")) is int:
            ending[names.ERROR_TYPE] = ending[names.STATUS_CODE] = short(str(error["code"]))
        else:
            ending[names.ERROR_TYPE] = names.OTHER
        if self._with_content:
            ending[names.RESULT] = content(error if result is None else result)
        return ending

    def _cut_short(self, call: _Call, at: int) -> list[Span]:
        spans = []
        for number in list(call.running):
            spans += self._client(call, number, at, _UNANSWERED)
        if not call.answered:
            ending = {names.ERROR_TYPE: "timeout"} if call.silenced else _UNANSWERED
            spans += self._server(call, at, ending)
        return spans

    def _server(self, call: _Call, at: int, ending: JsonObject) -> list[Span]:
        ids, agent = self._ids, call.agent
        call.answered = True
        span = _span(call, ids.of(call.number), ids.root, call.at, at, call.own | ending)
        span.kind, span.events = "SERVER", call.events
        if agent is None or agent == ids.root:
            return [span]
        if not agent.sampled:  # Its span will never arrive, so nothing can hang from it.
            return [replace(span, links=[agent])]
        there = ids.of(call.number, trace=agent.trace)
        if there == span.context:
            return [replace(span, parent=agent, links=[ids.root])]
        return _mirrored(span, there, agent, ids.root)

    def _client(self, call: _Call, number: int, at: int, ending: JsonObject) -> list[Span]:
        ids = self._ids
        start, sent = call.running.pop(number)
        own = {names.EXECUTION: number} | sent | ending
        span = _span(call, ids.of(call.number, number), ids.of(call.number), start, at, own)
        span.kind = "CLIENT"
        there = ids.execution(call.number, number, call.agent)
        if there == span.context:
            return [span]
        return _mirrored(span, there, ids.of(call.number, trace=there.trace))


def _span(
    call: _Call, context: Context, parent: Context, start: int, end: int, own: JsonObject
) -> Span:
    name = f"{names.TOOLS_CALL} {call.common[names.TOOL]}"
    error = own.get(names.ERROR_TYPE)
    return Span(name, context, parent, start, max(start, end), call.common | own, error=error)


def _mirrored(span: Span, there: Context, parent: Context, *links: Context) -> list[Span]:
    """The span goes to the agent's trace. An INTERNAL copy keeps the run's trace whole."""
    return [
        replace(span, context=there, parent=parent, links=[*links, span.context]),
        replace(span, kind="INTERNAL", links=[there]),
    ]


def _present(event: StoredEvent, **wanted: str) -> JsonObject:
    return {name: short(event[key]) for key, name in wanted.items() if event.get(key) is not None}
