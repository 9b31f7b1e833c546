"""HTTP requests to a backend's URL, and their responses as messages."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable

import httpx2

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.framing import Events, Oversized
from lostreply.proxy.protocol.headers import end_to_end, is_stream
from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.record.errors import InputError
from lostreply.record.release import VERSION

_REDIRECTS = 3
_SHORT = 16_384
_USER_AGENT = (b"user-agent", f"lostreply/{VERSION}".encode())
_TIMEOUTS = httpx2.Timeout(None, connect=5).as_dict()


class Unreachable(Exception):
    """The request failed, or its response broke off. The text quotes neither URL nor headers."""

    unconnected = False
    """Whether no connection was made, so that the server cannot have got this request."""
    told: str | None = None
    """What the client is told, where the text is for the user alone."""


class Denied(Unreachable):
    """The proxy is not let in. An agent that heard how to log in might go and try."""

    told = "The request failed: the server is not available."

    def __init__(self, text: str, *, may_have_run: bool = False) -> None:
        super().__init__(text)
        self.unconnected = not may_have_run


def _unreachable(error: Exception) -> Unreachable:
    detail = "" if isinstance(error, httpx2.LocalProtocolError) else f" {error}".rstrip()
    failure = Unreachable(f"The connection to the server failed ({type(error).__name__}).{detail}")
    failure.unconnected = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    return failure


class Response:
    def __init__(self, response: httpx2.Response, limit: int) -> None:
        self._response = response
        self._limit = limit
        self.chunks: AsyncIterator[bytes] = response.aiter_bytes()
        self._peeked = b""
        self.url = response.url
        self.head = Head(
            response.status_code, end_to_end(response.headers.raw, b"content-encoding")
        )
        self.events = Events(limit) if is_stream(self.head) else None

    async def peek(self) -> Message:
        """A short body, which `frames` will still give. Of a long one or a stream, nothing."""
        if self.events:
            return Message.parse(b"")
        await self._read_ahead(until=lambda chunk: False)
        return Message.parse(self._peeked if len(self._peeked) <= _SHORT else b"")

    async def names_endpoint(self) -> bool:
        """Whether it begins as the old HTTP+SSE transport's stream does. `frames` loses nothing."""
        events = Events(self._limit)

        def tells(chunk: bytes) -> bool:
            said = any(isinstance(each, Oversized) or each.raw for each in events.feed(chunk))
            return said or events.last_id is not None or events.endpoint is not None

        if self.events:
            await self._read_ahead(until=tells)
        return events.endpoint is not None

    async def _read_ahead(self, until: Callable[[bytes], bool]) -> None:
        try:
            async for chunk in self.chunks:
                self._peeked += chunk
                if until(chunk) or len(self._peeked) > _SHORT:
                    break
        except BaseException as error:
            await self.aclose()
            if isinstance(error, httpx2.HTTPError):
                raise _unreachable(error) from None
            raise

    async def frames(self) -> AsyncIterator[Message | Oversized]:
        """A stream's events as they come, or else the one body, if there is any."""
        parts = [] if self.events else [self._peeked]
        size = sum(map(len, parts))
        for frame in self.events.feed(self._peeked) if self.events else ():
            yield frame
        try:
            async for chunk in self.chunks:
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
        if size:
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

    async def send(
        self,
        method: str,
        headers: Headers,
        body: bytes | None = None,
        cookies: httpx2.Cookies | None = None,
    ) -> Response:
        """`cookies` are given where the proxy is the HTTP client, and does not pass for one."""
        return await self.send_to(self._url, method, headers, body, cookies)

    async def send_to(
        self,
        url: httpx2.URL,
        method: str,
        headers: Headers,
        body: bytes | None,
        cookies: httpx2.Cookies | None,
    ) -> Response:
        """Redirects that keep the method are followed within the origin."""
        fields = self._fields(headers, own=cookies is not None)
        try:
            for redirects in range(_REDIRECTS + 1):
                request = httpx2.Request(
                    method,
                    url,
                    headers=_with_cookies(fields, cookies, url) if cookies else fields,
                    content=body,
                    extensions={"timeout": _TIMEOUTS},
                )
                response = await self._client.send(request, stream=True)
                if cookies is not None:
                    cookies.extract_cookies(response)
                following = response.next_request
                if not (following and following.method == method and is_within(url, following.url)):
                    break
                if redirects < _REDIRECTS:
                    await response.aclose()
                    url = following.url
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise _unreachable(error) from None
        return Response(response, self._limit)

    def _fields(self, headers: Headers, *, own: bool) -> Headers:
        """Configured headers replace the client's. Only what we can decode is asked for."""
        fields = end_to_end(headers, b"accept-encoding", *(name for name, _ in self._headers))
        fields += self._headers
        decodable = self._client.headers["accept-encoding"]
        wanted = wire.header(headers, b"accept-encoding") or (decodable if own else None)
        if wanted and wire.header(fields, b"accept-encoding") is None:
            known = decodable.split(", ")
            both = [each for each in wanted.split(",") if each.partition(";")[0].strip() in known]
            fields.append(
                (b"accept-encoding", ",".join(both).strip().encode("latin-1") or b"identity")
            )
        if own and wire.header(fields, b"user-agent") is None:
            fields.append(_USER_AGENT)
        return fields

    async def aclose(self) -> None:
        await self._client.aclose()


def is_within(url: httpx2.URL, other: httpx2.URL) -> bool:
    """Whether `other` has the same origin, or is its upgrade to HTTPS on the default ports."""
    upgrade = other.scheme == "https" and url.port is None
    return (url.host, url.port) == (other.host, other.port) and (
        url.scheme == other.scheme or upgrade
    )


def _with_cookies(fields: Headers, cookies: httpx2.Cookies, url: httpx2.URL) -> Headers:
    """Those that the server has set join, and outrank, any in the given headers."""
    kept = httpx2.Request("GET", url, cookies=cookies).headers.get("cookie", "").encode()
    lists = [*(value for name, value in fields if name == b"cookie"), kept]
    pairs = (pair.strip() for each in lists for pair in each.split(b";"))
    joined = b"; ".join({pair.partition(b"=")[0]: pair for pair in pairs if pair}.values())
    others = [pair for pair in fields if pair[0] != b"cookie"]
    return [*others, (b"cookie", joined)] if joined else others
