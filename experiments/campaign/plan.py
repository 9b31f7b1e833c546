"""What a campaign is to run, and in what order. Nothing here grows with the number of trials."""

from __future__ import annotations

import os
import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import NamedTuple

from lostreply.agents.base import Agent
from lostreply.experiments.trial import derived_seed
from lostreply.faults.rules import parse_spec
from lostreply.record.campaign import Manifest, digest
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.record.redaction import Redactor, map_strings
from lostreply.record.release import VERSION
from lostreply.runs import secrets
from lostreply.runs.rule_secrets import sealed_spec
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN


class Slot(NamedTuple):
    """A run that the campaign needs, however many attempts it takes."""

    scenario: Scenario
    trial: int | None
    """From 1. None is the control."""
    seed: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    scenarios: Sequence[Scenario]
    agent: Agent
    trials: int = 1
    seed: int = 0
    shard: tuple[int, int] | None = None
    allow_shared: bool = False
    added_faults: Sequence[str] = ()
    """Each `--fault` as it was written. The scenarios already have its rules."""

    def __post_init__(self) -> None:
        for name, count in Counter(each.id for each in self.scenarios).items():
            if count > 1:
                raise InputError(f"{count} scenarios have the id {name!r}. Give each its own.")
        for scenario in self.scenarios:
            where = scenario.source or scenario.id
            if not scenario.task.strip():
                raise InputError("there is no task to give the agent. Add `task:`.", where)
            if scenario.shared and not self.allow_shared:
                if scenario.expect == "oracle":
                    raise _shared("`expect: oracle` would write to it", where)
                if self.shard and self.shard[1] > 1:
                    raise _shared("the runs of several shards would overlap on it", where)

    @property
    def shared(self) -> bool:
        return any(scenario.shared for scenario in self.scenarios)

    def has_control(self, scenario: Scenario) -> bool:
        return bool(scenario.faults) and (self.allow_shared or not scenario.shared)

    @property
    def positions(self) -> range:
        """This shard's trials. All scenarios have a trial before any has another, so a campaign
        that stops early has covered them evenly."""
        index, count = self.shard or (1, 1)
        return range(index - 1, len(self.scenarios) * self.trials, count)

    def control_slots(self) -> Iterator[Slot]:
        """A control goes to the shard that has its scenario's first trial."""
        for position, scenario in enumerate(self.scenarios):
            if position in self.positions and self.has_control(scenario):
                yield Slot(scenario, None, derived_seed(self.seed, scenario.id, 0))

    def trial_slots(self) -> Iterator[Slot]:
        for position in self.positions:
            before, index = divmod(position, len(self.scenarios))
            scenario = self.scenarios[index]
            yield Slot(scenario, before + 1, derived_seed(self.seed, scenario.id, before + 1))

    @property
    def size(self) -> int:
        """How many runs this shard has, controls included."""
        return len(self.positions) + sum(1 for _ in self.control_slots())

    def manifest(self) -> Manifest:
        scenarios = [
            {
                "id": scenario.id,
                "hash": digest(to_document(scenario)),
                "source": scenario.source,
                "control": self.has_control(scenario),
                **_masked(scenario, self.added_faults),
            }
            for scenario in self.scenarios
        ]
        agent = self.agent.describe()
        return Manifest(
            scenarios=scenarios,
            agent=agent,
            evidence=self.agent.evidence,
            seed=self.seed,
            trials=self.trials,
            shard=self.shard,
            versions={
                "lostreply": VERSION,
                "mcp": metadata.version("mcp"),
                "python": platform.python_version(),
                "system": platform.system(),
            },
            at=now(),
            started_in=os.getcwd() if "command" in agent else None,
        )


def _masked(scenario: Scenario, specs: Sequence[str]) -> JsonObject:
    """The document, and the `specs` that it got, with as much kept out as a record keeps out."""
    redactor = Redactor(os.urandom(24), scenario.redact)
    secrets.teach(
        redactor, scenario, to_document(scenario), {name: f"${{{name}}}" for name in OF_THE_RUN}
    )
    added = [spec for spec in specs if all(rule in scenario.faults for rule in parse_spec(spec))]
    added = [sealed_spec(spec, redactor) for spec in added]
    stored = {"document": secrets.recordable(scenario, redactor), "added_faults": added}
    return {name: map_strings(value, redactor.text) for name, value in stored.items() if value}


def _shared(danger: str, where: str) -> InputError:
    return InputError(
        f"its backend may hold real data, and {danger}. Point the backend at ${{RUN_DIR}}, "
        "say `isolated: true` if each run has its own, or pass --allow-shared.",
        where,
    )
