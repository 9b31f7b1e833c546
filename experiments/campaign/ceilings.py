"""Ceilings on a whole campaign. They stop runs from starting, and never cut one short."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from lostreply.agents.base import Agent
from lostreply.agents.scripted import ScriptedAgent
from lostreply.record.ledger import Stop, Totals

_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Ceilings:
    runs: int | None = None
    """Controls included."""
    spend: float | None = None
    """In US dollars."""
    other: Callable[[Totals], Stop | None] | None = None
    """The agent's own."""
    unpriced_before: int = 0
    """To resume is to accept that the costs of so many runs will never be known."""

    def starting_from(self, totals: Totals, agent: Agent) -> Ceilings:
        """These ceilings for `agent`, on top of the runs that a resume has kept."""
        free = isinstance(agent, ScriptedAgent)  # It reports no cost because it has none.
        return replace(self, spend=None if free else self.spend, unpriced_before=totals.unpriced)

    def reached(self, totals: Totals, going: int) -> Stop | None:
        """What forbids one more run while `going` others are under way.

        Each run to come is taken to cost as much as the dearest so far.
        """
        if self.runs is not None and totals.finished + going >= self.runs:
            return Stop("max_runs", f"Stopped at the ceiling of {self.runs} runs.")
        if self.other and (stop := self.other(totals)):
            return stop
        if self.spend is None:
            return None
        if totals.unpriced > self.unpriced_before:
            return Stop(
                "missing_usage",
                "Stopped: a run reported no cost, so the ceiling on spend cannot be kept. "
                "Have the agent put `cost_usd` in its claim (or the model's server report usage), "
                "or leave out --max-spend.",
            )
        spent = totals.spent_usd
        price_unknown = going and totals.finished == totals.unpriced
        foreseen = spent + (going + 1) * totals.dearest_usd
        if price_unknown or spent >= self.spend or foreseen > self.spend + _ROUNDING:
            return Stop(
                "max_spend",
                f"Stopped at ${spent:g}: another run could pass the ceiling of ${self.spend:g}.",
            )
        return None
