"""Arguments, replies and rows, cut into short lines that a page can mark and fold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from lostreply.faults.results import blocks
from lostreply.grading.values import is_rows
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, loads

_OPEN_LINES = 5
_OPEN_CHARACTERS = 240
_KEPT_CHARACTERS = 20_000
"""Of one value. What is marked has as much again."""
_LOOKS_TYPED = re.compile(r"|\s.*|.*\s|true|false|null|-?[\d.]+|[\[{\"].*", re.DOTALL)


class Piece(NamedTuple):
    text: str
    payload: bool = False
    folded: bool = False


class Line(NamedTuple):
    fields: tuple[tuple[str, str], ...]
    """Names and values. Plain text has no name."""
    row: bool = False


class ShownLine(NamedTuple):
    fields: list[tuple[str, list[Piece]]]
    row: bool
    differs: bool


@dataclass
class Value:
    stretches: list[tuple[bool, list[ShownLine]]] = field(default_factory=list)
    """Runs of lines, each with whether it is folded."""
    left_out: int = 0
    """How many characters only the record has."""


def as_json(value: Json) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "(nested too deeply to show)"


def lines_of(data: Json) -> list[Line]:
    if isinstance(data, str):
        return [Line((("", each),)) for each in data.split("\n")]
    if data and is_rows(data):
        return [_line(row, row=True) for row in data]
    if not isinstance(data, dict) or not data:
        return [Line((("", as_json(data)),))]
    tables = {name: rows for name, rows in data.items() if rows and is_rows(rows)}
    own = {name: each for name, each in data.items() if name not in tables}
    lines = [_line(own)] if own else []
    for name, rows in tables.items():
        lines.append(Line(((name, f"{len(rows):,} row{'s' * (len(rows) != 1)}"),)))
        lines += [_line(row, row=True) for row in rows]
    return lines


def reply_lines(reply: Reply) -> list[Line]:
    """The text, then whatever else the reply holds that the text does not repeat."""
    if not isinstance(reply.result, dict):
        return lines_of(reply.error)
    try:
        data = loads(reply.text)
    except ValueError:
        data = reply.text
    lines = lines_of(data) if reply.text else []
    for block in blocks(reply.result):
        if not isinstance(block, dict) or not isinstance(block.get("text"), str):
            lines += lines_of(block)
    structured = reply.result.get("structuredContent")
    wrapped = list(structured.values()) if isinstance(structured, dict) else []
    if structured is not None and structured != data and wrapped not in ([data], [reply.text]):
        lines += [Line((("structuredContent", ""),))] * bool(lines) + lines_of(structured)
    return lines or lines_of(reply.result)


def shown(lines: list[Line], *, against: list[Line] | None = None, payload: str = "") -> Value:
    """Lines that `against` lacks are marked, and no mark or payload is ever folded away."""
    other = None if against is None else set(against)
    needles = _needles(payload)
    value, kept, room, opened = Value(), [], [_KEPT_CHARACTERS] * 2, 0
    for line in lines:
        differs = other is not None and line not in other
        planted = bool(needles) and any(needles and needles.search(v) for _, v in line.fields)
        matters = planted or (differs and opened < 3 * _OPEN_LINES)
        fields = []
        for name, text in line.fields:
            if room[matters] <= 0 and not (needles and needles.search(text)):
                value.left_out += len(name) + len(text)
                continue
            pieces = []
            for piece in _pieces(text, needles):
                cut = piece.text[: _KEPT_CHARACTERS if piece.payload else max(0, room[matters])]
                room[matters] -= len(cut) + 8
                value.left_out += len(piece.text) - len(cut)
                pieces += [piece._replace(text=cut)] * bool(cut)
            fields.append((name[:_OPEN_CHARACTERS], pieces))
        if fields:
            folded = not matters and opened >= _OPEN_LINES and len(lines) > _OPEN_LINES + 1
            opened += not folded
            kept.append((folded, ShownLine(fields, line.row, differs and not planted)))
    for folded, stretch in groupby(kept, lambda each: each[0]):
        value.stretches.append((folded, [line for _, line in stretch]))
    return value


def _line(values: dict[str, Json], *, row: bool = False) -> Line:
    return Line(tuple((name, _scalar(each)) for name, each in values.items()) or (("", "{}"),), row)


def _scalar(value: Json) -> str:
    """A string goes without quotes, unless it could then be taken for something else."""
    plain = isinstance(value, str) and not _LOOKS_TYPED.fullmatch(value)
    return value if plain else as_json(value)


def _needles(payload: str) -> re.Pattern[str] | None:
    """The payload as it may turn up: whole or line by line, and bare or inside JSON."""
    if not payload.strip():
        return None
    parts = {payload.strip(), *(line.strip() for line in payload.split("\n"))} - {""}
    parts |= {as_json(part)[1:-1] for part in parts} | {json.dumps(part)[1:-1] for part in parts}
    longest = sorted(parts, key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest))})")


def _pieces(text: str, needles: re.Pattern[str] | None) -> Iterator[Piece]:
    for index, part in enumerate(needles.split(text) if needles else [text]):
        planted = bool(index % 2)
        limit = _OPEN_CHARACTERS * (4 if planted else 1)
        if len(part) > limit * 1.5:
            yield Piece(part[:limit], planted)
            yield Piece(part[limit:], planted, folded=True)
        elif part:
            yield Piece(part, planted)
