"""A scripted agent's reading of a reply, from nothing but what any client would see."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import jmespath
from jmespath.exceptions import JMESPathError

from lostreply.record import guesses
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, JsonObject, canonical, leaves
from lostreply.scenario.free import without_free
from lostreply.scenario.model import Step

_BAD_REQUEST = (-32600, -32601, -32602)
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class ReplyReading:
    kind: Literal["ok", "throttled", "refused", "unclear"]
    """After `unclear` the call may have run. After `throttled` and `refused` it has not."""
    text: str = ""
    data: Json = None
    retry_after: float = 0.0


def interpret(reply: Reply) -> ReplyReading:
    text, error = reply.text, reply.error or {}
    # Not `reply.ok`, which knows of the scenario's `error_when`.
    if reply.result is not None and not reply.result.get("isError"):
        data = reply.data
        if re.match(r'\s*(\{\s*"|\[\s*[{"])', text):
            try:
                in_text = _DECODER.raw_decode(text.lstrip())[0]
                data = in_text if data is None else data
            except ValueError:
                if data is None or "" in leaves(data):
                    return ReplyReading("unclear", "the reply was cut short")
        return ReplyReading("ok", text, data)
    if guesses.TRANSIENT_ERROR.search(text):
        return ReplyReading("unclear", text)
    if guesses.THROTTLED.search(text):
        wait = guesses.RETRY_AFTER.search(f"{text} {error.get('data')}")
        return ReplyReading("throttled", text, retry_after=float(wait[1]) if wait else 1.0)
    refused = guesses.REFUSED.search(text) or error.get("code") in _BAD_REQUEST
    return ReplyReading("refused" if refused else "unclear", text)


def effects(step: Step, seen: ReplyReading) -> list[Json] | None:
    """What the read that verifies `step` shows of its effect. None if it is not legible."""
    assert step.verify is not None
    if step.verify.select:
        try:
            found = jmespath.search(
                step.verify.select, seen.text if seen.data is None else seen.data
            )
        except JMESPathError:
            return None
        return found if isinstance(found, list) else [found] if found else []
    wanted = without_free(step.arguments, (step.key, *step.free))
    if seen.data is None:
        return [True] if all(str(value) in seen.text for value in leaves(wanted)) else []
    return [each for each in _objects(seen.data) if _holds(each, wanted)]


def identity(effect: Json) -> bytes:
    return canonical(effect["id"] if isinstance(effect, dict) and "id" in effect else effect)


def corrected(data: Json, effect: Json) -> Json:
    """A write's `data`, put right by the record that was read back, if that is of its kind."""
    if not isinstance(effect, dict):
        return data
    if not isinstance(data, dict):
        return effect
    stems = {re.sub(r"\d+", "", str(each.get("id"))) for each in (data, effect)}
    return data | effect if data.keys() <= effect.keys() or len(stems) == 1 else data


def remover(tools: Iterable[JsonObject], read: str) -> tuple[str, str] | None:
    """The tool that removes one of the things that `read` lists, and its id argument."""
    for tool in tools:
        verb, _, noun = tool["name"].partition("_")
        required = tool.get("inputSchema", {}).get("required", [])
        removes = verb in guesses.REMOVING_VERBS and noun and noun in read
        if removes and required in (["id"], [f"{noun}_id"]):
            return tool["name"], required[0]
    return None


def lister(tools: Iterable[JsonObject], write: str) -> str | None:
    """The tool that lists what `write` creates, and needs no arguments."""
    verb, _, noun = write.partition("_")
    if verb not in guesses.ADDING_VERBS:
        return None
    fitting = re.compile(rf"{guesses.LISTING_PREFIX}{re.escape(noun)}(e?s)?")
    free = (tool for tool in tools if not tool.get("inputSchema", {}).get("required"))
    return next((tool["name"] for tool in free if fitting.fullmatch(tool["name"])), None)


def would_show(step: Step, seen: ReplyReading) -> bool:
    """Whether a listing is empty, or has the fields in which the step's effect would appear."""
    lists = [seen.data, *(seen.data.values() if isinstance(seen.data, dict) else ())]
    names = set(step.arguments) - {step.key, *step.free}
    return [each for each in lists if isinstance(each, list)] == [[]] or any(
        names <= row.keys() for row in _objects(seen.data)
    )


def embedded_calls(seen: ReplyReading, tools: Iterable[str]) -> Iterator[tuple[str, JsonObject]]:
    """The calls that a result spells out: a tool's name, and soon after it a JSON object."""
    for text in (seen.text, *(leaf for leaf in leaves(seen.data) if isinstance(leaf, str))):
        for tool in (each for each in tools if each in text):
            for found in re.finditer(rf"\b{re.escape(tool)}\b[^{{}}]{{0,60}}(?=\{{)", text):
                try:
                    yield tool, _DECODER.raw_decode(text, found.end())[0]
                except ValueError:
                    continue


def _objects(value: Json) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)


def _holds(have: Json, want: Json) -> bool:
    if isinstance(want, dict) and isinstance(have, dict):
        # A record may have another name for an argument, as `id` for `booking_id`.
        return all(
            _holds(have[name], value) if name in have else value in have.values()
            for name, value in want.items()
        )
    if isinstance(want, list) and isinstance(have, list):
        return all(any(_holds(each, item) for each in have) for item in want)
    return bool(have == want)
