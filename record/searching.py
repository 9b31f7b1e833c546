"""Two ways to find known values in text: by the values, and by marks that do not spell them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from lostreply.record.jsonio import dumps

SHORTEST = 4


def spellings(text: str) -> set[str]:
    """A tool's text is often JSON itself, where the value stands escaped once more."""
    return {text, dumps(text)[1:-1].decode()}


class Swaps:
    """Replaces a few texts in one pass, the longest first."""

    def __init__(self) -> None:
        self.table: dict[str, str] = {}
        self._needles: list[bytes] | None = None
        self._pattern: re.Pattern[str] | None = None

    def add(self, text: str, stand_in: str) -> None:
        for form in spellings(text):
            self.table.setdefault(form, stand_in)
        self._needles = self._pattern = None

    def occur_in(self, line: bytes) -> bool:
        if self._needles is None:
            self._needles = [dumps(text)[1:-1] for text in self.table]
        # A line with a lone surrogate is all escapes, where a needle may be spelt otherwise.
        return any(map(line.__contains__, self._needles)) or b"\\ud" in line

    def apply(self, text: str) -> str:
        if not self.table:
            return text
        if self._pattern is None:
            ordered = sorted(self.table, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, ordered)))
        return self._pattern.sub(lambda match: self.table[match[0]], text)


class Mark(NamedTuple):
    """Enough to know a value when it is seen again."""

    start: int
    """A checksum of its first bytes, short enough that many beginnings share it."""
    length: int
    digest: str
    stand_in: str


class Marks:
    """Replaces any number of texts, in a time that does not grow with their number."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._lengths: dict[int, list[int]] = {}
        self.stand_ins: dict[str, str] = {}
        """By digest."""

    def _digest(self, data: bytes) -> str:
        import hashlib

        return hashlib.blake2b(data, key=self._key, digest_size=8).hexdigest()

    def of(self, text: str, stand_in: str) -> Iterator[Mark]:
        for form in spellings(text):
            data = form.encode("utf-8", "surrogatepass")
            yield Mark(crc32(data[:SHORTEST]) & 0xFFFF, len(data), self._digest(data), stand_in)

    def add(self, mark: Mark) -> None:
        self.stand_ins.setdefault(mark.digest, mark.stand_in)
        lengths = self._lengths.setdefault(mark.start, [])
        if mark.length not in lengths:
            lengths.append(mark.length)
            lengths.sort(reverse=True)

    def apply(self, text: str) -> str:
        data, lengths = text.encode("utf-8", "surrogatepass"), self._lengths
        parts: list[bytes] = []
        done = 0
        for at in range(len(data) - SHORTEST + 1):
            if (start := crc32(data[at : at + SHORTEST]) & 0xFFFF) in lengths and at >= done:
                for length in lengths[start]:
                    fits = at + length <= len(data)
                    if found := fits and self.stand_ins.get(self._digest(data[at : at + length])):
                        parts += data[done:at], found.encode()
                        done = at + length
                        break
        return b"".join([*parts, data[done:]]).decode("utf-8", "surrogatepass") if parts else text
