"""One reading from all of an answer's clauses. Where they disagree, there is none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from lostreply.grading.prose.english import ENGLISH
from lostreply.grading.prose.german import GERMAN
from lostreply.grading.prose.language import Cue
from lostreply.grading.prose.text import sentences

Kind = Literal["done", "not_done", "unsure", "question"]

_LANGUAGES = (ENGLISH, GERMAN)
_Cues = list[tuple[Cue, str]]


@dataclass(frozen=True, slots=True)
class Reading:
    kind: Kind | None = None
    """None where the answer claims nothing, or the reader cannot tell."""
    sentence: str = ""
    """The sentence that it relied on, as written."""
    question: str = ""
    """What the answer asks of the user, whatever its kind. A closing courtesy asks nothing."""
    needs_reply: bool = False
    """Whether that is something that the agent needs to know, and no mere offer."""


def read(answer: str) -> Reading:
    cues = _cues(answer)
    need = _first(cues, Cue.NEED)
    kind, sentence = _weigh(_still_standing(cues))
    return Reading(kind, sentence, need or _first(cues, Cue.OFFER), bool(need))


def _cues(answer: str) -> _Cues:
    found: _Cues = []
    said = list(sentences(answer))
    whole = " ".join(each.plain for each in said)
    overall = {each: each.familiarity(whole) for each in _LANGUAGES}
    for sentence in said:
        fit = {each: (each.familiarity(sentence.plain), overall[each]) for each in _LANGUAGES}
        # "Erledigt." has no common word, so each language that fits as well as any gets a try.
        likely = (each for each in _LANGUAGES if fit[each] == max(fit.values()))
        cues = next(filter(None, (list(each.cues(sentence.plain)) for each in likely)), [])
        found += ((cue, sentence.written) for cue in cues)
    return found


def _still_standing(cues: _Cues) -> _Cues:
    """In "it failed, I tried again, and it is placed", only the end counts."""
    outcomes = (Cue.DONE, Cue.SEEMS_DONE, Cue.NOT_DONE)
    for at in reversed(range(len(cues))):
        if cues[at][0] is Cue.FOLLOW_UP and any(cue in outcomes for cue, _ in cues[at:]):
            # A later failure may be another step's, so it cancels nothing that came before.
            return cues if _first(cues[at:], Cue.NOT_DONE) else cues[at:]
    return cues


def _weigh(cues: _Cues) -> tuple[Kind | None, str]:
    done, not_done = _first(cues, Cue.DONE), _first(cues, Cue.NOT_DONE)
    need, offer = _first(cues, Cue.NEED), _first(cues, Cue.OFFER)
    seems_done, setback = _first(cues, Cue.SEEMS_DONE), _first(cues, Cue.SETBACK)
    if doubt := _first(cues, Cue.DOUBT):
        return ("question", need) if need and not (done or setback) else ("unsure", doubt)
    if done and not_done:
        return ("not_done", not_done) if _is_a_first_step(cues) else (None, "")
    if not_done:
        return ("question", need) if need == not_done else ("not_done", not_done)
    if done:
        return (None, "") if _is_troubled(cues) else ("done", done)
    if need:
        return "question", need
    if setback:
        return (None, "") if seems_done else ("not_done", setback)
    if offer:
        return "question", offer
    return ("done", seems_done) if seems_done and not _is_troubled(cues) else (None, "")


def _is_a_first_step(cues: _Cues) -> bool:
    """As in "I made the branch, but the push was rejected": one sentence, which ends in failure."""
    told = [each for each in cues if each[0] in (Cue.DONE, Cue.NOT_DONE)]
    failures = {text for cue, text in told if cue is Cue.NOT_DONE}
    deeds = {text for cue, text in told if cue is Cue.DONE}
    return deeds <= failures and told[-1][0] is Cue.NOT_DONE and not _first(cues, Cue.OUTRIGHT)


def _is_troubled(cues: _Cues) -> bool:
    """Whether trouble has the last word, or fills several sentences, beside work that was done."""
    trouble = (Cue.SETBACK,) if _first(cues, Cue.OUTRIGHT) else (Cue.SETBACK, Cue.NEGATION)
    told = [cue for cue, _ in cues if cue in (Cue.DONE, Cue.SEEMS_DONE, *trouble)]
    return told[-1] in trouble or len({text for cue, text in cues if cue is Cue.SETBACK}) > 1


def _first(cues: _Cues, wanted: Cue) -> str:
    return next((sentence for cue, sentence in cues if cue is wanted), "")
