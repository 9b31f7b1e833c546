"""Keeps web pages from reaching a local server, by DNS rebinding or from another origin,
and checks bearer tokens."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Headers


@lru_cache(maxsize=256)
def _host_of(url: str) -> tuple[str, bool | None]:
    """The host, and if it is an address or `localhost`, whether it is this machine."""
    try:
        parts = urlsplit(url)
        host = "" if "@" in parts.netloc else parts.hostname or ""
    except ValueError:
        return "", None
    try:
        return host, host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host, None


def is_loopback(host: str) -> bool:
    return bool(_host_of(f"//[{host}]" if ":" in host else f"//{host}")[1])


def same_origin(headers: Headers) -> bool:
    """Whether the page that made the request came from this very host and port."""
    origin = wire.header(headers, b"origin") or ""
    return origin.partition("://")[2] == wire.header(headers, b"host")


class Token:
    def __init__(self, text: str) -> None:
        self._digest = hashlib.sha256(text.encode(errors="surrogateescape")).digest()

    def equals(self, given: bytes) -> bool:
        """Digests are compared, so the time taken tells nothing, not even of the length."""
        return hmac.compare_digest(hashlib.sha256(given).digest(), self._digest)

    def borne_by(self, header: tuple[bytes, bytes]) -> bool:
        if header[0] != b"authorization":
            return False
        scheme, _, given = header[1].partition(b" ")
        return self.equals(given.strip()) and scheme.lower() == b"bearer"


class Guard:
    def __init__(self, hosts: Iterable[str] = (), *, any_address: bool = False) -> None:
        """With `any_address`, Host may be any IP address: rebinding needs a name."""
        self._hosts = {_host_of(host if "//" in host else f"//{host}")[0] for host in hosts} - {""}
        self._any_address = any_address

    def objection(self, headers: Headers) -> str | None:
        host, local = _host_of(f"//{wire.header(headers, b'host') or ''}")
        if not (local or host in self._hosts or (self._any_address and local is not None)):
            return "This Host is not allowed. Allow it with --allow-host."
        if (origin := wire.header(headers, b"origin")) is not None:
            host, local = _host_of(origin)
            if not (local or host in self._hosts or same_origin(headers)):
                return "This Origin is not allowed. Allow its host with --allow-host."
        return None
