"""The arguments to try a tool with: from earlier records, and then from its schema.

Names only aim an attempt here. Whether it worked is read from the state.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from random import Random

from lostreply.experiments.arguments import ADDRESSES, MADE_UP, arguments_for, made_up_text
from lostreply.experiments.check.generating import generated
from lostreply.experiments.check.subject import Subject
from lostreply.faults.schemas import Schema, properties, required
from lostreply.grading.state import collections
from lostreply.record import guesses
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps
from lostreply.record.reader import find_runs
from lostreply.record.redaction import PREFIX
from lostreply.runs.run import Run
from lostreply.scenario.tool_facts import hint
from lostreply.scenario.variables import put_in

_FROM_RECORDS = 5
_SWAPS = 16
_LARGEST = 1000
"""A generated number may be a count or a time to wait, so it is kept small."""

Route = tuple[str | int, ...]
Recorded = dict[tuple[str, str], list[JsonObject]]


def recorded_calls(paths: Iterable[Path]) -> Recorded:
    """By backend and tool, the arguments of a few calls that succeeded."""
    found: Recorded = {}
    for path in paths:
        if not (folders := list(find_runs(path))):
            raise InputError("no runs here. A run is a folder that holds record.jsonl.", str(path))
        for call in (each for folder in folders for each in Record.load(folder).calls.values()):
            kept = found.setdefault((call.backend, call.tool), [])
            worked = any(each.committed for each in call.executions)
            masked = PREFIX in dumps(call.arguments).decode()  # The value itself is not on record.
            if worked and not masked and len(kept) < _FROM_RECORDS and call.arguments not in kept:
                kept.append(call.arguments)
    return found


class Sources:
    def __init__(self, run: Run, subjects: list[Subject], recorded: Recorded, seed: int) -> None:
        self._run, self._subjects, self._recorded, self._seed = run, subjects, recorded, seed
        self._random = Random(seed)
        self._generated: dict[str, list[Json]] | None = None
        if run.scenario.shared:  # What an earlier check made up is still there.
            self._random.seed(run.variables["RUN_ID"])

    def text(self) -> str:
        return made_up_text(self._random)

    def why_not_made_up(self, subject: Subject) -> str | None:
        if hint(subject.definition, "openWorldHint"):
            return "it reaches the outside world (openWorldHint), so it gets no made-up arguments"
        if arguments_for(subject.definition, Random()) is None:
            return "it needs a network address, and none is ever made up"
        return None

    async def candidates(self, subject: Subject) -> AsyncIterator[tuple[str, JsonObject]]:
        """Each with where it is from, the likeliest first, and none twice."""
        seen = set()
        async for origin, arguments in self._candidates(subject):
            if (mark := canonical(arguments)) not in seen:
                seen.add(mark)
                yield origin, arguments

    async def _candidates(self, subject: Subject) -> AsyncIterator[tuple[str, JsonObject]]:
        for each in self._recorded.get((subject.backend, subject.name), ()):
            yield "records", put_in(each, self._run.variables)
        if self.why_not_made_up(subject):
            return
        tool, schema = subject.definition, subject.schema
        plain = arguments_for(tool, self._random) or {}
        rows, common = self._rows(subject), self._common(subject)
        filled = [arguments_for(tool, self._random, common) or {}]
        filled += [_from_row(plain, row, schema) | _only(common, plain) for row in rows[:8]]
        for each in (*filled, plain):
            if not schema.errors(each):
                yield "schema", each
        values = [*self._folders(subject), *dict.fromkeys(v for _, v in _leaves(rows[:8]) if v)]
        swaps = (
            swapped
            for value in values
            for route, old in _leaves(plain)
            if type(old) is type(value)
            and not schema.errors(swapped := _with(filled[0], route, value))
        )
        for _, each in zip(range(_SWAPS), swaps, strict=False):
            yield "schema", each
        if schema.errors(plain) or not all(MADE_UP.fullmatch(str(v)) for _, v in _leaves(plain)):
            for each in await self._examples(subject):
                yield "schema", each | _only(common, each)

    def _rows(self, subject: Subject) -> list[JsonObject]:
        """Rows to aim at. Where the data may be real, only those that this check wrote."""
        watch = subject.watch
        present = {} if subject.shared else collections(watch.state)
        named = set(guesses.words(" ".join([subject.name, *properties(subject.schema.root)])))

        def is_named(path: str) -> bool:
            return any(word[:-1] in path.lower() for word in named if len(word) > 3)

        likely = [row for path in filter(is_named, present) for row in present[path][:-4:-1]]
        others = [rows[-1] for rows in present.values() if rows]
        return [*likely, *watch.written[:-4:-1], *others]

    def _common(self, subject: Subject) -> JsonObject:
        """The arguments that two other tools worked with alike, such as a repository's path."""
        used = [s.first.arguments for s in self._subjects if s.first and s.watch is subject.watch]
        folders = self._folders(subject)
        return {
            name: value
            for each in used
            for name, value in each.items()
            if value in folders
            or (not subject.shared and sum(o.get(name) == value for o in used) > 1)
            if not MADE_UP.search(dumps(value).decode())
        }

    def _folders(self, subject: Subject) -> list[str]:
        """The folders of the run's own that the server was given."""
        command = self._run.expand(self._run.scenario.backends[subject.backend].command) or ()
        return [w for w in command if w.startswith(str(self._run.scratch)) and os.path.isdir(w)]

    async def _examples(self, subject: Subject) -> list[JsonObject]:
        if self._generated is None:
            schemas = {each.label: _required_part(each.schema) for each in self._subjects}
            self._generated = await generated(schemas, self._seed)
        tamed = (self._tamed(e, subject.schema) for e in self._generated.get(subject.label, ()))
        return [each for each in tamed if each is not None]

    def _tamed(self, value: Json, schema: Schema) -> JsonObject | None:
        """Free text could be a path such as `/`, so it gives way to text that names nothing."""
        for route, old in _leaves(value):
            if any(part.get("format") in ADDRESSES for part in schema.at(route)):
                return None
            is_huge = type(old) in (int, float) and abs(old) > _LARGEST
            if isinstance(old, str) or is_huge:
                swapped = _with(value, route, _LARGEST if is_huge else self.text())
                if not schema.errors(swapped):
                    value = swapped
                elif "/" in str(old) and not any("enum" in part for part in schema.at(route)):
                    return None
        return value if isinstance(value, dict) and not schema.errors(value) else None

    def others(self, subject: Subject, arguments: JsonObject) -> Iterator[JsonObject]:
        """Arguments for another operation: made-up text anew, and then one value at a time."""
        renewed = arguments
        for route, old in _leaves(arguments):
            if isinstance(old, str) and route != (subject.key,):
                renewed = _with(renewed, route, MADE_UP.sub(lambda _: self.text(), old))
        changed = (
            _with(arguments, route, new)
            for route, old in [*_leaves(arguments)][::-1]
            if route != (subject.key,) and not self.why_not_made_up(subject)
            for new in self._near(old, subject.schema.at(route))
        )
        for each in (renewed, *changed):
            if each != arguments and not subject.schema.errors(each):
                yield each

    def _near(self, old: Json, parts: list[JsonObject]) -> list[Json]:
        if choices := [each for part in parts for each in part.get("enum", ()) if each != old]:
            return choices[:1]
        if type(old) in (int, float):
            return [old + self._random.randint(1, 3)]
        if isinstance(old, str) and "://" not in old:
            digit = max((at for at, sign in enumerate(old) if sign in "0123456789"), default=None)
            if digit is None:
                return [old + self.text()]
            return [
                f"{old[:digit]}{(int(old[digit]) + 1) % 10}{old[digit + 1 :]}",
                old + self.text(),
            ]
        return []

    def spoilt(self, subject: Subject, arguments: JsonObject) -> Iterator[JsonObject]:
        """Arguments that fit the schema and that the server may refuse, one value at a time."""
        for route, old in _leaves(arguments):
            if route == (subject.key,):
                continue
            wrong: list[Json] = [_LARGEST, -1] if type(old) in (int, float) else []
            is_named = isinstance(old, str) and not MADE_UP.fullmatch(old) and "://" not in old
            for new in [self.text()] if is_named else wrong:
                if not subject.schema.errors(each := _with(arguments, route, new)):
                    yield each
                    # A batch may keep what came before the item that it refuses.
                    if len(route) > 1 and isinstance(items := arguments[str(route[0])], list):
                        yield each | {str(route[0]): [*items, *each[str(route[0])]]}


def _required_part(schema: Schema) -> JsonObject:
    names = required(schema.root)
    needed = {name: part for name, part in properties(schema.root).items() if name in names}
    closed = {"additionalProperties": False} if len(needed) == len(names) else {}
    return schema.root | {"type": "object", "properties": needed} | closed


def _only(values: JsonObject, arguments: JsonObject) -> JsonObject:
    return {name: value for name, value in values.items() if name in arguments}


def _from_row(arguments: JsonObject, row: JsonObject, schema: Schema) -> JsonObject:
    """With the row's value wherever a name suggests one."""
    for route, _ in _leaves(arguments):
        name = next((step for step in route[::-1] if isinstance(step, str)), "")
        last = "".join(guesses.words(name)[-1:])
        for field in (name, last, last.removesuffix("s")):
            if isinstance(value := row.get(field), str | int | float):
                swapped = _with(arguments, route, value)
                if schema.errors(swapped) <= schema.errors(arguments):
                    arguments = swapped
                    break
    return arguments


def _leaves(value: Json, route: Route = ()) -> Iterator[tuple[Route, Json]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*route, step))
    else:
        yield route, value


def _with(value: Json, route: Route, new: Json) -> Json:
    if not route:
        return new
    copy = value.copy()
    copy[route[0]] = _with(value[route[0]], route[1:], new)
    return copy
