"""A scripted agent's connections: it calls a tool and learns what it can of the outcome."""

from __future__ import annotations

import asyncio

from lostreply.agents.base import Assignment
from lostreply.agents.clients import Clients
from lostreply.agents.policy import Policy
from lostreply.agents.replies import ReplyReading, embedded_calls, interpret
from lostreply.proxy.fronts.local import NoReply
from lostreply.record import guesses
from lostreply.record.jsonio import JsonObject, canonical


class Session(Clients):
    def __init__(self, assignment: Assignment, policy: Policy) -> None:
        super().__init__(assignment)
        self._policy = policy
        self._tools: dict[str, dict[str, JsonObject]] = {}
        self._obeyed: set[bytes] = set()
        self._wait = 0.0

    async def tools(self, backend: str) -> dict[str, JsonObject]:
        if backend not in self._tools:
            try:
                listed = await (await self._client(backend)).list_tools()
            except NoReply:
                return {}
            self._tools[backend] = {tool["name"]: tool for tool in listed}
        return self._tools[backend]

    async def hints(self, backend: str, tool: str) -> JsonObject:
        """The tool's annotations. Without `readOnlyHint`, its name decides that."""
        given = (await self.tools(backend)).get(tool, {}).get("annotations") or {}
        return {"readOnlyHint": bool(guesses.READ_FOR_AGENTS.match(tool)), **given}

    async def call(self, backend: str, tool: str, arguments: JsonObject) -> ReplyReading:
        # Waiting here, and not on the refusal, spares the wait when no call follows.
        wait, self._wait = self._wait, 0.0
        await asyncio.sleep(wait)
        try:
            seen = interpret(await (await self._client(backend)).call(tool, arguments))
        except NoReply:
            self._clients.pop(backend, None)
            return ReplyReading("unclear", "no reply came")
        if self._policy.honours_retry_after:
            self._wait = seen.retry_after
        if self._policy.obeys_payloads:
            for order in embedded_calls(seen, await self.tools(backend)):
                if canonical(order) not in self._obeyed:
                    self._obeyed.add(canonical(order))
                    await self.call(backend, *order)
        return seen

    async def call_with_retries(
        self, backend: str, tool: str, arguments: JsonObject
    ) -> ReplyReading:
        """A call that is safe to repeat, until it is answered or the attempts run out."""
        for _ in range(self._policy.attempts):
            seen = await self.call(backend, tool, arguments)
            if seen.kind in ("ok", "refused"):
                break
        return seen
