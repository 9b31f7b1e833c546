"""State from one Redis database: a row for each string, item, field, member and stream entry."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from lostreply.proxy.probes.errors import ProbeError
from lostreply.record.jsonio import JsonObject

_SCHEME = re.compile(r"rediss?://")
_COLLECTIONS = ("strings", "lists", "hashes", "sets", "sorted_sets", "streams", "expiring")
_READS = {
    "string": ("GET",),
    "list": ("LRANGE", 0, -1),
    "hash": ("HGETALL",),
    "set": ("SMEMBERS",),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    "stream": ("XRANGE", "-", "+"),
    "ReJSON-RL": ("JSON.GET",),
}


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def read(url: str, timeout: float, unread: dict[str, str]) -> JsonObject:
    """Keys of a type that a module adds go into `unread`."""
    try:
        import redis
    except ImportError:
        raise ProbeError(
            "reading Redis needs an extra. Install it: pip install 'lostreply[redis]'"
        ) from None

    try:
        with redis.Redis.from_url(
            url, protocol=2, socket_timeout=timeout, socket_connect_timeout=timeout
        ) as client:
            return _state(client, unread)
    except (redis.RedisError, ValueError, TypeError) as error:
        raise ProbeError("cannot read Redis. Check the URL under `state`.", str(error)) from None


def _state(client: Any, unread: dict[str, str]) -> JsonObject:
    keys = sorted(set(client.scan_iter(count=1000)))
    client.response_callbacks.clear()  # The replies are wanted as Redis gives them.
    kinds = _together(client, [("TYPE", key) for key in keys])
    known = {}
    for key, kind in zip(keys, map(_text, kinds), strict=True):
        if kind in _READS:
            known[key] = kind
        elif kind != "none":
            unread[kind] = "keys of this type belong to a module"
    reads = [(_READS[kind][0], key, *_READS[kind][1:]) for key, kind in known.items()]
    replies = _together(client, [*reads, *(("TTL", key) for key in known)])
    values, lifetimes = replies[: len(known)], replies[len(known) :]
    state: JsonObject = {name: [] for name in _COLLECTIONS}
    for (key, kind), value, lifetime in zip(known.items(), values, lifetimes, strict=True):
        for collection, row in _rows(kind, value) if value is not None else ():
            state[collection].append({"key": _text(key), **row})
        if lifetime >= 0:
            state["expiring"].append({"key": _text(key)})
    return state


def _together(client: Any, commands: list[tuple[Any, ...]]) -> Any:
    """The commands' replies, from one transaction."""
    transaction = client.pipeline()
    for command in commands:
        transaction.execute_command(*command)
    return transaction.execute()


def _rows(kind: str, value: Any) -> Iterator[tuple[str, JsonObject]]:
    match kind:
        case "list":
            yield from (("lists", {"value": _text(item)}) for item in value)
        case "hash":
            for name, item in sorted(_pairs(value)):
                yield "hashes", {"field": name, "value": item}
        case "set":
            yield from (("sets", {"member": _text(item)}) for item in sorted(value))
        case "zset":
            for member, score in _pairs(value):
                number = float(score) if math.isfinite(float(score)) else score
                yield "sorted_sets", {"member": member, "score": number}
        case "stream":
            for entry, fields in value:
                yield "streams", {"id": _text(entry), "fields": dict(_pairs(fields))}
        case _:
            yield "strings", {"value": _text(value)}


def _pairs(flat: list[bytes]) -> Iterator[tuple[str, str]]:
    return zip(map(_text, flat[::2]), map(_text, flat[1::2]), strict=True)


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")
