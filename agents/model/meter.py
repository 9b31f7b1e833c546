"""A model's prices, and a count of its use so that a ceiling holds in the middle of a run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from lostreply.record.errors import InputError
from lostreply.record.ledger import Stop, Totals


class Prices(NamedTuple):
    """A model's prices, in US dollars for a million tokens."""

    input: float
    output: float
    cached: float

    @classmethod
    def parse(cls, text: str) -> Prices:
        try:
            amounts = [float(part.strip().removeprefix("$")) for part in text.split(",")]
        except ValueError:
            amounts = []
        if len(amounts) not in (2, 3) or not all(0 <= each < math.inf for each in amounts):
            raise InputError(
                f"{text!r} is not INPUT,OUTPUT[,CACHED] in dollars for a million tokens, such as "
                "3,15 or 1.25,10,0.125.",
                "--price",
            )
        return cls(*[*amounts, amounts[0]][:3])

    def cost(self, input_tokens: int, output_tokens: int, cached: int) -> float:
        """Cached tokens are among the input tokens."""
        fresh = max(0, input_tokens - cached)
        return (fresh * self.input + cached * self.cached + output_tokens * self.output) / 1e6


@dataclass(kw_only=True)
class Meter:
    max_requests: int | None = None
    max_spend: float | None = None
    requests: int = 0
    spend: float = 0.0
    answered: bool = False
    """Whether the model has ever replied. Until it has, silence means a wrong address."""

    def exhausted(self) -> Stop | None:
        if self.max_requests is not None and self.requests >= self.max_requests:
            text = f"Stopped at the ceiling of {self.max_requests} model requests."
            return Stop("max_requests", text)
        if self.max_spend is not None and self.spend >= self.max_spend:
            text = f"Stopped at ${self.spend:g}, with a ceiling of ${self.max_spend:g}."
            return Stop("max_spend", text)
        return None

    def reached(self, totals: Totals) -> Stop | None:
        """Asked before each run. The ledger knows of runs before a resume, and on other workers."""
        self.requests = max(self.requests, int(totals.usage.get("requests", 0)))
        self.spend = max(self.spend, totals.spent_usd)
        return self.exhausted()
