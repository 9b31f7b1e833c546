"""`expect: oracle`: what one good run changed, without what another good run would do otherwise."""

from __future__ import annotations

from collections.abc import Hashable

from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.state import PARENT, Effect
from lostreply.grading.values import ANY, CHANGED, CREATED, mentions, scalars
from lostreply.record import guesses
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject, leaves


def derive(oracle_run: Record) -> JsonObject:
    """The `expect` that the run fulfils, in the form that a scenario gives it."""
    run = RunAnalysis(oracle_run)
    if not run.state_final:
        why = "".join(f" {problem.message}" for problem in oracle_run.problems[:1])
        raise InputError(
            f"`expect: oracle` needs the state before and after the oracle.{why} "
            "Give the backend a `state` probe that works.",
            run.scenario.id,
        )
    values = _Values(run)
    expect: JsonObject = {}
    for effect in run.effects:
        if effect.kind == "created":
            entry = values.stable(effect, effect.row)
        elif effect.kind == "deleted":
            entry = values.locator(effect)
        else:
            entry = {"where": values.locator(effect), "set": values.update(effect)}
        expect.setdefault(effect.kind, {}).setdefault(effect.collection, []).append(entry)
    return expect


class _Values:
    """The values of the oracle's run, sorted into dictated, free and generated."""

    def __init__(self, run: RunAnalysis) -> None:
        self.run = run
        scenario = run.scenario
        self.free: set[Hashable] = set()
        self.free_names: set[str] = set()
        spelt: list[Json] = []
        for step in scenario.oracle:
            spelt += (v for name, v in step.arguments.items() if name not in (*step.free, step.key))
        for call in run.calls:
            names = {name for step in run.planned(call) for name in (*step.free, step.key) if name}
            names.update(filter(None, [run.key_parameter(call)]))
            self.free_names |= names
            self.free |= scalars([call.arguments.get(name) for name in names])
        spelt += (
            step.arguments for backend in scenario.backends.values() for step in backend.setup
        )
        self.dictated = scalars(spelt)
        # A world's seed is the same every time, however random its values look.
        worlds = all(backend.world for backend in scenario.backends.values())
        self.seeded = scalars(run.record.initial_state) if worlds else set()
        self.new_ids = {
            value: f"{effect.collection}.{name}"
            for effect in run.effects
            if effect.kind == "created"
            for name, value in (effect.key or {}).items()
            if name != PARENT and isinstance(value, str) and self._made_up(effect, name, value)
        }
        self.new_numbers = {
            (effect.collection, value)
            for effect in run.effects
            if effect.kind == "created" and isinstance(value := effect.row.get("id"), int)
        }

    def _made_up(self, effect: Effect, name: str, value: Json) -> bool:
        """Whether this field of a new row is an id that the backend chose."""
        if effect.kind != "created" or name not in ("id", *(effect.key or ())) or name == PARENT:
            return False
        if name == "id" and not isinstance(value, str):
            return not any(step.arguments.get("id") == value for step in self.run.scenario.oracle)
        chosen = name == "id" or guesses.ID_IN_ROW.search(name) or guesses.RANDOM.search(str(value))
        referring = name != "id" and len(effect.key or ()) > 1
        return bool(chosen) and not referring and not scalars(value) <= self.dictated

    def _is_free(self, name: str, value: Json) -> bool:
        if name in self.free_names and (value is None or scalars(value) <= self.free):
            return True
        if not isinstance(value, str) or value in self.dictated:
            return False
        return any(isinstance(free, str) and mentions(value, free) for free in self.free)

    def _is_generated(self, name: str, value: Json) -> bool:
        if value is None or isinstance(value, bool | dict | list) or value in self.dictated:
            return False
        if guesses.STAMP_FIELD.search(name) and (not isinstance(value, int) or value > 10**9):
            return True
        if not isinstance(value, str) or value in self.seeded:
            return False
        if name == "sha256":  # A file's content, from the `files` probe.
            return False
        return bool(guesses.MOMENT.search(value) or guesses.RANDOM.search(value)) or any(
            mentions(value, each) for each in self.new_ids
        )

    def _reference(self, name: str, value: Json) -> JsonObject | None:
        if isinstance(value, str) and value in self.new_ids:
            return {CREATED: self.new_ids[value]}
        stem = guesses.ID_IN_ROW.sub("", name).lower()[:-1]
        for collection, number in self.new_numbers:
            named = collection.rpartition(".")[2].lower().startswith(stem)
            if stem and guesses.ID_IN_ROW.search(name) and named and number == value:
                return {CREATED: f"{collection}.id"}
        return None

    def pattern(self, name: str, value: Json) -> Json:
        """What another good run must have here. `ANY` where it may have anything."""
        if self._is_free(name, value):
            return ANY
        if isinstance(value, dict):
            inner = {key: self.pattern(key, item) for key, item in value.items()}
            own_id = any(
                each not in self.dictated and each not in self.seeded
                for each in scalars(value.get("id"))
            )
            return {k: v for k, v in inner.items() if v != ANY and not (k == "id" and own_id)}
        if isinstance(value, list):
            return [self.pattern(name, item) for item in value]
        return self._reference(name, value) or (ANY if self._is_generated(name, value) else value)

    def stable(self, effect: Effect, row: JsonObject) -> JsonObject:
        visible = self.run.layout.visible(row, effect.collection)
        patterns = {
            name: self.pattern(name, value)
            for name, value in visible.items()
            if not self._made_up(effect, name, value) and not _is_redacted(value)
        }
        return {name: value for name, value in patterns.items() if value != ANY}

    def locator(self, effect: Effect) -> JsonObject:
        """Finds the row on a fresh backend, where a generated key would be another."""
        key = effect.key
        if key is not None and not any(self._is_generated(*each) for each in key.items()):
            return key
        before = self.run.layout.visible(effect.before, effect.collection)
        return {
            name: value
            for name, value in before.items()
            if not any(
                self._is_generated(name, leaf) or _is_redacted(leaf) for leaf in leaves(value)
            )
        }

    def update(self, effect: Effect) -> JsonObject:
        wanted = {}
        for name in effect.fields:
            value = self.run.layout.visible(effect.row.get(name), f"{effect.collection}.{name}")
            pattern = ANY if _is_redacted(value) else self.pattern(name, value)
            # A clock may not have moved on. Any other field that is not dictated must change.
            stamp = self._is_generated(name, value) and (effect.before or {}).get(name) is not None
            wanted[name] = CHANGED if pattern == ANY and not stamp else pattern
        return wanted


def _is_redacted(value: Json) -> bool:
    return isinstance(value, str) and value.startswith("redacted:")
