"""What an audit found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from lostreply.record.jsonio import JsonObject

GateName = Literal["oracle", "idle", "seed", "read_free", "careful"]
Kind = Literal[
    "left_out", "changed", "date", "reference", "order", "doubled", "prohibited", "near_miss"
]


@dataclass(frozen=True)
class Gate:
    name: GateName
    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class MutantResult:
    """A mutant, and what became of it."""

    kind: Kind
    mutant: str
    fate: Literal["killed", "survived", "harmless"]
    """A repeat or a swap that the backend made nothing of is `harmless`: nothing to catch."""
    rejected: bool = False
    """The backend refused the altered call, so the checks never met its effect."""
    free: bool = False
    missing: str | None = None
    """For a survivor, the check that would have caught it."""


@dataclass
class Audit:
    scenario: str
    gates: list[Gate] = field(default_factory=list)
    tried: list[MutantResult] = field(default_factory=list)

    @property
    def counted(self) -> list[MutantResult]:
        return [each for each in self.tried if not each.free and each.fate != "harmless"]

    @property
    def survivors(self) -> list[MutantResult]:
        return [each for each in self.counted if each.fate == "survived"]

    @property
    def failed_gates(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.failure]

    @property
    def clean(self) -> bool:
        return not (self.survivors or self.failed_gates)


def summary(audits: Sequence[Audit]) -> JsonObject:
    """What `audit --json` prints."""
    counted = [each for audit in audits for each in audit.counted]
    killed = [each for each in counted if each.fate == "killed"]
    gates: dict[str, Counter[str]] = {}
    for gate in (gate for audit in audits for gate in audit.gates):
        gates.setdefault(gate.name, Counter()).update(run=1, passed=int(not gate.failure))
    tried = [(audit.scenario, each) for audit in audits for each in audit.tried]
    return {
        "clean": all(audit.clean for audit in audits),
        "scenarios": len(audits),
        "mutants": len(counted),
        "killed": len(killed),
        "survived": len(counted) - len(killed),
        "rejected": sum(each.rejected for each in killed),
        "harmless": sum(each.fate == "harmless" for _, each in tried),
        "by_kind": dict(Counter(each.kind for each in counted)),
        "gates": {name: dict(counts) for name, counts in gates.items()},
        "failed_gates": [
            {"scenario": audit.scenario, **asdict(gate)}
            for audit in audits
            for gate in audit.failed_gates
        ],
        "survivors": [
            {"scenario": audit.scenario, "kind": e.kind, "mutant": e.mutant, "missing": e.missing}
            for audit in audits
            for e in audit.survivors
        ],
        "free": [
            {"scenario": scenario, "mutant": each.mutant, "survived": each.fate == "survived"}
            for scenario, each in tried
            if each.free
        ],
    }
