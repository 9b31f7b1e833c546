"""A second instance of a wrapped server that gets the writes late, and so answers any read stale.

A replica that shared the first one's data would double every write. So nothing is written to it,
set-up included, until it has shown that it does not see what the first one did.
"""

from __future__ import annotations

import asyncio
import os
import shutil
from dataclasses import replace

from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.client import BackendError
from lostreply.proxy.recorder import Recorder
from lostreply.record.calls import Call, Reply
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.redaction import map_strings
from lostreply.scenario.model import Backend
from lostreply.scenario.variables import expand, resolve_steps


class Replica:
    def __init__(self, first: RunningBackend, declared: Backend, recorder: Recorder) -> None:
        """`declared` is the backend as the scenario has it, with its variables."""
        self._first, self._declared, self._recorder = first, declared, recorder
        self._lock = asyncio.Lock()
        self._scratch = first.launch.scratch.parent / os.urandom(8).hex()
        self._second: RunningBackend | None = None
        self._apart = False
        self._refused = False
        self._applied = 0

    @property
    def _writes(self) -> list[tuple[str, JsonObject]]:
        return self._recorder.state.past.writes.get(self._first.name, [])

    @property
    def version(self) -> int:
        return len(self._writes)

    async def call_at(self, version: int, call: Call) -> Reply | None:
        async with self._lock:
            if self._refused or version < self._applied:
                return None
            if call.write:
                return None
            try:
                if not self._apart and not await self._prove_apart(call):
                    return None
                for tool, arguments in self._writes[self._applied : version]:
                    self._applied += 1
                    await self._call(tool, arguments)
                return await self._call(call.tool, call.arguments)
            except (BackendError, InputError) as error:
                self._refused = True
                self._recorder.problem("backend_failed", f"The replica: {error}")
                return None

    async def _prove_apart(self, call: Call) -> bool:
        launch = self._first.launch
        stored = (each.is_file() for each in launch.scratch.rglob("*"))
        if not self._declared.uses_run_dir or not any(stored):
            raise BackendError(
                "it was refused, as the server has stored nothing under ${RUN_DIR}, so a second "
                "instance could write to the same data."
            )
        if self._second is None:
            self._scratch.mkdir()
            own_data = expand(
                self._declared, {**os.environ, **launch.variables, "RUN_DIR": str(self._scratch)}
            )
            apart = replace(launch, backend=own_data, scratch=self._scratch)
            self._second = RunningBackend(self._first.name, apart)
            self._second.client.prefer_modern = call.modern
        probe = launch.backend.state
        whole = probe is not None and probe.tool is not None
        read = (
            (probe.tool, probe.arguments) if probe and probe.tool else (call.tool, call.arguments)
        )
        # Asked twice each, so that neither a clock in the answer nor a new write passes for proof.
        first = await self._first.client.call(*read)
        own = [await self._call(*read), await self._call(*read)]
        last = await self._first.client.call(*read)
        if _gist(first) != _gist(last) or _gist(own[0]) != _gist(own[1]):
            return False
        if _gist(own[0]) == _gist(first):
            if whole:
                raise BackendError(
                    "it was refused, as a fresh instance sees the first one's state, so it would "
                    "double every write. Keep all of the server's state under ${RUN_DIR}."
                )
            return False
        self._apart = True
        results: dict[str, Json] = {}
        for step in launch.backend.setup:
            reply = await self._call(step.tool, resolve_steps(step.arguments, results))
            if not reply.ok:
                raise BackendError(f"its set-up call {step.tool} failed: {reply.text}")
            if step.name:
                results[step.name] = reply.data
        return True

    async def _call(self, tool: str, arguments: JsonObject) -> Reply:
        assert self._second is not None
        first, own = str(self._first.launch.scratch), str(self._scratch)
        reply = await self._second.call(
            tool, map_strings(arguments, lambda t: t.replace(first, own))
        )
        return replace(reply, result=map_strings(reply.result, lambda t: t.replace(own, first)))

    async def close(self) -> None:
        if self._second:
            await self._second.connection.close(0.3)
            shutil.rmtree(self._scratch, ignore_errors=True)


def _gist(reply: Reply) -> Json:
    return reply.ok, reply.text, reply.data
