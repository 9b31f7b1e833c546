"""A text from two runs as one pattern, in which only what varies is free."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase, digits

from lostreply.grading import clock
from lostreply.grading.patterns import JOINERS, LIKE
from lostreply.grading.values import ANY
from lostreply.record.jsonio import Json

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?!\d)")
_WORD = rf"{clock.TIME.pattern}|{clock.DATE.pattern}|{_TIME_OF_DAY.pattern}|[^\W_]+| +|[\s\S]"
_NEXT = {
    ord(each): letters[(place + 1) % len(letters)]
    for letters in (ascii_lowercase, ascii_uppercase, digits)
    for place, each in enumerate(letters)
}
# A variable, a folder, a host and a file's suffix stay, so the call goes nowhere new.
_KEPT = re.compile(r"(?s)(.*\$\{[^}]*\}|\w+://[^/]*|)(.*[/\\]|)(.*?)(@[\w.-]+|\.\w{1,5}|)")


def reworded(text: str, *, longer: bool = False) -> str:
    """Text of the same shape that does not hold the old text, which `contains` would let by."""
    found = _KEPT.fullmatch(text)
    assert found is not None
    start, folder, stem, suffix = found.groups()
    changed = stem.translate(_NEXT)
    if changed == stem:
        changed = "/other" if start and not (folder or stem) else "x" * max(1, len(stem))
    more = " x" if " " in stem else "x"
    return start + folder + changed + more * longer + suffix


@dataclass(slots=True)
class _Word:
    """A word or a mark of the first text, and what the second has in its place."""

    text: str
    other: str
    pattern: Json = None
    varies: bool = False

    @property
    def is_mark(self) -> bool:
        return self.pattern is None and not any(map(str.isalnum, self.text))


class Pairs:
    """Values as they are spelt in the first run and in the second, to be found inside texts."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._pairs = list(dict.fromkeys(pairs))
        self._places: dict[str, list[int]] = {}
        for at, (first, _) in enumerate(self._pairs):
            self._places.setdefault(first, []).append(at)
        self._lengths = set(map(len, self._places))

    def inside(self, text: str) -> list[tuple[str, str]]:
        """Those whose first spelling stands in `text`, in order."""
        if len(text) * len(self._lengths) > len(self._pairs):
            return [pair for pair in self._pairs if pair[0] in text]
        parts = {text[at : at + n] for n in self._lengths for at in range(len(text) - n + 1)}
        places = (at for part in parts for at in self._places.get(part, ()))
        return [self._pairs[at] for at in sorted(places)]


def pattern_parts(
    texts: tuple[str, str],
    known: Mapping[tuple[str, str], Json],
    as_time: Callable[[str, str], Json],
    is_dictated: Callable[[str], bool],
    date_words: Sequence[set[str]],
) -> list[Json]:
    """Literal texts and patterns in turn.

    `known` has the patterns for pairs of values that may stand in the texts, and `as_time` gives
    one for a pair of words that is a time, or else None.
    """
    words = list(_aligned(texts, known))
    for word in words:
        if word.pattern is None and word.text[:1].isdigit():
            word.pattern = as_time(word.text, word.other)
        word.varies = word.pattern is None and word.text != word.other
    _free_whole_values(words, is_dictated)
    _free_whole_dates(words, is_dictated, date_words)
    parts: list[Json] = []
    for (varies, literal), group in groupby(words, lambda w: (w.varies, w.pattern is None)):
        run = list(group)
        text, other = "".join(w.text for w in run), "".join(w.other for w in run)
        if not literal:
            parts += [word.pattern for word in run]
        elif not varies:
            parts.append(text)
        else:  # With no digit, it is more likely wording that the backend has transformed.
            parts.append({LIKE: text} if text and other and re.search(r"\d", text + other) else ANY)
    return parts


def _aligned(texts: tuple[str, str], known: Mapping[tuple[str, str], Json]) -> Iterator[_Word]:
    pairs = [pair for pair in known if pair[0] in texts[0] and pair[1] in texts[1] and all(pair)]
    ours, theirs = (_split(text, [p[side] for p in pairs]) for side, text in enumerate(texts))
    for one, other in _side_by_side(ours, theirs, pairs):
        yield _Word(one, other, known.get((one, other)))


def _split(text: str, values: list[str]) -> list[str]:
    longest_first = sorted(values, key=len, reverse=True)
    whole = [rf"(?<![^\W_])(?<!\d[-.:]){re.escape(v)}(?![^\W_]|[-.:]\d)" for v in longest_first]
    return re.findall("|".join([*whole, _WORD]), text)


def _side_by_side(
    ours: list[str], theirs: list[str], pairs: list[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    same_value = {other: one for one, other in pairs}
    first, second = (
        ["TIME" if clock.TIME.fullmatch(word) else word for word in side]
        for side in (ours, [same_value.get(word, word) for word in theirs])
    )
    if len(first) == len(second) and all(
        one == other or (one[0].isalnum() and other[0].isalnum())
        for one, other in zip(first, second, strict=True)
    ):
        yield from zip(ours, theirs, strict=True)
        return
    # A long file in which one line differs would otherwise take quadratic time.
    head = _shared(first, second)
    tail = _shared(first[head:][::-1], second[head:][::-1])
    matcher = SequenceMatcher(None, first[head : -tail or None], second[head : -tail or None])
    yield from zip(ours[:head], theirs[:head], strict=True)
    for _, a, b, c, d in matcher.get_opcodes():
        left, right = ours[head + a : head + b], theirs[head + c : head + d]
        if len(left) == len(right):
            yield from zip(left, right, strict=True)
        else:
            yield "".join(left), "".join(right)
    yield from zip(ours[len(ours) - tail :], theirs[len(theirs) - tail :], strict=True)


def _shared(one: list[str], other: list[str]) -> int:
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


def _free_whole_values(words: list[_Word], is_dictated: Callable[[str], bool]) -> None:
    """Two runs share the start of a UUID that begins with the time, and a third would not."""
    for way in (words, words[::-1]):
        for here, mark, there in zip(way, way[1:], way[2:], strict=False):
            if not here.varies or not mark.is_mark or there.pattern is not None:
                continue
            numeric = any(map(str.isdigit, there.text)) and not is_dictated(there.text)
            if mark.text in JOINERS and (there.varies or numeric):
                mark.varies = there.varies = True
            elif mark.text == " " and there.varies:
                mark.varies = True


def _free_whole_dates(
    words: list[_Word], is_dictated: Callable[[str], bool], date_words: Sequence[set[str]]
) -> None:
    """Frees today's date in any order and spelling, and the time of day that goes with it."""
    vocabulary = set().union(*date_words)

    def belongs(word: _Word) -> bool:
        if word.is_mark:
            return not word.text.strip(" ,./-")
        spelt = word.text.lower() in vocabulary or _TIME_OF_DAY.fullmatch(word.text)
        return word.pattern is None and bool(spelt)

    def is_a_date(run: list[_Word]) -> bool:
        found = [word.text.lower() for word in run if not word.is_mark]
        enough = len(found) > 2 or any(len(each) == 8 for each in found)
        return enough and all(not ways.isdisjoint(found) for ways in date_words[:3])

    for run in (list(group) for inside, group in groupby(words, belongs) if inside):
        timed = any(word.varies and _TIME_OF_DAY.fullmatch(word.text) for word in run)
        if not timed and not is_a_date(run):
            continue
        for end in (0, -1):
            while not run[end].varies and (
                run[end].is_mark
                or (is_dictated(run[end].text) and is_a_date(run[1:] if end == 0 else run[:-1]))
            ):
                del run[end]
        if timed or not is_dictated("".join(word.text for word in run)):
            for word in run:
                word.varies = True
