"""VS Code's sandbox, in which a server may write only where its own entry allows."""

from __future__ import annotations

from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject


def is_on(entry: JsonObject) -> bool:
    return entry.get("sandboxEnabled") is True


def writable(entry: JsonObject) -> list[str]:
    node: Json = entry
    for key, kind in (("sandbox", dict), ("filesystem", dict), ("allowWrite", list)):
        if not isinstance(node := node.get(key) or kind(), kind):
            raise InputError(f"its `{key}` must be {'a list' if kind is list else 'an object'}.")
    return [each for each in node if isinstance(each, str)]


def allowing(entry: JsonObject, folder: str) -> JsonObject:
    if not is_on(entry) or folder in writable(entry):
        return entry
    return _with_writable(entry, [folder, *writable(entry)])


def not_allowing(entry: JsonObject, folders: list[str], original: JsonObject) -> JsonObject:
    """`entry` without what `allowing` added to `original`."""
    added = set(folders) & set(writable(entry)) - set(writable(original))
    if not added:
        return entry
    return _with_writable(entry, [each for each in writable(entry) if each not in added])


def _with_writable(entry: JsonObject, folders: list[str]) -> JsonObject:
    rules = entry.get("sandbox") or {}
    files = _with(rules.get("filesystem") or {}, "allowWrite", folders)
    return _with(entry, "sandbox", _with(rules, "filesystem", files))


def _with(parent: JsonObject, key: str, value: Json) -> JsonObject:
    """An empty `value` takes the key out."""
    return {name: each for name, each in (parent | {key: value}).items() if name != key or value}
