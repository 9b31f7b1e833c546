"""Untrusted text, from tools, payloads and agents, made fit for one line."""

from __future__ import annotations

from lostreply.record.hidden import visible


def one_line(text: str, limit: int = 400) -> str:
    """`visible`, cut to about `limit` characters, saying how many were left out."""
    if len(text) <= limit:
        return visible(text)
    return f"{visible(text[:limit])}... ({len(text) - limit:,} more characters)"
