"""What a probe keeps of its last reading, so that it need not read again what has not changed."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from lostreply.proxy.probes.stamps import Stamp
from lostreply.record.jsonio import Json, JsonObject


@dataclass
class Reading:
    """It holds nothing open. A probe that is given a new one reads everything."""

    count: int = 0
    """It stays as it is only while the probe can tell that the state is the same."""
    parts: dict[str, Reading] = field(default_factory=dict)
    """Those of the named probes that this one is made of."""
    state: Json = None
    selected: Json = None
    unread: dict[str, str] = field(default_factory=dict)
    version: Hashable = None
    """Of an SQLite file, just before it was read."""
    took: float = 0
    files: dict[str, tuple[Stamp | None, JsonObject]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    """The keys of `files`, in order."""

    def forget(self) -> None:
        self.count += 1
        self.state = self.selected = self.version = None

    def part(self, name: str) -> Reading:
        return self.parts.setdefault(name, Reading())

    @property
    def total(self) -> int:
        return self.count + sum(each.total for each in self.parts.values())
