"""Whether a build may go on: what a gate decides, and the gate on a pass rate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from lostreply.record.errors import InputError

GATES = ("regression", "drop")
"""What a comparison may fail on."""


@dataclass(frozen=True)
class Gate:
    """A gate's decision. It is true if the gate was passed."""

    exit_status: int
    summary: str

    def __bool__(self) -> bool:
        return self.exit_status == 0


def parse_rate(rate: str | float, where: str) -> Fraction:
    """Exactly, so that 7 of 100 meets 0.07."""
    text = str(rate).strip()
    try:
        value = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError):
        value = None
    if value is None or not 0 <= value <= 1:
        raise InputError(f"{text!r} is not a rate from 0 to 1, such as 0.9 or 90%.", where)
    return value


def pass_rate_gate(outcomes: Mapping[str, int], rate: Fraction, missing: int = 0) -> Gate:
    """`outcomes` counts the trials that ran, and `missing` those that were planned and did not."""
    passed, failed = outcomes.get("pass", 0), outcomes.get("fail", 0)
    ran = sum(outcomes.values())
    planned, wanted = ran + missing, f"{float(rate * 100):g}%"
    others = {"inconclusive": ran - passed - failed, "not run": missing}
    aside = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
    said = f"{passed:,} of {planned:,} passed" + f" ({aside})" * bool(aside)
    if passed + failed and passed >= rate * planned:
        return Gate(0, f"{said}, which meets the minimum of {wanted}.")
    if missing and passed + missing >= rate * planned:
        return Gate(3, f"{said}. The rest would decide the minimum of {wanted}.")
    if not passed + failed:
        return Gate(1, f"{said}. No trial proved anything, so no minimum is met.")
    return Gate(1, f"{said}, which is below the minimum of {wanted}.")
