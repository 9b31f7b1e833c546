"""A campaign's ledger: JSON Lines, only appended to. See docs/reference/campaign-files.md.

A run counts once, and only once, the ledger has its `finish` entry. That entry carries the
checksums of the run's files, so a crash at any point leaves a campaign that can be verified.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.reader import parse_event
from lostreply.record.verdict import Verdict

LEDGER_FILE = "ledger.jsonl"


def checksum(file: str | Path) -> str:
    with open(file, "rb", buffering=0) as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def entries(folder: Path, only: str = "") -> Iterator[JsonObject]:
    """The entries of the ledger in `folder`, or `only` one kind. A torn line comes as `torn`."""
    file, word = folder / LEDGER_FILE, only.encode()
    try:
        with file.open("rb") as lines:
            parsed = (parse_event(line) for line in lines if word in line and line.strip())
            yield from (entry for entry in parsed if not only or entry["event"] == only)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot read the ledger: {error.strerror}.", str(file)) from None


def append_line(file: Path, event: JsonObject) -> None:
    """Add `event` on a line of its own, even after a line that a crash cut short."""
    with file.open("a+b") as lines:
        torn = False
        if lines.tell():
            lines.seek(-1, os.SEEK_END)
            torn = lines.read(1) != b"\n"
        lines.write(b"\n" * torn + dumps(event) + b"\n")


class Ledger:
    """Writes the ledger in `folder`. Each entry is with the system when its method returns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, event: str, **fields: Json) -> JsonObject:
        given = {name: value for name, value in fields.items() if value is not None}
        entry = {"event": event, "at": now(), **given}
        append_line(self.folder / LEDGER_FILE, entry)
        return entry

    def finish(self, verdict: Verdict, **more: Json) -> JsonObject:
        """Make a graded run count."""
        with os.scandir(self.folder / verdict.run) as found:
            files = {
                each.name: checksum(each.path)
                for each in found
                if each.is_file() and not each.name.startswith(".")
            }
        return self.add(
            "finish",
            run=verdict.run,
            scenario=verdict.scenario,
            trial=verdict.trial,
            control=verdict.control or None,
            outcome=verdict.outcome,
            usage=verdict.usage,
            cost_usd=verdict.cost_usd,
            files=files,
            **more,
        )


@dataclass(slots=True)
class Totals:
    """What ledger entries add up to."""

    trials: int = 0
    controls: int = 0
    abandoned: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    """Of the trials alone."""
    usage: dict[str, float] = field(default_factory=dict)
    """Each number that agents reported under `usage`, summed over trials and controls."""
    cost_usd: float = 0.0
    """Over trials and controls."""
    dearest_usd: float = 0.0
    unpriced: int = 0
    """Trials and controls that reported no cost."""
    abandoned_cost_usd: float = 0.0
    """What abandoned attempts are known to have cost. Only the ceiling on spend counts it."""

    @property
    def finished(self) -> int:
        return self.trials + self.controls

    @property
    def spent_usd(self) -> float:
        return self.cost_usd + self.abandoned_cost_usd

    def add(self, entry: JsonObject) -> None:
        cost = _amount(entry.get("cost_usd"))
        if entry["event"] == "abandon":
            self.abandoned += 1
            self.abandoned_cost_usd += cost or 0.0
        if entry["event"] != "finish":
            return
        if entry.get("control"):
            self.controls += 1
        else:
            self.trials += 1
            self.outcomes[entry["outcome"]] = self.outcomes.get(entry["outcome"], 0) + 1
        self.cost_usd += cost or 0.0
        self.dearest_usd = max(self.dearest_usd, cost or 0.0)
        self.unpriced += cost is None
        usage = entry.get("usage")
        for name, value in usage.items() if isinstance(usage, dict) else ():
            if (amount := _amount(value)) is not None:
                self.usage[name] = self.usage.get(name, 0) + amount


class Stop(NamedTuple):
    """Why a campaign or an exploration did not run all that it planned."""

    reason: str
    message: str


def _amount(value: Json) -> float | None:
    """Agents report these figures, so they may be anything."""
    return value if type(value) in (int, float) and 0 <= value < 1e300 else None
