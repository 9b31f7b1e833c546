"""A name moves on to its next run while calls are under way in this process."""

import asyncio

from lostreply.record.history import Record
from lostreply.runs.finishing import finish_named
from lostreply.runs.phases import Phases
from lostreply.runs.series import Series
from lostreply.scenario.loading import load
from tests.support.relay import PATIENCE
from tests.support.runs import new_run


async def test_a_call_that_waited_for_set_up_goes_to_the_next_run(tmp_path, monkeypatch):
    began, go_on, prepare = asyncio.Event(), asyncio.Event(), Phases.prepare

    async def slow_at_first(phases, first):
        if began.is_set():
            return await prepare(phases, first)
        began.set()
        return await go_on.wait()

    monkeypatch.setattr(Phases, "prepare", slow_at_first)
    scenario = load("booking/control")
    series = Series(lambda ended: new_run(scenario, tmp_path, name="n", after=ended))
    await series.run.start()
    try:
        async with asyncio.timeout(PATIENCE), series.run.client() as client:
            waiting = asyncio.create_task(client.call("list_customers"))
            await began.wait()
            await finish_named(tmp_path, "n", None)
            assert (await client.call("list_bookings")).ok
            go_on.set()
            assert (await waiting).ok
    finally:
        await series.run.close()
    tools = [each.tool for each in Record.load(series.run.folder).calls.values()]
    assert tools == ["list_bookings", "list_customers"]
