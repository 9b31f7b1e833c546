"""The kinds of agent, by the prefix that `--agent` gives them. A plug-in adds one with `kind`."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from lostreply.agents.base import Agent
from lostreply.record.errors import InputError
from lostreply.record.registry import Registry
from lostreply.record.verdict import Evidence


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    """What the user said of the agent, beside `--agent` itself."""

    answer_from: str | None = None
    evidence: Evidence | None = None
    folder: Path | None = None
    port: int | None = None

    def refuse_answer_from(self, name: str) -> None:
        if self.answer_from is not None:
            raise InputError(f"{name} does not wrap its answer. Leave this out.", "--answer-from")

    def refuse_folder(self, name: str) -> None:
        if self.folder is not None:
            raise InputError(f"no process is started for {name}. Leave this out.", "--agent-dir")


Kind = Callable[[str, AgentOptions], Agent]
"""Makes an agent from what follows the prefix. Raises `InputError` for what it cannot use."""

K = TypeVar("K", bound=Kind)


def _load_bundled() -> None:
    for name in ("a2a", "acp", "builtin", "chat"):
        importlib.import_module(f"lostreply.agents.{name}")  # By name, as a plug-in is.


AGENTS: Registry[Kind] = Registry("agent", _load_bundled)


def kind(prefix: str) -> Callable[[K], K]:
    """Decorator: let `--agent PREFIX:TEXT` make an agent with this function or class."""

    def register(make: K) -> K:
        AGENTS.add(prefix, make)
        return make

    return register


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise InputError(
            f"{extra}: needs an extra. Install it with `pip install 'lostreply[{extra}]'`.",
            "--agent",
        )
