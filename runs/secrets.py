"""Which of a scenario's values are secrets, and the scenario as a record may hold it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from lostreply.record.jsonio import Json, JsonObject, leaves
from lostreply.record.redaction import Redactor
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario, StateProbe
from lostreply.scenario.variables import referenced

SECRET_NAME = r"(?i)token|secret|passw|credential|authoriz|cookie|apikey|(?:^|[_-])(?:key|pass)$"
IN_URL = r"://[^/:@\s]*:([^/@\s]+)@|[?&;][\w-]*(?i:token|key|secret|password|sig)=([^&;\s]+)"


def _worth_finding(name: str, value: str) -> bool:
    """A short value such as "1" or "true" would be found where it is only chance."""
    if len(value) >= 8:
        return True
    switch = value.isdigit() or value.lower() in ("true", "false", "none")
    return len(value) >= 4 and not switch and bool(re.search(SECRET_NAME, name))


def _is_spelt_out(secret: str) -> bool:
    return not referenced(secret) and _worth_finding("secret", secret)


def inherited_secret(name: str, value: str) -> bool:
    """A plain word, as in API_KEY=dummy, is a placeholder that results may well contain."""
    return len(value) >= (12 if value.isalpha() else 8) and bool(re.search(SECRET_NAME, name))


def in_arguments(argv: tuple[str, ...]) -> Iterator[str]:
    """As in `--api-key VALUE`, `--token=VALUE` and `--header "Authorization: Bearer VALUE"`."""
    for before, argument in pairwise(argv):
        pairs = re.findall(r"^([\w-]+)(?:=|: ?)(?:Bearer |Basic )?(.+)", argument)
        if re.fullmatch(r"-[\w-]+", before) and not argument.startswith("-"):
            pairs.append((before, argument))
        for name, value in pairs:
            names_a_file = re.search(r"(?i)(?:file|path|dir)$", name)
            if inherited_secret(name, value) and not (names_a_file or referenced(value)):
                yield value


def teach(
    redactor: Redactor,
    scenario: Scenario,
    document: JsonObject,
    own: Mapping[str, str],
    tokens: tuple[str, ...] = (),
) -> None:
    """`own` are the variables that the run sets. `tokens` are those that guard our own ports."""
    for token in tokens:
        if _worth_finding("", token):
            redactor.hide(token, inherited=True)
    for name in sorted(referenced(document)):
        if name in own:
            redactor.alias(own[name], name)
        elif _worth_finding(name, value := os.environ.get(name, "")):
            redactor.alias(value, name)
    for backend in scenario.backends.values():
        if backend.url and backend.url in os.environ.values():
            redactor.hide(backend.url)  # It was kept off the command line: its path may be a key.
        headers = [*backend.headers.items()]
        headers += [pair for probe in backend.probes.values() for pair in probe.headers.items()]
        for name, value in (*backend.env.items(), *headers):
            if not referenced(value) and _worth_finding(name, value):
                redactor.hide(value)
                if (name, value) in headers and len(token := value.rpartition(" ")[2]) >= 8:
                    redactor.hide(token)
        if (client := backend.oauth_client) and _is_spelt_out(client.client_secret):
            redactor.hide(client.client_secret)
        for command in backend.commands:
            for secret in in_arguments(command):
                redactor.hide(secret)
    for text in leaves(document):
        if isinstance(text, str) and "://" in text:
            for match in re.finditer(IN_URL, text):
                if "${" not in (secret := match[1] or match[2]):
                    # A short password is found only with the punctuation round it.
                    redactor.hide(secret if len(secret) >= 4 else match[0])
    for name, value in os.environ.items():
        if inherited_secret(name, value):
            redactor.hide(value, inherited=True)
        elif name.startswith("OTEL_") and name.endswith("_HEADERS"):
            for pair in value.split(","):
                key = pair.partition("=")[2].strip().replace("%20", " ").rpartition(" ")[2]
                if inherited_secret("token", key):
                    redactor.hide(key, inherited=True)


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
    document = to_document(replace(scenario, backends=backends))
    return fields_masked(document, redactor) if scenario.redact else document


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
