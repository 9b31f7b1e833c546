"""`expect: oracle`: what one good run changed, without what another good run would do otherwise."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property, partial

from lostreply.grading import clock, tables, texts
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.generated import Arguments, Counters
from lostreply.grading.partners import partners
from lostreply.grading.patterns import (
    CREATED,
    ENTRY,
    EXISTING,
    LIKE,
    ONE_OF,
    TEXT,
    UNSURE,
    VALUES,
    WHERE,
)
from lostreply.grading.row_index import RowIndex
from lostreply.grading.state import KEY, PARENT, Effect
from lostreply.grading.times import Times
from lostreply.grading.values import (
    ANY,
    CHANGED,
    fingerprint,
    has_no_order,
    mentions,
    same,
    scalars,
)
from lostreply.record.calls import matches
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject, dumps, leaves
from lostreply.record.redaction import PREFIX

_Pair = tuple[str, str]
"""One value, as text, in the first run and in the second."""


def derive(
    first: Record, second: Record | None = None, doubled: Record | None = None, *, zone: int = 0
) -> JsonObject:
    """The `expect` that the runs fulfil, in the form that a scenario gives it.

    `second` did the same work later on a fresh backend, and `doubled` made each call twice. With
    no `second`, what the backend may have generated is `$unsure`. `zone` is how many seconds the
    local time was ahead of UTC.
    """
    runs = _analysed(first, second or first, *filter(None, [doubled]))
    return _Derivation(runs, once=second is None, zone=zone).expect()


def agree(first: Record, second: Record) -> bool:
    """Whether two runs changed as many rows of each collection, in the same way."""
    ours, theirs = (
        Counter((effect.kind, effect.collection) for effect in run.effects)
        for run in _analysed(first, second)
    )
    return ours == theirs


def _analysed(*records: Record) -> list[RunAnalysis]:
    runs = list(map(RunAnalysis, records))
    if not runs[0].state_final:
        why = "".join(f" {problem.message}" for problem in records[0].problems[:1])
        raise InputError(
            f"`expect: oracle` needs the state before and after the oracle.{why} "
            "Give the backend a `state` probe that works.",
            runs[0].scenario.id,
        )
    found = tables.outermost(
        runs[0].tables | tables.with_other_keys(*(r.state for r in records[:2]))
    )
    for run in runs:
        run.tables = found
    for run in runs[1:]:
        run.observed_keys = runs[0].observed_keys
    return runs


class _Derivation:
    """Makes a pattern of each value that the first run wrote, from its partner in the second."""

    def __init__(self, runs: list[RunAnalysis], *, once: bool, zone: int) -> None:
        self._run, self._other, *doubled = runs
        self._once = once
        self._sent = Arguments(self._run)
        self._counters = Counters(self._run, next(iter(doubled), None), self._sent)
        self._times = Times(self._run.record, self._other.record, self._sent, zone)
        theirs = Arguments(self._other).free
        self._free = [(value, theirs.get(at, value)) for at, value in self._sent.free.items()]
        self._free_index = RowIndex([value for value, _ in self._free])
        self._partner = dict(self._paired_effects())
        self._made: dict[tuple[str, str], dict[Effect, int]] = defaultdict(dict)
        for effect in self._partner:
            made = self._made[effect.kind, effect.collection]
            made[effect] = len(made) + 1
        self._ids: dict[_Pair, list[tuple[Effect, str]]] = defaultdict(list)
        self._find_ids()

    def expect(self) -> JsonObject:
        expect: JsonObject = {}
        for effect, other in self._partner.items():
            at = effect.collection
            if effect.kind == "created":
                entry = self._fields(effect, at, *self._visible(at, effect.row, other.row))
                entry |= {KEY: entry.get(KEY, ANY)} if KEY in effect.row else {}
            else:
                entry = self._locator(at, effect.before or {}, other.before or {}, effect.key)
            if effect.kind == "updated":
                entry = {"where": entry, "set": self._update(effect, other)}
            expect.setdefault(effect.kind, {}).setdefault(at, []).append(entry)
        return expect

    # Rows

    def _paired_effects(self) -> Iterator[tuple[Effect, Effect]]:
        """In the order in which they were made. One that has no partner is its own."""
        ours, theirs = (sorted(run.effects, key=partial(_born, run)) for run in self._both)
        found: dict[Effect, Effect] = {}
        for group in dict.fromkeys((each.kind, each.collection) for each in ours):
            a, b = ([e for e in side if (e.kind, e.collection) == group] for side in (ours, theirs))
            pairs = partners([each.row for each in a], [each.row for each in b])
            found |= {a[i]: b[j] for i, j in pairs.items()}
        return ((effect, found.get(effect, effect)) for effect in ours)

    @property
    def _both(self) -> tuple[RunAnalysis, RunAnalysis]:
        return self._run, self._other

    def _visible(self, path: str, ours: Json, theirs: Json) -> tuple[Json, Json]:
        return self._run.layout.visible(ours, path), self._run.layout.visible(theirs, path)

    def _locator(
        self, path: str, ours: JsonObject, theirs: JsonObject, key: JsonObject | None
    ) -> JsonObject:
        """Finds the row on a fresh backend, where a generated key would be another."""
        a, b = self._visible(path, ours, theirs)
        stable = {name: value for name, value in a.items() if self._is_stable(value, b.get(name))}
        if key is not None and all(self._is_stable(key[name], theirs.get(name)) for name in key):
            return key
        if self._once and not stable:
            return key or a
        return stable | ({KEY: stable.get(KEY, ANY)} if KEY in ours else {})

    def _is_stable(self, ours: Json, theirs: Json) -> bool:
        if self._once and any(each.setup for each in self._run.scenario.backends.values()):
            return ours is not None and all(map(self._sent.dictates, scalars(ours)))
        moving = (_is_redacted(leaf) or self._times.pattern(leaf, leaf) for leaf in leaves(ours))
        return same(ours, theirs) and not any(moving)

    def _update(self, effect: Effect, other: Effect) -> JsonObject:
        wanted = {}
        for name in dict.fromkeys((*effect.fields, *other.fields)):
            at = f"{effect.collection}.{name}"
            ours, theirs = self._visible(at, effect.row.get(name), other.row.get(name))
            wanted[name] = self._field(effect, at, ours, theirs)
            # A generated value may come out as it was. One that the agent words must change.
            fresh = (effect.before or {}).get(name) is None or self._is_free(at, ours, theirs)
            if wanted[name] == ANY and fresh and name in effect.fields and name in other.fields:
                wanted[name] = CHANGED
        # A clock that shows only minutes may have stood still for the oracle.
        for name, value in effect.row.items():
            if (
                name not in wanted
                and self._times.is_now(value)
                and not (clock.seconds(value) or 0) % 60
            ):
                wanted[name] = ANY
        return wanted

    # Values

    def _fields(self, effect: Effect, at: str, ours: JsonObject, theirs: JsonObject) -> JsonObject:
        patterns = {
            name: self._field(effect, f"{at}.{name}", value, theirs[name])
            for name, value in ours.items()
            if name in theirs
        }
        return {name: pattern for name, pattern in patterns.items() if pattern != ANY}

    def _field(self, effect: Effect, at: str, ours: Json, theirs: Json) -> Json:
        pattern = self._pattern(effect, at, ours, theirs)
        hashed = [each.casefold() for each in self._run.scenario.redact]
        if hashed and matches(at.rpartition(".")[2].casefold(), hashed) and pattern != ours:
            return ANY  # Of a hash, all that can be said is what it equals.
        return pattern

    def _pattern(self, effect: Effect, at: str, ours: Json, theirs: Json) -> Json:
        """What another good run must have here. `ANY` where it may have anything."""
        if self._is_free(at, ours, theirs) or _is_redacted(ours):
            return ANY
        if isinstance(ours, dict) and isinstance(theirs, dict):
            if ours.keys() == theirs.keys() or len(ours) != len(theirs):
                return self._fields(effect, at, ours, theirs)
            return {VALUES: self._items(effect, at, [*ours.values()], [*theirs.values()])}
        if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
            if has_no_order(ours):
                return self._items(effect, at, ours, theirs)
            prints = [Counter(map(fingerprint, side)) for side in (ours, theirs)]
            if prints[0] == prints[1] and not same(ours, theirs):
                return {VALUES: self._items(effect, at, ours, theirs)}
            return [self._pattern(effect, at, *pair) for pair in zip(ours, theirs, strict=True)]
        if not (_is_scalar(ours) and _is_scalar(theirs)):
            return ours if same(ours, theirs) else ANY
        return self._scalar(effect, at, ours, theirs)

    def _items(self, effect: Effect, at: str, ours: list[Json], theirs: list[Json]) -> list[Json]:
        pairs = partners(ours, theirs)
        return [self._pattern(effect, at, each, theirs[pairs[i]]) for i, each in enumerate(ours)]

    def _is_free(self, at: str, ours: Json, theirs: Json) -> bool:
        name = at.rpartition(".")[2]
        alike = (self._free[place] for place in self._free_index.candidates(ours))
        if not any(same(ours, a) and same(theirs, b) for a, b in alike):
            return name in self._sent.unsent and not any(map(self._sent.dictates, scalars(ours)))
        # If both runs sent the same, the value alone may not say where it came from.
        telling = isinstance(ours, str) and not self._sent.dictates(ours)
        return not same(ours, theirs) or telling or name in self._sent.free_fields

    def _scalar(self, effect: Effect, at: str, ours: Json, theirs: Json) -> Json:
        homes = self._ids.get((str(ours), str(theirs)), [])
        is_own = (effect, at.removeprefix(f"{effect.collection}.")) in homes
        if not is_own and (reference := self._reference(effect, at, ours, theirs)):
            return reference
        if ours == theirs and (is_own or self._counters.counted(at, ours, effect)):
            return self._possible_reference(effect, at, homes) or ANY
        pattern = self._times.pattern(ours, theirs)
        if pattern:
            return pattern
        if isinstance(ours, str) and isinstance(theirs, str):
            pattern = self._text(effect, at, ours, theirs)
        else:
            pattern = ours if same(ours, theirs) else ANY
        sure = not self._once or self._sent.dictates(ours) or _is_word_in(ours, self._seeded)
        return pattern if sure or pattern == ANY else {UNSURE: pattern}

    def _text(self, effect: Effect, at: str, ours: str, theirs: str) -> Json:
        known = dict(self._inside(effect, at, ours, theirs))
        words = self._times.date_words
        parts = texts.pattern_parts(
            (ours, theirs), known, self._times.pattern, self._sent.dictates, words
        )
        literal = [part for part in parts if isinstance(part, str)]
        if len(literal) == len(parts):
            return ours
        said = re.findall(r"[^\W_]+", " ".join(literal))
        only_a_prefix = len(ours.split()) == 1 and not any(map(self._sent.spells, said))
        tested = any(isinstance(part, dict) and {*part} - {*ANY, LIKE} for part in parts)
        return {TEXT: parts} if tested or (said and not only_a_prefix) else ANY

    def _inside(
        self, effect: Effect, at: str, ours: str, theirs: str
    ) -> Iterator[tuple[_Pair, Json]]:
        """The free wording and the ids that stand in a text."""
        yield from ((pair, ANY) for pair in self._wording.inside(ours))
        existing = self._existing_ids.inside(ours) if ours != theirs else ()
        for a, b in [*self._new_ids.inside(ours), *existing]:
            if a == ours or b not in theirs:
                continue
            homes = self._ids.get((a, b), [])
            own = any(home is effect for home, _ in homes)
            if own and a == b and a.isdigit() and self._counters.moves(at):
                yield (a, b), self._created(homes, also=a)
            elif reference := self._reference(effect, at, a, b):
                yield (a, b), reference
            elif own and (a != b or not a.isdigit()):
                yield (a, b), self._created(homes)

    @cached_property
    def _wording(self) -> texts.Pairs:
        return texts.Pairs(
            (spell(a), spell(b))
            for values in self._free
            for a, b in zip(*map(leaves, values), strict=False)
            if a != b or (isinstance(a, str) and not self._sent.dictates(a))
            for spell in (str, _escaped)
        )

    # Ids and references

    @cached_property
    def _new_ids(self) -> texts.Pairs:
        return texts.Pairs(self._ids)

    @cached_property
    def _existing_ids(self) -> texts.Pairs:
        return texts.Pairs(self._existing)

    def _find_ids(self) -> None:
        """The fields of new rows that other values may refer to: a row's key before the rest."""
        cells = [
            (
                _born(self._run, effect),
                name not in (effect.key or ()),
                len(str(value)),
                effect,
                name,
            )
            for effect in self._partner
            if effect.kind == "created"
            for name, value in effect.row.items()
            if name != PARENT and type(value) in (str, int)
        ]
        for _, plain, _, effect, name in sorted(cells, key=lambda cell: cell[:3]):
            at = f"{effect.collection}.{name}"
            ours, theirs = effect.row[name], self._partner[effect].row.get(name)
            pair = str(ours), str(theirs)
            if (
                self._is_free(at, ours, theirs)
                or self._times.pattern(ours, theirs)
                or _is_redacted(ours)
            ):
                continue
            if ours != theirs:
                word = len(pair[0].split()) == 1 and (not plain or len(pair[0]) > 3)
                new = pair not in self._existing and not self._ids.get(pair)
                is_id = word and new
            else:
                # Two tables may count alike, so only a key is taken to be what this refers to.
                keys = (field in (home.key or ()) for home, field in self._ids.get(pair, ()))
                taken = plain and not pair[0].isdigit() and any(keys)
                # With one run, a key that was not sent is taken to be the backend's.
                unsent = self._once and list(effect.key or ()) == [name] and isinstance(ours, str)
                unsent = unsent and not self._sent.spells(ours) and ours not in self._seeded
                unsent = unsent and not self._ids.get(pair) and not clock.DATE.search(ours)
                is_id = not taken and (unsent or self._counters.counted(at, ours, effect))
            if is_id:
                self._ids[pair].append((effect, name))

    def _reference(self, effect: Effect, at: str, ours: Json, theirs: Json) -> Json:
        pair = str(ours), str(theirs)
        if found := self._existing.get(pair):
            path, column, row, other = found
            where = self._locator(path, row, other, self._run.layout.key(path, row))
            return {EXISTING: f"{path}.{column}", WHERE: where}
        homes = [home for home in self._ids.get(pair, ()) if home[0] is not effect]
        if not homes or ours != theirs or not pair[0].isdigit():
            return self._created(homes) if homes else None
        # A small number is an id here only if it was passed on as one, or moves with one.
        passed = self._sent.times_passed_on(effect, ours)
        if not passed and not self._counters.moves(at):
            return None
        sources = [home for home in homes if self._sent.takes_from(effect, home[0])]
        own = {name for home, name in self._ids[pair] if home is effect}
        rest = [v for name, v in effect.row.items() if name not in own]
        holders = sum(mentions(str(leaf), ours) for leaf in leaves(rest))
        certain = sources and holders <= passed
        return self._created(sources or homes, also=None if certain else ours)

    def _possible_reference(self, effect: Effect, at: str, homes: list[tuple[Effect, str]]) -> Json:
        """A row's second counter that keeps step with an earlier row's id may be a copy of it."""
        name, born = at.removeprefix(f"{effect.collection}."), _born(self._run, effect)
        ids = [(home, field) for home, field in homes if field in self._own_id(home)]
        sources = [
            (home, field)
            for home, field in (
                ids if (effect, name) in homes and (effect, name) not in ids else ()
            )
            if home.collection != effect.collection
            and _born(self._run, home) < born
            and self._counters.in_step(at, f"{home.collection}.{field}")
        ]
        # It may as well repeat the id of its own row.
        own = [(home, field) for home, field in ids if home is effect]
        return {UNSURE: self._created(sources + own)} if sources else None

    def _own_id(self, effect: Effect) -> list[str]:
        """The row's key, or else its first generated field."""
        if effect.key:
            return list(effect.key)
        cells = effect.row.items()
        return [n for n, v in cells if (effect, n) in self._ids.get((str(v), str(v)), ())][:1]

    def _created(self, homes: list[tuple[Effect, str]], also: Json = None) -> Json:
        options: list[Json] = [] if also is None else [also]
        for home, name in homes:
            made = self._made[home.kind, home.collection]
            entry = {ENTRY: made[home]} if len(made) > 1 else {}
            options.append({CREATED: f"{home.collection}.{name}"} | entry)
        return {ONE_OF: options} if options[1:] else options[0]

    @cached_property
    def _existing(self) -> dict[_Pair, tuple[str, str, JsonObject, JsonObject]]:
        """The values that set-up generates anew for each run, with the row that has each."""
        found: dict[_Pair, tuple[str, str, JsonObject, JsonObject]] = {}
        keys = {}
        for path in sorted(self._run.paths):
            ours, theirs = (run.initial_rows(path) for run in self._both)
            for i, j in partners(ours, theirs).items():
                key = self._run.layout.key(path, ours[i]) or {}
                for name, a in ours[i].items():
                    b = theirs[j].get(name)
                    if (
                        type(a) not in (str, int)
                        or self._is_stable(a, b)
                        or self._times.pattern(a, b)
                    ):
                        continue
                    place = path, name, ours[i], theirs[j]
                    if name in key and not (self._once and isinstance(a, int)):
                        keys[str(a), str(b)] = place
                    elif a != b and len(str(a)) > 3:
                        found.setdefault((str(a), str(b)), place)
        return found | keys

    @cached_property
    def _seeded(self) -> set[Hashable]:
        return scalars(self._run.record.initial_state)


def _born(run: RunAnalysis, effect: Effect) -> int:
    return next((change.line for change in run.history([effect])), 0)


def _is_scalar(value: Json) -> bool:
    return type(value) in (str, int, float) and value != ""


def _is_word_in(value: Json, values: set[Hashable]) -> bool:
    return isinstance(value, str) and value in values


def _escaped(value: Json) -> str:
    return dumps(str(value))[1:-1].decode()


def _is_redacted(value: Json) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)
