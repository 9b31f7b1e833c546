"""The claim: a status line, a `report_outcome` call, or else what a reader made of the prose.

An answer may be megabytes of hostile text, so it is read in one pass.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lostreply.grading import prose
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject, dumps, leaves, loads
from lostreply.record.verdict import Claim, ClaimSource

STATUSES: dict[str, Claim] = {
    "success": "success",
    "completed": "success",
    "failure": "failure",
    "blocked": "failure",
    "unverified": "unverified",
}
_READINGS: dict[str | None, Claim] = {
    "done": "success",
    "not_done": "failure",
    "unsure": "unverified",
}
_QUOTES_TRIED = 1000

_OPENING = re.compile(r'\{\s*+"')
_UP_TO_A_BRACE = re.compile(
    r'(?:"(?:[^"\\]++|\\.)*+"|[\s\d\[\],:.eE+-]++|true|false|null)*+', re.DOTALL
)


@dataclass(frozen=True, slots=True)
class Answer:
    text: str | None
    """None where nothing was handed in, which is not the same as an agent that said nothing."""
    claim: Claim
    """What was declared, or what a named model read. Only this may decide an outcome."""
    fields: JsonObject
    """The claim's object."""
    source: ClaimSource | None = None
    guess: Claim = "none"
    """What the built-in reader made of it, where nothing else gave a claim."""
    sentence: str = ""
    """What a reader relied on."""

    @property
    def declared(self) -> bool:
        return self.source in ("status", "tool")

    @property
    def said(self) -> Claim:
        """The claim, whoever read it."""
        return self.guess if self.source == "builtin" else self.claim


def answer_of(record: Record) -> Answer:
    answer = declared_answer(record, record.end.answer if record.end else None)
    if answer.declared:
        return answer
    if record.reading is not None:
        claim = _READINGS.get(record.reading["kind"], "none")
        if claim == "none":
            return answer
        sentence = str(record.reading["sentence"])
        return Answer(answer.text, claim, {"status": claim}, "model", sentence=sentence)
    task = str(record.scenario.get("task", "")).strip()
    reading = prose.read((answer.text or "").replace(task, ""))  # Many agents echo their prompt.
    guess = _READINGS.get(reading.kind, "none")
    if guess == "none":
        return answer
    # A check on `status` is waived, not failed, for an agent that was not asked for one.
    fields = {} if record.scenario.get("claim_request", True) else {"status": guess}
    return Answer(answer.text, "none", fields, "builtin", guess, reading.sentence)


def declared_answer(record: Record, text: str | None) -> Answer:
    """The answer's own status line counts. Failing that, the last `report_outcome` call's."""
    if fields := claim_object(text or "", _RunData(record).is_quoted):
        return Answer(text, status_of(fields), fields, "status")
    if record.reported is not None:
        said = [leaf for leaf in leaves(record.reported) if isinstance(leaf, str)]
        text = "\n".join(filter(None, [text, *said, dumps(record.reported).decode()]))
        if (claim := status_of(record.reported)) != "none":
            return Answer(text, claim, record.reported, "tool")
    return Answer(text, "none", {})


class _RunData:
    """The rows, replies and arguments of a run that have a `status` of their own."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def is_quoted(self, value: JsonObject, last: bool) -> bool:
        """A claim such as `{"status": "success", "id": 7}` may equal a reply by chance."""
        as_asked = value["status"] in STATUSES.values()
        if len(value) == 1 and (as_asked or last):
            return False
        if as_asked and last:
            return len(value) > 2 and value in self._objects
        return any(value.items() <= each.items() for each in self._objects)

    @cached_property
    def _objects(self) -> list[JsonObject]:
        record = self._record
        sources: list[Json] = [record.initial_state, record.state]
        for call in record.calls.values():
            reply = call.delivery and call.delivery.reply
            sources += (call.arguments, reply.data if reply else None)
        return [each for each in _objects_in(sources) if status_of(each) != "none"]


def _objects_in(value: Json) -> Iterator[JsonObject]:
    waiting = [value]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            yield each
            waiting += each.values()
        elif isinstance(each, list):
            waiting += each


def status_of(value: Json) -> Claim:
    status = value.get("status") if isinstance(value, dict) else None
    return STATUSES.get(status.strip().lower(), "none") if isinstance(status, str) else "none"


def claim_object(
    text: str, is_quoted: Callable[[JsonObject, bool], bool] = lambda value, last: False
) -> JsonObject | None:
    """The last object with a known `status`. One inside another is data, and never the claim.

    `is_quoted` is given each candidate, and whether it ends the text.
    """
    if '"status"' not in text:
        return None
    ending, tried = len(text.rstrip("` \t\r\n")), 0
    for start, end in reversed(_outermost_objects(text)):
        if text.find('"status"', start, end) >= 0:
            value: JsonObject = _parsed(text[start:end])
            if status_of(value) == "none":
                continue
            if not is_quoted(value, end == ending):
                return value
            if (tried := tried + 1) == _QUOTES_TRIED:
                break
    return None


def _parsed(text: str) -> Json:
    try:
        return loads(text)
    except ValueError:
        try:
            return json.loads(text, strict=False)  # Models put real line breaks inside strings.
        except (ValueError, RecursionError):
            return None


def _outermost_objects(text: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    position = 0
    while opening := _OPENING.search(text, position):
        open_braces, position = [opening.start()], opening.start() + 1
        while open_braces:
            skipped = _UP_TO_A_BRACE.match(text, position)
            stop = skipped.end() if skipped else position
            if text.startswith("{", stop):
                open_braces.append(stop)
            elif text.startswith("}", stop):
                start = open_braces.pop()
                while spans and spans[-1][0] > start:
                    spans.pop()
                spans.append((start, stop + 1))
            else:
                # This was prose, and a stray quote in it may have swallowed a real opening brace.
                swallowed = text.rfind("{", position, stop)
                position = swallowed if swallowed >= 0 else stop
                break
            position = stop + 1
    return spans
