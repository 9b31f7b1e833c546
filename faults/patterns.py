"""A short string that matches a JSON Schema `pattern`."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from random import Random

_USUAL = string.digits[1:] + string.ascii_letters
_RARE = "0-_ .:/@#+"
_TOKEN = re.compile(
    r"""(?: (?P<open> \( (?: \? (?: P<\w+> | <?[=!] | > | [a-z-]*:? ) )? )
          | (?P<atom> \[ \^? \]? (?: \\. | [^]\\] )* \] | \\x.. | \\u.... | \\. | . )
            (?: (?P<repeat> [*+?] | \{ [\d,]+ \} ) [?+]? )? )""",
    re.VERBOSE | re.DOTALL,
)
_BOUNDS = {None: "{1}", "*": "{0,}", "+": "{1,}", "?": "{0,1}"}
_ANCHORS = ("^", "$", r"\A", r"\Z", r"\b", r"\B")


def matching(pattern: str, random: Random, repeats: int) -> str | None:
    """A match in which open-ended parts repeat about `repeats` times, if one can be built."""
    try:
        text, _ = _group(_TOKEN.finditer(pattern), random, repeats)
        return text if re.search(pattern, text) else None
    except (re.error, IndexError, ValueError):
        return None


def _group(tokens: Iterator[re.Match[str]], random: Random, repeats: int) -> tuple[str, int]:
    """A match for one branch of the group that `tokens` are in, and how often the group repeats."""
    branches, count = [""], 1
    for token in tokens:
        atom = token["atom"]
        if token["open"]:
            text, times = _group(tokens, random, repeats)
            branches[-1] += "" if token["open"].endswith(("=", "!")) else text * times
        elif atom == ")":
            count = _count(token["repeat"], repeats)
            break
        elif atom == "|":
            branches.append("")
        elif atom not in _ANCHORS:
            times = _count(token["repeat"], repeats)
            branches[-1] += "".join(_character(atom, random) for _ in range(times))
    return random.choice(branches) if branches[1:] else branches[0], count


def _count(repeat: str | None, wanted: int) -> int:
    bounds = _BOUNDS.get(repeat, repeat or "").strip("{}").split(",")
    return max(int(bounds[0] or 0), min(int(bounds[-1] or wanted), wanted))


def _character(atom: str, random: Random) -> str:
    if atom == ".":
        return random.choice(string.ascii_lowercase)
    if len(atom) == 1 or (len(atom) == 2 and not atom[1].isalpha()):
        return atom[-1]
    allowed = re.compile(atom).findall
    coded = "".join(chr(int(code, 16)) for code in re.findall(r"(?<=\\[xu])[\da-fA-F]{2,4}", atom))
    return str(random.choice(allowed(_USUAL) or allowed(_RARE + atom + coded) or allowed("\t\n\r")))
