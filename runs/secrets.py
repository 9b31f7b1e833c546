"""Which of a scenario's values are secrets, and the scenario as a record may hold it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from lostreply.record import credentials
from lostreply.record.jsonio import Json, JsonObject, leaves
from lostreply.record.redaction import Redactor
from lostreply.runs.rule_secrets import sealed
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario, StateProbe
from lostreply.scenario.variables import referenced


def _worth_finding(name: str, value: str) -> bool:
    """A short value such as "1" or "true" would be found where it is only chance."""
    if len(value) >= 8:
        return True
    switch = value.isdigit() or value.lower() in ("true", "false", "none")
    return len(value) >= 4 and not switch and credentials.is_secret_name(name)


def _is_spelt_out(secret: str) -> bool:
    return not referenced(secret) and _worth_finding("secret", secret)


def teach(
    redactor: Redactor,
    scenario: Scenario,
    document: JsonObject,
    own: Mapping[str, str],
    tokens: tuple[str, ...] = (),
) -> None:
    """`own` are the variables that the run sets. `tokens` are the agent's and our ports'."""
    credentials.remember(tokens)
    for token in tokens:
        if _worth_finding("", token):
            redactor.hide(token, inherited=True)
    for name in sorted(referenced(document)):
        if name in own:
            redactor.alias(own[name], name)
        elif _worth_finding(name, value := os.environ.get(name, "")):
            redactor.alias(value, name)
    given: set[str] = set()
    for backend in scenario.backends.values():
        if backend.url and backend.url in os.environ.values():
            redactor.hide(backend.url)  # It was kept off the command line: its path may be a key.
        given |= credentials.in_setting(backend.url or "")
        headers = [*backend.headers.items()]
        headers += [pair for probe in backend.probes.values() for pair in probe.headers.items()]
        for name, value in (*backend.env.items(), *headers):
            if not referenced(value) and _worth_finding(name, value):
                redactor.hide(value)
                if (name, value) in headers and len(token := value.rpartition(" ")[2]) >= 8:
                    given.add(token)
            given |= credentials.in_setting(value, name)
        if (client := backend.oauth_client) and _is_spelt_out(client.client_secret):
            given.add(client.client_secret)
        for command in backend.commands:
            given |= credentials.in_arguments(command)
        for probe in backend.probes.values():
            for address in filter(None, (probe.sql, probe.redis, probe.url)):
                given |= credentials.in_setting(address)
    for text in leaves(document):
        if isinstance(text, str):
            _hide_in_urls(redactor, text)
    credentials.remember(given)
    for secret in sorted(given):
        redactor.hide(secret)
    for secret in sorted(credentials.in_environment(os.environ)):
        redactor.hide(secret, inherited=True)


def _hide_in_urls(redactor: Redactor, text: str) -> None:
    for start, end in credentials.in_urls(text):
        if "${" in (secret := text[start:end]):
            continue
        credentials.remember(forms := credentials.forms(secret))
        for form in forms:
            redactor.hide(form)
        if secret not in forms:
            redactor.hide_within(text[text.rindex("://", 0, start) : end + 1], secret)


def recordable(scenario: Scenario, redactor: Redactor) -> JsonObject:
    """The scenario's document, without values of `env:`, `headers:` or redacted fields."""

    def masked(values: dict[str, str]) -> dict[str, str]:
        return {k: v if referenced(v) else redactor.hashed(v) for k, v in values.items()}

    def masked_probe(probe: StateProbe) -> StateProbe:
        named = {name: masked_probe(each) for name, each in probe.probes.items()}
        return replace(probe, headers=masked(probe.headers), probes=named)

    backends = {
        name: replace(
            backend.with_client_secret(lambda secret: masked({"": secret})[""]),
            env=masked(backend.env),
            headers=masked(backend.headers),
            state=backend.state and masked_probe(backend.state),
        )
        for name, backend in scenario.backends.items()
    }
    faults = tuple(sealed(scenario.faults, redactor, of_scenario=True))
    document = to_document(replace(scenario, backends=backends, faults=faults))
    for key in document.keys() & {"backend", "backends", "stop_when"}:
        document[key] = _addresses_masked(document[key], redactor)
    return fields_masked(document, redactor) if scenario.redact else document


def _addresses_masked(node: Json, redactor: Redactor, key: str = "") -> Json:
    """A credential that is too short to search for is replaced where it stands."""
    if isinstance(node, dict) and key not in ("arguments", "env", "headers"):
        return {name: _addresses_masked(value, redactor, name) for name, value in node.items()}
    if key == "command" and isinstance(node, list | tuple):
        return credentials.masked_arguments(node, redactor.hashed)
    if key in ("url", "sql", "redis", "health") and isinstance(node, str):
        return credentials.masked_arguments([node], redactor.hashed)[0]
    return node


def fields_masked(node: Json, redactor: Redactor) -> Json:
    """Only rows and arguments hold the user's fields; other keys are the format's own."""
    if isinstance(node, list):
        return [fields_masked(item, redactor) for item in node]
    if not isinstance(node, dict):
        return node
    masked = {}
    for name, value in node.items():
        if name in ("arguments", "example"):
            masked[name] = redactor.fields(value)
        elif name in ("created", "updated", "deleted") and isinstance(value, dict):
            masked[name] = {collection: redactor.fields(rows) for collection, rows in value.items()}
        else:
            masked[name] = fields_masked(value, redactor)
    return masked
