"""Plays a scenario's known good plan, and derives `expect: oracle` from what it changes."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lostreply.grading.expectation import derive
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.run import Run
from lostreply.scenario.model import Limits, Scenario, Step
from lostreply.scenario.variables import resolve_steps


def refuse_shared(scenario: Scenario, what: str, allow_shared: bool) -> None:
    """Stop `what`, which makes writes of its own, from making them to someone's real data."""
    if scenario.shared and not allow_shared:
        raise InputError(
            f"{what} makes writes of its own, and this backend may hold real data. Keep its state "
            "under ${RUN_DIR}, say `isolated: true` if each start is fresh, or give "
            "--allow-shared.",
            scenario.source,
        )


async def play(run: Run, steps: Iterable[Step]) -> dict[str, Json]:
    """Make each call as an agent would. Raises InputError at the first that fails."""
    results: dict[str, Json] = {}
    async with contextlib.AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(run.client(name))
            for name in run.scenario.backends
        }
        for step in steps:
            arguments = resolve_steps(run.expand(step.arguments), results)
            reply = await clients[step.backend].call(step.tool, arguments)
            if not clients[step.backend].succeeded(reply):
                text = f"the oracle's call of {step.tool} failed: {run.masked(reply.text)}"
                raise InputError(text, run.scenario.source)
            if step.name:
                results[step.name] = reply.data
    return results


async def derive_expectation(scenario: Scenario, *, allow_shared: bool = False) -> JsonObject:
    """Its redacted fields are in the clear: each run masks them with its own key."""
    refuse_shared(scenario, "`expect: oracle`", allow_shared)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        run = Run(
            replace(scenario, limits=Limits()),
            Path(out),
            control=True,
            traced=False,
            keeps_originals=True,
        )
        await run.start()
        try:
            run.open()
            await play(run, scenario.oracle)
            await run.conclude()
        finally:
            await run.close()
        record = Record.load(run.folder)
    if record.problems or not record.has_state:
        why = record.problems[0].message if record.problems else "The backend has no `state:`."
        raise InputError(f"`expect: oracle` could not be worked out. {why}", scenario.source)
    expectation: JsonObject = run.unmasked(derive(record), aliases=False)
    return expectation
