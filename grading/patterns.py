"""The patterns that `expect` may have in place of a value, and what they come to in one run."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial

from lostreply.grading import clock
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.state import Effect
from lostreply.grading.values import ANY, WORD, Test, brief, fingerprint, holds
from lostreply.record.jsonio import Json, JsonObject, dumps, leaves

CREATED = "$created"
ENTRY = "$entry"
EXISTING = "$existing"
WHERE = "$where"
TEXT = "$text"
LIKE = "$like"
CLOCK = "$clock"
DAY = "$day"
ZONE = "$zone"
ONE_OF = "$one_of"
VALUES = "$values"
UNSURE = "$unsure"

JOINERS = "_+/=.:-"
"""What may stand inside one generated word, such as a UUID or a time."""

_SHAPES: dict[str, dict[str, type | tuple[type, ...]]] = {
    CREATED: {CREATED: str, ENTRY: int},
    EXISTING: {EXISTING: str, WHERE: dict},
    TEXT: {TEXT: list},
    LIKE: {LIKE: str},
    CLOCK: {CLOCK: (int, float)},
    DAY: {DAY: int, ZONE: int},
    ONE_OF: {ONE_OF: list},
    VALUES: {VALUES: list},
    UNSURE: {UNSURE: object},
}
_PLAIN_LINE = re.compile(r'[^\n"]*')
_WHOLE = re.compile(r"-?[0-9]{1,4300}")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")

Entry = tuple[str, int]
"""A collection's path, and a place in what `expect` lists as created there, counted from 1."""


def operator(pattern: Json) -> str | None:
    """Which pattern this is. Any other object is a value, whatever its keys start with."""
    if not isinstance(pattern, dict):
        return None
    return next((n for n in pattern if n in _SHAPES and pattern.keys() <= _SHAPES[n].keys()), None)


def uses(pattern: Json, name: str, place: str = "") -> Iterator[tuple[str, JsonObject]]:
    """Each use of the operator `name`, with the dotted path of its field."""
    found = operator(pattern)
    if found == name:
        yield place, pattern
    elif isinstance(pattern, dict):
        for key, item in pattern.items():
            yield from uses(item, name, place if found else f"{place}.{key}")
    elif isinstance(pattern, list):
        for item in pattern:
            yield from uses(item, name, place)


class Binder:
    """Turns patterns into tests, from what one run made, found and was told."""

    def __init__(self, run: RunAnalysis, path: Callable[[str], str], *, trusting: bool) -> None:
        self.path = path
        """Gives the path of the collection that a name means."""
        self.candidates: dict[Entry, list[Effect]] = {}
        """The new rows that each entry may stand for."""
        self.mistakes: list[str] = []
        self._run, self._trusting = run, trusting
        self._period = clock.Period.of(run.record)
        self._created: dict[str, list[Effect]] = {}
        for effect in run.effects:
            if effect.kind == "created":
                self._created.setdefault(effect.collection, []).append(effect)
        self._tests: dict[Hashable, Test] = {}
        self._lists: list[list[Effect]] = []
        """Keeps alive the lists whose addresses are in the keys of `_tests`."""

    def row(self, pattern: JsonObject, collection: str) -> JsonObject:
        return {name: self._bound(item, f"{collection}.{name}") for name, item in pattern.items()}

    def created(self, path: str) -> list[Effect]:
        return self._created.setdefault(path, [])

    def entry(self, reference: JsonObject) -> Entry:
        return self.path(str(reference[CREATED]).rpartition(".")[0]), reference.get(ENTRY, 0)

    def _bound(self, pattern: Json, at: str) -> Json:
        if isinstance(pattern, list):
            return self._run.layout.marked([self._bound(item, at) for item in pattern], at)
        if (name := operator(pattern)) is None:
            return self.row(pattern, at) if isinstance(pattern, dict) else pattern
        if not all(isinstance(item, _SHAPES[name][key]) for key, item in pattern.items()):
            self.mistakes.append(f"`expect` has {brief(pattern)}, which is not how {name} is used.")
            return ANY
        if name == UNSURE:
            return self._bound(pattern[name], at) if self._trusting else ANY
        # Entries that ask for the same share a test, and so the search for the rows that pass it.
        key: Hashable = at, repr(pattern)
        if name == CREATED:
            self._lists.append(self._made(pattern))
            key = pattern[name], id(self._lists[-1])
        elif any(uses(pattern, CREATED)):
            return self._test(name, pattern, at)
        if key not in self._tests:
            self._tests[key] = self._test(name, pattern, at)
        return self._tests[key]

    def _test(self, name: str, pattern: JsonObject, at: str) -> Test:
        if name not in (CREATED, EXISTING):
            words = _whole_words(pattern[name]) if name == TEXT else []
            return Test(self._passes(name, pattern, at), words=words)
        # A table's keys are text, even where the rows that refer to them hold numbers.
        referred = self._referred(pattern)
        prints = set(map(fingerprint, referred))
        prints |= {str(each) for each in prints if type(each) is int}
        plain = all(type(each) in (str, int) for each in referred)
        numbers = {int(each) for each in prints if type(each) is str and _WHOLE.fullmatch(each)}
        return Test(
            lambda v: fingerprint(v) in prints or (type(v) is int and str(v) in prints),
            among=prints | numbers if plain else None,
        )

    def _passes(self, name: str, pattern: JsonObject, at: str) -> Callable[[Json], bool]:
        given = pattern[name]
        if name == CLOCK:
            return lambda v: (t := clock.seconds(v)) is not None and self._period.has(t - given)
        if name == DAY:
            days = self._period.days(pattern.get(ZONE, 0))
            return lambda value: (day := clock.day(value)) is not None and day - given in days
        if name == ONE_OF:
            options = [self._bound(each, at) for each in given]
            return lambda value: any(holds(value, each) for each in options)
        if name == VALUES:
            wanted = [{"": self._bound(each, at)} for each in given]
            return lambda value: holds(_members(value), wanted)
        return partial(self._fits_text, given if name == TEXT else [pattern])

    def _referred(self, pattern: JsonObject) -> list[Json]:
        name, _, column = pattern[operator(pattern) or ""].rpartition(".")
        rows: Iterable[JsonObject]
        if EXISTING in pattern:
            where = pattern.get(WHERE, {})
            rows = self._run.initial_index(self.path(name)).fitting_rows(where)
        else:
            rows = (effect.row for effect in self._made(pattern))
        return [row[column] for row in rows if column in row]

    def _made(self, reference: JsonObject) -> list[Effect]:
        entry = self.entry(reference)
        return self.candidates[entry] if entry in self.candidates else self.created(entry[0])

    def _fits_text(self, parts: list[Json], text: Json) -> bool:
        if not isinstance(text, str):
            return False
        reached = {0}
        for part in parts:
            reached = {end for start in reached for end in self._ends(part, text, start)}
        return len(text) in reached

    def _ends(self, part: Json, text: str, start: int) -> Iterator[int]:
        """Where `part` may end, if it begins at `start`."""
        name = operator(part)
        spellings: Iterable[Json] = ()
        if part == ANY:
            # Unbounded, it would swallow a second copy of the line or the entry that it is in.
            spellings = self._sent.intersection(text[start : start + n] for n in self._sent_lengths)
            yield from range(start, _end_of(_PLAIN_LINE, text, start) + 1)
        elif name == LIKE:
            yield from range(start + 1, _end_of(_alike(str(part[LIKE])), text, start) + 1)
        elif name == ONE_OF:
            yield from (end for each in part[ONE_OF] for end in self._ends(each, text, start))
        elif name in (CREATED, EXISTING):
            spellings = self._referred(part)
        elif name in (CLOCK, DAY):
            shapes = (clock.DATE,) if name == DAY else (clock.TIME, _NUMBER)
            found = (text[start : _end_of(shape, text, start)] for shape in shapes)
            spellings = [each for each in found if holds(each, self._bound(part, ""))]
        else:
            spellings = [part]
        yield from (start + len(s) for s in map(str, spellings) if text.startswith(s, start))

    @cached_property
    def _sent(self) -> set[str]:
        """The agent's own wording, as it may stand in a text."""
        sent = leaves([call.arguments for call in self._run.calls])
        texts = {form for each in sent if isinstance(each, str) for form in (each, each.strip())}
        return texts | {dumps(each)[1:-1].decode() for each in texts}

    @cached_property
    def _sent_lengths(self) -> set[int]:
        return set(map(len, self._sent))


def _whole_words(parts: list[Json]) -> list[str]:
    """The words of a `$text` that no other part can run into."""
    spelt = "".join(part if isinstance(part, str) else "_\0_" for part in parts)
    return WORD.findall(re.sub(r"\w*\0\w*", " ", spelt))


def _members(value: Json) -> Json:
    """The members of an object or a list as rows, which are compared in any order."""
    members = value.values() if isinstance(value, dict) else value
    return [{"": each} for each in members] if isinstance(value, dict | list) else None


def _alike(example: str) -> re.Pattern[str]:
    """As many words as the example has, and no punctuation that would end a field."""
    marks = re.escape(JOINERS + re.sub(r"[\w\s]", "", example))
    gap = r"\s+" if "\n" in example else "[ \t]+"
    return re.compile(rf"[\w{marks}]*(?:{gap}[\w{marks}]+){{0,{max(0, len(example.split()) - 1)}}}")


def _end_of(shape: re.Pattern[str], text: str, start: int) -> int:
    found = shape.match(text, start)
    return found.end() if found else start
