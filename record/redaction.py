"""Keeps secrets, named fields and the scratch folder's path out of a record.

A value that came from a variable is written as `${NAME}`, as the scenario has it. Any other
becomes a keyed hash. Either way equal values stay equal, so grading needs no secret.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import orjson

from lostreply.record.blocks import changed_where
from lostreply.record.calls import matches
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, leaves, loads
from lostreply.record.reader import StoredEvent
from lostreply.record.searching import SHORTEST, Mark, Marks, Swaps

PREFIX = "redacted:"

_PAYLOADS = (
    *("arguments", "result", "error", "failure", "state", "edits", "scenario", "rules"),
    *("details", "answer", "message", "tools", "definition", "expect", "labels", "agent", "unread"),
    *("reply", "sentence"),
)
_PATHS = ("source", "folder", "file", "name")
_COMPARED = ("run", "tools", "expectation", "state")
_OWN_WORDS = (
    b"content text type isError structuredContent message status success failure unverified"
)
"""What grading reads in a result or a claim."""
STAND_IN = rf"({PREFIX}[0-9a-f]{{16}})"
_PATTERNS = {"$like", "$text", "$one_of", "$values", "$clock", "$day", "$created", "$existing"}
"""Of `expect`. Hashed whole, one would pass for a value that the agent has got wrong."""
_FEW = 64
_COMPARED_BYTES = 16 << 20


def map_strings(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def holds_stand_in(value: Json) -> bool:
    return re.search(STAND_IN.encode(), dumps(value)) is not None


def _is_prose(key: str, value: Json) -> bool:
    """An event's own words have no spaces, so a sentence under any key may quote a secret."""
    return isinstance(value, str) and " " in value and key not in _PATHS


class Redactor:
    """One run's masking of secrets and named fields."""

    def __init__(self, key: bytes, fields: Iterable[str] = ()) -> None:
        self._key = key
        self._fields = [field.casefold() for field in fields]
        self._known = Swaps()
        self._aliases = Swaps()
        self._learned = Swaps()
        self._marks = Marks(key)
        """The learned values in place of `_learned`, once they are many or another process's."""
        self._by_marks = False
        self._in_clear = bytearray(_OWN_WORDS)
        self.on_learn: Callable[[Iterable[Mark]], None] | None = None
        self.originals: dict[str, Json] = {}
        """By stand-in, what `restored` puts back."""
        self.on_hash: Callable[[str, Json], None] | None = None

    def alias(self, text: str, name: str) -> None:
        self._known.add(text, f"${{{name}}}")
        self._aliases.add(text, f"${{{name}}}")
        self.originals[f"${{{name}}}"] = text

    def hide(self, text: str, *, inherited: bool = False) -> None:
        """What every process inherits is not given to `on_hash`, which may store it."""
        if text.startswith(PREFIX):  # The scenario came from a record.
            return
        token = self.digest(text) if inherited else self.hashed(text)
        self._known.add(text, token)
        self.originals[token] = text

    def hide_within(self, context: str, text: str) -> None:
        """For a value that only what stands round it tells from a chance match."""
        before, _, after = context.rpartition(text)
        self._known.add(context, before + self.hashed(text) + after)

    def learn(self, text: str) -> None:
        """Hide a value from now on, for as long as the run lasts."""
        if len(text) < SHORTEST or text in self._learned.table or text.startswith(PREFIX):
            return
        marks = [*self._marks.of(text, stand_in := self.digest(text))]
        # Hiding it only now would keep nothing back, and would make equal values differ.
        if marks[0].digest in self._marks.stand_ins or dumps(text)[1:-1] in self._in_clear:
            return
        if self._by_marks or len(self._learned.table) >= _FEW:
            self._add_marks(marks)
        else:
            self._learned.add(text, stand_in)
        if self.on_learn:
            self.on_learn(marks)

    def recognise(self, marks: list[Mark]) -> None:
        """Hide the values that another process of the run has learned."""
        own = {*self._learned.table.values(), *self._known.table.values()} if marks else ()
        if new := [mark for mark in marks if mark.stand_in not in own]:
            self._add_marks(new)

    def _add_marks(self, marks: list[Mark]) -> None:
        few, self._learned, self._by_marks = self._learned.table, Swaps(), True
        for mark in (*(each for pair in few.items() for each in self._marks.of(*pair)), *marks):
            self._marks.add(mark)

    def marks_of(self, values: dict[str, Json]) -> list[Mark]:
        """For those of `values`, by stand-in, that are searched for."""
        texts = ((text, token) for token, text in values.items() if isinstance(text, str))
        sought = (pair for pair in texts if pair[0] in self._known.table)
        return [mark for pair in sought for mark in self._marks.of(*pair)]

    def note_recorded(self, event: StoredEvent) -> None:
        """Grading compares later events with the scenario, the tools and the states so far."""
        if self._fields and event["event"] in _COMPARED and len(self._in_clear) < _COMPARED_BYTES:
            held = [event[key] for key in _PAYLOADS if key in event]
            self._in_clear += re.sub(STAND_IN.encode(), b"", dumps(held))

    def hashed(self, value: Json) -> str:
        if isinstance(value, str) and value.startswith(PREFIX):
            return value
        token = self.digest(value)
        if self.on_hash and token not in self.originals:
            self.originals[token] = value
            self.on_hash(token, value)
        return token

    def digest(self, value: Json) -> str:
        import hmac

        if isinstance(value, float) and value.is_integer():  # A REAL column makes 5 into 5.0.
            value = int(value)
        return PREFIX + hmac.digest(self._key, canonical(value), "sha256").hex()[:16]

    def text(self, text: str) -> str:
        text = self._known.apply(text)
        learned = self._marks.apply if self._by_marks else self._learned.apply
        if PREFIX not in text:
            return learned(text)
        parts = re.split(STAND_IN, text)  # A PIN could be found in a hash.
        parts[::2] = map(learned, parts[::2])
        return "".join(parts)

    def state(self, state: Json) -> Json:
        """A state as it is compared. Learned values are left, or learning one would be a change."""
        state = self.fields(state)
        if (known := self._known).table and known.occur_in(dumps(state)):
            return changed_where(state, known.occur_in, lambda part: map_strings(part, known.apply))
        return state

    def lines(self, events: Sequence[Json]) -> list[bytes]:
        """Each event as the record holds it. This is on every call's path."""
        if self._fields:
            return [*map(self._line_without_fields, events)]
        try:
            lines = [*map(orjson.dumps, events)]
        except TypeError:
            lines = [*map(dumps, events)]
        if self._known.table or self._learned.table or self._by_marks:
            return [*map(self._with_values_masked, events, lines)]
        return lines

    def _line_without_fields(self, event: StoredEvent) -> bytes:
        event = self._with_fields_masked(event)
        line = self._with_values_masked(event, dumps(event))
        if event["event"] in _COMPARED:
            self.note_recorded(loads(line))
        return line

    def _with_values_masked(self, event: StoredEvent, line: bytes) -> bytes:
        known, learned = self._known, self._learned
        if (
            (known.table and known.occur_in(line))
            or (learned.table and learned.occur_in(line))
            or self._by_marks
        ):
            held = (
                key for key, value in event.items() if key in _PAYLOADS or _is_prose(key, value)
            )
            return dumps(event | {key: map_strings(event[key], self.text) for key in held})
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
        if isinstance(value, dict) and not _PATTERNS.isdisjoint(value):
            return {
                name: [*map(self._hidden, part)] if isinstance(part, list) else self._hidden(part)
                for name, part in value.items()
            }
        return self._hidden(value)

    def _hidden(self, value: Json) -> str:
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
