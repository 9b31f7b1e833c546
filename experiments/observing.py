"""Calls a tool and sees whether the state changed. The calls are real, and are not recorded."""

from __future__ import annotations

from dataclasses import dataclass

from lostreply.grading.state import Effect, diff
from lostreply.proxy.client import BackendError
from lostreply.proxy.probes import read_state
from lostreply.record.calls import Reply
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.run import Run
from lostreply.scenario.model import StateProbe


@dataclass(frozen=True)
class Observation:
    """One call, between two readings of the state."""

    tool: str
    arguments: JsonObject
    reply: Reply | None
    """None if the backend gave none in time."""
    before: Json
    after: Json
    effects: list[Effect]


class Observer:
    """Watches one backend of a started run through `probe`, which need not be the scenario's.

    A world needs none.
    """

    def __init__(
        self, run: Run, probe: StateProbe | None, backend: str = "", patience: float = 10.0
    ) -> None:
        self._backend = run.routers[backend].backend
        self.probe = probe
        self._expanded: StateProbe | None = run.expand(probe)
        self._patience = patience
        self._last: Json = None
        self.drifted = False
        """The state has changed between calls, so a call's `effects` may not be its own."""

    async def state(self) -> Json:
        """Raises ProbeError or BackendError."""
        if self._expanded is None:
            return self._backend.connection.state()
        launch, client = self._backend.launch, self._backend.client
        self._last = await read_state(
            self._expanded,
            folder=launch.folder,
            env=launch.variables | launch.backend.env,
            call=self._backend.call,
            read_resource=lambda uri: client.request("resources/read", {"uri": uri}),
            earlier=self._last,
        )
        return self._last

    async def call(self, tool: str, arguments: JsonObject) -> Reply | None:
        """None if the backend gave no reply in time."""
        try:
            answer = await self._backend.client.call(tool, arguments, self._patience)
        except BackendError:
            return None
        return self._backend.tools.apply_error_when(answer)

    async def observe(self, tool: str, arguments: JsonObject) -> Observation:
        """Raises ProbeError or BackendError if the state cannot be read."""
        last, before = self._last, await self.state()
        self.drifted |= last is not None and bool(diff(last, before))
        reply = await self.call(tool, arguments)
        after = await self.state()
        return Observation(tool, arguments, reply, before, after, diff(before, after))
