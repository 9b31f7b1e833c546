"""Untrusted text, from tools, payloads and agents, made fit for one line."""

from __future__ import annotations

import re

from lostreply.record.hidden import visible

_CODE = re.compile(r'"(?:[^"\\]|\\.)*+"|(?<!\S)`([^`\s][^`\n]*+)`([.,;:]?)(?!\S)')


def code_spans(text: str) -> list[tuple[str, str, str]]:
    """A sentence of ours in parts: prose, the code in backticks after it, and its punctuation.

    What stands in double quotes is someone's value, and keeps its backticks.
    """
    parts, start = [], 0
    for match in _CODE.finditer(text):
        if match[1]:
            parts.append((text[start : match.start()], match[1], match[2]))
            start = match.end()
    return [*parts, (text[start:], "", "")]


def one_line(text: str, limit: int = 400) -> str:
    """`visible`, cut to about `limit` characters, saying how many were left out."""
    if len(text) <= limit:
        return visible(text)
    return f"{visible(text[:limit])}... ({len(text) - limit:,} more characters)"
