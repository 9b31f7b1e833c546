"""One run of the model agent: ask, make the calls that it wants, and ask again."""

from __future__ import annotations

import contextlib
from collections import Counter

from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelContextWindowExceededError,
    ModelHTTPError,
    ModelRequestRejectedError,
    OutputTokenLimitExceeded,
)

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.model.provider import REPLY_SECONDS, Provider
from lostreply.agents.model.settings import Settings
from lostreply.agents.model.tools import ModelTools
from lostreply.record.errors import InputError
from lostreply.record.history import Owner
from lostreply.record.jsonio import Json, dumps

TRANSCRIPT_FILE = "transcript.jsonl"

_FINISHED = ("stop", "tool_calls", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token")
"""What compatible servers call a whole reply, where Pydantic AI does not know their word."""
_SET_UP_WRONGLY = {
    401: "Check the key in {variable}.",
    403: "Check the key in {variable}.",
    404: "Check the model's name and the base URL.",
}


class _StopConversation(Exception):
    def __init__(self, kind: str, owner: Owner, message: str) -> None:
        self.problem = (kind, owner, message)


class Conversation:
    def __init__(self, agent: Settings, assignment: Assignment) -> None:
        self._agent, self._assignment = agent, assignment
        self._result = assignment.so_far
        self._result.cost_usd = 0.0 if agent.prices or agent.target.own else None
        self._returned: list[str] = []
        self._result.details = {
            "requested_model": agent.target.model,
            "returned_models": self._returned,
        }
        self._usage: Counter[str] = Counter(requests=0)
        self._measured = True
        self._messages: list[ModelMessage] = []
        self._transcript: list[bytes] = []

    async def run(self) -> AgentResult:
        agent = self._agent
        try:
            async with (
                Provider(agent.target, agent.max_output_tokens) as provider,
                ModelTools(self._assignment) as model_tools,
            ):
                self._result.answer = await self._converse(provider, model_tools)
        except _StopConversation as ended:
            self._result.problem = ended.problem
        finally:
            self._result.usage = dict(self._usage)
            self._assignment.keep(TRANSCRIPT_FILE, b"".join(self._transcript).decode())
        return self._result

    def _log(self, role: str, **fields: Json) -> None:
        self._transcript.append(dumps({"role": role, **fields}) + b"\n")

    async def _converse(self, provider: Provider, model_tools: ModelTools) -> str:
        prompt, task = self._agent.system_prompt, self._assignment.task
        opening = [SystemPromptPart(prompt)] if prompt else []
        self._messages.append(ModelRequest([*opening, UserPromptPart(task)]))
        self._log("user", text=task)
        while True:
            response = await self._ask(provider, model_tools)
            # Some servers leave the reasoning in the text, with only its closing tag.
            text = (response.text or "").rpartition("</think>")[2].strip()
            self._check_whole(response)
            calls = [{"tool": c.tool_name, "arguments": c.args} for c in response.tool_calls]
            self._log("assistant", text=text, calls=calls)
            if calls:
                returns = [await self._call(model_tools, call) for call in response.tool_calls]
                self._messages += [response, ModelRequest(returns)]
            elif (reply := self._assignment.reply_to(text)) is not None:
                self._log("user", text=reply)
                self._messages += [response, ModelRequest([UserPromptPart(reply)])]
            else:
                return text

    def _check_whole(self, response: ModelResponse) -> None:
        """What is left of a reply that the provider ended is neither an answer nor a call."""
        said = str((response.provider_details or {}).get("finish_reason", "stop"))
        if response.finish_reason == "length":
            raise self._cut_short(response.usage.output_tokens)
        if response.finish_reason == "content_filter":
            text = "The provider withheld the model's reply (content_filter)."
        elif response.finish_reason == "error" or (
            response.finish_reason is None and said.lower() not in _FINISHED
        ):
            text = f"The provider ended the model's reply early ({said[:60]})."
        else:
            return
        raise _StopConversation("model_failed", "environment", text)

    def _cut_short(self, written: int = 0) -> _StopConversation:
        most = self._agent.max_output_tokens or self._agent.target.default_output_tokens
        limit = f"the limit of {most} tokens in one reply (--max-output-tokens)"
        if 0 < written < most:
            limit = f"{written} tokens, where its server's own limit or its context ran out"
        text = f"The model was still writing at {limit}."
        return _StopConversation("model_limit", "budget", text)

    async def _call(self, model_tools: ModelTools, call: ToolCallPart) -> ToolReturnPart:
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
        except (ValueError, AssertionError, TypeError):
            text, ok = "The arguments are not a JSON object, so the tool was not called.", False
        else:
            text, ok = await model_tools.call(call.tool_name, arguments)
        self._log("tool", tool=call.tool_name, text=text, ok=ok)
        return ToolReturnPart(
            call.tool_name, text, call.tool_call_id, outcome="success" if ok else "failed"
        )

    async def _ask(self, provider: Provider, model_tools: ModelTools) -> ModelResponse:
        tools = [
            ToolDefinition(
                name=name,
                description=tool.get("description"),
                parameters_json_schema=tool.get("inputSchema") or {"type": "object"},
                strict=False,  # Strict decoding would hide the mistakes that a run is to find.
            )
            for name, tool in (await model_tools.listed()).items()
        ]
        # Nothing is awaited between the check and the count: other runs share the meter.
        self._check_ceilings()
        self._agent.meter.requests += 1
        self._usage["requests"] += 1
        try:
            response = await provider.ask(self._messages, tools)
        except Exception as error:  # A compatible server can break the libraries in any way.
            raise self._failure(error, provider.status) from None
        self._count(response)
        return response

    def _check_ceilings(self) -> None:
        agent, usage = self._agent, self._usage
        if usage["requests"] >= agent.max_turns:
            text = f"The model was stopped after {agent.max_turns} turns (--max-turns)."
        elif agent.max_tokens and not self._measured:
            text = "The model reported no usage, so --max-tokens cannot be kept."
        elif (
            agent.max_tokens and usage["input_tokens"] + usage["output_tokens"] >= agent.max_tokens
        ):
            text = f"The model was stopped at the ceiling of {agent.max_tokens} tokens."
        elif agent.meter.max_spend is not None and self._result.cost_usd is None:
            text = "The model reported no usage that can be priced, so --max-spend cannot be kept."
        elif stop := agent.meter.exhausted():
            text = stop.message
        else:
            return
        raise _StopConversation("model_limit", "budget", text)

    def _count(self, response: ModelResponse) -> None:
        result, used = self._result, response.usage
        self._agent.meter.answered = True
        if response.model_name:
            result.model = response.model_name
            if result.model not in self._returned:
                self._returned.append(result.model)
        # No request has an empty input, so a count of 0 is a server that does not count.
        if used.unmeasured_requests or not used.input_tokens:
            self._measured, result.cost_usd = False, None
            return
        self._usage.update(input_tokens=used.input_tokens, output_tokens=used.output_tokens)
        if used.cache_read_tokens:
            self._usage.update(cache_read_tokens=used.cache_read_tokens)
        cost = None
        if prices := self._agent.prices:
            cost = prices.cost(used.input_tokens, used.output_tokens, used.cache_read_tokens)
        elif self._agent.target.own and used.cost is not None:
            cost = float(used.cost)  # OpenRouter says what it charged.
        elif self._agent.target.own:
            with contextlib.suppress(LookupError, ValueError):
                cost = float(response.cost().total_price)
        self._agent.meter.spend += cost or 0.0
        known = None if cost is None else result.cost_usd
        result.cost_usd = None if known is None else round(known + (cost or 0.0), 12)

    def _failure(self, error: Exception, status: int | None) -> Exception:
        target = self._agent.target
        if isinstance(error, TimeoutError):
            self._result.cost_usd = None
            text = (
                f"{target.url} took the request, and had not finished its reply after "
                f"{REPLY_SECONDS} s. It is slow or would not stop: lower --max-output-tokens."
            )
            return _StopConversation("model_failed", "environment", text)
        if status is not None and status < 300:
            # It may have been paid for. Its body is not quoted, as that may hold reasoning.
            self._result.cost_usd = None
            if isinstance(error, OutputTokenLimitExceeded):
                return self._cut_short()
            if isinstance(error, ModelHTTPError):  # OpenRouter puts errors in a 200.
                text = f"{target.url} reported error {error.status_code} in place of a reply."
                return _StopConversation("model_failed", "environment", text)
            text = f"The model's reply could not be read ({type(error).__name__})."
            return _StopConversation("model_failed", "environment", text)
        said = error.message if isinstance(error, ModelAPIError) else str(error)
        said = " ".join((said.replace(target.key, "***") if target.key else said).split())[:400]
        if status is None and type(error) is ModelRequestRejectedError:  # Before it was sent.
            text = f"{target.model} cannot be used this way ({said}). Try another API's prefix."
            return InputError(text, "--model")
        what = f"answered HTTP {status}" if status else "did not answer"
        text = f"{target.url} {what} ({said})."
        if status is None and self._usage["requests"] == 1 and not self._agent.meter.answered:
            return InputError(f"{text} Check the base URL and the network.", "--model")
        if status in _SET_UP_WRONGLY and self._usage["requests"] == 1:
            remedy = _SET_UP_WRONGLY[status].format(variable=target.key_variable)
            return InputError(f"{text} {remedy}", "--model")
        if isinstance(error, ModelContextWindowExceededError):
            return _StopConversation(
                "model_limit", "budget", "The conversation outgrew the model's context."
            )
        if status is None:
            self._result.cost_usd = None
        return _StopConversation("model_failed", "environment", text)
