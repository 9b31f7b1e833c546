"""Rules that change while a run is open, and a named run that is joined afterwards."""

import contextlib
from dataclasses import replace

from lostreply.runs.finishing import reopen
from lostreply.scenario.loading import load
from tests.support.runs import new_run

BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}


@contextlib.asynccontextmanager
async def talking(run):
    await run.start()
    try:
        async with run.client() as client:
            yield client
    finally:
        await run.close()


async def reserved(client):
    return (await client.call("reserve_meeting", BOOKING)).ok


async def test_rules_keep_their_place_while_switched_off_and_in_the_next_process(tmp_path):
    run = new_run(load("booking/control"), tmp_path, name="n")
    async with talking(run) as client:
        run.set_rules([{"fault": "lost_request", "nth": 2}])
        assert await reserved(client)
        run.switch_faults(on=False)
        assert await reserved(client)
    run = reopen(tmp_path, "n")
    async with talking(run) as client:
        assert await reserved(client)
        run.switch_faults(on=True)
        assert [await reserved(client), await reserved(client)] == [False, True]


async def test_a_changed_tool_comes_back_when_its_rule_goes(tmp_path):
    run = new_run(load("booking/control"), tmp_path)

    async def offered():
        return "reserve_meeting" in [tool["name"] for tool in await client.list_tools()]

    async with talking(run) as client:
        run.set_rules([{"fault": "tool_change", "target": "reserve_meeting"}])
        await client.call("list_customers", {})
        assert not await offered()
        run.switch_faults(on=False)
        assert await offered()
        run.switch_faults(on=True)
        assert not await offered()
        run.set_rules([])
        assert await offered()
        assert await reserved(client)


async def test_a_rule_is_planned_only_if_a_call_was_made_under_it(tmp_path):
    run = new_run(replace(load("booking/lost-reply"), checks=()), tmp_path)
    async with talking(run) as client:
        run.set_rules([{"fault": "stale_read"}])
        await client.call("list_customers", {})
        run.set_rules([{"fault": "phantom_success"}])
        run.set_rules([{"fault": "delay", "delay": 0.001}])
        assert await reserved(client)
        verdict = await run.finish()
    assert verdict.planned_faults == ["stale_read", "delay"]
    assert (verdict.faults, verdict.outcome) == ({"planned": 2, "fired": 1}, "inconclusive")


async def test_a_named_run_outside_a_series_does_not_become_another(tmp_path):
    run = new_run(load("booking/control"), tmp_path, name="n")
    async with talking(run) as client:
        assert await reserved(client)
        await run.conclude()
        assert not await reserved(client)
    assert sorted(each.name for each in tmp_path.iterdir()) == [".lock", run.id]
