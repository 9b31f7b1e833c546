"""What a server says about itself on standard error: plain lines, or one JSON object a line."""

from __future__ import annotations

import io
import sys
import time
from typing import IO, AnyStr, TextIO

from lostreply.record import platform
from lostreply.record.credentials import printable
from lostreply.record.jsonio import Json, dumps

_PREFIX = "lostreply: "

dropped = 0
"""How many lines standard error would not take."""


class _JsonLines(io.TextIOBase):
    """Stands in for standard error, so that a warning or a traceback is JSON as well."""

    def __init__(self, target: TextIO) -> None:
        self._target = target
        self._partial = ""

    def write(self, text: str) -> int:
        self._partial += text
        if self._partial.endswith("\n"):
            message, self._partial = self._partial.strip(), ""
            if message:
                self.entry("error", "output", printable(message.removeprefix(_PREFIX)), {})
        return len(text)

    def entry(self, level: str, event: str, message: str, fields: dict[str, Json]) -> None:
        """`message` and `fields` are written as they are."""
        seconds, fraction = divmod(time.time_ns() // 10**6, 1000)
        at = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{fraction:03}Z"
        line = dumps({"time": at, "level": level, "event": event, "message": message, **fields})
        _write(self._target.buffer, line + b"\n")

    def fileno(self) -> int:
        return self._target.fileno()


def use_json() -> None:
    sys.stderr = _JsonLines(sys.stderr)


def log(event: str, message: str, *, level: str = "info", **fields: Json) -> None:
    fields = {k: printable(v) if isinstance(v, str) else v for k, v in fields.items()}
    _put(level, event, printable(message), fields)


def log_new_token(token: str) -> None:
    """The one secret that is not masked: lostreply made it, and the user has no other copy."""
    message = f"control token: {token} (LOSTREPLY_TOKEN sets your own)"
    _put("info", "token", message, {"token": token})


def _put(level: str, event: str, message: str, fields: dict[str, Json]) -> None:
    if isinstance(sys.stderr, _JsonLines):
        sys.stderr.entry(level, event, message, fields)
    else:
        from lostreply.record.hidden import visible

        _write(sys.stderr, f"{_PREFIX}{visible(message, keep_lines=True)}\n")


def _write(stream: IO[AnyStr] | None, line: AnyStr) -> None:
    """A log that is closed, full or unread is no reason to stop serving, so the line is dropped."""
    global dropped
    try:
        if stream is not None and not platform.would_block(stream):
            stream.write(line)
            stream.flush()
            return
    except OSError:
        pass
    dropped += 1
