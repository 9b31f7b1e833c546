"""What `install` and `uninstall` do to a configuration, in memory."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.desktop import entries, jsonc, sandbox
from lostreply.desktop.clients import Client, Place, list_for_new, lists_in
from lostreply.desktop.config import Config
from lostreply.desktop.entries import Options
from lostreply.experiments.trial import server_name
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.scenario.model import Scenario


@dataclass(frozen=True)
class Change:
    place: Place
    before: JsonObject | None
    after: JsonObject | None


def add(
    config: Config, client: Client, scenario: Scenario, name: str | None, options: Options
) -> list[Change]:
    """One entry for each backend. They replace those that we added under the same names."""
    if name is not None and len(scenario.backends) > 1:
        raise InputError("this scenario's servers are named after its backends.", "--name")
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise InputError("use letters, digits, - and _, as it goes into tool names.", "--name")
    servers = list_for_new(client, config.value, config.path)
    node = config.document.node(servers)
    if node and not isinstance(node.value, dict):
        raise config.refusal(f"`{servers[-1]}` is not an object. Correct that, and try again.")
    present = node.value if node else {}
    names = {name or label or server_name(each): label for label, each in scenario.backends.items()}
    for each in names.keys() & present.keys():
        if not entries.is_ours(present[each]) or entries.wraps(present[each]):
            raise config.refusal(f"there is a server named {each!r} already. Give another --name.")
    run = _run_name(config, next(iter(names)), entries.source_of(scenario), options)
    client = replace(client, typed=client.typed or servers[-1] == "servers")
    former = [entries.option(present[each], "--run") for each in names.keys() & present.keys()]
    changes = [
        Change((*servers, each), entry, None)
        for each, entry in present.items()
        if each not in names and entries.is_ours(entry) and entries.option(entry, "--run") in former
    ]
    for each, label in names.items():
        entry = entries.for_scenario(scenario, label, client, options, run)
        if entries.is_ours(old := present.get(each)) and old:  # The user may have added to it.
            env = (old["env"] if isinstance(old.get("env"), dict) else {}) | entry.get("env", {})
            entry = old | entry | ({"env": env} if env else {})
            entry = sandbox.allowing(entry, str(options.out))
        changes.append(Change((*servers, each), old, entry))
    if not present:
        config.receipt[servers] = (config.document.source(servers), None)
    return _applied(config, changes)


def wrap(config: Config, client: Client, name: str, options: Options) -> list[Change]:
    document = config.document
    places = {each[-1]: each for each in reversed(_entries(config, Path.cwd()))}
    if name not in places:
        if not places:
            raise config.refusal("it lists no servers. If they are in another file, use --config.")
        raise unknown("server", name, places, str(config.path))
    place = places[name]
    before = _value(config, place)
    if entries.is_ours(before):
        if not entries.wraps(before):
            raise config.refusal(f"{name!r} is a scenario. Install that again, with --fault.")
        _unwrap(config, place)
    original = document.source(place)
    try:
        run = _run_name(config, name, "/".join(place), options)
        after = entries.wrapped(_value(config, place), client, options, run)
        after = sandbox.allowing(after, str(options.out))
    except (InputError, ValueError) as error:
        raise config.refusal(f"cannot wrap {name!r}: {error}") from None
    changes = _applied(config, [Change(place, before, after)])
    config.receipt[place] = (original, document.source(place))
    return changes


def installed(config: Config) -> dict[Place, JsonObject]:
    present = {place: _value(config, place) for place in _entries(config)}
    return {place: entry for place, entry in present.items() if entries.is_ours(entry)}


def remove(config: Config, name: str | None) -> list[Change]:
    """Take out our entries, or the one with this name and the others of its run."""
    ours = installed(config)
    if name is not None:
        runs = [entries.option(entry, "--run") for at, entry in ours.items() if at[-1] == name]
        if not runs and name not in (place[-1] for place in _entries(config)) and ours:
            raise unknown("server of ours", name, (place[-1] for place in ours), str(config.path))
        ours = {at: entry for at, entry in ours.items() if entries.option(entry, "--run") in runs}
    changes = []
    for place, entry in ours.items():
        if entries.wraps(entry):
            _unwrap(config, place)
            changes.append(Change(place, entry, _value(config, place)))
        else:
            changes += _applied(config, [Change(place, entry, None)])
            _tidy(config, place[:-1])
    return changes


def _entries(config: Config, folder: Path | None = None) -> list[Place]:
    return [(*at, name) for at in lists_in(config.value, folder) for name in _value(config, at)]


def _value(config: Config, place: Place) -> JsonObject:
    node = config.document.node(place)
    assert node is not None
    value: JsonObject = node.value
    return value


def _run_name(config: Config, entry: str, what: str, options: Options) -> str:
    """A run that is still open must not be joined by another client, scenario or set of rules."""
    digest = hashlib.sha256(ascii((str(config.target), what, options.arguments(""))).encode())
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', entry).strip('-') or 'run'}-{digest.hexdigest()[:4]}"


def _applied(config: Config, changes: list[Change]) -> list[Change]:
    for change in changes:
        if change.after is None:
            config.document.remove(change.place)
            config.receipt.pop(change.place, None)
        else:
            config.document.set(change.place, change.after)
            config.receipt.setdefault(change.place, (None, None))  # So `doctor` finds the file.
    return changes


def _unwrap(config: Config, place: Place) -> None:
    document, entry = config.document, _value(config, place)
    original, written = config.receipt.pop(place, (None, None))
    if original and written == document.source(place):
        document.set_source(place, original)
        return
    before = jsonc.parse(original).value if original else None
    untouched = before and written and jsonc.parse(written).value == entry  # Only laid out anew.
    if not untouched:
        closed = sandbox.not_allowing(entry, entries.option(entry, "--out"), before or {})
        before = entries.unwrapped(closed, before)
    document.set(place, before)


def _tidy(config: Config, servers: Place) -> None:
    """Once the last of our entries has gone, a list that we made or filled is as it was."""
    document = config.document
    if _value(config, servers) or servers not in config.receipt:
        return
    before, _ = config.receipt.pop(servers)
    if (document.source(servers) or "")[1:-1].strip():
        return  # It holds a comment.
    if before is not None:
        document.set_source(servers, before)
        return
    document.remove(servers)
    if not (document.source(servers[:-1]) or "")[1:-1].strip():
        document.set_source(servers[:-1], "{}")
