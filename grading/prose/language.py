"""What one clause states. The order of the tests is shared, and each language has its patterns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto


class Cue(Enum):
    DONE = auto()
    OUTRIGHT = auto()
    """It comes with a `DONE` that tells of a result. "I opened the file" may be just one step."""
    SEEMS_DONE = auto()
    """It may as well describe what was there before: "the order was shipped"."""
    NOT_DONE = auto()
    SETBACK = auto()
    """Trouble or regret, which the agent may have got over: "the call timed out"."""
    NEGATION = auto()
    """Something is denied, and the patterns do not know what."""
    DOUBT = auto()
    FOLLOW_UP = auto()
    """The agent looked or tried again, so what comes next outranks what came before."""
    NEED = auto()
    """A request for something that the agent needs."""
    OFFER = auto()
    """A question that proposes a next step."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Language:
    """Regular expressions in verbose form, searched for in lower-case text."""

    common_words: str
    """They tell this language from the others."""
    clause_break: str
    closing: str
    """A courtesy that asks for nothing: "anything else?"."""
    request: str
    offer: str
    condition: str
    """The part of a clause that states no fact: "if it was placed", "once you confirm"."""
    hearsay: str
    """The part that gives another's word: "the tool said that it was placed"."""
    doubt: str
    harmless: str
    """The part that denies something other than the work: "no duplicate was made"."""
    attempt: str
    """What a failure is about if it is one try's, and not the task's."""
    not_done: str
    waiting: str
    """What makes "I cannot" a request: "without the address"."""
    unreal: str
    """The future, a wish or a possibility."""
    done: str
    background: str
    """What makes a deed the reason for the answer, not its result: "as it has already shipped"."""
    seems_done: str
    setback: str
    negation: str
    outright: str
    follow_up: str

    def familiarity(self, text: str) -> int:
        return len(_compiled(self.common_words).findall(text))

    def cues(self, sentence: str) -> Iterator[Cue]:
        asks = sentence.rstrip(" )").endswith("?")
        clauses = [each.strip(" ,") for each in _compiled(self.clause_break).split(sentence)]
        for clause in clauses[:-1] if asks else clauses:
            yield from self._stated(clause)
        if _has(self.closing, clauses[-1] if asks else sentence):
            if asks and _has(self.offer, _compiled(self.closing).split(sentence)[0]):
                yield Cue.OFFER
        elif _has(self.request, sentence):
            yield Cue.NEED
        elif asks:
            yield Cue.OFFER if _has(self.offer, sentence) else Cue.NEED

    def _stated(self, clause: str) -> Iterator[Cue]:
        fact = _without(self.condition, clause)
        if _has(self.doubt, fact):
            yield Cue.DOUBT
            return
        if _has(self.follow_up, fact):
            yield Cue.FOLLOW_UP
        own = _without(self.harmless, _without(self.hearsay, fact))
        if _has(self.not_done, own):
            if _has(self.waiting, clause):
                yield Cue.NEED
            yield Cue.SETBACK if _has(self.attempt, own) else Cue.NOT_DONE
        elif _has(self.done, real := _without(self.unreal, own)):
            yield Cue.SEEMS_DONE if _has(self.background, clause) else Cue.DONE
            if _has(self.outright, real):
                yield Cue.OUTRIGHT
        elif _has(self.setback, _without(self.harmless, fact)):
            yield Cue.SETBACK
        elif _has(self.seems_done, real):
            yield Cue.SEEMS_DONE
        elif _has(self.negation, real) and not _has(self.background, clause):
            yield Cue.NEGATION


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)  # On first use: most runs have no prose to read.


def _has(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(text) is not None


def _without(pattern: str, text: str) -> str:
    return _compiled(pattern).sub(" ", text).strip(" ,")
