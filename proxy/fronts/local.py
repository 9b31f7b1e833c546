"""An MCP client in this process. Its calls go through the whole relay, without a socket."""

from __future__ import annotations

import asyncio
import itertools
from dataclasses import replace
from typing import Self

from lostreply.proxy.client import BackendError, Client
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Session
from lostreply.proxy.protocol.wire import Message
from lostreply.proxy.router import Router
from lostreply.record.calls import MODERN, Reply, is_modern
from lostreply.record.jsonio import JsonObject


class NoReply(Exception):
    """What a real client would report as a timeout or a lost connection."""


class _Answer(Channel):
    def __init__(self, session: Session, router: Router) -> None:
        super().__init__(session)
        self._router = router
        self.message: asyncio.Future[Message | str] = asyncio.get_running_loop().create_future()

    @property
    def open(self) -> bool:
        return not self.message.done()

    def _settle(self, message: Message | str) -> None:
        if self.open:
            self.message.set_result(message)

    def relay(self, message: Message) -> None:
        if message.is_request:
            refusal = wire.error(message.id, wire.METHOD_NOT_FOUND, "Method not found")
            answer = wire.result(message.id, {}) if message.method == "ping" else refusal
            self._router.receive(answer, Channel(self.session))

    def reply(self, message: Message) -> None:
        self._settle("broken frame" if message.data is None else message)

    def drop(self, *, session_too: bool = False) -> None:
        self._settle("connection lost")

    def stay_silent(self) -> None:
        self._settle("timeout")  # There is no point in waiting it out.


class LocalClient(Client):
    """It waits for as long as a reply takes."""

    def __init__(self, router: Router, protocol: str = wire.LEGACY) -> None:
        super().__init__()
        self._router = router
        self._protocol = protocol
        self._session = Session("pipe")
        self._ids = itertools.count(1)

    async def __aenter__(self) -> Self:
        await self._router.backend.start()
        self._router.attach(self._session)
        if is_modern(self._protocol):
            self._speak(self._protocol)
        else:
            refusal = (await self._greet(self._protocol)).reply().error
            if refusal and refusal.get("code") != wire.INTERNAL_ERROR:
                self._speak(MODERN)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._router.detach(self._session)

    def succeeded(self, reply: Reply) -> bool:
        """By the reply's own flag, and by the backend's `error_when`."""
        return self._router.backend.tools.apply_error_when(reply).ok

    async def request(self, method: str, params: JsonObject, patience: object = None) -> Reply:
        answer = await self._exchange(method, params)
        # Parsed afresh, so that the caller shares nothing with the relay.
        reply = Message.parse(answer.raw).reply()
        if answer.head is None:
            return reply
        headers = {name.decode(): value.decode() for name, value in answer.head.headers}
        return replace(reply, status=answer.head.status, headers=headers)

    async def list_tools(self) -> list[JsonObject]:
        try:
            return await super().list_tools()
        except BackendError:
            return []  # The record says why, if the backend has failed.

    async def _send(self, method: str, params: JsonObject, patience: float | None) -> Message:
        channel = _Answer(self._session, self._router)
        with self._router.connection.launch.cork:
            request = wire.request(next(self._ids), method, params)
            self._router.receive(Message.parse(request.raw), channel)
        answer = await channel.message
        if isinstance(answer, str):
            raise NoReply(answer)
        return answer

    def _notify(self, message: Message) -> None:
        self._router.receive(message, Channel(self._session))
