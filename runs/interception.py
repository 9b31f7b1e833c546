"""The parts of a run that does more than relay: its interceptors, and its set-up and end."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lostreply.proxy.interceptors.base import Interceptor
from lostreply.proxy.interceptors.capture import CaptureInterceptor
from lostreply.proxy.interceptors.fault import FaultInterceptor, FaultLimits
from lostreply.proxy.interceptors.late_commit import LateCommitInterceptor
from lostreply.proxy.interceptors.observe import ObserveInterceptor
from lostreply.proxy.interceptors.prime import PrimeInterceptor
from lostreply.proxy.relay import Relay
from lostreply.runs.backends import Backends
from lostreply.runs.phases import Phases, differs
from lostreply.scenario.model import Scenario

if TYPE_CHECKING:
    from lostreply.proxy.interceptors.guard import GuardInterceptor


class Interception:
    def __init__(
        self,
        scenario: Scenario,
        out: Path,
        backends: Backends,
        relay: Relay,
        *,
        canary: str,
        timed: bool,
        in_traffic: bool,
        limits: FaultLimits,
        behind_faults: Iterable[Interceptor],
        guard: GuardInterceptor | None,
    ) -> None:
        """Puts the chain in `relay`. Late commits go by the clock if they are `timed`."""
        recorder, changed = relay.recorder, partial(differs, scenario)
        capture = CaptureInterceptor(recorder, backends, changed, in_traffic=in_traffic)
        observe = ObserveInterceptor(recorder, backends, capture.capture, changed)
        self.late = LateCommitInterceptor(recorder, relay.execute_late, relay.spawn, timed=timed)
        self.phases = Phases(scenario, out, backends, recorder, capture)
        self.guard, self._active_faults = guard, limits.active
        relay.intercept_with(
            [
                self.late,
                FaultInterceptor(recorder, backends, canary, self.late.defer, limits),
                *behind_faults,
                *([guard] if guard else []),
                PrimeInterceptor(recorder, backends),
                observe,
                capture,
            ]
        )
        relay.answered_unawaited = observe.answered_unawaited

    async def close(self) -> None:
        self.late.stop_timers()
        self._active_faults.drop_ended()
        await self.phases.close()
        if self.guard:
            await self.guard.close()
