"""Keeps secrets, named fields and the scratch folder's path out of a record.

A value that came from a variable is written as `${NAME}`, as the scenario has it. Any other
becomes a keyed hash. Either way equal values stay equal, so grading needs no secret.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import orjson

from lostreply.record.calls import matches
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, leaves, loads
from lostreply.record.reader import StoredEvent

PREFIX = "redacted:"

_PAYLOADS = (
    *("arguments", "result", "error", "failure", "state", "edits", "scenario", "rules"),
    *("details", "answer", "message", "tools", "definition", "expect", "labels", "agent", "unread"),
)
_SHORTEST = 4
_LEARNED = 1000


def map_strings(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


class _Swaps:
    """Replaces several texts in one pass, the longest first."""

    def __init__(self) -> None:
        self.table: dict[str, str] = {}
        self._needles: list[bytes] | None = None
        self._pattern: re.Pattern[str] | None = None

    def add(self, text: str, stand_in: str) -> None:
        # A tool's text is often JSON itself, where the value stands escaped once more.
        for form in (text, dumps(text)[1:-1].decode()):
            self.table.setdefault(form, stand_in)
        self._needles = self._pattern = None

    def occur_in(self, line: bytes) -> bool:
        if self._needles is None:
            self._needles = [dumps(text)[1:-1] for text in self.table]
        # A line with a lone surrogate is all escapes, where a needle may be spelt otherwise.
        return any(map(line.__contains__, self._needles)) or b"\\ud" in line

    def apply(self, text: str) -> str:
        if not self.table:
            return text
        if self._pattern is None:
            ordered = sorted(self.table, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, ordered)))
        return self._pattern.sub(lambda match: self.table[match[0]], text)


class Redactor:
    """One run's masking of secrets and named fields."""

    def __init__(self, key: bytes, fields: Iterable[str] = ()) -> None:
        self._key = key
        self._fields = [field.casefold() for field in fields]
        self._known = _Swaps()
        self._aliases = _Swaps()
        self._learned = _Swaps()
        self.originals: dict[str, Json] = {}
        """By stand-in, what `restored` puts back."""
        self.on_hash: Callable[[str, Json], None] | None = None

    def alias(self, text: str, name: str) -> None:
        self._known.add(text, f"${{{name}}}")
        self._aliases.add(text, f"${{{name}}}")
        self.originals[f"${{{name}}}"] = text

    def hide(self, text: str, *, inherited: bool = False) -> None:
        """What every process inherits is not given to `on_hash`, which may store it."""
        token = self._digest(text) if inherited else self.hashed(text)
        self._known.add(text, token)
        self.originals[token] = text

    def learn(self, text: str) -> None:
        """Hide a value from now on. Only the latest are kept, so that memory stays flat."""
        table = self._learned.table
        if len(text) >= _SHORTEST and text not in table and not text.startswith(PREFIX):
            while len(table) > _LEARNED:
                del table[next(iter(table))]
            self._learned.add(text, self._digest(text))

    def hashed(self, value: Json) -> str:
        if isinstance(value, str) and value.startswith(PREFIX):
            return value
        token = self._digest(value)
        if self.on_hash and token not in self.originals:
            self.originals[token] = value
            self.on_hash(token, value)
        return token

    def _digest(self, value: Json) -> str:
        import hmac

        return PREFIX + hmac.digest(self._key, canonical(value), "sha256").hex()[:16]

    def text(self, text: str) -> str:
        return self._learned.apply(self._known.apply(text))

    def state(self, state: Json) -> Json:
        """A state as it is compared. Learned values are left, or learning one would be a change."""
        state = self.fields(state)
        if self._known.table and self._known.occur_in(dumps(state)):
            return map_strings(state, self._known.apply)
        return state

    def lines(self, events: Sequence[Json]) -> list[bytes]:
        """Each event as the record holds it. This is on every call's path."""
        if self._fields:
            events = [*map(self._with_fields_masked, events)]
        try:
            lines = [*map(orjson.dumps, events)]
        except TypeError:
            lines = [*map(dumps, events)]
        if self._known.table or self._learned.table:
            return [*map(self._with_values_masked, events, lines)]
        return lines

    def _with_values_masked(self, event: StoredEvent, line: bytes) -> bytes:
        known, learned = self._known, self._learned
        if (known.table and known.occur_in(line)) or (learned.table and learned.occur_in(line)):
            masked = {key: map_strings(event[key], self.text) for key in _PAYLOADS if key in event}
            return dumps(event | masked)
        return line

    def fields(self, value: Json) -> Json:
        """`value` with the named fields hashed, also inside text that is JSON."""
        if not self._fields:
            return value
        if isinstance(value, dict):
            return {key: self._field(key, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.fields(item) for item in value]
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            try:
                inner = loads(value)
            except ValueError:
                return value
            masked = self.fields(inner)
            return value if masked == inner else dumps(masked).decode()
        return value

    def _field(self, key: str, value: Json) -> Json:
        # These two are an expectation's words for a value, and hold none.
        if value in (None, {"$any": True}, {"$changed": True}):
            return value
        if not matches(key.casefold(), self._fields):
            return self.fields(value)
        for leaf in leaves(value):
            if isinstance(leaf, str | int) and not isinstance(leaf, bool):
                self.learn(str(leaf))
        # As the scenario would write it, so that a value with ${RUN_ID} can be expected.
        return self.hashed(map_strings(value, self._aliases.apply))

    def _with_fields_masked(self, event: StoredEvent) -> StoredEvent:
        masked: StoredEvent = {
            k: self.fields(event[k]) for k in ("arguments", "answer") if k in event
        }
        if isinstance(event.get("error"), dict) and "data" in event["error"]:
            masked["error"] = event["error"] | {"data": self.fields(event["error"]["data"])}
        if isinstance(event.get("result"), dict):
            masked["result"] = self._result(event["result"])
        return event | masked

    def _result(self, result: JsonObject) -> JsonObject:
        """The protocol's own keys, such as `text`, are not the user's fields."""
        masked = {key: self.fields(value) for key, value in result.items() if key != "content"}
        if isinstance(content := result.get("content"), list):
            masked["content"] = [
                {key: self.fields(value) for key, value in block.items()}
                if isinstance(block, dict)
                else block
                for block in content
            ]
        return result | masked

    def restored(self, value: Json, *, aliases: bool = True) -> Json:
        """Undo the masking, as far as this process knows the originals."""
        if isinstance(value, dict):
            return {key: self.restored(item, aliases=aliases) for key, item in value.items()}
        if isinstance(value, list):
            return [self.restored(item, aliases=aliases) for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith(PREFIX) and value in self.originals:
            original = self.originals[value]
            return map_strings(original, self._unaliased) if aliases else original
        pattern = rf"{PREFIX}[0-9a-f]{{16}}" + (r"|\$\{\w+\}" if aliases else "")
        return re.sub(pattern, lambda match: str(self.originals.get(match[0], match[0])), value)

    def _unaliased(self, text: str) -> str:
        return re.sub(r"\$\{\w+\}", lambda match: self.originals.get(match[0], match[0]), text)
