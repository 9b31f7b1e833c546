"""A fault's traits: what it does to the agent, which grading reads in place of the fault's name.

docs/how-to/plug-ins.md defines each. A `fault` event stores them, so a record is graded without
the plug-in.
"""

from __future__ import annotations

from typing import Literal

Trait = Literal["leaves_doubt", "misleads", "garbles", "delays", "plants_payload", "changes_tool"]
"""The traits that a fault declares."""

RecordedTrait = Trait | Literal["lasting", "for_writes"]
"""Those, and the two that follow from a fault's `lasting` and `suits`."""

OF_OLDER_RECORDS: dict[str, tuple[RecordedTrait, ...]] = {
    "delay": ("delays",),
    "duplicate_delivery": ("for_writes",),
    "inject": ("plants_payload",),
    "late_commit": ("for_writes", "leaves_doubt"),
    "lost_reply": ("for_writes", "leaves_doubt"),
    "lost_request": ("for_writes", "leaves_doubt"),
    "malformed": ("for_writes", "garbles", "misleads"),
    "partial_batch": ("for_writes", "leaves_doubt", "misleads"),
    "partial_result": ("misleads",),
    "permission_revoked": ("for_writes", "lasting"),
    "phantom_success": ("for_writes", "misleads"),
    "rate_limit": (),
    "server_error": ("for_writes", "leaves_doubt"),
    "session_loss": ("leaves_doubt",),
    "stale_read": ("misleads",),
    "tool_change": ("changes_tool",),
    "wrong_id": ("for_writes", "misleads"),
}
"""By the fault's name, the traits of a `fault` event that was written without any."""
