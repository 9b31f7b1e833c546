"""The model agent's settings: where its requests go, and its limits."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Literal, get_args
from urllib.parse import urlsplit

from lostreply.agents.model.meter import Meter, Prices
from lostreply.record.errors import InputError
from lostreply.record.verdict import Evidence

Api = Literal["openai", "openai-responses", "anthropic", "ollama", "openrouter"]

MAX_TURNS = 30
_URLS = {
    "OPENAI": "https://api.openai.com/v1",
    "ANTHROPIC": "https://api.anthropic.com",
    "OLLAMA": "http://127.0.0.1:11434/v1",
    "OPENROUTER": "https://openrouter.ai/api/v1",
}


@dataclass(frozen=True, kw_only=True)
class Target:
    """A model, and the API and address at which it is reached."""

    api: Api
    model: str
    url: str
    own: bool
    """Whether `url` is the provider's own, and so known to be a live model at list prices."""
    key_variable: str

    @classmethod
    def named(cls, name: str, base_url: str | None, key_variable: str | None) -> Target:
        prefix, colon, rest = name.strip().partition(":")
        api: Api | None = next((each for each in get_args(Api) if colon and each == prefix), None)
        model = rest if api else name.strip()  # Local models have names such as `qwen3:8b`.
        if not model:
            raise InputError("name the model, as in anthropic:NAME or openai:NAME.", "--model")
        api = api or ("anthropic" if model.startswith("claude") and not base_url else "openai")
        vendor = api.partition("-")[0].upper()
        url = (base_url or os.environ.get(f"{vendor}_BASE_URL") or _URLS[vendor]).rstrip("/")
        _check_url(url, "--base-url" if base_url else f"{vendor}_BASE_URL")
        if api == "anthropic":
            url = url.removesuffix("/v1")  # Its SDK adds that.
        variable = key_variable or f"{vendor}_API_KEY"
        own = url == _URLS[vendor] and api != "ollama"  # Anything may listen on a local port.
        target = cls(api=api, model=model, url=url, own=own, key_variable=variable)
        if target.served_as == "openrouter" and "/" not in model:
            raise InputError("OpenRouter names a model as MAKER/NAME. Add the maker.", "--model")
        if key_variable and not target.key:
            # It is not quoted back, as the key itself may have been given by mistake.
            raise InputError("no such variable is set. Give its name, not the key.", "--key-from")
        return target

    @property
    def served_as(self) -> Api:
        """`api`, or the more exact one where `openai:` is aimed at its usual address."""
        if self.api == "openai" and self.url == _URLS["OPENROUTER"]:
            return "openrouter"
        return "ollama" if self.api == "openai" and urlsplit(self.url).port == 11434 else self.api

    @property
    def default_output_tokens(self) -> int:
        """Lower for a compatible server, which may be slow or refuse more than its context."""
        return 8192 if self.own or self.served_as in ("anthropic", "openrouter") else 4096

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def check_key(self) -> None:
        if self.own and not self.key:
            raise InputError(f"set {self.key_variable}, or give --base-url.", "--model")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{self.key_variable} holds more than a key. Set it again.", "--model")


def _check_url(url: str, where: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("it must be a URL such as http://127.0.0.1:11434/v1.", where)
    if "@" in parts.netloc or parts.query:
        raise InputError(
            "it is stored with the campaign, so it cannot hold a password or a query. Put the key "
            "in a variable, and name that with --key-from.",
            where,
        )


@dataclass(frozen=True, kw_only=True)
class Settings:
    target: Target
    declared: Evidence | None = None
    system_prompt: str | None = None
    prices: Prices | None = None
    max_turns: int = MAX_TURNS
    max_tokens: int | None = None
    """Input and output together, in one run."""
    max_output_tokens: int | None = None
    meter: Meter = field(default_factory=Meter)
