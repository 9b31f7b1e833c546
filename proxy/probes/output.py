"""The JSON in a tool's reply, a resource, an HTTP body or what a command printed."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterable

from lostreply.proxy.probes.errors import ProbeError
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, loads


def of_tool(tool: str, reply: Reply) -> Json:
    if reply.result is None or not reply.ok:
        raise ProbeError(f"the state tool {tool!r} failed. Check its `arguments`.", reply.text)
    if reply.interim:
        raise ProbeError(f"the state tool {tool!r} did not finish at once. Choose one that does.")
    structured = reply.result.get("structuredContent")
    # SDKs wrap a tool that returns text as {"result": TEXT} or {"content": TEXT}.
    wraps_text = isinstance(structured, dict) and list(structured.values()) == [reply.text]
    if structured is None or wraps_text:
        with contextlib.suppress(ValueError):
            state = _parsed(reply.text, _blocks(reply))
            if structured is None or isinstance(state, dict | list):
                return state
    if structured is None:
        raise ProbeError(
            f"the state tool {tool!r} gave neither `structuredContent` nor JSON in its text. "
            "Choose another tool, or read the state with `command`, `sql` or `files`."
        )
    return structured


def of_resource(uri: str, reply: Reply) -> Json:
    contents = (reply.result or {}).get("contents")
    if not isinstance(contents, list):
        raise ProbeError(f"the state resource {uri!r} could not be read. Check it.", reply.text)
    try:
        parts = [
            _parsed(each["text"] if "text" in each else base64.b64decode(each["blob"]).decode(), ())
            for each in contents
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ProbeError(
            f"the state resource {uri!r} holds neither JSON nor JSON Lines. Choose another probe."
        ) from None
    return parts[0] if len(parts) == 1 else parts


def of_body(body: bytes) -> Json:
    try:
        return of_command(body)
    except ProbeError:
        raise ProbeError("the state URL gave neither JSON nor JSON Lines. Check `url`.") from None


def of_command(printed: bytes) -> Json:
    is_wide = printed.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = printed.decode("utf-16" if is_wide else "utf-8-sig", "backslashreplace")
    try:
        return _parsed(text, ())
    except ValueError:
        raise ProbeError(
            "the state command printed neither JSON nor JSON Lines. Have it print only that on "
            "standard output."
        ) from None


def _blocks(reply: Reply) -> Iterable[str]:
    content = (reply.result or {}).get("content")
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and isinstance(block.get("text"), str):
            yield block["text"]


def _parsed(text: str, blocks: Iterable[str]) -> Json:
    """One JSON value, or else a list with one from each block or each line."""
    with contextlib.suppress(ValueError):
        return loads(text)
    with contextlib.suppress(ValueError):
        if values := [loads(block) for block in blocks]:
            return values
    return [loads(line) for line in text.split("\n") if line.strip()]
