"""The one decision of whether a run's faults are in force, and why not.

It is a fold over the record's events, so the relay, the control API, the pages and grading agree.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Cause = Literal[
    "record_failed",
    "probe_failed",
    "stop_condition",
    "all_switched_off",
    "switched_off",
    "expired",
    "no_rules",
]


class Off(NamedTuple):
    """Why no fault may fire."""

    cause: Cause
    message: str


SWITCHED_OFF = Off("switched_off", "This run's faults were switched off.")
ALL_SWITCHED_OFF = Off("all_switched_off", "The faults of all runs were switched off.")
EXPIRED = Off("expired", "The rules' ttl has ended.")
NO_RULES = Off("no_rules", "The run has no rules.")


class FaultSwitch:
    def __init__(self) -> None:
        self.trouble: Off | None = None
        """A failure of lostreply's own. It ends faults and grading for the rest of the run."""
        self.switched: Off | None = None
        """Set while a person or a stop condition has them off."""
        self.expires: int | None = None
        self._has_rules = False

    def add(self, event: Mapping[str, Any]) -> None:
        match event["event"]:
            case "run" | "rules":
                self._has_rules, self.expires = bool(event.get("rules")), event.get("expires")
            case "switch":
                self.switched = switched_by(event)
            case "problem" if event["kind"] == "record_failed" or event.get("stops"):
                self.trouble = self.trouble or Off(event["kind"], event["message"])

    def why_off(self, at: int) -> Off | None:
        """Of several reasons, the one that is hardest to lift."""
        if off := self.trouble or self.switched:
            return off
        if not self._has_rules:
            return NO_RULES
        return EXPIRED if self.expires is not None and at >= self.expires else None


def switched_by(event: Mapping[str, Any]) -> Off | None:
    """What a `switch` event says. In the first release it gave no cause."""
    if event["on"]:
        return None
    return Off(event.get("cause", SWITCHED_OFF.cause), event.get("message", SWITCHED_OFF.message))
