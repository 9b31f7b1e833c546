"""Finds scenarios by what a user types: a file, a folder, a bundled id or a bundled suite."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lostreply.record.errors import InputError, nearest, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.record.registry import spelling
from lostreply.scenario import encoding, syntax
from lostreply.scenario.document import from_document
from lostreply.scenario.model import Scenario
from lostreply.scenario.node import Node
from lostreply.scenario.plugins import load_plugin
from lostreply.worlds.registry import WORLDS

_SUFFIXES = (".yaml", ".yml", ".json")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
_TELLING_KEYS = ("backend", "backends", "task", "faults", "expect", "oracle", "checks")
_TELLING = re.compile(rf"""\b({"|".join(_TELLING_KEYS)})["']?[ \t]*:""")

Found = tuple[str, Path | JsonObject, str]
"""A scenario that is not loaded yet: what names it, where it is, and its id unless it has one."""


def load(name: str) -> Scenario:
    found = find(name)
    if len(found) > 1:
        raise InputError(
            f"this names {len(found)} scenarios, and one is needed. Pick one, such as "
            f"{found[0][0]}.",
            name,
        )
    return load_found(found[0])


def load_all(names: Iterable[str]) -> list[Scenario]:
    """The scenarios in order, each once."""
    scenarios: dict[str, Scenario] = {}
    for name in names:
        for scenario in map(load_found, find(name)):
            check_distinct(scenarios.setdefault(scenario.id, scenario), scenario)
    return list(scenarios.values())


def check_distinct(first: Scenario, second: Scenario) -> None:
    """Refuse two scenarios that have one id, unless they are the same one, named twice."""
    if len({os.path.realpath(each.source or "") for each in (first, second)}) > 1:
        raise InputError(
            f"its id, {second.id!r}, is also that of {first.source}, so their results would be "
            "mixed up. Give each its own `id`.",
            second.source,
        )


def load_plugins(scenario: Scenario) -> None:
    for name in scenario.plugins:
        load_plugin(name, scenario.folder, scenario.source)


def load_found(found: Found) -> Scenario:
    from lostreply.scenario.parsing.top import folder_of, parse  # It imports pydantic.

    source, content, default_id = found
    root = nodes(found)
    folder = folder_of(root, content.absolute().parent if isinstance(content, Path) else Path.cwd())
    document = parse(root, default_id, folder)
    return from_document(document, folder=folder, source=source)


def nodes(found: Found) -> Node:
    """The scenario as it is written, for messages that name a line."""
    source, content, _ = found
    if not isinstance(content, Path):
        return Node.of(content, source)
    text = encoding.read_text(content, source)
    return syntax.parse(text, source, is_json=content.suffix.lower() == ".json")


def find(name: str) -> list[Found]:
    """At least one scenario. What is on disk comes before what is bundled."""
    name = os.fspath(name)
    path = Path(os.path.expanduser(name))
    is_folder = bool(name) and os.path.isdir(path)
    if os.path.exists(path) and not os.path.isdir(path):
        return [(name, path, path.stem)]
    files = _scenario_files(path) if is_folder else ()
    found: list[Found] = [(str(file), file, file.stem) for file in files]
    if found := found or _bundled(name):
        return found
    if is_folder:
        raise InputError(
            "there is no scenario in this folder: no .yaml, .yml or .json file with a `backend`. "
            "`lostreply init -- COMMAND` writes one.",
            name,
        )
    raise _not_found(name, path)


def bundled_ids() -> list[str]:
    return [f"{world.name}/{name}" for world in WORLDS.all().values() for name in world.scenarios()]


def _bundled(name: str) -> list[Found]:
    suite, _, short = name.partition("/")
    world = WORLDS.find(suite) if suite else None
    if world is None:
        return []
    scenarios: Mapping[str, Path | JsonObject] = world.scenarios()
    return [
        (f"{world.name}/{each}", scenarios[each], f"{world.name}/{each}")
        for each in scenarios
        if not short or spelling(each) == spelling(short)
    ]


def _not_found(name: str, path: Path) -> InputError:
    try:
        beside = [str(path.with_name(each.name)) for each in path.parent.iterdir()]
    except (OSError, ValueError):
        beside = []
    files = [each for each in beside if each.lower().endswith(_SUFFIXES)]
    if path.suffix.lower() in _SUFFIXES:
        guess = nearest(str(path), files)
        hint = f"Did you mean {guess!r}?" if guess else "`lostreply init -- COMMAND` writes one."
        return InputError(f"there is no such scenario file. {hint}", name)
    suites = [world.name for world in WORLDS.all().values()]
    return unknown("scenario", name, [*suites, *bundled_ids(), *files])


def _scenario_files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if "record.jsonl" in files or "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _NOT_SEARCHED)
        for name in sorted(files):
            path = Path(parent, name)
            candidate = name.lower().endswith(_SUFFIXES) and not name.startswith(".")
            if candidate and path.is_file() and _is_scenario(path):
                yield path


def _is_scenario(path: Path) -> bool:
    """Whether it is meant as one. A broken scenario must be reported, never passed over."""
    text = encoding.glance(path, str(path))
    mentioned = set(_TELLING.findall(text))
    if not _telling(mentioned, text):
        return False
    try:
        root = nodes((str(path), path, ""))
    except InputError:
        is_json = text.lstrip().startswith("{")
        return _telling(mentioned if is_json else _top_level(text), text)
    keys = set(root.value) & set(_TELLING_KEYS) if root.is_mapping else set()
    return _telling(keys, text)


def _top_level(text: str) -> set[str]:
    return {match[1] for line in text.split("\n") if (match := _TELLING.match(line.lstrip("\"'")))}


def _telling(keys: set[str], text: str) -> bool:
    if len(keys) == 1 and keys <= {"backend", "backends"}:
        return bool(re.search(r"""\b(world|command|url)["']?[ \t]*:""", text))
    return len(keys) > 1
