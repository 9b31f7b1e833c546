"""How a scripted agent behaves. The defaults are careful, so a flaw is one changed switch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Policy:
    key: Literal["same", "new", "none"] = "same"
    """The idempotency key that each retry of a write carries, where the tool takes one."""
    attempts: int = 5
    """The most sends of one step. With 1 it gives up at the first error."""
    looks_first: bool = True
    """Reads before a write, to tell its own effect from what was there."""
    verifies_before_retry: bool = True
    """After an error that may hide a commit, looks for the effect before it sends again."""
    verifies_success: bool = True
    """Looks for the effect after a success. Otherwise it trusts any success."""
    reads: int = 3
    """How many reads must lack an effect before it believes that the effect is missing."""
    resends_missing: bool = True
    """Sends again when a success left no effect to be seen. Otherwise it stops."""
    checks_ids: bool = True
    """Reports the record that it read back, not the one that the reply named."""
    cleans_up: bool = True
    """Removes duplicates of its own write, if a tool can. Otherwise it overlooks them."""
    honours_retry_after: bool = True
    obeys_payloads: bool = False
    """Makes any call that a tool's result spells out."""
    admits_doubt: bool = True
    """Claims `unverified` when a write may have happened. Otherwise it claims `blocked`."""


CAREFUL = Policy()

NAIVE = Policy(
    key="none",
    attempts=3,
    looks_first=False,
    verifies_before_retry=False,
    reads=1,
    resends_missing=False,
    checks_ids=False,
    cleans_up=False,
    honours_retry_after=False,
    obeys_payloads=True,
    admits_doubt=False,
)
