"""The guard in this process: its store, its schemas, and the tools that it must not hold back."""

import contextlib
import sqlite3
import sys
import time
from pathlib import Path

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from lostreply.proxy.interceptors.guard import GuardSettings
from lostreply.proxy.interceptors.guard_schema import with_argument
from lostreply.record.errors import InputError
from lostreply.record.versions import CURRENT
from lostreply.scenario.model import Backend, DeclaredTool, Scenario
from tests.support.relay import RAW_SERVER
from tests.support.runs import new_run, world_state

KEY = "idempotency_key"
BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
WORLD = Backend(world="booking")
KEPT = Path(__file__).parents[2] / "record" / "formats"


@contextlib.asynccontextmanager
async def guarded(folder, backend=WORLD, **settings):
    settings = GuardSettings(store=folder / "store.db", **settings)
    scenario = Scenario(id="guard", backends={"": backend}, guard=True)
    run = new_run(scenario, folder, recorded=False, guard=settings)
    await run.start()
    try:
        async with run.client() as client:
            client.bookings = lambda: len(world_state(run)["bookings"]) - 4
            yield client
    finally:
        await run.close()


def sql(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "store.db")) as db:
        return db.execute(statement).fetchall()


async def test_entries_expire_and_are_removed(tmp_path, monkeypatch):
    async with guarded(tmp_path, window=10, keep=100) as client:
        real, counts = time.time, []
        for later in (0, 9, 11, 101):
            monkeypatch.setattr(time, "time", lambda later=later: real() + later)
            await client.call("reserve_meeting", BOOKING)
            await client.call("reserve_meeting", BOOKING | {"operation_key": "k"})
            counts.append(client.bookings())
        # The world's own key holds when the guard has forgotten it.
        assert counts == [2, 2, 3, 4]
        monkeypatch.setattr(time, "time", lambda: real() + 300)
        await client.call("reserve_meeting", BOOKING | {"title": "Last"})
        assert sql(tmp_path, "SELECT count(*) FROM writes") == [(1,)]


async def test_with_no_window_only_a_key_makes_a_retry(tmp_path):
    async with guarded(tmp_path, window=0) as client:
        for _ in range(2):
            await client.call("reserve_meeting", BOOKING)
        assert client.bookings() == 2


async def test_what_was_undone_can_be_done_again(tmp_path):
    async with guarded(tmp_path) as client:
        first = await client.call("reserve_meeting", BOOKING)
        await client.call("cancel_booking", {"booking_id": first.data["id"]})
        await client.call("reserve_meeting", BOOKING)
        assert client.bookings() == 1


async def test_an_error_is_a_result_too(tmp_path):
    async with guarded(tmp_path) as client:
        asked = {"booking_id": "BK-1006", KEY: "k"}
        refused = await client.call("cancel_booking", asked)
        assert (await client.call("reserve_meeting", BOOKING)).data["id"] == "BK-1006"
        assert not refused.ok and await client.call("cancel_booking", asked) == refused
        assert (await client.call("cancel_booking", asked | {KEY: "new"})).ok
        assert client.bookings() == 0


@pytest.mark.parametrize(
    ("query", "declared", "sends"),
    [("SELECT 1", None, 2), ("INSERT 1", None, 1), ("SELECT 1", False, 1), ("SELECT 1", True, 3)],
)
async def test_what_looks_like_a_read_is_sent_again_after_a_write(tmp_path, query, declared, sends):
    command = (sys.executable, RAW_SERVER, str(tmp_path))
    backend = Backend(command=command, tools={"echo": DeclaredTool(reads=declared)})
    async with guarded(tmp_path, backend) as client:
        for tool in ("echo", "echo", "add", "echo"):
            reply = await client.call(tool, {"query": query} if tool == "echo" else {})
    assert reply.data == {"query": query}
    assert (tmp_path / "wire.log").read_text().count(query) == sends


async def test_another_servers_result_is_neither_given_nor_made_again(tmp_path):
    async with guarded(tmp_path) as client:
        await client.call("add", {KEY: "k"})
    other = Backend(command=(sys.executable, RAW_SERVER, str(tmp_path)))
    async with guarded(tmp_path, other) as client:
        assert "another command or URL" in (await client.call("add", {KEY: "k"})).text
    assert not (tmp_path / "notes.json").exists()


@pytest.mark.parametrize("version", range(1, CURRENT["store"] + 1))
async def test_a_store_of_each_version_still_answers(tmp_path, version):
    with contextlib.closing(sqlite3.connect(tmp_path / "store.db")) as db:
        db.executescript((KEPT / f"store-{version}" / "store.sql").read_text("utf-8"))
    async with guarded(tmp_path) as client:
        reply = await client.call("reserve_meeting", BOOKING | {"operation_key": "kept"})
        assert (reply.data["id"], client.bookings()) == ("BK-1006", 0)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        (f"PRAGMA user_version = {CURRENT['store'] + 1}", "Upgrade lostreply"),
        ("PRAGMA application_id = 0", "not a guard's store"),
    ],
)
async def test_a_newer_or_foreign_store_is_refused_and_left_alone(tmp_path, statement, said):
    async with guarded(tmp_path) as client:
        sql(tmp_path, statement)
        assert "was not run" in (await client.call("reserve_meeting", BOOKING)).text
    before = (tmp_path / "store.db").read_bytes()
    with pytest.raises(InputError, match=said):
        async with guarded(tmp_path):
            pass
    assert (tmp_path / "store.db").read_bytes() == before


CLOSED = {"properties": {"a": {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize("validator", [Draft7Validator, Draft202012Validator])
@pytest.mark.parametrize(
    "schema",
    [
        CLOSED,
        {"allOf": [CLOSED]},
        {"oneOf": [CLOSED | {"required": ["a"]}, CLOSED | {"required": ["z"]}]},
        {"$ref": "#/$defs/a", "$defs": {"a": CLOSED}},
        {"$ref": "#/$defs/a", "$defs": {"a": CLOSED}, "properties": {}},
        {"maxProperties": 1, "propertyNames": {"maxLength": 1}},
    ],
)
def test_a_closed_schema_takes_the_key_and_nothing_else(schema, validator):
    widened = validator(with_argument(schema, KEY, {"type": "string"}))
    assert not validator(schema).is_valid({"a": 1, KEY: "k"})
    assert widened.is_valid({"a": 1, KEY: "k"}) and widened.is_valid({"a": 1})
    assert not widened.is_valid({"a": 1, "other": 2})
