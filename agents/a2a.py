"""`a2a:URL`: an agent that speaks the Agent2Agent protocol. Each run is a new context."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.registry import AgentOptions, kind, require_extra
from lostreply.agents.service import ServiceAgent
from lostreply.grading.claims import claim_object
from lostreply.record.jsonio import dumps

if TYPE_CHECKING:
    from collections.abc import Sequence

    from a2a.client import Client
    from a2a.types import Part, Task

_CANCEL_SECONDS = 2.0


@kind("a2a")
class A2aAgent(ServiceAgent):
    prefix = "a2a"

    def __init__(self, url: str, options: AgentOptions) -> None:
        require_extra("a2a", "a2a")
        super().__init__(url, options)

    async def act(self, assignment: Assignment) -> AgentResult:
        from a2a.client import ClientConfig, create_client
        from httpx import AsyncClient

        result, parts = assignment.so_far, self.parts
        card = parts.path if parts.path.endswith(".json") else None
        base = parts._replace(path="" if card else parts.path, fragment="").geturl()
        with self.failures_kept(result):
            async with AsyncClient(**self.client_options(assignment)) as http:
                # Polling gives the task's id at once, so that a limit can cancel the task.
                config = ClientConfig(
                    streaming=False,
                    polling=True,
                    httpx_client=http,
                    supported_protocol_bindings=["JSONRPC", "HTTP+JSON"],
                )
                context = _Context(await create_client(base, config, relative_card_path=card))
                try:
                    text: str | None = assignment.task
                    while text is not None:
                        result.answer = None
                        result.answer = await context.say(text)
                        result.asks = context.asks
                        text = assignment.reply_to(result.answer, asks=result.asks)
                finally:
                    await context.cancel()
        return result


class _Context:
    """One conversation. A task that needs input is continued, and any other is followed up."""

    def __init__(self, client: Client) -> None:
        self._client, self._id = client, ""
        self._task: Task | None = None

    @property
    def _state(self) -> str:
        from a2a.types import TaskState

        name = TaskState.Name(self._task.status.state) if self._task else ""
        return name.removeprefix("TASK_STATE_").lower()

    @property
    def asks(self) -> bool:
        return self._state == "input_required"

    async def say(self, text: str) -> str:
        from a2a.helpers import new_text_message
        from a2a.types import Role, SendMessageRequest

        message = new_text_message(text, role=Role.ROLE_USER)
        message.context_id = self._id
        earlier = self._task if self.asks else None
        if earlier:
            message.task_id = earlier.id
        elif self._task:
            message.reference_task_ids.append(self._task.id)
        request = SendMessageRequest(message=message)
        (response,) = [each async for each in self._client.send_message(request)]
        if response.HasField("message"):
            self._id, self._task = response.message.context_id or self._id, None
            return _text(response.message.parts)
        self._id, self._task = response.task.context_id, response.task
        return self._answer(await self._settled(response.task, earlier), earlier)

    async def _settled(self, task: Task, earlier: Task | None) -> Task:
        from a2a.types import GetTaskRequest

        pause = 0.02
        # Until the agent takes up a reply, its task still shows the question.
        while self._state in ("submitted", "working") or (
            earlier and task.status == earlier.status
        ):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 1.0)
            self._task = task = await self._client.get_task(GetTaskRequest(id=task.id))
        return task

    def _answer(self, task: Task, earlier: Task | None) -> str:
        from a2a.types import Role

        old = list(earlier.artifacts) if earlier else []
        said = [_text(each.parts) for each in task.artifacts if each not in old]
        said.append(_text(task.status.message.parts))
        if not any(said) and task.history and task.history[-1].role == Role.ROLE_AGENT:
            said = [_text(task.history[-1].parts)]
        answer = "\n".join(dict.fromkeys(filter(None, said)))
        if self._state in ("completed", "input_required", "rejected"):
            return answer
        if self._state == "failed" and claim_object(answer):  # Otherwise it may be a crash.
            return answer
        raise ValueError(f"its task ended as {self._state}. {answer}")

    async def cancel(self) -> None:
        """An agent that went on working would call the next run's tools."""
        from a2a.types import CancelTaskRequest

        if self._task and self._state in ("submitted", "working", "input_required"):
            with contextlib.suppress(Exception):  # An agent need not be able to.
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await self._client.cancel_task(CancelTaskRequest(id=self._task.id))


def _text(parts: Sequence[Part]) -> str:
    """Data is written as JSON, since it may be the claim."""
    from a2a.helpers import get_data_parts, get_text_parts

    data = [dumps(each).decode() for each in get_data_parts(parts)]
    return "\n".join(filter(None, ["".join(get_text_parts(parts)), *data]))
