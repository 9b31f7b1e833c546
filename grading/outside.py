"""Changes that came during a write, but that the record gives reason not to credit to it.

A change is a write's if the probe first saw it after that write. The evidence against is in the
looks that no write had a part in, in a crash of the server, and in a backend being shared.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from lostreply.grading import state
from lostreply.grading.state import Effect, Layout
from lostreply.grading.steps import effects_of, touched
from lostreply.grading.values import fingerprint, mentions, scalars
from lostreply.record.history import Change, Execution, Record
from lostreply.record.jsonio import Json
from lostreply.scenario.model import Scenario


class Asked:
    """The values in some calls' arguments, whole or as words of a text such as a query."""

    def __init__(self, arguments: Iterable[Json]) -> None:
        self._values = scalars(list(arguments))
        self._text = "\n".join(each for each in self._values if isinstance(each, str))

    def has(self, value: Json) -> bool:
        return any(each in self._values or mentions(self._text, each) for each in scalars(value))

    def fields_of(self, effect: Effect) -> frozenset[str]:
        """The fields that these dictate. Of an update, only the new values count."""
        names = effect.fields or effect.row
        return frozenset(name for name in names if self.has(effect.row.get(name)))


class OutsideChanges:
    def __init__(self, record: Record, scenario: Scenario, layout: Layout) -> None:
        self._record, self._scenario, self._layout = record, scenario, layout
        self._writes = [e for call in record.calls.values() if call.write for e in call.executions]
        self._asked: dict[int, Asked] = {}

    def sifted(
        self, change: Change, causes: Mapping[Effect, list[Execution]]
    ) -> Iterator[tuple[Effect, list[Execution]]]:
        """Each effect of `change`, with its causes or with none. An update may be cut in two."""
        beside = self._beside_their_own(causes)
        for effect, writes in causes.items():
            if not writes or effect in beside or self._is_in_doubt(change, effect, writes):
                yield effect, []
            elif not (moving := self._moving_anyway(effect, writes)):
                yield effect, writes
            elif own := tuple(name for name in effect.fields if name not in moving):
                yield replace(effect, fields=own), writes
                yield replace(effect, fields=tuple(n for n in effect.fields if n in moving)), []
            else:
                yield effect, []

    def may_be_foreign(self, effect: Effect, line: int, write: Execution) -> bool:
        """Whether it came after the call was over, or is a new row that shows nothing of it."""
        if line in self._between_calls:
            return True
        backend = self._scenario.backends.get(self._record.calls[write.call].backend)
        if not (backend and backend.shared and effect.kind == "created" and write.arguments):
            return False
        told = [write.reply.text, write.reply.data] if write.reply else []
        return not Asked([write.arguments, told]).has(effect.row)

    @cached_property
    def _between_calls(self) -> set[int]:
        return {change.line for change in self._record.changes if not change.executions}

    def _dictated(self, effect: Effect, writes: list[Execution]) -> frozenset[str]:
        for each in writes:
            if each.line not in self._asked:
                self._asked[each.line] = Asked([each.arguments])
        return frozenset().union(*(self._asked[each.line].fields_of(effect) for each in writes))

    def _is_in_doubt(self, change: Change, effect: Effect, writes: list[Execution]) -> bool:
        if effect.kind == "created":
            return False
        # A read names a row just as a queued write does, so its key alone shows nothing.
        late = (
            not change.executions
            and effect.kind == "updated"
            and not self._dictated(effect, writes)
        )
        return late or change.line in self._after_a_crash

    @cached_property
    def _after_a_crash(self) -> set[int]:
        """The first look at each new server, which has lost whatever the last held in memory."""
        if all(p.sql or p.redis or p.files for p in self._scenario.probes.values()):
            return set()
        crashes = [each.at for each in self._record.problems if each.kind == "backend_failed"]
        return {next((c.line for c in self._record.changes if c.at >= at), 0) for at in crashes}

    def _beside_their_own(self, causes: Mapping[Effect, list[Execution]]) -> set[Effect]:
        """On a shared backend, new rows that fit the writes less well than another change does."""
        writes = list({each.line: each for some in causes.values() for each in some}.values())
        backends = (self._scenario.backends.get(self._record.calls[e.call].backend) for e in writes)
        if len(causes) < 2 or not all(backend and backend.shared for backend in backends):
            return set()
        fits = {effect: self._dictated(effect, writes) for effect in causes}
        best = {(effect.collection, fit) for effect, fit in fits.items() if fit}
        told = scalars([each.reply.data for each in writes if each.reply])
        return {
            effect
            for effect, fit in fits.items()
            if effect.kind == "created"
            and any(fit < other and (not fit or at == effect.collection) for at, other in best)
            and not scalars(effect.row) <= told
        }

    def _moving_anyway(self, effect: Effect, writes: list[Execution]) -> set[str]:
        """The parts of `effect` that also change with no write, and that these did not dictate."""
        moving = {name for name, *marks in _marks(effect) if self._by_itself.intersection(marks)}
        if not moving:
            return moving
        asked = self._dictated(effect, writes)
        return moving - asked if effect.fields or not asked else set()

    @cached_property
    def _by_itself(self) -> set[Hashable]:
        """One such change after a write may be the write's own tail, so it takes two."""
        first_write = min((each.line for each in self._writes), default=0)
        found: set[Hashable] = set()
        looks: Counter[Hashable] = Counter()
        changes = (*self._record.changes, *self._record.watched)
        for change, before, after in touched(changes, self._layout):
            effects = [] if change.executions else state.diff(before, after, self._layout)
            marks = [mark for effect in effects for mark in _marks(effect)]
            kinds = {kind for _, kind, _ in marks}
            looks.update(kinds)
            found.update(kinds if change.line < first_write else ())
            found.update(row for name, _, row in marks if name)
        return found | {kind for kind, count in looks.items() if count > 1}

    def recurs(self, effect: Effect) -> bool:
        """Whether such changes came with no write's help, before the first write or repeatedly."""
        return all(kind in self._by_itself for _, kind, _ in _marks(effect))

    def keeps_changing(self, effect: Effect) -> bool:
        """Whether this is an update of fields that changed at several looks, as a clock does."""
        return bool(effect.fields) and all(self._times[row] > 1 for *_, row in _marks(effect))

    @cached_property
    def _times(self) -> Counter[Hashable]:
        effects = (e for _, some in effects_of(self._record.watched, self._layout) for e in some)
        return Counter(row for effect in effects for *_, row in _marks(effect))


def _marks(effect: Effect) -> Iterator[tuple[str, Hashable, Hashable]]:
    """Each changed field, or "" for a whole row, with marks for that on any row and on this one."""
    for name in effect.fields or ("",):
        kind = (effect.collection, effect.kind, name)
        yield name, kind, (*kind, fingerprint(effect.key))
