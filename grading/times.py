"""Which times and dates in two runs of the oracle follow the clock."""

from __future__ import annotations

from lostreply.grading import clock
from lostreply.grading.generated import Arguments
from lostreply.grading.patterns import CLOCK, DAY, ONE_OF, TEXT, ZONE
from lostreply.grading.values import scalars
from lostreply.record.history import Record
from lostreply.record.jsonio import Json


class Times:
    def __init__(self, first: Record, second: Record, sent: Arguments, zone: int) -> None:
        self._periods = clock.Period.of(first), clock.Period.of(second)
        self._sent, self._zone = sent, zone
        self.date_words = self._periods[0].date_words(zone)
        self._seed_text = "\n".join(e for e in scalars(first.initial_state) if isinstance(e, str))

    def is_now(self, value: Json) -> bool:
        moment = clock.seconds(value)
        near = moment and any(self._periods[0].has(moment - zone) for zone in (0, self._zone))
        return bool(near) and not self._sent.dictates(value)

    def pattern(self, ours: Json, theirs: Json) -> Json:
        """The pattern for a time or a date that follows the clock, or may. Otherwise None."""
        first, second = self._periods
        if (a := clock.seconds(ours)) is not None and (b := clock.seconds(theirs)) is not None:
            ahead = 0 if first.has(a) else 60 * round((a - (first.start + first.end) / 2) / 60)
            if a == b and self.is_now(ours):
                return {CLOCK: ahead} if a % 60 else {ONE_OF: [ours, {CLOCK: ahead}]}
            follows = first.has(a - ahead) and second.has(b - ahead)
            if a != b and follows and (self.is_now(ours) or abs(b - a) >= 0.9):
                return {CLOCK: ahead}
            if a == b and isinstance(ours, str) and (on := self._date(ours[:10], ours[:10])):
                return {TEXT: [on, ours[10:]]}
        return self._date(ours, theirs)

    def _date(self, ours: Json, theirs: Json) -> Json:
        """Two runs on one day cannot tell a fixed date from one that is counted from today."""
        day = clock.day(ours)
        if day is None or clock.day(theirs) is None or self._sent.spells(ours):
            return None
        ahead = {zone: day - self._periods[0].days(zone)[0] for zone in (0, self._zone)}
        if ours in self._seed_text and 0 not in ahead.values():
            return None
        moved = ({DAY: days} | ({ZONE: zone} if zone else {}) for zone, days in ahead.items())
        return {ONE_OF: [ours, *moved]}
