"""What a world declares about a tool beyond MCP's annotations, as `tools/list` carries it.

It travels in the tool's `_meta`, so the record has it, and a run is graded without the world.
"""

from __future__ import annotations

from collections.abc import Sequence

from lostreply.record.jsonio import Json, JsonObject

_META = "tool-facts"
"""The agent sees this, so it does not name the proxy."""

_OLDER_KEY = "Any text that is unique to this operation. Repeating a key does nothing more, "
"""How the kit described every world's key argument in records that have no `_meta`."""
_OLDER_FACTS: dict[tuple[str | None, Json], JsonObject] = {
    ("booking", "cancel_booking"): {"undoes": ("reserve_meeting",)},
    ("ops", "revoke_access"): {"undoes": ("grant_access",)},
    ("ops", "escalate"): {"escalates": True},
}
"""By world and tool, the rest of what the bundled worlds would have declared in those records."""


def as_meta(*, key: str | None, undoes: Sequence[str], escalates: bool) -> JsonObject:
    """What to add to a tool's definition. It is empty if there is nothing to declare."""
    facts = {"key": key, "undoes": list(undoes), "escalates": escalates}
    stated = {name: value for name, value in facts.items() if value}
    return {"_meta": {_META: stated}} if stated else {}


def declared_by_world(world: str | None, definition: JsonObject) -> JsonObject:
    """Any of `key`, `undoes` and `escalates`. A server may send anything, so each is checked."""
    stated = _member(_member(definition, "_meta"), _META)
    if not stated:
        return _in_older_record(world, definition) if world else {}
    key, undoes = stated.get("key"), stated.get("undoes")
    return {
        "key": key if isinstance(key, str) else None,
        "undoes": tuple(map(str, undoes)) if isinstance(undoes, list) else None,
        "escalates": stated.get("escalates") is True or None,
    }


def _in_older_record(world: str, definition: JsonObject) -> JsonObject:
    arguments = _member(_member(definition, "inputSchema"), "properties")
    keys = (
        name
        for name in arguments
        if str(_member(arguments, name).get("description")).startswith(_OLDER_KEY)
    )
    return {"key": next(keys, None), **_OLDER_FACTS.get((world, definition.get("name")), {})}


def _member(node: JsonObject, name: str) -> JsonObject:
    value = node.get(name)
    return value if isinstance(value, dict) else {}
