"""What the agents that run as services share: a URL, a token, and a fixed address for MCP."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar
from urllib.parse import SplitResult, urlsplit

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.registry import AgentOptions
from lostreply.proxy.fronts.http.guard import is_loopback
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Evidence

TOKEN_VARIABLE = "LOSTREPLY_AGENT_TOKEN"
CONNECT_SECONDS = 10.0
"""Once it is connected, only the run's own time limit ends a turn."""


class ServiceAgent:
    prefix: ClassVar[str]

    def __init__(self, url: str, options: AgentOptions) -> None:
        try:
            self.parts = parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            example = f"{self.prefix}:http://127.0.0.1:9000"
            raise InputError(f"this is not an HTTP address. Write one like {example}.", "--agent")
        if "@" in parts.netloc or parts.query:
            raise InputError(
                "the URL is stored, so it may have no password and no query. Put a token in "
                f"{TOKEN_VARIABLE}.",
                "--agent",
            )
        self.name = f"{self.prefix}:{url}"
        options.refuse_answer_from(self.name)
        options.refuse_folder(self.name)
        if options.port is None:
            raise InputError(
                "a service cannot be told where each run is. Point it at "
                "http://127.0.0.1:N/mcp, and give --port N.",
                "--agent",
            )
        self.evidence: Evidence = options.evidence or "unknown"

    def describe(self) -> JsonObject:
        return {"name": self.name}

    def client_options(self, assignment: Assignment) -> dict[str, Any]:
        """For an `AsyncClient` of httpx or httpx2."""
        return {
            "headers": {"traceparent": assignment.traceparent},
            "auth": self.add_token,
            "timeout": (CONNECT_SECONDS, None, None, None),
            "trust_env": not is_loopback(self.parts.hostname or ""),
        }

    def add_token(self, request: Any) -> Any:
        """An agent's card can name any address, and the token is for the user's alone."""
        if _token() and _origin(urlsplit(str(request.url))) == _origin(self.parts):
            request.headers["authorization"] = f"Bearer {_token()}"
        return request

    @contextmanager
    def failures_kept(self, result: AgentResult) -> Iterator[None]:
        """A service can break a client library in any way, and that is not the end of the runs."""
        try:
            yield
        except Exception as error:
            said = str(error) or type(error).__name__
            said = said.replace(token, "***") if (token := _token()) else said
            result.answer, result.asks = None, False
            result.failure = f"{self.name} gave no answer: {' '.join(said.split())}"


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()
