"""Making up a value that fits a schema and looks like a server's answer to a call."""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random

from lostreply.faults import ids, patterns
from lostreply.faults.schemas import Schema, properties, required, types
from lostreply.record import clock, guesses
from lostreply.record.calls import Call
from lostreply.record.jsonio import Json, JsonObject

SENTENCE = "The operation completed successfully."

_OPTIONAL_DEPTH = 3
_DEEPEST = 12
_FORMATS = {
    "email": "noreply@example.com",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "duration": "PT1H",
}


def _noun(name: str) -> str:
    words: list[str] = re.findall(r"[A-Za-z][a-z]+", name)
    return next((word for word in reversed(words) if not guesses.sounds_like_an_id(word)), "")


def new_id(name: str, random: Random) -> str:
    """With nothing to copy, `create_invoice` or `invoice_id` gives an id such as INV-17."""
    return f"{(_noun(name) or 'ref')[:3].upper()}-{random.randint(11, 60)}"


class Sampler:
    """A maker of values that fit one schema, as the answer to one call."""

    def __init__(self, schema: Schema, call: Call, random: Random) -> None:
        self._schema = schema
        self._call = call
        self._random = random

    def sample(self) -> Json:
        return self._best(self._schema.root, "", self._call.arguments, [], 0)

    def sample_of(self, part: Json, key: str) -> Json:
        """A value for one field, whose schema is `part`."""
        return self._best(part, key, {}, [], 1)

    def _best(self, part: Json, key: str, given: JsonObject, shown: list[Json], depth: int) -> Json:
        """The first valid candidate, or else the last. `shown` is an enclosing example's value."""
        value = None
        for value in self._candidates(part, key, given, shown, depth):
            if not isinstance(part, dict) or not self._schema.errors(value, part):
                break
        return value

    def _candidates(
        self, part: Json, key: str, given: JsonObject, shown: list[Json], depth: int
    ) -> Iterator[Json]:
        if key in given:
            yield given[key]
        alternatives = self._schema.alternatives(part) if depth < _DEEPEST else []
        for each in sorted(alternatives, key=lambda each: types(each) == ["null"]):
            stated = each.get("examples")
            examples = [*shown, *(stated if isinstance(stated, list) else ())]
            if properties(each):
                yield from self._objects(each, given, examples, depth)
            for example in examples:
                if guesses.sounds_like_an_id(key) and type(example) in (str, int):
                    yield from ids.others(example, self._random)
                yield example
            if "const" in each:
                yield each["const"]
            if "default" in each and not (
                guesses.sounds_like_an_id(key) and each["default"] is None
            ):
                yield each["default"]
            if isinstance(each.get("enum"), list):
                yield from sorted(each["enum"], key=_by_good_news)
            if (
                depth
                and key not in ("id", "result")
                and any("null" in types(one) for one in alternatives)
            ):
                yield None  # Better than an invention, where the schema allows it.
            if guesses.BAD_NEWS.search(key):
                yield from (None, False, [], "", 0)
            for kind in types(each) or ["string"]:
                yield from self._of_type(kind, each, key, given, depth)

    def _objects(
        self, part: JsonObject, given: JsonObject, examples: list[Json], depth: int
    ) -> Iterator[JsonObject]:
        example = next((each for each in examples if isinstance(each, dict)), {})
        fields, needed = properties(part), required(part)
        if depth == 0 and "id" in fields:
            given = {**self._subject(fields, example), **given}
        whole = {
            key: self._best(
                fields.get(key), key, given, [example[key]] if key in example else [], depth + 1
            )
            for key in {**fields, **dict.fromkeys(needed)}
            if key in needed
            or key in example
            or (depth < _OPTIONAL_DEPTH and (key in given or not guesses.BAD_NEWS.search(key)))
        }
        yield whole
        yield {key: value for key, value in whole.items() if key in needed}

    def _subject(self, fields: JsonObject, example: JsonObject) -> JsonObject:
        """`update_ticket(ticket_id=T-3)` answers about T-3, where a creation has a new id."""
        stated = (each.get("examples") for each in self._schema.alternatives(fields["id"]))
        known = [example.get("id"), *(each[0] for each in stated if each and type(each) is list)]
        styles = {re.sub(r"\d+", "", each) for each in known if isinstance(each, str)}
        tool = self._call.tool.casefold()
        for name, value in self._call.arguments.items():
            if name in fields or not guesses.sounds_like_an_id(name):
                continue
            if styles:
                same_kind = re.sub(r"\d+", "", str(value)) in styles
            else:
                same_kind = _noun(name).casefold() in tool and not guesses.CREATES.search(tool)
            if same_kind:
                return {"id": value}
        return {}

    def _of_type(
        self, kind: str, part: JsonObject, key: str, given: JsonObject, depth: int
    ) -> Iterator[Json]:
        match kind:
            case "string":
                yield from self._strings(part, key)
            case "integer" | "number":
                yield self._random.randint(11, 60) if guesses.sounds_like_an_id(key) else 1
                yield from _within_bounds(part)
            case "boolean":
                yield True
            case "null":
                yield None
            case "object":
                yield from self._objects(part, given, [], depth)
            case "array":
                yield from self._arrays(part, key, given, depth)

    def _arrays(self, part: JsonObject, key: str, given: JsonObject, depth: int) -> Iterator[Json]:
        items = part.get("items")
        if isinstance(leading := part.get("prefixItems", items), list):
            yield [self._best(each, "", given, [], depth + 1) for each in leading]
        # A batch is usually answered item for item.
        sent = next((value for value in given.values() if isinstance(value, list)), [])
        if sent and all(isinstance(item, dict) for item in sent):
            yield [self._best(items, "", item, [], depth + 1) for item in sent]
        count = part.get("minItems") or int(guesses.sounds_like_an_id(key))
        yield [self._best(items, key, {}, [], depth + 1) for _ in range(count)]

    def _strings(self, part: JsonObject, key: str) -> Iterator[str]:
        form, now = part.get("format"), datetime.fromtimestamp(clock.now() // 1_000_000, UTC)
        if form == "uuid":
            yield str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        elif form == "date" or (form is None and guesses.DATE_FIELD.search(key)):
            yield f"{now:%Y-%m-%d}"
        elif form == "time":
            yield f"{now:%H:%M:%SZ}"
        elif form == "date-time" or guesses.TIME_FIELD.search(key):
            yield f"{now:%Y-%m-%dT%H:%M:%SZ}"
        elif form in _FORMATS:
            yield _FORMATS[form]
        shortest, longest = part.get("minLength", 0), part.get("maxLength")
        if isinstance(part.get("pattern"), str):
            for repeats in (2, 1, 0, *range(3, shortest + 1)):
                if text := patterns.matching(part["pattern"], self._random, repeats):
                    yield text
        if guesses.sounds_like_an_id(key):
            text = new_id(key if _noun(key) else self._call.tool, self._random)
        else:
            text = SENTENCE if key in guesses.SENTENCE_FIELDS else "ok"
        yield text.ljust(shortest, "0")[:longest]


def _by_good_news(value: Json) -> tuple[bool, bool]:
    return not guesses.GOOD_NEWS.search(str(value)), value is None or bool(
        guesses.BAD_NEWS.search(str(value))
    )


def _within_bounds(part: JsonObject) -> Iterator[float]:
    names = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
    bounds = [part[name] for name in names if type(part.get(name)) in (int, float)]
    step = part.get("multipleOf") or 1
    for bound in bounds or [step]:
        nearest = math.ceil(bound / step) * step
        yield from (nearest, nearest + step, nearest - step)
    if bounds:
        yield sum(bounds) / len(bounds)
