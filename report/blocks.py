"""The pieces of a plain report."""

from __future__ import annotations

from typing import NamedTuple

from lostreply.report.wording import Table


class Heading(NamedTuple):
    text: str


class CommandLine(str):
    """A line of an item: a label, a colon, and a command that must stay whole to be pasted."""


class Item(NamedTuple):
    title: str
    lines: list[str]
    answer: str | None = None


Block = Heading | Table | Item | str
