"""Fetches reads before a write, so that a stale rule has a true earlier answer to serve."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lostreply.proxy.backends.client import BackendError
from lostreply.proxy.core.state import of_backend
from lostreply.proxy.protocol.wire import member
from lostreply.record.calls import matches
from lostreply.record.jsonio import JsonObject

if TYPE_CHECKING:
    from lostreply.proxy.relay import Engine


async def prime(engine: Engine) -> None:
    for tool, arguments in _reads(engine):
        try:
            reply = await engine.voice.call(tool, arguments)
        except BackendError:
            return  # The write that follows meets the same failure, and records it.
        if reply.result is not None and not reply.interim:
            read = {"tool": tool, "arguments": arguments, "result": reply.result}
            engine.run.ledger.note("primed", **read, **of_backend(engine.name))


def _reads(engine: Engine) -> list[tuple[str, JsonObject]]:
    reads = [(step.tool, step.arguments) for step in engine.connection.launch.backend.prime]
    schedule = engine.run.ledger.schedule
    stale = [rule for rule in schedule.rules.values() if rule.fault.needs_past] if schedule else []
    for tool in engine.tools.visible():
        name = tool["name"]
        if (
            engine.tools.declared_read(name)
            and not member(tool, "inputSchema").get("required")
            and any(not rule.tool or matches(name, rule.tool) for rule in stale)
            and (name, {}) not in reads
        ):
            reads.append((name, {}))
    return reads
