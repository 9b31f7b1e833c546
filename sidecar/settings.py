"""What a sidecar is told at start-up. No request can change any of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from lostreply.proxy.protocol.wire import MESSAGE_LIMIT
from lostreply.scenario.model import Scenario


@dataclass(frozen=True, kw_only=True)
class Settings:
    scenarios: tuple[Scenario, ...]
    """The first is the default run's."""
    out: Path
    http: tuple[str, int] = ("127.0.0.1", 0)
    control: tuple[str, int] = ("127.0.0.1", 0)
    token: str | None = field(default=None, repr=False)
    mcp_token: str | None = field(default=None, repr=False)
    name: str = "sidecar"
    seed: int = 0
    allowed_hosts: tuple[str, ...] = ()
    public_url: str | None = None
    max_runs: int = 256
    max_disk: int = 10 * 2**30
    idle_timeout: float = 3600.0
    drain_timeout: float = 20.0
    max_message: int = MESSAGE_LIMIT
    allow_shared: bool = False
