"""HTTP requests to a backend's URL, and their responses as messages."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator

import httpx2

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.framing import Events, Oversized
from lostreply.proxy.protocol.headers import end_to_end, is_stream
from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.record.errors import InputError

_REDIRECTS = 3
_SHORT = 1000
_NO_SESSION = re.compile(rb"(?i)(?:no valid|invalid or missing|invalid) session ?id")
_TIMEOUTS = httpx2.Timeout(None, connect=5).as_dict()


class Unreachable(Exception):
    """The request failed, or its response broke off. The text quotes neither URL nor headers."""

    unconnected = False
    """Whether no connection was made, so that the server cannot have got this request."""


def _unreachable(error: Exception) -> Unreachable:
    detail = "" if isinstance(error, httpx2.LocalProtocolError) else f" {error}".rstrip()
    failure = Unreachable(f"The connection to the server failed ({type(error).__name__}).{detail}")
    failure.unconnected = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    return failure


class Response:
    def __init__(self, response: httpx2.Response, limit: int) -> None:
        self._response = response
        self._limit = limit
        self.head = Head(
            response.status_code, end_to_end(response.headers.raw, b"content-encoding")
        )
        self.events = Events(limit) if is_stream(self.head) else None

    async def disowns_session(self) -> bool:
        """The specification says 404. Servers made from the TypeScript examples say 400."""
        length = self._response.headers.get("content-length", "")
        if self.head.status != 400 or not length.isdecimal() or int(length) > _SHORT:
            return self.head.status == 404
        try:
            return _NO_SESSION.search(await self._response.aread()) is not None
        except httpx2.HTTPError as error:
            raise _unreachable(error) from None

    async def frames(self) -> AsyncIterator[Message | Oversized]:
        """A stream's events as they come, or else the one body, if there is any."""
        parts, size = [], 0
        try:
            async for chunk in self._response.aiter_bytes():
                if self.events:
                    for frame in self.events.feed(chunk):
                        yield frame
                elif (size := size + len(chunk)) > self._limit:
                    yield Oversized(b'{"result":', b"")
                    return
                else:
                    parts.append(chunk)
        except httpx2.HTTPError as error:
            raise _unreachable(error) from None
        if parts:
            yield Message.parse(b"".join(parts))

    async def aclose(self) -> None:
        await self._response.aclose()


class Upstream:
    def __init__(self, url: str, headers: dict[str, str], limit: int) -> None:
        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL:
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("the backend's URL must start with http:// or https:// and a host.")
        self._headers = wire.encoded(headers)
        self._limit = limit
        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=64, keepalive_expiry=2
        )
        # Loading the certificate store is slow, and plain HTTP never uses it.
        self._client = httpx2.AsyncClient(limits=limits, verify=self._url.scheme == "https")

    async def send(self, method: str, headers: Headers, body: bytes | None = None) -> Response:
        """Configured headers replace the client's. Redirects are followed within the origin."""
        fields = end_to_end(headers, b"accept-encoding", *(name for name, _ in self._headers))
        url = self._url
        try:
            for redirects in range(_REDIRECTS + 1):
                request = httpx2.Request(
                    method,
                    url,
                    headers=[*fields, *self._headers],
                    content=body,
                    extensions={"timeout": _TIMEOUTS},
                )
                response = await self._client.send(request, stream=True)
                target = response.next_request.url if response.next_request else None
                same_origin = target and (target.scheme, target.netloc) == (url.scheme, url.netloc)
                if not (target and same_origin and response.status_code in (307, 308)):
                    break
                if redirects < _REDIRECTS:
                    await response.aclose()
                    url = target
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise _unreachable(error) from None
        return Response(response, self._limit)

    async def aclose(self) -> None:
        await self._client.aclose()
