"""The bodies of control requests. None can name a file, a command or a URL."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel, ValidationError
from starlette.requests import Request

from lostreply.faults import bundled
from lostreply.faults.rules import expand_rule, parse_duration, parse_rule
from lostreply.faults.settings import RULE_SCHEMA, settings_of
from lostreply.faults.sizes import check_together
from lostreply.record import limits
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json, JsonObject, dumps, loads
from lostreply.runs.listing import check_rule_tools, listed_tools
from lostreply.runs.run import Run
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN, referenced
from lostreply.sidecar.refusals import Refusal
from lostreply.worlds.registry import WORLDS

_LONGEST_TTL = 366 * 86400
_PROBLEMS = {
    "string_type": "`{key}` must be text.",
    "int_type": "`{key}` must be a whole number.",
    "bool_type": "`{key}` must be true or false.",
    **dict.fromkeys(("greater_than", "less_than"), "`{key}` must fit in 64 bits."),
    "list_type": "`faults` must be a list of rules. [] leaves none.",
    "too_long": f"A run takes at most {limits.RULES_IN_REQUEST} rules at a time.",
}
"""Our words for each type of pydantic's errors."""


async def body_of(request: Request) -> Json:
    """An empty body is an empty object."""
    raw = bytearray()
    async for chunk in request.stream():
        raw += chunk
        if len(raw) > limits.REQUEST_BYTES:
            raise Refusal("too_large", f"The body is larger than {limits.REQUEST_BYTES:,} bytes.")
    return await asyncio.to_thread(_parsed, bytes(raw))


def _parsed(raw: bytes) -> Json:
    try:
        body = loads(raw) if raw.strip() else {}
    except (ValueError, RecursionError):
        raise Refusal("bad_request", "The body is not JSON.") from None
    try:
        limits.check_depth("The body", body)
    except InputError as error:
        raise Refusal("bad_request", error.message) from None
    return body


class Body(BaseModel):
    """An object with no keys but its fields. Null counts as left out.

    A required field's description says what to send: it is the refusal if the key is missing.
    """

    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def of(cls, body: Json) -> Self:
        known = cls.model_fields
        if not isinstance(body, dict):
            raise Refusal(
                "bad_request", f"The body must be an object. It takes: {', '.join(known)}."
            )
        if strange := [key for key in body if key not in known]:
            raise Refusal("bad_request", unknown("key", strange[0][:80], known).message)
        try:
            return cls.model_validate({k: value for k, value in body.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0])
            text = known[key].description if first["type"] == "missing" else None
            problem = _PROBLEMS.get(first["type"], "`{key}`: {msg}.")
            raise Refusal("bad_request", text or problem.format(key=key, **first)) from None


class NewRun(Body):
    scenario: str | None = Field(None, description="Its id. By default, the first one loaded.")
    seed: int | None = Field(None, gt=-(2**63), lt=2**63, json_schema_extra={"format": "int64"})


class Switch(Body):
    enabled: bool = Field(description='Send {"enabled": true} or {"enabled": false}.')


class Finish(Body):
    answer: str | None = Field(None, description="The agent's last message.")


def _ttl(value: Json) -> float:
    try:
        limits.check_length("it", str(value), limits.GLOB)
        seconds = parse_duration(value)
    except InputError as error:
        raise Refusal("bad_request", f"ttl: {error.message}") from None
    if not 0 < seconds <= _LONGEST_TTL:
        raise Refusal("bad_request", "`ttl` must be above 0 and at most a year, or left out.")
    return seconds


class Rule(RootModel[Json]):
    """Any JSON here. `faults.rules` checks it, as a bare `serve --fault` has no pydantic."""

    model_config = ConfigDict(json_schema_extra=RULE_SCHEMA)


Rules = Annotated[list[Rule], Field(max_length=limits.RULES_IN_REQUEST)]


class NewRules(Body):
    model_config = ConfigDict(
        json_schema_extra={"anyOf": [{"required": ["faults"]}, {"required": ["rules"]}]}
    )

    faults: Rules | None = Field(None, description="Give this or `rules`.")
    rules: Rules | None = Field(None, description="Another name for `faults`.")
    ttl: Annotated[float, BeforeValidator(_ttl, float | str)] | None = Field(
        None, description="Seconds, or such as 5m. After it the run has no rule."
    )


def rules_of(body: Json, loaded: Iterable[Scenario]) -> tuple[list[JsonObject], float | None]:
    """The canonical rules and their ttl, from a list of rules or a `NewRules`."""
    if isinstance(body, dict) and "fault" in body:
        raise Refusal("bad_request", 'Put the rule in a list, or under "faults".')
    new = NewRules.of({"faults": body} if isinstance(body, list) else body)
    if new.faults is not None and new.rules is not None:
        raise Refusal("bad_request", "`rules` is another name for `faults`. Give only one.")
    if (documents := new.rules if new.faults is None else new.faults) is None:
        raise Refusal("bad_request", _PROBLEMS["list_type"])
    rules = []
    for index, document in enumerate(documents):
        try:
            for rule in expand_rule(document.root):
                _refuse_plugin_settings(rule, loaded)
                rules.append(rule)
        except InputError as error:
            raise Refusal("bad_rule", f"faults[{index}]: {error.message}") from None
    try:
        check_together(rules)
    except InputError as error:
        raise Refusal("bad_rule", error.message) from None
    return rules, new.ttl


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


async def check_fit(rules: list[JsonObject], run: Run) -> None:
    """Refuse rules that could never match in this run, or could read its variables."""
    scenario, text = run.scenario, dumps(rules)
    # The record writes a variable's value as ${NAME}, so a restart would read this as that value.
    for name in referenced(to_document(scenario)) - {*OF_THE_RUN, "CANARY"}:
        if b"${%s}" % name.encode() in text:
            raise Refusal("bad_rule", f"A rule from a request cannot use ${{{name}}}.")
    for rule in rules:
        if "backend" in rule and rule["backend"] not in scenario.backends:
            known = filter(None, scenario.backends)
            raise Refusal("bad_rule", unknown("backend", rule["backend"], known).message)
    tools = listed_tools(run)
    for name, backend in scenario.backends.items():
        if backend.world:
            tools[name] = WORLDS.get(backend.world).tools
        elif name not in tools:
            return  # A wrapped server's tools are known only once a client has spoken to it.
    try:
        names = {backend: list(listed) for backend, listed in tools.items()}
        await asyncio.to_thread(check_rule_tools, replace(scenario, faults=tuple(rules)), names)
    except InputError as error:
        raise Refusal("bad_rule", error.message) from None
