"""`chat:URL`: an agent behind an OpenAI-compatible `chat/completions` endpoint.

It calls its tools itself, and is sent none. A model that is to be given tools is `--model`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lostreply.agents.base import AgentResult, Assignment, Message
from lostreply.agents.output import add_turn
from lostreply.agents.registry import kind
from lostreply.agents.service import ServiceAgent
from lostreply.record.jsonio import JsonObject, dumps, loads

if TYPE_CHECKING:
    from httpx2 import AsyncClient

_PATH = "/chat/completions"
_USAGE = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


@kind("chat")
class ChatAgent(ServiceAgent):
    prefix = "chat"

    async def act(self, assignment: Assignment) -> AgentResult:
        from httpx2 import AsyncClient

        result, messages = assignment.so_far, [Message(role="user", content=assignment.task)]
        with self.failures_kept(result):
            async with AsyncClient(**self.client_options(assignment)) as client:
                while True:
                    add_turn(result, await self._turn(client, messages))
                    if result.answer is None:
                        break
                    if (reply := assignment.reply_to(result.answer)) is None:
                        break
                    messages.append(Message(role="assistant", content=result.answer))
                    messages.append(Message(role="user", content=reply))
                    result.answer = None
        return result

    async def _turn(self, client: AsyncClient, messages: list[Message]) -> AgentResult:
        parts = self.parts
        path = parts.path.rstrip("/").removesuffix(_PATH) + _PATH
        response = await client.post(
            parts._replace(path=path, fragment="").geturl(),
            content=dumps({"model": parts.fragment or "agent", "messages": messages}),
            headers={"content-type": "application/json"},
        )
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code}, {response.text}")
        try:
            return _read(loads(response.content))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError(f"this is no finished chat completion: {response.text}") from None


def _read(completion: JsonObject) -> AgentResult:
    choice, counts = completion["choices"][0], completion.get("usage") or {}
    message, finish = choice["message"], choice.get("finish_reason")
    turn = AgentResult(
        usage={ours: counts[theirs] for theirs, ours in _USAGE.items() if theirs in counts} or None,
        model=completion.get("model"),
    )
    if finish == "length":
        turn.problem = ("model_limit", "budget", "The agent's answer was cut short by its limit.")
    elif finish in ("error", "content_filter", "tool_calls"):
        raise ValueError(finish)
    else:
        content = message.get("content") or message.get("refusal") or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        turn.answer = "".join(part.get("text", "") for part in parts)
    return turn
