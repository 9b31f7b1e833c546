"""Cuts a byte stream into lines or server-sent events, in linear time and bounded memory."""

from __future__ import annotations

import re
from typing import NamedTuple

from lostreply.proxy.protocol.wire import Message
from lostreply.record.jsonio import Json, loads, parser_for

_EDGE = 4096
_ID = rb'"id"\s*:\s*(-?\d+|"(?:[^"\\]|\\.)*")'
_PLAIN = rb'"\w+"\s*:\s*"[^"\\]*"'


class Oversized(NamedTuple):
    """The two ends of a frame that was over the limit. Its id is at one or the other."""

    head: bytes
    tail: bytes

    @property
    def id(self) -> Json:
        if re.match(rb"(?:[^{]*\bdata:)?\s*\[", self.head):
            return None  # A batch has several.
        first = rb"^[^{]*\{\s*(?:%s\s*,\s*)*%s" % (_PLAIN, _ID)
        last = rb"%s\s*(?:,\s*%s\s*)*\}\s*$" % (_ID, _PLAIN)
        match = re.search(first, self.head) or re.search(last, self.tail)
        try:
            return loads(match[1]) if match else None
        except ValueError:
            return None

    @property
    def is_reply(self) -> bool:
        match = re.search(rb'"(result|error|method|params)"\s*:', self.head)
        return match is not None and match[1] in (b"result", b"error")


class Partial:
    """The frame so far. Past the limit only its ends are kept."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._over: Oversized | None = None
        self.size = 0

    def add(self, part: bytes) -> None:
        self.size += len(part)
        if self._over:
            self._over = Oversized(self._over.head, (self._over.tail + part[-_EDGE:])[-_EDGE:])
            return
        self._parts.append(part)
        if self.size > self._limit:
            whole, self._parts = b"".join(self._parts), []
            self._over = Oversized(whole[:_EDGE], whole[-_EDGE:])

    def take(self) -> bytes | Oversized:
        frame = self._over or b"".join(self._parts)
        self._parts, self._over, self.size = [], None, 0
        return frame


class Lines:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = Partial(limit)

    def feed(self, chunk: bytes) -> list[Message | Oversized]:
        lines = chunk.split(b"\n") if 10 in chunk else [chunk]  # `in` is far quicker.
        rest = lines.pop()
        frames: list[Message | Oversized] = []
        parse = parser_for(chunk) if lines else loads
        for line in lines:
            if self._partial.size or len(line) > self._limit:
                self._partial.add(line)
                frames.append(self._taken())
            else:
                try:
                    frames.append(Message(line, parse(line)))
                except ValueError:
                    frames.append(Message.parse(line))
        if rest:
            self._partial.add(rest)
        return frames

    def close(self) -> list[Message | Oversized]:
        if not self._partial.size:
            return []
        frame = self._taken()
        if isinstance(frame, Message):
            frame.end = b""
        return [frame]

    def _taken(self) -> Message | Oversized:
        frame = self._partial.take()
        return frame if isinstance(frame, Oversized) else Message.parse(frame)


class Events:
    """Each event becomes a message that keeps its bytes. Only a `message` event has any `raw`."""

    def __init__(self, limit: int) -> None:
        self._partial = Partial(limit)
        self._line_is_empty = True
        self._after_cr = False
        self.last_id: str | None = None
        self.retry: float | None = None
        self.endpoint: str | None = None
        """Where a server on the old HTTP+SSE transport takes messages."""

    def feed(self, chunk: bytes) -> list[Message | Oversized]:
        frames: list[Message | Oversized] = []
        for line in chunk.splitlines(keepends=True):
            rest_of_crlf = self._after_cr and line == b"\n"
            self._after_cr = line.endswith(b"\r")
            self._partial.add(line)
            if rest_of_crlf:
                if self._partial.size == 1:  # Its event has gone ahead; the byte follows it.
                    frames.append(self._taken())
            elif self._line_is_empty and line in (b"\n", b"\r", b"\r\n"):
                frames.append(self._taken())
            else:
                self._line_is_empty = line.endswith((b"\n", b"\r"))
        return frames

    def _taken(self) -> Message | Oversized:
        event = self._partial.take()
        if isinstance(event, Oversized):
            return event
        data, kind = [], b""
        for line in event.removeprefix(b"\xef\xbb\xbf").splitlines():
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data":
                data.append(value)
            elif name == b"event":
                kind = value
            elif name == b"id":
                self.last_id = value.decode("latin-1")
            elif name == b"retry" and value.isdigit():
                self.retry = int(value[:9]) / 1000
        if kind == b"endpoint":
            self.endpoint = b"".join(data).decode(errors="replace").strip()
        message = Message.parse(b"\n".join(data) if kind in (b"", b"message") else b"")
        message.event = event
        return message


def as_event(raw: bytes) -> bytes:
    lines = b"".join(b"data: %s\r\n" % line for line in raw.splitlines())
    return b"event: message\r\n%s\r\n" % lines
