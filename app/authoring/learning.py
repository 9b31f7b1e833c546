"""What a scratch backend's tools do, learned by calling them and watching the state.

A call that changed nothing proves little: it may have been refused in plain text, or had nothing to
remove. So each fact needs something that was seen, and a tool with none is left undeclared.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from random import Random

from lostreply.experiments.arguments import MADE_UP, arguments_for, has_choices, made_up_text
from lostreply.experiments.observing import Observation, Observer
from lostreply.grading.state import diff
from lostreply.grading.tools import parameters
from lostreply.proxy.protocol.wire import member
from lostreply.record import guesses
from lostreply.record.jsonio import Json, JsonObject, dumps

_MOST_CALLS = 1000


@dataclass
class Learner:
    """Calls `tools` with made-up arguments, under one probe."""

    observer: Observer
    tools: dict[str, JsonObject]
    silent: set[str] = field(default_factory=set)
    """The tools that gave no reply, and are not called again."""
    changes: Counter[str] = field(default_factory=Counter)
    """By tool, how many of its calls changed the state."""
    adders: set[str] = field(default_factory=set)
    """The tools that were seen to do more than remove."""
    _shown: set[str] = field(default_factory=set)
    _undoes: dict[str, list[str]] = field(default_factory=dict)
    _keys: dict[str, str] = field(default_factory=dict)
    _random: Random = field(default_factory=Random)
    _calls: int = 0

    async def call_each(self) -> None:
        for name in self.tools:
            await self._call(name, self._arguments(name))

    async def follow_up(self) -> None:
        """Write again with each tool that did, and try the others on what it wrote."""
        writers = [name for name in self.tools if name in self.changes]
        for writer in writers:
            if (written := await self._call(writer, self._arguments(writer))) and written.effects:
                await self._try_others(written, [n for n in self.tools if n not in writers])
                await self._try_keys(writer)

    def facts(self) -> dict[str, JsonObject]:
        """For `backend.tools`. Empty if the state also changes by itself."""
        facts = {
            name: {
                "reads": self._reads(name),
                "visible": self._reads(name) is False or None,
                "key": self._keys.get(name),
                "undoes": self._undoes.get(name),
            }
            for name in self.tools
            if not self.observer.drifted
        }
        known = {n: {k: v for k, v in each.items() if v is not None} for n, each in facts.items()}
        return {name: each for name, each in known.items() if each}

    def _reads(self, name: str) -> bool | None:
        tool = self.tools[name]
        if has_choices(tool):
            return None
        if name in self.changes:
            # Once could be an earlier call's write, applied late.
            return False if self.changes[name] > 1 else None
        tried_whole = set(parameters(tool)) <= set(self._arguments(name) or ())
        # A refusal may also list what there is. The name only withholds a fact, and gives none.
        doubtful = guesses.sounds_like_a_change(name)
        return True if name in self._shown and tried_whole and not doubtful else None

    def _arguments(self, name: str, given: JsonObject | None = None) -> JsonObject | None:
        return arguments_for(self.tools[name], self._random, given)

    async def _call(self, name: str, arguments: JsonObject | None) -> Observation | None:
        if arguments is None or name in self.silent or self._calls >= _MOST_CALLS:
            return None
        self._calls += 1
        seen = await self.observer.observe(name, arguments)
        if seen.reply is None:
            self.silent.add(name)
        if seen.effects:
            self.changes[name] += 1
            if any(effect.kind != "deleted" for effect in seen.effects):
                self.adders.add(name)
        elif seen.reply and seen.reply.ok:
            stored = _made_up(seen.before) - _made_up(arguments)
            if stored & _made_up(seen.reply.result):
                self._shown.add(name)
        return seen

    async def _try_others(self, written: Observation, others: list[str]) -> None:
        for name in others:
            undone = 0
            for _ in range(2):
                given = self._values_of(written, name)
                arguments = self._arguments(name, given)
                if arguments and not arguments.keys() & given.keys():
                    break
                if not (seen := await self._call(name, arguments)) or not seen.effects:
                    break
                undone += bool(arguments) and not diff(written.before, seen.after)
                if not (again := await self._call(written.tool, self._arguments(written.tool))):
                    return
                if not (written := again).effects:
                    return
            if undone == 2:
                self._undoes.setdefault(name, []).append(written.tool)

    def _values_of(self, written: Observation, name: str) -> JsonObject:
        """What the tool `name` could be given to reach the row that was written."""
        row = written.effects[0].row
        ids = [value for key, value in row.items() if guesses.sounds_like_an_id(key)]
        wanted = filter(guesses.sounds_like_an_id, parameters(self.tools[name]))
        by_id = dict.fromkeys(wanted, row.get("id", ids[0])) if ids else {}
        return by_id | row | written.arguments

    async def _try_keys(self, name: str) -> None:
        """An argument is a key if a repeat changes nothing, and one with a new key does."""
        described = member(member(self.tools[name], "inputSchema"), "properties")
        for key in described:
            description = str(member(described, key).get("description", ""))
            if guesses.sounds_like_a_key(key, description):
                arguments = self._arguments(name) or {}
                first, second = (made_up_text(self._random) for _ in range(2))
                calls = [
                    await self._call(name, arguments | {key: each})
                    for each in (first, first, second)
                ]
                if [seen and bool(seen.effects) for seen in calls] == [True, False, True]:
                    self._keys[name] = key


def _made_up(value: Json) -> set[str]:
    return set(MADE_UP.findall(dumps(value).decode()))
