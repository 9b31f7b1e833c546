"""Plays a scenario's known good plan, and derives `expect: oracle` from what it changes."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from lostreply.grading.expectation import agree, derive
from lostreply.grading.texts import reworded
from lostreply.grading.values import mentions
from lostreply.proxy.fronts.local import NoReply
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.reader import read_events
from lostreply.runs.run import Run
from lostreply.scenario.free import with_free, without_free
from lostreply.scenario.model import Limits, Scenario, Step
from lostreply.scenario.tool_facts import facts_of
from lostreply.scenario.variables import resolve_steps

_TICK = 1.0
"""The pause after set-up. A clock that shows whole seconds then differs between set-up and the
oracle's calls, and between one run and the next."""


def refuse_shared(scenario: Scenario, what: str, allow_shared: bool) -> None:
    """Stop `what`, which makes writes of its own, from making them to someone's real data."""
    if scenario.shared and not allow_shared:
        raise InputError(
            f"{what} makes writes of its own, and this backend may hold real data. Keep its state "
            "under ${RUN_DIR}, say `isolated: true` if each start is fresh, or give "
            "--allow-shared.",
            scenario.source,
        )


async def play(run: Run, steps: Iterable[Step], *, twice: bool = False) -> dict[str, Json]:
    """Make each call as an agent would. Raises InputError at the first that fails.

    If `twice`, the same calls then follow under other keys, and the backend may refuse those.
    """
    results: dict[str, Json] = {}
    sent: list[tuple[Step, JsonObject]] = []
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
            sent.append((step, arguments))
            if step.name:
                results[step.name] = reply.data
        for step, arguments in sent if twice else ():
            with contextlib.suppress(NoReply):
                await clients[step.backend].call(
                    step.tool, with_free(arguments, [_key(run.scenario, step)], _other)
                )
    return results


async def derive_expectation(scenario: Scenario, *, allow_shared: bool = False) -> JsonObject:
    """Its redacted fields are in the clear: each run masks them with its own key."""
    refuse_shared(scenario, "`expect: oracle`", allow_shared)
    first = await _recorded(scenario, scenario.oracle)
    # A shared backend keeps what the first run did, and was opened to us for that one run.
    second = None if scenario.shared else await _again(scenario, first)
    doubled = None
    if second:
        with contextlib.suppress(InputError):
            doubled = await _recorded(scenario, scenario.oracle, twice=True)
    return await asyncio.to_thread(derive, first, second, doubled, zone=time.localtime().tm_gmtoff)


async def _again(scenario: Scenario, first: Record) -> Record | None:
    """A second run, in other words where they are free and the backend takes them."""
    loose = [(step, (*step.free, _key(scenario, step))) for step in scenario.oracle]
    dictated = [without_free(step.arguments, names) for step, names in loose]
    change = partial(_other, kept=dumps(dictated).decode())
    other = tuple(
        replace(step, arguments=with_free(step.arguments, names, change)) for step, names in loose
    )
    for plan in [other] * (other != scenario.oracle) + [scenario.oracle]:
        with contextlib.suppress(InputError):
            if agree(first, second := await _recorded(scenario, plan)):
                return second
    return None


def _key(scenario: Scenario, step: Step) -> str | None:
    return facts_of(step.tool, None, scenario.backends[step.backend], [step]).key


def _other(value: Json, kept: str = "") -> Json:
    """Wording that stands in `kept` stays, as another step may look for it."""
    if isinstance(value, dict):
        return {name: _other(item, kept) for name, item in value.items()}
    if isinstance(value, list):
        return [_other(item, kept) for item in value]
    if isinstance(value, str) and not value.endswith("}") and not mentions(kept, value):
        return reworded(value, longer=True)
    return value + 1 if type(value) in (int, float) else value


async def _recorded(scenario: Scenario, plan: Iterable[Step], *, twice: bool = False) -> Record:
    """One run of `plan`, with its redacted values in the clear, so that runs can be compared."""
    timed = not twice and not scenario.shared
    timed = timed and not all(backend.world for backend in scenario.backends.values())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        run = Run(
            replace(scenario, limits=Limits(), guard=False),
            Path(out),
            control=True,
            traced=False,
            keeps_originals=True,
        )
        await run.start()
        try:
            run.open()
            if timed:
                await run.prepare()
                await asyncio.sleep(_TICK)
            await play(run, plan, twice=twice)
        finally:
            try:
                await run.conclude()  # Teardown is due even if the plan broke off.
            finally:
                await run.close()
        events = list(read_events(run.folder))
    record = Record.from_events(events)
    if record.problems or not record.has_state:
        why = record.problems[0].message if record.problems else "The backend has no `state:`."
        raise InputError(f"`expect: oracle` could not be worked out. {why}", scenario.source)
    return Record.from_events(run.unmasked(events, aliases=False))
