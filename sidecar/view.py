"""The live view, with its buttons wired to this sidecar's runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from lostreply.record.errors import InputError
from lostreply.record.switch import ALL_SWITCHED_OFF
from lostreply.report.live import LiveView
from lostreply.report.live_runs import Hosted
from lostreply.runs.verdicts import graded
from lostreply.sidecar.refusals import Refusal
from lostreply.sidecar.runs import DEFAULT, Runs


def live_view(runs: Runs) -> LiveView:
    """It checks the token itself, as a browser has to sign in."""
    host = _Host(runs)
    return LiveView(
        runs.out,
        finish=host.finish,
        can_finish=host.is_ours,
        finish_stopped=graded,
        switch_rules=host.switch,
        host=host,
        token=runs.settings.token,
    )


@contextlib.contextmanager
def _refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise InputError(refusal.message.removeprefix("faults[0]: ")) from None


class _Host:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def is_ours(self, folder: Path) -> bool:
        served = self._runs.find(folder.name)
        return served is not None and served.run.folder == folder

    def _id(self, folder: Path) -> str:
        if not self.is_ours(folder):
            raise InputError("This run is not open in this sidecar.")
        return folder.name

    def state(self) -> Hosted:
        runs, default = self._runs, self._runs.default
        scenario = runs.catalogue.default
        return Hosted(
            runs.switch.why_off(),
            {each.run.folder: runs.switch.why_off_in(each.run) for each in runs if each.is_open},
            default.run.folder if default.is_open else None,
            scenario.id,
            default.run.redacted(list(scenario.faults)),
        )

    async def finish(self, folder: Path, answer: str | None) -> None:
        with _refusals_as_errors():
            await self._runs.finish(self._id(folder), answer)

    async def switch(self, folder: Path, on: bool) -> None:
        with _refusals_as_errors():
            served = await self._runs.current(self._id(folder))
        if (overruled := self._runs.switch.switch_run(served.run, on=on)) and on:
            raise InputError(f"This run's faults stay off. {overruled.message}")

    def switch_all(self, *, on: bool) -> None:
        self._runs.switch.switch_all(None if on else ALL_SWITCHED_OFF)

    async def set_rule(self, run: Path | None, spec: str, ttl: str) -> None:
        body = {"faults": [spec], "ttl": ttl or None}
        with _refusals_as_errors():
            await self._runs.take_rules(self._id(run) if run else DEFAULT, body)
