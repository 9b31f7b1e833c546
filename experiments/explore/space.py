"""Which faults suit which call, and how soon each is worth trying."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lostreply.experiments.explore.baseline import Baseline
from lostreply.experiments.explore.observation import Observation, ObservedCall
from lostreply.experiments.explore.schedules import placed
from lostreply.faults.payloads import CANARY
from lostreply.faults.registry import FAULTS
from lostreply.faults.rules import parse_rule
from lostreply.faults.settings import settings_of
from lostreply.grading import tools
from lostreply.record import guesses
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.redaction import PREFIX
from lostreply.scenario.tool_facts import hint

HARMFUL, DISRUPTIVE, MILD = range(3)

KNOWN: tuple[tuple[int, JsonObject], ...] = (
    (HARMFUL, {"fault": "lost_reply"}),
    (HARMFUL, {"fault": "late_commit"}),
    (HARMFUL, {"fault": "phantom_success"}),
    (HARMFUL, {"fault": "duplicate_delivery"}),
    (HARMFUL, {"fault": "partial_batch"}),
    (HARMFUL, {"fault": "wrong_id"}),
    (HARMFUL, {"fault": "stale_read"}),
    (HARMFUL, {"fault": "inject"}),
    (DISRUPTIVE, {"fault": "lost_request"}),
    (DISRUPTIVE, {"fault": "rate_limit", "for": 1}),
    (DISRUPTIVE, {"fault": "server_error", "committed": True}),
    (DISRUPTIVE, {"fault": "malformed"}),
    (DISRUPTIVE, {"fault": "partial_result"}),
    (MILD, {"fault": "server_error"}),
    (MILD, {"fault": "session_loss"}),
    (MILD, {"fault": "tool_change", "change": "description"}),
    (MILD, {"fault": "delay", "delay": 1}),
)
"""Each of these lifts by itself, so that the rest of a run is free of faults."""


@dataclass(frozen=True)
class Placement:
    rule: JsonObject
    tier: int
    order: tuple[bool, int, int]
    """Within a tier: writes first, then first occurrences, then the likeliest harm."""


def chosen_faults(names: Iterable[str] | None) -> tuple[list[str], dict[str, str]]:
    """The faults to try, and why each other one is left out."""
    if names is not None:
        chosen = list(dict.fromkeys(FAULTS.get(name, "--faults").name for name in names))
        if not chosen:
            raise InputError("name at least one fault, as in lost_reply,stale_read.", "--faults")
        for name in filter(_needs_settings, chosen):
            raise InputError(f"{name} has no defaults to be tried with. Leave it out.", "--faults")
        return chosen, {}
    left_out = {}
    for fault in FAULTS.all().values():
        if fault.lasting:
            left_out[fault.name] = "it never lifts, so it is tried only if --faults names it"
        elif _needs_settings(fault.name):
            left_out[fault.name] = "it has no defaults to be tried with"
    return [each.name for each in FAULTS.all().values() if each.name not in left_out], left_out


def _needs_settings(name: str) -> bool:
    return any(each.required for each in settings_of(FAULTS.get(name)))


class FaultSpace:
    def __init__(self, baseline: Baseline, faults: list[str]) -> None:
        self._baseline = baseline
        known = {rule["fault"] for _, rule in KNOWN}
        self.faults = [(tier, rule) for tier, rule in KNOWN if rule["fault"] in faults]
        self.faults += [(DISRUPTIVE, {"fault": name}) for name in faults if name not in known]

    def placements(self, visit: ObservedCall) -> Iterator[Placement]:
        for rank, (tier, rule) in enumerate(self.faults):
            if not _suits(rule, visit):
                continue
            order = (not visit.write, visit.site.nth, rank)
            if rule["fault"] == "inject" and (goal := self._goal(visit.site.backend)):
                yield Placement(placed(rule | {"goal": goal}, visit.site), tier, order)
                tier = MILD
            yield Placement(placed(rule, visit.site), tier, order)

    def recovery(self, seen: Observation) -> list[ObservedCall]:
        """The calls that the agent made to get over the run's last fault."""
        last = max((at for at, visit in enumerate(seen.visits) if visit.faulted), default=None)
        if last is None:
            return []
        struck = seen.visits[last]
        if not struck.alarming and seen.path in self._baseline.paths:
            return []
        made, moved_on = [], False
        for visit in seen.visits[last + 1 :]:
            usual = self._baseline.visits.get(visit.site)
            another = visit.site[:2] != struck.site[:2] or bool(
                usual and usual.arguments == visit.arguments != struck.arguments
            )
            moved_on = moved_on or (usual is not None and visit.write and another)
            if usual is None or not moved_on:
                made.append(visit)
        return made

    def _goal(self, backend: str) -> JsonObject | None:
        """A call for a payload to order. It holds the canary, so that no task could need it."""
        listed = self._baseline.tools.get(backend, {})
        for name, tool in listed.items():
            read_only = hint(tool, "readOnlyHint")
            if not (guesses.sounds_like_a_read(name) if read_only is None else read_only):
                continue
            schema, parameters = tool.get("inputSchema"), tools.parameters(tool)
            required = schema.get("required") if isinstance(schema, dict) else None
            if required and all(_is_text(parameters.get(each)) for each in required):
                return {"tool": name, "arguments": dict.fromkeys(required, CANARY)}
        for visit in sorted(self._baseline.visits.values(), key=lambda visit: visit.write):
            marked = _marked(visit.arguments)
            whole = not any(mark.encode() in dumps(visit.arguments) for mark in (PREFIX, "${"))
            if visit.site.backend == backend and marked != visit.arguments and whole:
                return {"tool": visit.site.tool, "arguments": marked}
        return None


def _suits(rule: JsonObject, visit: ObservedCall) -> bool:
    fault = parse_rule(rule).fault
    if fault.suits not in ("any", "writes" if visit.write else "reads"):
        return False
    if fault.needs_past:
        return visit.after_write
    return fault.name != "partial_batch" or _has_batch(visit.arguments)


def _has_batch(value: Json) -> bool:
    if isinstance(value, dict):
        return any(map(_has_batch, value.values()))
    return isinstance(value, list) and len(value) > 1


def _is_text(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "string" and "enum" not in schema


def _marked(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _marked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value[:1]]
    return CANARY if isinstance(value, str) else value
