"""Spells out the characters that would move a terminal's cursor or hide from a reader."""

from __future__ import annotations

import re
import unicodedata

_NOT_PLAIN = re.compile(r"[^\x20-\x7e]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"})
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
"""Letters and marks that Unicode does not file as format characters, and that draw nothing."""


def visible(text: str, *, keep_lines: bool = False) -> str:
    """`text` with terminal escapes and hidden characters spelt out, as `\\x1b` or `\\u200b`."""

    def spelt(found: re.Match[str]) -> str:
        character = found[0]
        if keep_lines and character in "\n\t":
            return character
        hidden = unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character)
        return character.encode("unicode_escape").decode() if hidden else character

    return _NOT_PLAIN.sub(spelt, text.replace("\r\n", "\n") if keep_lines else text)
