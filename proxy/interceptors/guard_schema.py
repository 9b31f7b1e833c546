"""Adds an optional argument to a tool's input schema, also where that allows no others."""

from __future__ import annotations

from urllib.parse import unquote

from lostreply.proxy.protocol.wire import member
from lostreply.record.jsonio import Json, JsonObject

_DEEPEST = 8


def with_argument(schema: JsonObject, name: str, definition: JsonObject) -> JsonObject:
    def widened(part: Json, depth: int) -> Json:
        """Each schema that is applied to the arguments as a whole must know the name."""
        if not isinstance(part, dict) or depth > _DEEPEST:
            return part
        part = dict(part)
        # A copy, as what is referred to may also describe something inside the arguments.
        if target := _referred_to(schema, part.get("$ref")):
            del part["$ref"]
            if part.keys() & target.keys() <= {"type", "title", "description"}:
                return widened(target | part, depth + 1)
            others = part.get("allOf")
            part["allOf"] = [target, *(others if isinstance(others, list) else ())]
        for keyword in ("allOf", "anyOf", "oneOf"):
            if isinstance(part.get(keyword), list):
                part[keyword] = [widened(each, depth + 1) for each in part[keyword]]
        for keyword in part.keys() & {"then", "else"}:
            part[keyword] = widened(part[keyword], depth + 1)
        if type(part.get("maxProperties")) is int:
            part["maxProperties"] += 1
        if "propertyNames" in part:
            part["propertyNames"] = {"anyOf": [part["propertyNames"], {"enum": [name]}]}
        return part | {"properties": member(part, "properties") | {name: definition}}

    return dict(widened(schema, 0))


def _referred_to(root: JsonObject, reference: Json) -> JsonObject:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return {}
    for step in unquote(reference).split("/")[1:]:
        root = member(root, step.replace("~1", "/").replace("~0", "~"))
    return root
