"""Where tools are hidden, a message passes only if every parser must read it as we do."""

from __future__ import annotations

import json
import unicodedata

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Headers, Message
from lostreply.record.jsonio import Json

_ENVELOPE = {"jsonrpc", "id", "method", "params", "result", "error"}


class _Pairs(list[tuple[str, Json]]):
    """An object with its repeated keys."""


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def ambiguity(message: Message, headers: Headers) -> str | None:
    """Why another parser could find a different call in this frame, if it could."""
    if not message.raw.strip():
        return None
    _, _, charset = (wire.header(headers, b"content-type") or "").lower().partition("charset")
    if charset and _plain(charset) != "utf8":
        return "Only UTF-8 is accepted."
    try:
        parsed = json.loads(message.raw.decode(), object_pairs_hook=_Pairs, parse_int=str)
    except (ValueError, RecursionError):
        return "The message is not valid JSON."
    if message.data is None:
        return "The message is not a JSON-RPC message."
    single = isinstance(parsed, _Pairs) or not isinstance(parsed, list)
    pairs = [(parsed, message.data)] if single else zip(parsed, message.data, strict=True)
    return next(filter(None, (_in_message(each, data, headers) for each, data in pairs)), None)


def _in_message(pairs: Json, data: Json, headers: Headers) -> str | None:
    if not isinstance(pairs, _Pairs):
        return "The message is not a JSON-RPC message."
    if _lookalikes(pairs, _ENVELOPE):
        return "The message has a repeated or misspelt member."
    method = data.get("method", "")
    if not isinstance(method, str):
        return "The method is not a string."
    if _plain(method) not in ("toolscall", "toolslist"):
        return None
    if method not in ("tools/call", "tools/list"):
        return "Method not found."
    if method == "tools/list":
        return None if data.get("id") is not None else "The request has no id."
    params = dict(pairs).get("params")
    if not isinstance(params, _Pairs) or not isinstance(data["params"].get("name"), str):
        return "The call names no tool."
    if _lookalikes(params, {"name"}):
        return "The call has a repeated or misspelt member."
    from lostreply.proxy.protocol.headers import decoded

    routed = {decoded(value.decode("latin-1")) for name, value in headers if name == b"mcp-name"}
    return "Mcp-Name does not match the call." if routed - {data["params"]["name"]} else None


def _lookalikes(pairs: _Pairs, meaningful: set[str]) -> bool:
    """Some parsers take the first of two keys, some the last, and some ignore letter case."""
    names = [name for name, _ in pairs if _plain(name) in meaningful]
    return len(set(names)) != len(names) or not meaningful.issuperset(names)
