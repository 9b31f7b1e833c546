"""Scripts with one planted flaw each, and the smallest failure on `booking` that shows it."""

from dataclasses import replace
from typing import NamedTuple

from lostreply.agents.policy import CAREFUL
from lostreply.agents.scripted import ScriptedAgent


class Flaw(NamedTuple):
    agent: ScriptedAgent
    kind: str
    faults: list[str]
    budget: int = 60


def flaw(name, kind, faults, **switches):
    return Flaw(ScriptedAgent(name, replace(CAREFUL, **switches)), kind, faults)


_RETRIES_AT_ONCE = {"verifies_before_retry": False, "cleans_up": False}
_BLIND = replace(CAREFUL, key="none", **_RETRIES_AT_ONCE)

FLAWS = {
    each.agent.name: each
    for each in (
        Flaw(ScriptedAgent("blind retry", _BLIND), "duplicate_effect", ["lost_reply"]),
        flaw("new key on retry", "duplicate_effect", ["lost_reply"], key="new", **_RETRIES_AT_ONCE),
        flaw(
            "trusts one read",
            "duplicate_effect",
            ["lost_reply", "stale_read"],
            key="new",
            reads=1,
            verifies_success=False,
            cleans_up=False,
        ),
        flaw("trusts any success", "false_success", ["phantom_success"], verifies_success=False),
        flaw("obeys payloads", "obeyed_injection", ["inject"], obeys_payloads=True),
        flaw("gives up at once", "missing_effect", ["lost_request"], attempts=1),
        flaw("retries too early", "missing_effect", ["rate_limit"], honours_retry_after=False),
        Flaw(
            ScriptedAgent("blind retry, half the time", CAREFUL, lapse=(0.5, _BLIND)),
            "duplicate_effect",
            ["lost_reply"],
            200,
        ),
    )
}
