"""What a live page says of an open run, and what it offers to do with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from lostreply.grading.analysis import RunAnalysis
from lostreply.record.activity import is_active
from lostreply.record.clock import now
from lostreply.record.credentials import without_given
from lostreply.record.exploration import home_of
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.ledger import LEDGER_FILE
from lostreply.record.redaction import map_strings
from lostreply.record.switch import NO_RULES, SWITCHED_OFF, Off


@dataclass(frozen=True)
class Hosted:
    """What a sidecar knows that the records do not say."""

    off: Off | None = None
    """Why no run's faults may fire."""
    runs: Mapping[Path, Off | None] = field(default_factory=dict)
    """Its open runs, each with why none of its faults may fire."""
    default: Path | None = None
    """The run behind plain `/mcp`, or None while that waits for its first call."""
    scenario: str = ""
    first_rules: Sequence[JsonObject] = ()
    """The scenario and the rules with which a default run begins."""


class Host(Protocol):
    """A sidecar. Its methods are called on the event loop, and may raise InputError."""

    def state(self) -> Hosted: ...

    def switch_all(self, *, on: bool) -> None: ...

    async def set_rule(self, run: Path | None, spec: str, ttl: str) -> None:
        """Make this the run's only rule. None is the default run."""


class ShownRule(NamedTuple):
    spec: str
    fired: int = 0


class Faults(NamedTuple):
    rules: list[ShownRule]
    off: Off | None
    until: str = ""
    """When the rules' ttl ends."""
    expired: bool = False

    @property
    def has_rules(self) -> bool:
        return bool(self.rules) and not self.expired

    @property
    def can_switch(self) -> bool:
        """Whether the run's own switch is what decides."""
        return self.off is None or self.off.cause == SWITCHED_OFF.cause


def faults_of(folder: Path, record: Record, hosted: Hosted | None) -> Faults:
    """A sidecar has the last word, as a record that cannot be written does not say so."""
    at, expires = now(), record.switch.expires
    off = record.switch.why_off(at)
    fired = Counter(call.fault.rule for call in record.calls.values() if call.fault)
    rules = [ShownRule(_spec(record.rules[n]), fired[n]) for n in record.latest_rules]
    until = datetime.fromtimestamp(expires / 1e6, UTC) if expires and expires > at else None
    return Faults(
        rules,
        hosted.runs.get(folder, off) if hosted else off,
        f"{until.day} {until:%B, %H:%M:%S} UTC" if until else "",
        expires is not None and not until,
    )


def first_faults(hosted: Hosted) -> Faults:
    rules = [ShownRule(_spec(rule)) for rule in hosted.first_rules]
    return Faults(rules, hosted.off or (None if rules else NO_RULES))


def _spec(rule: JsonObject) -> str:
    """Much as `--fault` takes it. A header's value may be a secret, so only its name is shown."""
    settings = map_strings(rule, without_given)
    if "header" in settings:
        settings["header"] = list(settings["header"])
    words = [str(settings.pop("fault", ""))]
    for key, value in settings.items():
        values = value if isinstance(value, list) else [value]
        texts = (each if isinstance(each, str) else dumps(each).decode() for each in values)
        words.append(f"{key}={'|'.join(texts)}")
    return ",".join(words)


def batch_of(run: Path) -> Path | None:
    """The campaign or exploration that made this run, and that alone can complete it."""
    return home_of(run) or (run.parent if (run.parent / LEDGER_FILE).exists() else None)


def has_stopped(run: Path, record: Record) -> bool:
    """Whether nothing will ever end this open run. One with a name outlives its processes."""
    batch = batch_of(run)
    return "name" not in record.header and not is_active(run) and not (batch and is_active(batch))


def lacks_answer(run: Path) -> bool:
    """Whether the scenario grades an answer, and the agent has not reported one by itself."""
    record = Record.load(run)
    scenario = RunAnalysis(record).scenario
    graded = scenario.claim == "required" or any(each.of == "answer" for each in scenario.checks)
    return graded and record.reported is None
