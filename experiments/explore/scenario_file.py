"""A failure as a scenario file that runs from any folder, and that holds no secret."""

from __future__ import annotations

import io
import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML

from lostreply.experiments.explore.schedules import Schedule, site_of
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import JsonObject
from lostreply.record.redaction import map_strings
from lostreply.report.text_safety import one_line
from lostreply.runs.secrets import IN_URL, SECRET_NAME, in_arguments, inherited_secret
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Backend, Scenario

_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")


def name_for(kind: str, schedule: Schedule) -> str:
    words = [kind, *(f"{rule['fault']}-{site_of(rule).tool}" for rule in schedule)]
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower())[:100].strip("-")


def write_found(file: Path, scenario: Scenario, remarks: list[str]) -> list[str]:
    """Write the scenario. Returns the variables that stand for secrets, and must be set."""
    document, variables = _portable(scenario)
    if variables:
        remarks = [*remarks, f"Set {', '.join(variables)} to run this."]
    text = io.StringIO()
    for remark in remarks:
        text.writelines(f"# {line}\n" for line in textwrap.wrap(one_line(remark, 2000), 98))
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = None, 1 << 30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(document, text)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, text.getvalue().encode("utf-8"))
    return variables


def _portable(scenario: Scenario) -> tuple[JsonObject, list[str]]:
    secrets = _Secrets()
    backends = {name: secrets.out_of(backend) for name, backend in scenario.backends.items()}
    document = map_strings(to_document(replace(scenario, backends=backends)), secrets.in_text)
    if scenario.plugins or not all(backend.world for backend in backends.values()):
        document["folder"] = str(scenario.folder.resolve())
    first = {key: document[key] for key in ("version", "id", "task", "faults") if key in document}
    return first | document, sorted(secrets.used)


class _Secrets:
    """Puts variables where secrets were spelt out. Plain settings stay, so that the file runs."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self._names = {v: name for name, v in os.environ.items() if inherited_secret(name, v)}

    def out_of(self, backend: Backend) -> Backend:
        for secret in in_arguments(backend.command or ()):
            self._variable("SERVER_SECRET", secret)  # `in_text` then finds it.
        return replace(
            backend,
            env={name: self._setting(name, value) for name, value in backend.env.items()},
            headers={name: self._setting(name, value) for name, value in backend.headers.items()},
        )

    def in_text(self, text: str) -> str:
        def in_url(match: re.Match[str]) -> str:
            secret = match[1] or match[2]
            start, end = (at - match.start() for at in match.span(1 if match[1] else 2))
            return match[0][:start] + self._variable("URL_SECRET", secret) + match[0][end:]

        text = re.sub(IN_URL, in_url, text) if "://" in text else text
        for secret in sorted(self._names, key=len, reverse=True):
            if len(secret) >= 8 and secret in text:
                text = text.replace(secret, self._variable("", secret))
        return text

    def _setting(self, name: str, value: str) -> str:
        named = re.search(SECRET_NAME, name) and not re.search(r"(?i)(file|path|dir)$", name)
        secret = named or _TOKEN.fullmatch(value.rpartition(" ")[2])
        return self._variable(name, value) if secret else value

    def _variable(self, name: str, value: str) -> str:
        if "${" in value or not value:
            return value
        if value not in self._names:
            name = re.sub(r"\W", "_", name.strip("-"), flags=re.ASCII)
            name = name if re.match(r"[A-Za-z_]", name) else f"_{name}"
            while name in self._names.values():
                name += "_"
            self._names[value] = name
        self.used.add(self._names[value])
        return f"${{{self._names[value]}}}"
