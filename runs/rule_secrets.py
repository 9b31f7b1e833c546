"""A rule's `header` may hold a credential, so a run keeps only a keyed hash of such a value.

Every process of the run has the key, and can match requests without ever knowing the value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lostreply.record import credentials
from lostreply.record.jsonio import JsonObject
from lostreply.record.redaction import PREFIX, Redactor
from lostreply.scenario.variables import referenced

_LONGEST_PLAIN = 7


def with_header_values(
    rules: Iterable[JsonObject], change: Callable[[str, str], str]
) -> list[JsonObject]:
    """`change` is given each header's name and value."""
    return [
        rule | {"header": {name: change(name, value) for name, value in rule["header"].items()}}
        if _is_confined(rule)
        else rule
        for rule in rules
    ]


def _is_confined(rule: JsonObject) -> bool:
    if "header" not in rule:
        return False
    from lostreply.faults.rules import parse_rule

    return bool(parse_rule(rule).header)  # A plug-in's fault may have a setting of that name.


def sealed(
    rules: Iterable[JsonObject], redactor: Redactor, *, of_scenario: bool = False
) -> list[JsonObject]:
    """The rules `of_scenario` keep their `${VARIABLES}`, and can be restored to finish a run."""

    def seal(name: str, value: str) -> str:
        credential = value != "*" and credentials.is_secret_name(name)
        if value.startswith(PREFIX) or (of_scenario and referenced(value)):
            return value
        if credential and credentials.is_distinctive(token := value.rpartition(" ")[2]):
            redactor.learn(token)  # A server may quote it.
        if not credential and len(value) <= _LONGEST_PLAIN:
            return value
        return redactor.hashed(value) if of_scenario else redactor.digest(value)

    return with_header_values(rules, seal)


def sealed_spec(spec: str, redactor: Redactor) -> str:
    """The same for the text of a `--fault`."""
    from lostreply.faults.rules import parse_spec

    rules = [rule for rule in parse_spec(spec) if _is_confined(rule)]
    for rule, kept in zip(rules, sealed(rules, redactor, of_scenario=True), strict=True):
        for name, value in rule["header"].items():
            spec = spec.replace(value, kept["header"][name])
    return spec
