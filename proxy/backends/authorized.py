"""Requests that bear the proxy's own OAuth token. Neither it nor a challenge goes any further."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import ClassVar

import httpx2

from lostreply.proxy.backends.credentials import Credentials, NoToken
from lostreply.proxy.backends.old_sse import EitherTransport
from lostreply.proxy.backends.refusals import warn_once
from lostreply.proxy.backends.upstream import Denied, Response, Unreachable
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.wire import Head, Headers, Message
from lostreply.record.errors import InputError

_Send = Callable[[Headers, bytes | None], Awaitable[tuple[Response, str | None]]]

_MIRRORS = (b"mcp-method", b"mcp-name", b"mcp-param-")
_ENVELOPE = (wire.VERSION_KEY, wire.CAPABILITIES_KEY)
_CHALLENGE = b"www-authenticate"
_STAND_IN = b"redacted:access-token"
_SHORTEST = 8
_REMEMBERED = 32
_MAY_HAVE_RUN = (
    "The server answered a tool call with HTTP {}, but had read the call or still accepted the "
    "token. The call may have run, so it was not sent again. {}"
)
_STILL_REFUSED = (
    "The server refused a new OAuth token too. Check that the authorisation server issues tokens "
    "for this URL, and with the scopes that it needs."
)


class AuthorizedTransport(EitherTransport):
    _hidden: ClassVar[dict[bytes, None]] = {}
    """Shared, since a server may show one run the token that an earlier one sent."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        limit: int,
        credentials: Credentials,
        *,
        is_fallback: bool = False,
    ) -> None:
        """A fallback is used only for a request with no `Authorization` of its own."""
        super().__init__(url, headers, limit)
        self._credentials = credentials
        self._is_fallback = is_fallback
        self._renewal_helps = True

    async def start(self) -> None:
        """A missing login is better told now than by every run. An outage may pass."""
        try:
            await self._credentials.token()
        except NoToken as error:
            if self._is_fallback:
                warn_once(str(error))
            elif not error.temporary:
                await self.aclose()
                raise InputError(str(error)) from None

    async def send_to(
        self,
        url: httpx2.URL,
        method: str,
        headers: Headers,
        body: bytes | None,
        cookies: httpx2.Cookies | None,
    ) -> Response:
        if self._is_fallback and wire.header(headers, b"authorization"):
            return await super().send_to(url, method, headers, body, cookies)
        send = partial(self._bearing, url, method, cookies)
        try:
            token = await self._credentials.token()
            response, challenge = await send(token, headers, body)
            if challenge is None:
                return response
            async with contextlib.aclosing(response):
                unread = await _was_unread(response, headers, body, partial(send, token))
            if not unread:
                advice = "See the server's own log."
                try:  # For the calls after this one.
                    await self._credentials.instead_of(token, challenge)
                except NoToken as error:
                    advice = str(error)
                raise Denied(_MAY_HAVE_RUN.format(response.head.status, advice), may_have_run=True)
            token = await self._credentials.instead_of(token, challenge, insist=self._renewal_helps)
        except NoToken as error:
            raise Denied(str(error)) from None
        response, challenge = await send(token, headers, body)
        self._renewal_helps = challenge is None
        if challenge is None:
            return response
        await response.aclose()
        raise Denied(_STILL_REFUSED, may_have_run=True)

    async def _bearing(
        self,
        url: httpx2.URL,
        method: str,
        cookies: httpx2.Cookies | None,
        token: str,
        headers: Headers,
        body: bytes | None,
    ) -> tuple[Response, str | None]:
        """The response, and its challenge if it refuses the token."""
        self._remember(token.encode())
        fields = [pair for pair in headers if pair[0] != b"authorization"]
        fields.append((b"authorization", b"Bearer " + token.encode()))
        response = await super().send_to(url, method, fields, body, cookies)
        status = response.head.status
        given = [(name, self._without_tokens(value)) for name, value in response.head.headers]
        challenge = b", ".join(value for name, value in given if name == _CHALLENGE)
        response.head = Head(status, [pair for pair in given if pair[0] != _CHALLENGE])
        response.chunks = self._filtered(response.chunks)
        refuses = status == 401 or (status == 403 and b"insufficient_scope" in challenge)
        return response, challenge.decode("latin-1") if refuses else None

    def _remember(self, token: bytes) -> None:
        if len(token) >= _SHORTEST and token not in self._hidden:
            self._hidden.update(dict.fromkeys((token, token.replace(b"/", b"\\/"))))
            while len(self._hidden) > _REMEMBERED:
                del self._hidden[next(iter(self._hidden))]

    def _without_tokens(self, data: bytes) -> bytes:
        for token in self._hidden:
            data = data.replace(token, _STAND_IN)
        return data

    async def _filtered(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """A server may echo the token, and a chunk may end in the middle of it."""
        held = b""
        async for chunk in chunks:
            data = self._without_tokens(held + chunk)
            longest = max(map(len, self._hidden), default=0)
            cut = max(len(data.rstrip(b"".join(self._hidden))), len(data) - longest)
            held = data[cut:]
            yield data[:cut]
        yield held


async def _was_unread(refusal: Response, headers: Headers, body: bytes | None, send: _Send) -> bool:
    """Whether a request that got a 401, or a 403 for its scopes, can safely be sent again.

    A tool can pass on a 401 from a service of its own after it has written. So a call is repeated
    only if the refusal does not name it, and a harmless request with that token is refused too.
    Scopes may differ from tool to tool, so for a 403 there is no such request.
    """
    message = Message.parse(body or b"")
    parts = message.members() if type(message.data) is list else [message]
    if not any(each.method == "tools/call" for each in parts):
        return True
    fields = [pair for pair in headers if not pair[0].startswith(_MIRRORS)]
    params = {}
    if message.version:
        fields.append((b"mcp-method", b"tools/list"))
        params["_meta"] = {name: message.meta[name] for name in _ENVELOPE if name in message.meta}
    try:
        answer = await refusal.peek()
        if type(answer.data) is list or (answer.is_reply and answer.id is not None):
            return False
        if refusal.head.status == 403:
            return True
        response, _ = await send(fields, wire.request(wire.own_id(), "tools/list", params).raw)
    except Unreachable:
        return False
    await response.aclose()
    return response.head.status == 401
