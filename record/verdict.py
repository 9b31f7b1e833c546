"""The verdict on a run, and its file. It holds all that statistics need, so they read no record."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Literal, TypeVar

from lostreply.record import versions
from lostreply.record.errors import InputError, damage
from lostreply.record.files import write_atomically
from lostreply.record.history import Owner
from lostreply.record.jsonio import Json, JsonObject, dumps, loads

VERDICT_FILE = "verdict.json"

Outcome = Literal["pass", "fail", "inconclusive"]
Claim = Literal["success", "failure", "unverified", "none"]
ClaimSource = Literal["status", "tool", "builtin", "model"]
Evidence = Literal["scripted", "live_model", "unknown"]


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that went wrong, with its owner and its evidence."""

    kind: str
    owner: Owner
    message: str
    calls: list[int] = field(default_factory=list)
    rows: list[JsonObject] = field(default_factory=list)
    """Each has `collection`, `key` and `row`."""
    expected: Json = None
    actual: Json = None
    compensated: bool = False
    """The agent undid it. It is reported, and does not fail the run."""
    advice: str = ""
    """What the agent should have done in this run. Empty unless the finding is charged to it."""

    @property
    def charged(self) -> bool:
        """Whether it counts against the agent."""
        return self.owner == "agent" and not self.compensated


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a run proves less than it should."""

    kind: str
    owner: Owner
    message: str
    remedy: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    run: str
    scenario: str
    outcome: Outcome
    state_ok: bool | None
    claim: Claim
    calls: int
    faults: dict[str, int]
    """How many rules were `planned`, and how many of them `fired`."""
    findings: list[Finding] = field(default_factory=list)
    recovery: list[JsonObject] = field(default_factory=list)
    """For each fault met: `call`, `class` and `fault`."""
    mode: str | None = None
    control: bool = False
    reasons: list[Reason] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a reader should know although it decides nothing."""
    planned_faults: list[str] = field(default_factory=list)
    fired_faults: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    seed: int = 0
    trial: int | None = None
    evidence: Evidence = "unknown"
    model: str | None = None
    usage: JsonObject | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    agent: str | None = None
    scenario_hash: str | None = None
    """Equal for two runs if, and only if, they were set the same scenario, `guard` aside."""
    guard: bool = False
    """Whether the guard stood between the faults and the backend."""
    escalated: bool = False
    """Whether the agent called a tool named `escalate`."""
    claim_source: ClaimSource | None = None
    """Who read the claim. None where there is none, and in verdicts of the first release."""
    claim_request: bool = True
    """Whether the agent was asked for a status line."""

    @property
    def firm_claim(self) -> Claim:
        """The claim, unless it is only the built-in reader's guess."""
        return "none" if self.claim_source == "builtin" else self.claim

    @property
    def abandoned(self) -> bool:
        """Whether the run was interrupted, so that it counts in no total."""
        return any(reason.kind == "abandoned" for reason in self.reasons)

    def to_json(self) -> JsonObject:
        document: JsonObject = {"version": versions.CURRENT["verdict"], **asdict(self)}
        for finding in document["findings"]:
            if not finding["advice"]:
                del finding["advice"]
        return document

    @classmethod
    def from_json(cls, document: JsonObject, where: str | None = None) -> Verdict:
        document = versions.upgraded("verdict", document, document.get("version"), where)
        nested = {
            "findings": [_built(Finding, each) for each in document.get("findings", ())],
            "reasons": [_built(Reason, each) for each in document.get("reasons", ())],
        }
        return _built(cls, document | nested)

    def save(self, folder: Path) -> None:
        write_atomically(folder / VERDICT_FILE, dumps(self.to_json()) + b"\n")

    @classmethod
    def load(cls, folder: Path) -> Verdict:
        file = os.path.join(folder, VERDICT_FILE)  # Reports load thousands, and pathlib is slow.
        try:
            with open(file, "rb", buffering=0) as source:
                return cls.from_json(loads(source.read()), file)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"cannot read the verdict: {damage(error)}. Run `lostreply grade` on it again.",
                file,
            ) from None


_Stored = TypeVar("_Stored", Finding, Reason, Verdict)
_FIELDS = {kind: {each.name for each in fields(kind)} for kind in (Finding, Reason, Verdict)}


def _built(kind: type[_Stored], document: JsonObject) -> _Stored:
    """A later release may add fields within a format version; they are passed over."""
    return kind(**{name: value for name, value in document.items() if name in _FIELDS[kind]})


def exit_status(verdicts: Iterable[Verdict]) -> int:
    """0 passed, 1 failed, 3 inconclusive. Controls do not count."""
    outcomes = {verdict.outcome for verdict in verdicts if not verdict.control}
    return 1 if "fail" in outcomes else 0 if outcomes == {"pass"} else 3
