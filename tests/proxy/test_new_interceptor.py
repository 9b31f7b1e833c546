"""An interceptor that the core has never heard of, whole in this file."""

from dataclasses import replace

import pytest

from lostreply.faults.rules import parse_spec
from lostreply.scenario.loading import load
from tests.support.runs import new_run, world_state

BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}


class AddsAKey:
    def is_due(self, call):
        return call.tool == "reserve_meeting"

    async def __call__(self, call, forward):
        keyed = call.arguments | {"operation_key": f"call-{call.number}", "title": "Keyed"}
        return await forward(keyed if self.is_due(call) else None)


async def new_bookings(tmp_path, spec, interceptors):
    scenario = replace(load("booking/control"), faults=tuple(parse_spec(spec)) if spec else ())
    run = new_run(scenario, tmp_path, interceptors=interceptors)
    await run.start()
    before = len(world_state(run)["bookings"])
    async with run.client() as client:
        await client.call("reserve_meeting", BOOKING)
        await client.call("list_customers")
    await run.conclude()
    rows = world_state(run)["bookings"][before:]
    await run.close()
    return rows


@pytest.mark.parametrize("spec", ["", "duplicate_delivery", "late_commit"])
async def test_it_stands_before_plain_calls_copies_and_late_commits(tmp_path, spec):
    [row] = await new_bookings(tmp_path, spec, [AddsAKey()])
    assert row["title"] == "Keyed"


async def test_without_it_the_copy_is_a_second_booking(tmp_path):
    assert len(await new_bookings(tmp_path, "duplicate_delivery", [])) == 2
