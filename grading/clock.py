"""Times and dates in values, and how they stand to the clock during a run."""

from __future__ import annotations

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime

from lostreply.record.history import Record
from lostreply.record.jsonio import Json

DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
TIME = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?")
SLACK = 90
"""Seconds by which a time may be off: a backend may round to the minute, and so does `$clock`."""


def seconds(value: Json) -> float | None:
    """An ISO 8601 time, or a count of seconds down to nanoseconds, as seconds since 1970."""
    if isinstance(value, str) and TIME.fullmatch(value):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if isinstance(value, str) and re.fullmatch(r"\d{10,19}(\.\d+)?", value):
        value = float(value)
    if isinstance(value, int | float) and 1e9 <= value < 1e19:
        return next((value / 10**n for n in (0, 3, 6, 9) if 1e9 <= value / 10**n < 1e10), None)
    return None


def day(value: Json) -> int | None:
    """An ISO 8601 date, as days since 1970."""
    try:
        written = isinstance(value, str) and DATE.fullmatch(value)
        return (date.fromisoformat(value) - date(1970, 1, 1)).days if written else None
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class Period:
    """When a run took place, in seconds since 1970."""

    start: float
    end: float

    @classmethod
    def of(cls, record: Record) -> Period:
        return cls(record.at / 1e6, record.last_at / 1e6)

    def has(self, moment: float) -> bool:
        return self.start - SLACK <= moment <= self.end + SLACK

    def days(self, zone: int) -> range:
        """The days that it touched, in the zone that is so many seconds ahead of UTC."""
        return range(int(self.start + zone) // 86400, int(self.end + zone) // 86400 + 1)

    def date_words(self, zone: int) -> list[set[str]]:
        """The ways to write its year, its month, its day, and what else stands in a date."""
        year: set[str] = set()
        month: set[str] = set()
        days: set[str] = set()
        rest = {"am", "pm", "utc", "gmt"}
        for moment in (self.start, self.end, self.start + zone, self.end + zone):
            at = datetime.fromtimestamp(moment, UTC)
            year |= {f"{at:%Y}", f"{at:%y}", f"{at:%Y%m%d}"}
            month |= {f"{at:%m}", str(at.month), f"{at:%Y%m%d}"}
            month |= {calendar.month_name[at.month].lower(), calendar.month_abbr[at.month].lower()}
            days |= {f"{at:%d}", str(at.day), f"{at:%Y%m%d}"}
            rest |= {f"{at:%a}".lower(), f"{at:%A}".lower()}
        return [year, month, days, rest]
