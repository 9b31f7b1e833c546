"""The scenario to replay a record with, and whether this machine vouches for what it starts."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject, canonical
from lostreply.record.redaction import PREFIX, Redactor
from lostreply.scenario.document import from_document, to_document
from lostreply.scenario.loading import bundled_ids, load
from lostreply.scenario.model import Scenario

HASH = re.compile(rf"{PREFIX}[0-9a-f]{{16}}")
_STARTED = ("backend", "backends", "plugins")


@dataclass(frozen=True)
class Origin:
    scenario: Scenario
    unvouched: tuple[str, ...] = ()
    """What it would run or contact on the record's word alone."""
    originals: dict[str, Json] = field(default_factory=dict)
    """By hash, the redacted values that the scenario's own file gives away."""


class Origins:
    """A cache of origins, which loads each source once however many runs name it."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[str, str], Scenario | None] = {}

    def of(self, header: JsonObject) -> Origin:
        document, source = header["scenario"], header.get("file") or header.get("source")
        folder = Path(header.get("folder") or ".")
        key = (str(folder), source or "")
        if key not in self._loaded:
            self._loaded[key] = _source(folder, source)
        originals: dict[str, Json] = {}
        if local := self._loaded[key]:
            ours = to_document(local)
            if all(_fits(document.get(name), ours.get(name), originals) for name in _STARTED):
                for name in document.keys() - _STARTED:
                    if _fits(document[name], ours.get(name), found := dict(originals)):
                        originals = found
                recorded = from_document(restored(document, originals), source=source)
                started = {"backends": local.backends, "plugins": local.plugins}
                return Origin(replace(recorded, folder=local.folder, **started), (), originals)  # type: ignore[arg-type]
        here = folder if os.path.isdir(folder) else Path.cwd()
        scenario = from_document(document, folder=here, source=source)
        return Origin(scenario, tuple(_actions(scenario)))


def restored(value: Json, originals: dict[str, Json]) -> Json:
    redactor = Redactor(b"")
    redactor.originals = originals
    return redactor.restored(value, aliases=False) if originals else value


def _source(folder: Path, source: str | None) -> Scenario | None:
    if not source:
        return None
    file = Path(source) if os.path.isabs(source) else folder / Path(source).name
    # A path that starts from wherever we are could name a file that came with the record.
    roving = Path(os.path.normpath(file)).parts[1:2] in (("proc",), ("dev",))
    try:
        if file.is_absolute() and not roving and os.path.isfile(file):
            return load(str(file))
        return load(source) if not os.path.exists(source) and source in bundled_ids() else None
    except InputError:
        return None


def _fits(recorded: Json, ours: Json, originals: dict[str, Json]) -> bool:
    """Whether they are equal but for hashes, whose values it adds to `originals`."""
    if isinstance(recorded, dict) and isinstance(ours, dict):
        pairs = ((recorded[name], ours[name]) for name in recorded)
        return recorded.keys() == ours.keys() and all(_fits(*pair, originals) for pair in pairs)
    if isinstance(recorded, list) and isinstance(ours, list):
        pairs = (pair for pair in zip(recorded, ours, strict=True))
        return len(recorded) == len(ours) and all(_fits(*pair, originals) for pair in pairs)
    hashes = HASH.findall(recorded) if isinstance(recorded, str) else []
    if hashes == [recorded]:
        return ours is not None and bool(originals.setdefault(recorded, ours) == ours)
    if 0 < len(hashes) < 5 and isinstance(ours, str):
        found = re.fullmatch("(.+?)".join(map(re.escape, HASH.split(recorded))), ours, re.DOTALL)
        parts = zip(hashes, found.groups() if found else (), strict=False)
        return bool(found) and all(originals.setdefault(*part) == part[1] for part in parts)
    return canonical(recorded) == canonical(ours)


def _actions(scenario: Scenario) -> Iterator[str]:
    where = f"(in {scenario.folder})"
    for plugin in scenario.plugins:
        yield f"load the plug-in {plugin} {where}"
    for backend in scenario.backends.values():
        env = "".join(f"{name}={shlex.quote(value)} " for name, value in backend.env.items())
        yield from (f"copy {name} {where}" for name in backend.copy)
        for command in backend.commands:
            yield f"run {env}{shlex.join(command)} {where}"
        if backend.url:
            headers = "".join(f", {name}: {value}" for name, value in backend.headers.items())
            yield f"call {backend.url}{headers}{', with your login' * backend.uses_login}"
        if client := backend.oauth_client:
            yield f"send {client.client_secret} to {client.issuer}"
        for probe in backend.probes.values():
            headers = "".join(f", {name}: {value}" for name, value in probe.headers.items())
            for place in filter(None, (probe.sql, probe.redis, probe.files, probe.url)):
                yield f"read {place}{headers} {where}"
