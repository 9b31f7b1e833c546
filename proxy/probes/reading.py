"""Runs whichever kind of probe a backend has, and applies its `select`."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from lostreply.proxy.probes import command, deadline, output
from lostreply.proxy.probes.errors import ProbeError, too_slow
from lostreply.proxy.probes.memory import Reading
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.model import StateProbe

CallTool = Callable[[str, JsonObject], Awaitable[Reply]]
ReadResource = Callable[[str], Awaitable[Reply]]


async def read_state(
    probe: StateProbe,
    *,
    folder: Path,
    env: Mapping[str, str],
    call: CallTool,
    read_resource: ReadResource | None = None,
    earlier: Json = None,
    unread: dict[str, str] | None = None,
    last: Reading | None = None,
) -> Json:
    """The state now. `probe` has its variables expanded, and `env` is added to this process's.

    One line of JSON Lines cannot be told from a lone object, except by the `earlier` state.
    `unread` gains the tables that were left out, each with the reason. With the `last` reading,
    which is brought up to date, an SQLite file or a folder is read only as far as it has changed.
    """
    reader = _Reader(folder, env, call, read_resource)
    return await reader.state(probe, earlier, {} if unread is None else unread, last or Reading())


@dataclass(frozen=True)
class _Reader:
    folder: Path
    added: Mapping[str, str]
    call: CallTool
    read_resource: ReadResource | None

    @property
    def env(self) -> Mapping[str, str]:
        """Built when needed, as it costs more than a look at an SQLite file that is as it was."""
        return command.environment(self.added)

    async def state(
        self, probe: StateProbe, earlier: Json, unread: dict[str, str], last: Reading
    ) -> Json:
        if probe.probes:
            return await self._several(probe.probes, earlier or {}, unread, last)
        try:
            count, state = last.count, await self._read(probe, unread, last)
            if state is None or state is not last.state:
                last.forget()
            elif last.count == count and last.selected is not None:
                return last.selected
            if lost := [name for name in unread if isinstance(earlier, dict) and name in earlier]:
                raise ProbeError(f"{lost[0]!r} can no longer be read: {unread[lost[0]]}.")
            if probe.select:
                state = await asyncio.to_thread(_selected_as_before, state, probe.select, earlier)
                last.selected = None if last.state is None else _in_shape(state, earlier)
            return _in_shape(state, earlier)
        except ProbeError as error:
            tokens = {
                f"token {name}": text.rpartition(" ")[2] for name, text in probe.headers.items()
            }
            settings = (probe.sql or probe.redis or probe.url or "", *(probe.command or ()))
            raise error.shown({**self.env, **tokens}, settings) from None

    async def _several(
        self,
        probes: Mapping[str, StateProbe],
        earlier: JsonObject,
        unread: dict[str, str],
        last: Reading,
    ) -> JsonObject:
        state = {}
        for name, probe in probes.items():
            its_unread: dict[str, str] = {}
            try:
                state[name] = await self.state(
                    probe, earlier.get(name), its_unread, last.part(name)
                )
            except ProbeError as error:
                raise ProbeError(f"in the probe {name!r}, {error}") from None
            unread.update((f"{name}.{table}", why) for table, why in its_unread.items())
        return state

    async def _read(self, probe: StateProbe, unread: dict[str, str], last: Reading) -> Json:
        if (tool := probe.tool) is not None:
            reply = await _in_time(self.call(tool, probe.arguments), f"tool {tool!r}", probe)
            return await asyncio.to_thread(output.of_tool, tool, reply)
        if (uri := probe.resource) is not None:
            assert self.read_resource is not None
            reply = await _in_time(self.read_resource(uri), f"resource {uri!r}", probe)
            return await asyncio.to_thread(output.of_resource, uri, reply)
        if probe.url is not None:
            from lostreply.proxy.probes import url  # It imports an HTTP client.

            return await url.read(probe.url, probe.headers, probe.timeout)
        if probe.command is not None:
            printed = await command.run(probe.command, self.folder, self.env, probe.timeout)
            return await asyncio.to_thread(output.of_command, printed)
        return await deadline.in_time(lambda: self._read_store(probe, unread, last), probe.timeout)

    def _read_store(self, probe: StateProbe, unread: dict[str, str], last: Reading) -> Json:
        from lostreply.proxy.probes import files, postgres, redis, sqlite

        if probe.redis is not None:
            return redis.read(probe.redis, probe.timeout, unread)
        if probe.sql is not None and postgres.is_url(probe.sql):
            return postgres.read(probe.sql, probe.queries, probe.timeout, unread)
        name = probe.files or "" if probe.sql is None else sqlite.file_of(probe.sql)
        path = self.folder / os.path.expanduser(name)
        if not os.path.exists(path):
            # A server may create its store at the first write. Elsewhere, this is a wrong path.
            scratch, token = self.env.get("RUN_DIR"), self.env.get("RUN_ID")
            if not (scratch and path.is_relative_to(scratch)) and not (token and token in name):
                raise ProbeError(f"the state is not there: {path} does not exist. Check the path.")
            return {"files": []} if probe.sql is None else {name: [] for name in probe.queries}
        if probe.sql is None:
            return files.read(path, last)
        return sqlite.read(path, probe.queries, probe.timeout, unread, last)


async def _in_time(asking: Awaitable[Reply], what: str, probe: StateProbe) -> Reply:
    try:
        return await asyncio.wait_for(asking, probe.timeout)
    except TimeoutError:
        raise too_slow(f"the state {what}", probe.timeout) from None


def _in_shape(state: Json, earlier: Json) -> Json:
    if isinstance(earlier, list) and isinstance(state, dict):
        return [state]
    if isinstance(earlier, dict) and isinstance(state, list):
        raise ProbeError(
            "it was one object and is now a list. If the probe gives JSON Lines, add "
            '`select: "to_array(@)"` under `state`.'
        )
    return state


def _selected_as_before(state: Json, expression: str, earlier: Json) -> Json:
    if isinstance(state, dict) and (lists := _lists(earlier)):
        for candidate in (state, [state]):
            with contextlib.suppress(ProbeError):
                if lists <= _lists(selected := _selected(candidate, expression)):
                    return selected
    return _selected(state, expression)


def _lists(state: Json) -> set[str]:
    """Which of the state and its members are lists."""
    members = state if isinstance(state, dict) else {"@": state}
    return {name for name, value in members.items() if isinstance(value, list)}


def _selected(state: Json, expression: str) -> Json:
    import jmespath

    try:
        selected = jmespath.search(expression, state)
    except (ValueError, TypeError) as error:
        # The error's own text quotes the data.
        raise ProbeError(
            f"the state's `select`, {expression!r}, does not fit the data "
            f"({type(error).__name__}). {_shape(state)}"
        ) from None
    if selected is None:
        raise ProbeError(f"the state's `select`, {expression!r}, found nothing. {_shape(state)}")
    return selected


def _shape(state: Json) -> str:
    if isinstance(state, dict):
        return f"The data's keys are: {', '.join(list(state)[:20]) or '(none)'}."
    return f"The data is {'a list' if isinstance(state, list) else 'a single value'}."
