"""An answer's own sentences: without code, data, quotations and Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

# An answer may be megabytes of log. What it claims is at its end.
_LONGEST_ANSWER = 12_000
_LONGEST_SENTENCE = 600

_BLOCK = re.compile(r"(```|~~~).*?(?:\1|\Z)|<(think|thinking)>.*?(?:</\2>|\Z)", re.DOTALL)
_NOT_PROSE = re.compile(r"""\s*(?:>|\$ |[{}]|\[\s*[{"]|"[^"]*"\s*:)""")
_ITEM = re.compile(r"\s*(?:[-*•#|]+|\d{1,3}[.)])\s+(?:\[[xX]\]\s*)?")
# A line of a bill, such as "Total paid: $490", tells of no deed.
_AMOUNT = re.compile(r"[*\w -]{1,40}:[* ]*(?:[$€£][\d.,]+|[\d.,]+ ?€)\W*$")
_SENTENCE_END = re.compile(
    r"""(?:(?<=[.!?])|(?<=[.!?]["”“*]))(?<!\b[a-zA-Z]\.)(?<!\b[Nn][or]\.)\s+(?=[^a-z])|(?<=[!?])\s+"""
    r"|(?<=[\uff1f\u061f])\s*"
)
_QUOTED = re.compile(
    r""""[^"]*"|“[^“”]*”|„[^„“”"]*[“”"]|«[^«»]*»|»[^«»]*«|`[^`]*`|\{[^{}]*\}|(?<!\w)'[^']*'(?!\w)"""
)
# Lower case would turn "Ahmed" into a verb.
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+ed\b")
_DECORATION = re.compile(r"[*~|]+|(?<!\w)_+|_+(?!\w)|[^\w\s!-~\u2013—✅✓✔❌✗]")
_ASCII = str.maketrans("\u2019\uff1f\u061f\u037e", "'???")
"""The apostrophe, and other scripts' question marks."""


@dataclass(frozen=True, slots=True)
class Sentence:
    written: str
    plain: str
    """In lower case, with `it` in the place of each quotation."""


def sentences(answer: str) -> Iterator[Sentence]:
    for line in _BLOCK.sub("\n", answer)[-_LONGEST_ANSWER:].splitlines():
        if _NOT_PROSE.match(line) or _AMOUNT.match(line):
            continue
        item = _ITEM.match(line)
        for written in _cut(line[item.end() if item else 0 :].strip()):
            own = _QUOTED.sub(" it ", written[:_LONGEST_SENTENCE].translate(_ASCII))
            if plain := " ".join(_DECORATION.sub(" ", _NAME.sub("it", own)).lower().split()):
                yield Sentence(written[:_LONGEST_SENTENCE], plain)


def _cut(line: str) -> Iterator[str]:
    """A full stop inside a quotation ends no sentence."""
    hidden = _QUOTED.sub(lambda quoted: "x" * (len(quoted[0]) - 2) + quoted[0][-2:], line)
    start = 0
    for gap in _SENTENCE_END.finditer(hidden):
        yield line[start : gap.start()]
        start = gap.end()
    yield line[start:]
