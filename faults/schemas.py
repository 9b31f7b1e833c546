"""What a tool's JSON Schemas allow. The schemas are the backend's, so they may be broken."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from urllib.parse import unquote

from lostreply.faults.results import STRUCTURED, Path, Step
from lostreply.record.jsonio import Json, JsonObject

_DEEPEST = 16
_MOST_ERRORS = 1000


class Schema:
    """A JSON Schema of the backend's."""

    def __init__(self, document: Json) -> None:
        self.root: JsonObject = document if isinstance(document, dict) else {}

    def errors(self, value: Json, part: JsonObject | None = None) -> int:
        """How many ways `value` breaks the schema, or one `part` of it."""
        if not self.root:
            return 0
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        try:
            kind = validators.validator_for(self.root, Draft202012Validator)
            # With a registry of its own, it never fetches a remote $ref.
            validator = kind(self.root, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
            if part is not None:
                validator = validator.evolve(schema=part)
            return len(list(islice(validator.iter_errors(value), _MOST_ERRORS)))
        except Exception:
            # A schema that cannot be applied fails in many ways, and then binds no client either.
            return 0

    def alternatives(self, part: Json, depth: int = 0) -> list[JsonObject]:
        """`part` as plain schemas: `$ref` and `allOf` merged in, one for each `anyOf` branch."""
        if not isinstance(part, dict) or depth > _DEEPEST:
            return [] if part is False else [{}]
        found = [{k: v for k, v in part.items() if k not in ("$ref", "allOf", "anyOf", "oneOf")}]
        groups = [[each] for each in _listed(part.get("allOf"))]
        groups += [_listed(part[key]) for key in ("anyOf", "oneOf") if key in part]
        if isinstance(part.get("$ref"), str):
            groups.append([self._target(part["$ref"])])
        for group in groups:
            others = [each for branch in group for each in self.alternatives(branch, depth + 1)]
            found = [_merged(base, other) for base in found for other in others][:_DEEPEST]
        return found

    def at(self, path: Iterable[str | int | Step]) -> list[JsonObject]:
        """The schemas that may describe a place in the data."""
        found = self.alternatives(self.root)
        for step in path:
            if step is Step.INSIDE:
                return [{}]
            found = [each for part in found for each in self.alternatives(_child(part, step))]
        return found

    def _target(self, reference: str) -> Json:
        target: Json = self.root
        for step in unquote(reference).split("/")[1:] if reference.startswith("#") else [""]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return target


class Output(Schema):
    """A tool's `outputSchema`, as a judge of edits to one result."""

    def __init__(self, tool: JsonObject, original: JsonObject) -> None:
        super().__init__(tool.get("outputSchema"))
        self._original = original.get(STRUCTURED)

    def accepts(self, result: JsonObject) -> bool:
        """Whether the edited result is valid, or no worse than the backend's own."""
        if self._original is None:
            return True
        errors = self.errors(result.get(STRUCTURED))
        return errors == 0 or errors <= self.errors(self._original)

    def constrains(self, path: Path) -> bool:
        """Whether a string there has a fixed form. Some clients check formats that we cannot."""
        if path[0] != STRUCTURED:
            return False
        strings = [part for part in self.at(path[1:]) if "string" in (types(part) or ["string"])]
        return bool(strings) and all(part.keys() & {"enum", "const", "format"} for part in strings)


def types(part: JsonObject) -> list[str]:
    kind = part.get("type")
    return [kind] if isinstance(kind, str) else _listed(kind)


def properties(part: JsonObject) -> JsonObject:
    found = part.get("properties")
    return found if isinstance(found, dict) else {}


def required(part: JsonObject) -> list[str]:
    return _listed(part.get("required"))


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def _child(part: JsonObject, step: str | int) -> Json:
    if types(part) and ("array" if isinstance(step, int) else "object") not in types(part):
        return False
    if isinstance(step, str):
        others = True if "patternProperties" in part else part.get("additionalProperties")
        return properties(part).get(step, others)
    leading = _listed(part.get("prefixItems")) or _listed(part.get("items"))
    return leading[step] if step < len(leading) else part.get("items")


def _merged(base: JsonObject, other: JsonObject) -> JsonObject:
    merged = {**other, **base}
    if "properties" in base and "properties" in other:
        ours, theirs = properties(base), properties(other)
        both = {key: {"allOf": [ours[key], theirs[key]]} for key in ours if key in theirs}
        merged["properties"] = {**theirs, **ours, **both}
    if "required" in base and "required" in other:
        merged["required"] = [*required(base), *required(other)]
    return merged
