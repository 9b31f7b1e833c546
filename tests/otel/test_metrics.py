import gc
import json
import tracemalloc
from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families

from lostreply.faults.rules import parse_spec
from lostreply.otel.metrics import Metrics
from lostreply.scenario.loading import load
from tests.support.runs import new_run

SERVER = "mcp_server_operation_duration_seconds"
CLIENT = "mcp_client_operation_duration_seconds"


def samples(metrics, name, **labels):
    families = text_string_to_metric_families(metrics.render().decode())
    found = (sample for family in families for sample in family.samples)
    return [s.value for s in found if s.name == name and labels.items() <= s.labels.items()]


def feed(listener, number, tool, *, own=True, code=None):
    reply = {"result": {}} if code is None else {"error": {"code": code}}
    for event in (
        {"event": "request", "at": 0, "tool": tool, "arguments": {}, "write": True},
        {"event": "dispatch", "at": 100_000, "execution": 1},
        {"event": "execute", "at": 350_000, "execution": 1, **reply},
        {"event": "deliver", "at": 500_000, "execution": 1},
    ):
        listener(json.dumps(event | {"call": number}).encode(), own)


async def test_a_watched_run_is_counted(rig):
    metrics = Metrics()
    scenario = load(str(rig.scenario()))
    scenario = replace(scenario, faults=tuple(parse_spec("lost_reply:add")))
    run = new_run(scenario, rig.out, watchers=[metrics.listener])
    await run.start()
    async with run.client() as client:
        await client.call("add", {"text": "a"})
        await client.call("add", {"text": "a"})
    await run.finish()

    assert len(rig.notes()) == 2
    assert samples(metrics, "lostreply_faults_total", lostreply_fault="lost_reply") == [1]
    assert samples(metrics, f"{SERVER}_count", error_type="tool_error") == [1]
    assert samples(metrics, f"{SERVER}_count", error_type="") == [1]
    assert samples(metrics, f"{CLIENT}_count", gen_ai_tool_name="add") == [2]
    assert run.id not in metrics.render().decode()


def test_durations_are_seconds_and_other_processes_are_not_counted():
    metrics = Metrics()
    listener = metrics.listener()
    feed(listener, 1, "add", own=False)
    listener(b'{"event": "request", "call": 9}', False)
    feed(listener, 2, "add")
    assert samples(metrics, f"{SERVER}_sum") == [0.5]
    assert samples(metrics, f"{CLIENT}_sum") == [0.25]


def test_made_up_names_and_codes_grow_neither_the_text_nor_memory():
    metrics = Metrics()
    listener = metrics.listener()

    def held_after(numbers):
        for number in numbers:
            feed(listener, number, f'tool "{number}"\n\ud800', code=number)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(range(1, 300))
    tracemalloc.start()
    try:
        before, after = held_after(range(300, 500)), held_after(range(500, 1500))
    finally:
        tracemalloc.stop()
    assert after - before < 20_000
    counts = samples(metrics, f"{SERVER}_count")
    assert (len(counts), sum(counts)) == (101, 1499)
