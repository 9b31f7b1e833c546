"""Made-up arguments for a tool, from its schema. Each free text is new, so it can be traced."""

from __future__ import annotations

import re
from random import Random

from lostreply.faults.samples import Sampler
from lostreply.faults.schemas import Schema, properties, required, types
from lostreply.record import guesses
from lostreply.record.calls import Call
from lostreply.record.jsonio import Json, JsonObject

MADE_UP = re.compile(r"sample[0-9a-f]{8}")
"""A text that was made up here."""

_DEEPEST = 6
_LIFETIME = 30 * 24 * 3600
ADDRESSES = ("uri", "url", "iri", "hostname", "idn-hostname", "ipv4", "ipv6")


class _NeedsAddress(Exception):
    pass


def made_up_text(random: Random) -> str:
    return f"sample{random.getrandbits(32):08x}"


def arguments_for(
    tool: JsonObject, random: Random, given: JsonObject | None = None
) -> JsonObject | None:
    """The required arguments, with values from `given` where the name and the schema fit.

    None if one is a network address, as the server would then be sent to a made-up host.
    """
    schema, given = Schema(tool.get("inputSchema")), given or {}
    sampler = Sampler(schema, Call(0, tool["name"], {}), random)

    def value(part: Json, key: str, depth: int) -> Json:
        if key in given and not schema.errors(given[key], part if isinstance(part, dict) else {}):
            return given[key]
        for each in schema.alternatives(part) if depth < _DEEPEST else ():
            if each.get("format") in ADDRESSES:
                raise _NeedsAddress
            if each.keys() & {"enum", "const", "format", "pattern"}:
                continue
            if not depth or properties(each):
                names = map(str, required(each))
                return {name: value(properties(each).get(name), name, depth + 1) for name in names}
            if "array" in types(each) and "prefixItems" not in each:
                return [value(each.get("items"), key, depth + 1)]
            if guesses.LIFETIME_FIELD.search(key) and not schema.errors(_LIFETIME, each):
                return _LIFETIME
            is_time = guesses.DATE_FIELD.search(key) or guesses.TIME_FIELD.search(key)
            if not is_time and not schema.errors(text := made_up_text(random), each):
                return text
        return sampler.sample_of(part, key)

    try:
        made = value(schema.root, "", 0)
    except _NeedsAddress:
        return None
    return made if isinstance(made, dict) else {}


def has_choices(tool: JsonObject) -> bool:
    """Whether an argument is a switch or one of a list, which may make it another kind of call."""
    schema = Schema(tool.get("inputSchema"))

    def within(part: Json, depth: int) -> bool:
        found = schema.alternatives(part) if depth < _DEEPEST else []
        return sum("const" in each or bool(properties(each)) for each in found) > 1 or any(
            "enum" in each
            or "boolean" in types(each)
            or any(within(inner, depth + 1) for inner in properties(each).values())
            or ("items" in each and within(each["items"], depth + 1))
            for each in found
        )

    return within(schema.root, 0)
