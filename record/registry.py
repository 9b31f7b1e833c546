"""Named things that third parties can add to: faults, worlds and checks."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from lostreply.record.errors import InputError, unknown

T = TypeVar("T")


def spelling(name: str) -> str:
    """Names are the same whatever their letter case, and with `-` or `_`."""
    return name.strip().casefold().replace("-", "_")


class Registry(Generic[T]):
    """Entries by name. Each adds itself when its module is imported, bundled or not."""

    def __init__(self, kind: str, load_bundled: Callable[[], None] = lambda: None) -> None:
        self._kind = kind
        self._entries: dict[str, T] = {}
        # Scanning entry points is slow, so it waits until a name is not found without them.
        self._sources = [load_bundled, self._load_entry_points]
        self._loading = threading.RLock()
        """Or a thread would take a source that another is still loading for one that is loaded."""

    def add(self, name: str, entry: T) -> T:
        self._entries[spelling(name)] = entry
        return entry

    def find(self, name: str) -> T | None:
        if spelling(name) not in self._entries:
            with self._loading:
                while spelling(name) not in self._entries and self._sources:
                    self._sources.pop(0)()
        return self._entries.get(spelling(name))

    def get(self, name: str, where: str | None = None) -> T:
        entry = self.find(name)
        if entry is None:
            raise unknown(self._kind, name, self._entries, where)
        return entry

    def all(self) -> dict[str, T]:
        with self._loading:
            while self._sources:
                self._sources.pop(0)()
        return dict(sorted(self._entries.items()))

    def _load_entry_points(self) -> None:
        from importlib.metadata import entry_points

        for point in entry_points(group=f"lostreply.{self._kind}s"):
            try:
                point.load()
            except Exception as error:
                raise InputError(
                    f"the {self._kind} plug-in {point.name!r} failed to load: {error!r}. "
                    "Fix or uninstall it.",
                    point.value,
                ) from error
