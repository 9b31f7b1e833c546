"""Reads the bodies of control requests. None can name a file, a command or a URL."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from starlette.requests import Request

from lostreply.faults import bundled
from lostreply.faults.rules import expand_rule, parse_duration, parse_rule
from lostreply.faults.settings import settings_of
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json, JsonObject, dumps, loads
from lostreply.runs.listing import check_rule_tools
from lostreply.runs.run import Run
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import referenced
from lostreply.sidecar.refusals import Refusal
from lostreply.worlds.registry import WORLDS

LARGEST_BODY = 4 * 2**20
MOST_RULES = 100
_LONGEST_TTL = 366 * 86400
_DEEPEST = 64
_KINDS = {str: "text", int: "a whole number", bool: "true or false"}


async def body_of(request: Request) -> Json:
    """An empty body is an empty object."""
    raw = bytearray()
    async for chunk in request.stream():
        raw += chunk
        if len(raw) > LARGEST_BODY:
            raise Refusal("too_large", f"The body is larger than {LARGEST_BODY:,} bytes.")
    try:
        body = loads(bytes(raw)) if raw.strip() else {}
    except (ValueError, RecursionError):
        raise Refusal("bad_request", "The body is not JSON.") from None
    level = [body]
    for _ in range(_DEEPEST):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [
            part for each in nested for part in (each.values() if type(each) is dict else each)
        ]
    if level:
        raise Refusal("bad_request", f"The body is nested more than {_DEEPEST} deep.")
    return body


def fields_of(body: Json, **kinds: type) -> JsonObject:
    """An object with no keys but these, each of its kind. Null counts as left out."""
    if not isinstance(body, dict):
        raise Refusal("bad_request", f"The body must be an object. It takes: {', '.join(kinds)}.")
    for key, value in body.items():
        if key not in kinds:
            raise Refusal("bad_request", unknown("key", key[:80], kinds).message)
        if value is not None and kinds[key] not in (object, type(value)):
            raise Refusal("bad_request", f"`{key}` must be {_KINDS[kinds[key]]}.")
    return {key: value for key, value in body.items() if value is not None}


def seed_of(fields: JsonObject, default: int) -> int:
    seed: int = fields.get("seed", default)
    if abs(seed) >= 2**63:
        raise Refusal("bad_request", "`seed` must fit in 64 bits.")
    return seed


def rules_of(body: Json, loaded: Iterable[Scenario]) -> tuple[list[JsonObject], float | None]:
    """The canonical rules and their ttl, from a list or from `{"faults" or "rules", "ttl"}`."""
    fields = {"faults": body} if isinstance(body, list) else body
    if isinstance(fields, dict) and "fault" in fields:
        raise Refusal("bad_request", 'Put the rule in a list, or under "faults".')
    fields = fields_of(fields, faults=object, rules=object, ttl=object)
    if "faults" in fields and "rules" in fields:
        raise Refusal("bad_request", "`rules` is another name for `faults`. Give only one.")
    documents = fields.get("faults", fields.get("rules"))
    if not isinstance(documents, list):
        raise Refusal("bad_request", "`faults` must be a list of rules. [] leaves none.")
    if len(documents) > MOST_RULES:
        raise Refusal("bad_request", f"A run takes at most {MOST_RULES} rules at a time.")
    rules = []
    for index, document in enumerate(documents):
        try:
            for rule in expand_rule(document):
                _refuse_plugin_settings(rule, loaded)
                rules.append(rule)
        except InputError as error:
            raise Refusal("bad_rule", f"faults[{index}]: {error.message}") from None
    return rules, _ttl(fields["ttl"]) if "ttl" in fields else None


def _ttl(value: Json) -> float:
    try:
        seconds = parse_duration(value)
    except InputError as error:
        raise Refusal("bad_request", f"ttl: {error.message}") from None
    if not 0 < seconds <= _LONGEST_TTL:
        raise Refusal("bad_request", "`ttl` must be above 0 and at most a year, or left out.")
    return seconds


def _refuse_plugin_settings(rule: JsonObject, loaded: Iterable[Scenario]) -> None:
    """No bundled fault's setting reaches outside the run. Of a plug-in's we cannot know that."""
    fault = parse_rule(rule).fault
    if type(fault).__module__.startswith(f"{bundled.__name__}."):
        return
    if not any(each.key in rule for each in settings_of(type(fault))):
        return
    if not any(parse_rule(each).fault == fault for one in loaded for each in one.faults):
        raise InputError(
            f"{fault.name} is a plug-in, whose settings could name a file or a command. It takes "
            "its defaults, or the settings that it has in a scenario loaded at start-up."
        )


def check_fit(rules: list[JsonObject], run: Run) -> None:
    """Refuse rules that could never match in this run, or could read its variables."""
    scenario, text = run.scenario, dumps(rules)
    # The record writes a variable's value as ${NAME}, so a restart would read this as that value.
    for name in referenced(to_document(scenario)) - {"RUN_DIR", "CANARY"}:
        if b"${%s}" % name.encode() in text:
            raise Refusal("bad_rule", f"A rule from a request cannot use ${{{name}}}.")
    for rule in rules:
        if "backend" in rule and rule["backend"] not in scenario.backends:
            known = filter(None, scenario.backends)
            raise Refusal("bad_rule", unknown("backend", rule["backend"], known).message)
    tools: dict[str, Collection[str]] = {}
    for name, backend in scenario.backends.items():
        if backend.world:
            tools[name] = WORLDS.get(backend.world).tools
        elif run.engines[name].tools.complete:
            tools[name] = run.engines[name].tools.listed
        else:
            return  # A wrapped server's tools are known only once a client has spoken to it.
    try:
        check_rule_tools(replace(scenario, faults=tuple(rules)), tools)
    except InputError as error:
        raise Refusal("bad_rule", error.message) from None
