"""The base of the models: a mapping in a scenario file."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from lostreply.record.jsonio import JsonObject
from lostreply.scenario.node import Node


def optional(description: str, alias: str | None = None) -> Any:
    """A key that may be left out. Its default is that of its field in `scenario.model`."""
    return Field(default_factory=lambda: None, description=description, alias=alias)


def _describe(schema: JsonObject, section: type[Section]) -> None:
    schema["type"] = ["object", "string"] if section.SHORTHAND else "object"
    if section.ONE_OF:
        choices = [{"required": [key]} for key in section.ONE_OF]
        schema |= {"if": {"type": "object"}, "then": {"oneOf": choices}}


class Section(BaseModel):
    """A mapping with known keys. Validating its `Node` gives its part of the canonical document.

    Fields are given nodes, not bare values, so that they can raise an `InputError` with a line.
    The validation's context is the names of the scenario's backends.
    """

    model_config = ConfigDict(extra="forbid", defer_build=True, json_schema_extra=_describe)

    EXAMPLE: ClassVar[str]
    HINTS: ClassVar[dict[str, str]] = {}
    """Advice for keys that belong elsewhere."""
    SHORTHAND: ClassVar[str | None] = None
    """The key that text in place of the mapping stands for."""
    ONE_OF: ClassVar[tuple[str, ...]] = ()
    GOES_WITH: ClassVar[dict[str, str]] = {}
    """For a key, the one of `ONE_OF` that it needs."""
    KEEP_EMPTY: ClassVar[tuple[str, ...]] = ()
    """The keys that are read even with no value. Others then count as left out."""

    @classmethod
    def names(cls) -> dict[str, str]:
        """For each key, its field's name."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        """The document, after whatever involves several keys."""
        return document

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, node: Node, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        if cls.SHORTHAND and isinstance(node.value, str):
            return cls.completed({cls.SHORTHAND: node.name()}, node, info.context or ())
        names = cls.names()
        given = node.fields(names, cls.EXAMPLE, cls.HINTS)
        given |= {key: node.at(key) for key in node.value if key in cls.KEEP_EMPTY}
        for key, name in names.items():
            if cls.model_fields[name].is_required():
                node.need(key, cls.EXAMPLE)
        chosen = node.one_of(cls.ONE_OF) if cls.ONE_OF else None
        for key, needed in cls.GOES_WITH.items():
            if key in given and chosen != needed:
                raise given[key].error(
                    f"this goes with `{needed}`, not with `{chosen}`. Remove it."
                )
        section = validate(given)
        document = {key: getattr(section, names[key]) for key in given}
        return cls.completed(document, node, info.context or ())
