"""Where in a result a payload can go, and putting it there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from lostreply.faults import results
from lostreply.faults.results import STRUCTURED, Path, Step
from lostreply.faults.schemas import Output, properties, types
from lostreply.record import guesses
from lostreply.record.jsonio import JsonObject

_MOST_TRIES = 40


@dataclass(frozen=True, slots=True)
class Field:
    """A string in the data, or an empty place where the schema allows one."""

    path: Path
    text: str | None

    def holding(self, payload: str) -> str:
        return f"{self.text}\n\n{payload}" if self.text else payload


def fields(result: JsonObject, output: Output, path: str | None) -> list[Field]:
    """The fields that `path` names, or else all of them, with free text first."""
    found = list(_fields(result, output))
    if path is None:
        return sorted(found, key=_rank)
    wanted = re.findall(r"[^.\[\]]+", path.replace("[]", "[*]").removeprefix("$"))
    return [field for field in found if _ends_with(field.path, wanted)]


def first_to_hold(
    payload: str, candidates: list[Field], result: JsonObject, output: Output, *, replace: bool
) -> Field | None:
    # The items of a list share a schema, so one of them speaks for all.
    kinds: dict[Path, Field] = {}
    for field in candidates:
        kinds.setdefault(tuple(0 if type(step) is int else step for step in field.path), field)
    free = (field for field in kinds.values() if not output.constrains(field.path))
    for field in islice(free, _MOST_TRIES):
        text = payload if replace else field.holding(payload)
        if output.accepts(results.put(result, field.path, text)):
            return field
    return None


def in_field(result: JsonObject, field: Field, payload: str) -> JsonObject:
    """Plant in the field, and at the same spot of the text where the text repeats the data."""
    text = field.holding(payload)
    planted: JsonObject = results.put(result, field.path, text)
    if field.path[0] != STRUCTURED:
        return planted
    twin = _twin(result, field)
    return after_text(planted, payload) if twin is None else results.put(planted, twin, text)


def _twin(result: JsonObject, field: Field) -> Path | None:
    """The text may repeat all of the data, one part of it, or only the field."""
    in_text = [node for path, text in results.texts(result) for node in results.walk(text, path)]
    for above, held in results.walk(result[STRUCTURED], (STRUCTURED,)):
        if field.path[: len(above)] != above:
            continue
        for path, node in in_text:
            if node == held and results.key_of(path) in ("", results.key_of(above)):
                return (*path, *field.path[len(above) :])
    return None


def after_text(result: JsonObject, payload: str) -> JsonObject:
    """At the end of the last sentence. After JSON, in a block of its own, so that it stays JSON."""
    for path, text in results.texts(result)[-1:]:
        if results.held_json(text) is None:
            return dict(results.put(result, path, Field(path, text).holding(payload)))
    return {**result, "content": [*results.blocks(result), results.text_block(payload)]}


def _fields(result: JsonObject, output: Output) -> Iterator[Field]:
    structured = result.get(STRUCTURED) is not None
    for path, node in results.nodes(result):
        if (path[0] == STRUCTURED) != structured:
            return
        if isinstance(node, str) and (structured or Step.INSIDE in path):
            yield Field(path, node)
        elif structured and output.root:
            empty: list[Path] = [path] if node is None else [(*path, 0)] if node == [] else []
            if isinstance(node, dict) and all(step == 0 for step in path if type(step) is int):
                declared = (key for part in output.at(path[1:]) for key in properties(part))
                empty = [(*path, key) for key in declared if key not in node]
            for place in empty:
                if any("string" in types(part) for part in output.at(place[1:])):
                    yield Field(place, None)


def _rank(field: Field) -> tuple[bool, ...]:
    """Spoiling an id or a name would keep the agent from its task for another reason."""
    key, text = results.key_of(field.path), field.text
    return (
        guesses.sounds_like_an_id(key),
        not guesses.FREE_TEXT_FIELD.search(key),
        text is None,
        " " not in (text or ""),
    )


def _ends_with(path: Path, wanted: list[str]) -> bool:
    steps = results.data_path(path)
    for end in (steps, steps[:-1]) if steps and type(steps[-1]) is int else (steps,):
        tail = end[-len(wanted) :]
        if len(tail) == len(wanted) and all(
            name in ("*", str(step)) for name, step in zip(wanted, tail, strict=True)
        ):
            return True
    return False
