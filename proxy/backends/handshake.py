"""A pipe is opened once and in one era, however many clients come."""

from __future__ import annotations

from collections.abc import Callable

from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Listener
from lostreply.proxy.protocol.wire import Message
from lostreply.record.jsonio import JsonObject


class Handshake:
    def __init__(self, send: Callable[[Message, Listener], None], *, one_era: bool) -> None:
        self._send = send
        self._one_era = one_era
        self._waiting: list[tuple[Message, Listener]] | None = None
        self._confirmed = False
        self._modern: str | None = None
        self.first_request: Message | None = None
        self.result: JsonObject | None = None

    def request(self, message: Message, listener: Listener, *, alone: bool) -> None:
        """Send a request on, or answer it here. A client that is `alone` is never answered here."""
        if message.body["method"] == "initialize":
            self._initialize(message, listener, alone)
        elif alone or not self._one_era or (version := message.version) is None:
            self._send(message, listener)
        elif self.result is not None:
            _refuse(listener, version, str(self.result.get("protocolVersion")))
        elif self._modern:
            self._send(message, listener)
        else:
            self._send(message, _Watched(listener, lambda reply: self._opened(version, reply)))

    def confirm(self) -> bool:
        """Whether this is the first `notifications/initialized`."""
        first, self._confirmed = not self._confirmed, True
        return first

    def _opened(self, version: str, reply: Message) -> None:
        # A legacy server answers too, as it takes no notice of `_meta`.
        if "resultType" in wire.member(reply.body, "result") and self.result is None:
            self._modern = version

    def _initialize(self, message: Message, listener: Listener, alone: bool) -> None:
        if self._modern and not alone:
            _refuse(listener, message.params.get("protocolVersion"), self._modern)
        elif self.result is not None and not alone:
            listener.reply(wire.result(listener.id, self.result))
        elif self._waiting is not None and not alone:
            self._waiting.append((message, listener))
        else:
            self.first_request, self._waiting = message, self._waiting or []
            self._send(message, _Watched(listener, self._initialized))

    def _initialized(self, reply: Message) -> None:
        self.result = reply.reply().result or self.result
        waiting, self._waiting = self._waiting or [], None
        for message, listener in waiting:
            self._initialize(message, listener, alone=False)


def _refuse(listener: Listener, requested: object, supported: str) -> None:
    data = {"supported": [supported], "requested": requested}
    text = f"Unsupported protocol version: this server is in use with {supported}."
    listener.reply(wire.error(listener.id, wire.UNSUPPORTED_VERSION, text, data, status=400))


class _Watched(Listener):
    def __init__(self, listener: Listener, watch: Callable[[Message], None]) -> None:
        super().__init__(listener.channel, listener.id)
        self._listener = listener
        self._watch = watch

    def relay(self, message: Message) -> None:
        self._listener.relay(message)

    def reply(self, message: Message) -> None:
        self._watch(message)
        self._listener.reply(message)
