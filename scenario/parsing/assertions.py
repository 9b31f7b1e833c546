"""What a run is graded on: `expect` and `checks`."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator as Read
from pydantic import Field, ValidationInfo

from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.checks import CHECKS
from lostreply.scenario.document import TESTS
from lostreply.scenario.node import Node
from lostreply.scenario.parsing import values
from lostreply.scenario.parsing.section import Section, optional
from lostreply.scenario.parsing.values import (
    Jmespath,
    Many,
    Name,
    Names,
    Object,
    Query,
    Regex,
    Text,
)


def collections(node: Node, backends: Collection[str]) -> dict[str, Node]:
    """Each entry by its collection's path. A backend's may be grouped under its name."""
    entries: list[tuple[str, Node]] = []
    for name, child in node.mapping("a mapping by collection, as in {notes: ...}").items():
        if name and name in backends and child.is_mapping:
            entries += [(f"{name}.{inner}", rows) for inner, rows in child.mapping().items()]
        else:
            entries.append((name, child))
    found = {}
    for path, child in entries:
        if path in found:
            raise child.error(f"{path!r} is given twice. Merge the two.")
        if child.value is None:
            raise child.error("this is empty. Fill it in, or remove it.")
        found[path] = child
    return found


def _by_collection(node: Node, info: ValidationInfo) -> dict[str, Node]:
    return collections(node, info.context or ())


Row = Annotated[
    dict[Any, values.Value], Read(lambda node: node.mapping("a row's fields, as in {text: hello}"))
]
Rows = Annotated[dict[Any, Many[Row]], Read(_by_collection)]


class Comparison(Section):
    """The keys that say how states are compared. The top level gathers them from each place."""

    keys: Annotated[Any, Read(Node.json, dict[str, Names | dict[str, Names]])] = optional(
        "By collection, the field or fields that identify a row: `{tags: name}`. By default `id`."
    )
    ignore: Names = optional("Globs for the fields and collections whose changes do not count.")
    ordered: Names = optional("Globs for the lists of objects whose order counts.")
    unordered: Names = optional("Globs for the lists whose order does not count.")


class Update(Section):
    EXAMPLE = "{where: {id: 1}, set: {status: done}}"

    where: Row = Field(description="Fields that pick the row.")
    set: Row = Field(description="The fields' new values.")


class Expect(Comparison):
    EXAMPLE = "{created: {notes: [{text: hello}]}}"

    created: Rows = optional("By collection, the rows that must appear. Other fields are free.")
    updated: Annotated[
        dict[Any, Many[Update]], Read(_by_collection, dict[str, list[Update] | JsonObject])
    ] = optional("By collection, the rows that must change.")
    deleted: Rows = optional("By collection, the rows that must go.")


_SUBJECT = values.choice("subject", "state", "calls", "answer")
_LOOKUP: JsonObject = {"of": _SUBJECT.func, "select": values.jmespath, "sql": values.sqlite_query}


def _operand(node: Node) -> Json:
    """A value, or where to look one up, as in `{of: state, select: "notes[0].id"}`."""
    if node.is_mapping and set(node.value) <= set(_LOOKUP) and set(node.value) - {"of"}:
        return {key: _LOOKUP[key](child) for key, child in node.mapping().items()}
    return node.json()


def _bound(node: Node) -> Json:
    value = node.value
    quoted_number = isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value.strip())
    if quoted_number or value is None or isinstance(value, bool | list):
        raise node.wrong("a number without quotes, or text such as a date")
    return _operand(node)


def _expression(node: Node) -> str:
    is_query = re.match(r"\s*(select|with)\s+\S", node.text(), re.IGNORECASE)
    return values.sqlite_query(node) if is_query else values.jmespath(node)


def _plugin(node: Node) -> str:
    CHECKS.get(node.name(), node.where)
    return node.name()


Operand = Annotated[Any, Read(_operand)]
Bound = Annotated[Any, Read(_bound, float | str | JsonObject)]


class Check(Section):
    EXAMPLE = '{id: one-note, select: "length(notes)", equals: 1}'
    KEEP_EMPTY = TESTS

    id: Name = optional("Names the check in findings.")
    of: Annotated[str, _SUBJECT] = optional("What `select` reads. By default, the final state.")
    select: Jmespath = optional("JMESPath that gives the value to test.")
    sql: Query = optional("An SQLite SELECT in which each collection is a table.")
    plugin: Annotated[str, Read(_plugin)] = optional("A check written in Python.")
    options: Object = optional("For the plug-in.")
    message: Text = optional("What to say if it fails.")
    equals: Operand = optional("What the value must be.")
    not_equals: Operand = optional("What the value must not be.")
    contains: Operand = optional("What the value must hold.")
    not_contains: Operand = optional("What the value must not hold.")
    matches: Regex = optional("A regular expression, found anywhere in the value.")
    at_least: Bound = optional("The lowest that the value may be.")
    at_most: Bound = optional("The highest that the value may be.")
    equals_select: Annotated[str, Read(_expression)] = optional("A second expression to equal.")

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        tests, subject = [key for key in node.value if key in TESTS], document.get("of", "state")
        whole_answer = subject == "answer" and tests and not {"sql", "plugin"} & set(document)
        kind = "select" if whole_answer else node.one_of(("select", "sql", "plugin"))
        if kind == "plugin" and tests:
            raise node.at(tests[0]).error("a plug-in does its own testing. Use `options`.")
        if kind != "plugin" and "options" in document:
            raise node.at("options").error("this goes with `plugin`. Remove it.")
        if kind == "sql" and subject != "state":
            raise node.at("of").error("`sql` reads the state only. Use `select`.")
        return document
