"""What `check` found out about a server. docs/how-to/check.md describes its JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Literal

from lostreply.record.jsonio import JsonObject

Repeat = Literal["same_state", "duplicates", "refused", "untried"]
Kind = Literal[
    "read_only_writes",
    "idempotency_broken",
    "key_race",
    "key_conflict_accepted",
    "key_forgotten",
    "error_committed",
]


@dataclass(frozen=True)
class ServerFinding:
    """A promise that a tool broke, with the calls and the rows that show it."""

    kind: Kind
    tool: str
    message: str
    fix: str
    calls: list[JsonObject]
    rows: list[JsonObject]


@dataclass(frozen=True)
class ToolResult:
    repeat: Repeat
    reason: str = ""
    """Why it is untried."""
    promises: list[str] = field(default_factory=list)
    arguments_from: str | None = None
    key: str | None = None
    trials: dict[str, str] = field(default_factory=dict)
    """By the name of each further trial: `held`, `broke`, or `untried: ` and the reason."""
    fix: str = ""
    """For a tool that duplicates and promises nothing."""
    notes: list[str] = field(default_factory=list)
    calls: list[JsonObject] = field(default_factory=list)
    rows: list[JsonObject] = field(default_factory=list)


@dataclass(frozen=True)
class ServerCheck:
    """The result of checking a server."""

    server: str
    tools: dict[str, ToolResult]
    findings: list[ServerFinding]
    facts: dict[str, dict[str, JsonObject]]
    """By backend, what its `tools:` can say."""
    notes: list[str]

    @property
    def exit_status(self) -> int:
        tried = any(each.repeat != "untried" for each in self.tools.values())
        return 1 if self.findings else 0 if tried else 3

    @property
    def outcome(self) -> str:
        return {0: "pass", 1: "fail", 3: "inconclusive"}[self.exit_status]

    def to_json(self) -> JsonObject:
        return {"outcome": self.outcome, **asdict(self)}
