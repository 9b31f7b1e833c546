"""One request to a model, through Pydantic AI. It is sent once, whatever the answer."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Self

import genai_prices
import httpx2
from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, ToolDefinition
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters

from lostreply.agents.model.settings import Target

REPLY_SECONDS = 600
"""For a whole reply. A limit on each read would never end one that comes a byte at a time."""


class Provider:
    def __init__(
        self, target: Target, max_output_tokens: int | None, temperature: float | None = None
    ) -> None:
        self._sent = False
        self.status: int | None = None
        """The HTTP status of the last request, if it was answered."""
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=10),
            verify=target.url.startswith("https"),  # Loading the certificate store is slow.
            event_hooks={"request": [self._once], "response": [self._answered]},
        )
        self._model = _model(target, self._http)
        self._settings = ModelSettings(max_tokens=max_output_tokens or target.default_output_tokens)
        if temperature is not None:
            self._settings["temperature"] = temperature

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def _once(self, request: httpx2.Request) -> None:
        # Pydantic AI amends and repeats some rejected requests, whatever `max_retries` says.
        if self._sent:
            raise RuntimeError("The request was not repeated.")
        self._sent = True

    async def _answered(self, response: httpx2.Response) -> None:
        self.status = response.status_code

    async def ask(
        self, messages: Sequence[ModelMessage], tools: list[ToolDefinition]
    ) -> ModelResponse:
        """Raises `TimeoutError` after `REPLY_SECONDS`."""
        self._sent, self.status = False, None
        async with asyncio.timeout(REPLY_SECONDS):
            return await model_request(
                self._model,
                messages,
                model_settings=self._settings,
                model_request_parameters=ModelRequestParameters(function_tools=tools),
                instrument=False,
            )


def _model(target: Target, http: httpx2.AsyncClient) -> Model:
    # Given no key, the SDKs would look for one elsewhere, or refuse to call a local server.
    key = target.key or "none"
    if target.api == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        theirs = AsyncAnthropic(api_key=key, base_url=target.url, max_retries=0, http_client=http)
        return AnthropicModel(target.model, provider=AnthropicProvider(anthropic_client=theirs))
    from openai import AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile, openai_model_profile
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    client = AsyncOpenAI(api_key=key, base_url=target.url, max_retries=0, http_client=http)
    if target.served_as == "ollama":
        return OllamaModel(target.model, provider=OllamaProvider(openai_client=client))
    if target.served_as == "openrouter":
        return OpenRouterModel(target.model, provider=OpenRouterProvider(openai_client=client))
    provider = OpenAIProvider(openai_client=client)
    if target.api == "openai-responses":
        return OpenAIResponsesModel(target.model, provider=provider)
    # Compatible servers know `max_tokens`, and some ignore its successor. OpenAI's reasoning
    # models refuse it, through a gateway too.
    reasons = openai_model_profile(target.model).get("openai_supports_reasoning")
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=target.own or bool(reasons)
    )
    return OpenAIChatModel(target.model, provider=provider, profile=profile)


def has_list_price(target: Target) -> bool:
    """The table comes with the library, and is never fetched."""
    if not target.own:
        return False
    try:
        usage = genai_prices.Usage(input_tokens=1)
        genai_prices.calc_price(usage, target.model, provider_id=target.api.partition("-")[0])
    except LookupError:
        return False
    return True
