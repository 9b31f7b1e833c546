"""The faults that are active in this process, so that their number can be capped."""

from __future__ import annotations

from collections.abc import Callable


class ActiveFaults:
    def __init__(self) -> None:
        self._lasting: list[Callable[[], bool]] = []

    def drop_ended(self) -> None:
        """Each holds on to its run."""
        self._lasting = [each for each in self._lasting if each()]

    def count(self) -> int:
        self.drop_ended()
        return len(self._lasting)

    def admit(self, is_active: Callable[[], bool], most: int | None) -> bool:
        """Count one more for as long as it `is_active`, unless `most` are active already."""
        active = self.count()
        if most is not None and active >= most:
            return False
        self._lasting.append(is_active)
        return True
