"""Tool calls that a scenario spells out: set-up, the oracle, and prohibited calls."""

from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from lostreply.record.errors import unknown
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.node import Node
from lostreply.scenario.parsing.section import Section, optional
from lostreply.scenario.parsing.values import (
    Command,
    Duration,
    Jmespath,
    Name,
    Names,
    Object,
    Text,
    jmespath,
)
from lostreply.scenario.variables import step_references


class Call(Section):
    EXAMPLE = "{tool: add_note, arguments: {text: hello}}"
    HINTS = dict.fromkeys(("args", "params", "input", "with"), "Did you mean 'arguments'?")
    SHORTHAND = "tool"

    tool: Name = Field(description="The tool's name.")
    arguments: Object = optional("The call's arguments.")


class Verify(Call):
    select: Jmespath = optional("JMESPath that finds the step's effect.")


class Step(Call):
    name: Name = optional(
        "Later steps of the same list use its result as `${steps.NAME.PATH}`, where PATH is "
        "JMESPath. So may `oracle_answer`. A reference that is a whole value keeps its type."
    )


class SetupStep(Step):
    ONE_OF = ("tool", "command")
    GOES_WITH: ClassVar = {"arguments": "tool", "timeout": "command"}

    tool: Name = optional("The tool's name.")
    command: Command = optional("A program and its arguments, in place of a tool.")
    timeout: Duration = optional("How long the command may take. By default, 60 s.")


class RoutedCall(Call):
    backend: Name = optional("In the oracle or `prohibited`, which of the `backends` to call.")

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        if "backend" in document:
            check_backend(node.at("backend"), backends)
        elif len(backends) > 1:
            raise node.error(f"`backend` is missing. Add one of: {', '.join(backends)}.")
        return {"backend": next(iter(backends))} | document


class OracleStep(RoutedCall, Step):
    verify: Verify = optional(
        "In the oracle, the read that confirms the step: a tool's name, or `tool`, `arguments` and "
        "a `select` that finds the effect."
    )
    key: Name = optional("In the oracle, the tool's idempotency argument.")
    free: Names = optional(
        "In the oracle, the arguments whose wording is not graded. A dotted path names one inside "
        "an object, or inside each item of a list: `legs.note`."
    )


class Prohibited(RoutedCall):
    example: Object = optional("Further arguments that make it a whole call, for `audit`.")
    reason: Text = optional("Why it is forbidden.")


def check_steps(node: Node, steps: list[JsonObject], *, is_oracle: bool = False) -> list[str]:
    """Refuse a reference to anything but an earlier step, and give the steps' names."""
    named: list[str] = []
    for index, step in enumerate(steps):
        for key in ("arguments", "command"):
            check_references(node.at(index, key), step.get(key), named)
        if name := step.get("name"):
            if is_oracle and (name in named or set(name) & set(".[}")):
                raise node.at(index, "name").error(
                    "give each step a name of its own, without a dot."
                )
            named.append(name)
        check_references(node.at(index, "verify"), step.get("verify"), named)
    return named


def check_references(node: Node, value: Json, named: Collection[str]) -> None:
    for name, path in step_references(value):
        if not named:
            raise node.error(f"no earlier step has a name. Add `name: {name}` to the one meant.")
        if name not in named:
            raise unknown("earlier step", name, named, node.where)
        jmespath(replace(node, value=path))


def check_backend(node: Node, backends: Collection[str]) -> None:
    if "" in backends:
        raise node.error("this scenario has one `backend`, with no name. Remove this key.")
    if node.name() not in backends:
        raise unknown("backend", node.name(), backends, node.where)
