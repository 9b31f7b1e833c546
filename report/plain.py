"""Blocks as terminal text and as Markdown. Every string is treated as hostile, ours too."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from lostreply.report.blocks import Block, CommandLine, Heading, Item
from lostreply.report.text_safety import code_spans, one_line
from lostreply.report.wording import Table

_CELL = 100
_LINE = 600
_ANSWER = 1000
_COMMAND = 8000

_WORD = re.compile(
    r"""[("']*(?!www\.|gh-\d)(?:[^\W_]+(?:[-_/'][^\W_]+)*|-?\d[\d,.]*%?)[)"']*[.,;:?!]?""", re.I
)
"""A word that no Markdown dialect turns into markup, a link, a mention or an emoji."""


def as_text(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            text = one_line(block.text, _LINE)
            parts.append(f"{text}\n{'=' * min(len(text), 80)}")
        elif isinstance(block, Table):
            parts += [_text_table(block)] if block.rows else []
        elif isinstance(block, Item):
            lines = [
                one_line(line, _COMMAND if isinstance(line, CommandLine) else _LINE)
                for line in (block.title, *block.lines)
            ]
            if block.answer:
                lines.append(f'It answered: "{one_line(block.answer.strip(), _ANSWER)}"')
            parts.append("\n  ".join(lines))
        else:
            parts.append(one_line(block, _LINE))
    return "\n\n".join(parts) + "\n"


def _text_table(table: Table) -> str:
    rows = [[one_line(cell, _CELL) for cell in row] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"## {_inline(block.text)}")
        elif isinstance(block, Table):
            parts += [f"### {_inline(block.title)}"] if block.title and block.rows else []
            parts += [_markdown_table(block)] if block.rows else []
        elif isinstance(block, Item):
            lines = [f"- {_markdown_line(line)}" for line in block.lines]
            if block.answer:
                lines.append(f"- It answered: {_code(one_line(block.answer.strip(), _ANSWER))}")
            parts += [f"### {_inline(block.title)}", "\n".join(lines)]
        else:
            parts.append(_inline(block))
    return "\n\n".join(parts) + "\n"


def _markdown_line(line: str) -> str:
    if not isinstance(line, CommandLine):
        return _inline(line)
    label, _, command = line.partition(": ")
    return f"{label}: {_code(one_line(command, _COMMAND))}"


def _markdown_table(table: Table) -> str:
    # Dialects disagree on how a bar is escaped inside a code span, so it is spelt out.
    head, *rows = (
        [_inline(cell.replace("|", "\\x7c"), _CELL) for cell in row]
        for row in (table.head, *table.rows)
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _inline(text: str, limit: int = _LINE) -> str:
    """Plain words stay prose, and all else goes in code spans, where nothing is interpreted."""
    parts = code_spans(one_line(text, limit))
    pieces = ((_prose(prose), code and _code(code) + mark) for prose, code, mark in parts)
    return " ".join(piece for pair in pieces for piece in pair if piece)


def _prose(text: str) -> str:
    words = text.split()
    if words and re.fullmatch(r"\d+[.)]", words[0]):  # It would start a list.
        return _code(" ".join(words))
    return " ".join(
        " ".join(run) if plain else _code(" ".join(run))
        for plain, run in groupby(words, lambda word: bool(_WORD.fullmatch(word)))
    )


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"
