"""The live view, with its Finish button and its switch wired to this sidecar's runs."""

from __future__ import annotations

from pathlib import Path

from lostreply.record.errors import InputError
from lostreply.report.live import LiveView
from lostreply.sidecar.refusals import Refusal
from lostreply.sidecar.runs import Runs


def live_view(runs: Runs) -> LiveView:
    """It checks the token itself, as a browser has to sign in."""

    def is_ours(folder: Path) -> bool:
        served = runs.find(folder.name)
        return served is not None and served.run.folder == folder

    def run_in(folder: Path) -> str:
        if not is_ours(folder):
            raise InputError("This run is not open in this sidecar.")
        return folder.name

    async def finish(folder: Path, answer: str | None) -> None:
        await runs.finish(run_in(folder), answer)

    async def switch(folder: Path, on: bool) -> None:
        try:
            served = await runs.current(run_in(folder))
        except Refusal as refusal:
            raise InputError(refusal.message) from None
        if (overruled := runs.switch.switch_run(served.run, on=on)) and on:
            raise InputError(f"This run's faults stay off. {overruled.message}")

    token = runs.settings.token
    return LiveView(runs.out, finish=finish, can_finish=is_ours, switch_rules=switch, token=token)
