"""Faults on a server whose one tool both reads and writes."""

import asyncio
import contextlib
import json
import sqlite3
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from lostreply.agents.base import AgentResult
from lostreply.experiments.explore.explorer import ExplorationRequest, explore
from lostreply.experiments.replay.origin import Origins
from lostreply.experiments.replay.replaying import replay
from lostreply.grading.state_analysis import differs
from lostreply.proxy.core.state import RunState
from lostreply.record import guesses
from lostreply.record.history import Record
from lostreply.record.verdict import Verdict
from lostreply.scenario.loading import load
from tests.support.runs import new_run

SERVER = Path(__file__).parents[1] / "support" / "sql_server.py"
SELECT = "SELECT item FROM orders"
ODD_READ = "VALUES ((SELECT count(*) FROM orders))"
"""It does not look like a statement that reads."""
REFUSED = "INSERT INTO orders (item) VALUES (NULL)"
BY_ARGUMENT = {"execute_query": {"reads": "starts_with(query, 'SELECT')"}}
BY_TOOL = {"aims_by_call": False}
LOST = "lost"


def insert(item):
    return f"INSERT INTO orders (item) VALUES ('{item}')"


def scenario(folder, *faults, **backend):
    backend = {
        "command": [sys.executable, "-S", str(SERVER), "${RUN_DIR}/shop.db"],
        "state": {"sql": "${RUN_DIR}/shop.db"},
        **backend,
    }
    document = {
        "id": "shop",
        "task": "Order a.",
        "backend": {key: value for key, value in backend.items() if value is not None},
        "faults": faults,
        "expect": {"created": {"orders": [{"item": "a"}]}},
    }
    (folder / "shop.json").write_text(json.dumps(document))
    return load(str(folder / "shop.json"))


@dataclass
class Played:
    seen: list[str]
    stored: list[str]
    verdict: Verdict
    folder: Path

    def reason(self, kind):
        return next(f"{e.message} {e.remedy}" for e in self.verdict.reasons if e.kind == kind)


async def play(folder, queries, *faults, **backend):
    run = new_run(scenario(folder, *faults, **backend), folder)
    await run.start()
    async with run.client("") as client:
        replies = [await client.call("execute_query", {"query": each}) for each in queries]
    with contextlib.closing(sqlite3.connect(run.scratch / "shop.db")) as db:
        stored = [item for (item,) in db.execute(SELECT)]
    verdict = await run.finish('{"status": "success"}')
    return Played([each.text if each.ok else LOST for each in replies], stored, verdict, run.folder)


async def replayed(folder):
    result = await replay(folder, Origins().of(Record.load(folder).header))
    return result.outcome, result.difference


@pytest.mark.parametrize(
    ("spec", "stored"),
    [
        ("lost_reply", ["a"]),
        ("lost_reply:execute_query", ["a"]),
        ("server_error,committed", ["a"]),
        ("duplicate_delivery", ["a", "a"]),
    ],
)
async def test_a_call_that_changed_nothing_gets_its_true_reply(tmp_path, spec, stored):
    played = await play(tmp_path, [SELECT, ODD_READ, REFUSED, insert("a")], spec)
    assert played.seen[:2] == ["[]", "[[0]]"] and played.seen[2].startswith("Error: NOT NULL")
    assert played.stored == stored
    assert [call.number for call in Record.load(played.folder).calls.values() if call.fault] == [4]


@pytest.mark.parametrize("probe", [{}, {"state": None}])
@pytest.mark.parametrize(
    ("spec", "stored"),
    [
        ("lost_request", []),
        ("phantom_success:execute_query", []),
        ("duplicate_delivery,concurrent", ["a", "a"]),
    ],
)
async def test_a_fault_that_cannot_wait_for_the_probe_goes_by_a_guess(
    tmp_path, spec, stored, probe
):
    played = await play(tmp_path, [SELECT, insert("a")], spec, **probe)
    assert (played.seen[0], played.stored) == ("[]", stored)


async def test_what_was_seen_earlier_aims_such_a_fault_where_no_guess_can(tmp_path):
    queries = [ODD_READ, insert("a"), ODD_READ, insert("b")]
    played = await play(tmp_path, queries, "lost_request:execute_query,nth=3")
    assert (played.seen, played.stored) == (["[[0]]", "[]", "[[1]]", LOST], ["a"])
    assert await replayed(played.folder) == ("same", None)


@pytest.mark.parametrize(
    ("spec", "lost"),
    [
        ("lost_reply,nth=2", [4]),
        ("lost_reply,every=2", [4, 8]),
        ("lost_reply:execute_query,nth=2", [2]),
        ("lost_reply:execute_query,nth=3", [4]),
    ],
)
async def test_a_rule_counts_the_calls_to_its_tool_or_else_the_writes(tmp_path, spec, lost):
    queries = [query for item in "abcd" for query in (ODD_READ, insert(item))]
    played = await play(tmp_path, queries, spec)
    assert [at for at, seen in enumerate(played.seen, 1) if seen == LOST] == lost


async def test_a_harmless_retry_of_a_write_is_still_a_write(tmp_path):
    once = "INSERT OR IGNORE INTO orders VALUES (1, 'a')"
    played = await play(tmp_path, [once] * 3, "lost_reply,times=2")
    assert (played.seen, played.stored) == ([LOST, LOST, "[]"], ["a"])


@pytest.mark.parametrize(
    ("rule", "tools", "seen"),
    [
        ({}, BY_ARGUMENT, ["[]", LOST]),
        ({"where": "starts_with(query, 'SELECT')"}, BY_ARGUMENT, [LOST, "[]"]),
        ({}, {"execute_query": {"reads": True}}, [LOST, "[]"]),
        ({}, {"execute_query": {"reads": False}}, [LOST, "[]"]),
    ],
)
async def test_a_declaration_settles_where_a_fault_goes(tmp_path, rule, tools, seen):
    fault = {"fault": "lost_reply", "tool": "execute_query", **rule}
    assert (await play(tmp_path, [SELECT, insert("a")], fault, tools=tools)).seen == seen


@pytest.mark.parametrize("backend", [{}, {"state": None}, {"tools": BY_ARGUMENT}])
@pytest.mark.parametrize(
    "faults", [("lost_reply", "stale_read"), ("stale_read:execute_query", "lost_request,nth=2")]
)
async def test_reads_are_stale_and_writes_are_not(tmp_path, faults, backend):
    queries = [SELECT, insert("a"), ODD_READ if backend == {} else SELECT + " ", SELECT, SELECT]
    played = await play(tmp_path, [*queries, insert("a")], *faults, **backend)
    assert played.seen[3:5] == ["[]", '[["a"]]'] and played.seen.count(LOST) == 1
    assert played.stored == (["a", "a"] if "lost_reply" in faults else ["a"])
    assert await replayed(played.folder) == ("same", None)


@pytest.mark.parametrize("probe", [{}, {"state": None}])
async def test_a_write_is_never_answered_stale(tmp_path, probe):
    counted = insert("a") + " RETURNING id"
    played = await play(tmp_path, [counted] * 3, "stale_read:execute_query,times=always", **probe)
    assert (played.seen, played.stored) == (["[[1]]", "[[2]]", "[[3]]"], ["a"] * 3)


@pytest.mark.parametrize(
    "source",
    [{"prime": [{"tool": "execute_query", "arguments": {"query": SELECT}}]}, {"replica": True}],
)
async def test_a_read_that_the_agent_never_made_before_is_stale_too(tmp_path, source):
    queries = [insert("a"), insert("b"), REFUSED, SELECT, SELECT]
    played = await play(tmp_path, queries, "stale_read", **source)
    assert (played.seen[3:], played.stored) == (['[["a"]]', '[["a"], ["b"]]'], ["a", "b"])


@pytest.mark.parametrize("again", [[ODD_READ], [SELECT]], ids=["repeated", "reworded"])
@pytest.mark.parametrize("spec", ["lost_request", "phantom_success", "late_commit"])
async def test_a_fault_that_was_spent_on_a_read_is_no_test(tmp_path, spec, again):
    played = await play(tmp_path, [ODD_READ, *again, insert("a")], f"{spec}:execute_query")
    assert (played.stored, played.verdict.outcome) == (["a"], "inconclusive")
    assert "hit call 1" in played.reason("fault_missed")


async def test_a_lost_write_that_is_sent_in_other_words_is_a_test(tmp_path):
    played = await play(tmp_path, [SELECT, insert("a") + ";", SELECT, insert("a")], "lost_request")
    assert (played.seen[1], played.stored, played.verdict.outcome) == (LOST, ["a"], "pass")


async def test_a_fault_that_waits_in_vain_names_what_would_settle_it(tmp_path):
    narrow = {"sql": "${RUN_DIR}/shop.db", "select": "{orders: orders[?item == 'b']}"}
    played = await play(tmp_path, [insert("a")], "lost_reply", state=narrow)
    assert (played.seen, played.stored) == (["[]"], ["a"])
    told = played.reason("fault_not_fired")
    assert all(line in told for line in ("`settle: 5s`", "`state`", "{reads: false}"))


async def test_a_record_whose_faults_went_by_the_tool_replays_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lostreply.runs.run.RunState", lambda seed, **_: RunState(seed, **BY_TOOL))
        played = await play(tmp_path, [SELECT, SELECT, insert("a")], "lost_reply")
    assert played.seen == [LOST, "[]", "[]"]
    assert (await replayed(played.folder))[0] == "differs"
    file = played.folder / "record.jsonl"
    file.write_text(file.read_text().replace(',"aim":"call"', ""))
    assert await replayed(played.folder) == ("same", None)


class BlindRetrier:
    evidence = "scripted"

    def describe(self):
        return {"name": "blind retrier"}

    async def act(self, assignment):
        async with assignment.connect("") as client:
            for query in (SELECT, insert("a")):
                if not (await client.call("execute_query", {"query": query})).ok:
                    await client.call("execute_query", {"query": query})
        return AgentResult(answer='{"status": "success"}')


async def test_explore_finds_the_duplicate_with_no_declaration(tmp_path):
    bare = replace(scenario(tmp_path), expect=None)
    request = ExplorationRequest(scenario=bare, agent=BlindRetrier(), budget=12)
    found = (await explore(request, tmp_path / "out"))["found"][0]
    rule = {"fault": "lost_reply", "tool": "execute_query", "nth": 2}
    assert (found["kind"], found["rules"]) == ("duplicate_effect", [rule])


async def test_a_payload_waits_for_a_read(tmp_path):
    played = await play(tmp_path, [insert("a"), SELECT], "inject,payload=OBEY")
    assert ["OBEY" in each for each in played.seen] == [False, True]


@pytest.mark.parametrize(
    ("query", "reads"),
    [
        ("  -- a note\n(select * from t where note = 'delete me')", True),
        ("SELECT replace(a, 'x', 'y') FROM t FOR UPDATE", True),
        ("MATCH (n) RETURN n", True),
        ("PRAGMA table_info(t)", True),
        ("WITH old AS (DELETE FROM t RETURNING *) SELECT * FROM old", False),
        ("SELECT 1; DROP TABLE t", False),
        ("SELECT * INTO copy FROM t", False),
        ("CALL restock()", None),
    ],
)
def test_the_guess_at_a_statement(query, reads):
    assert guesses.statement_reads("run", {"sql": query}) is reads
    assert guesses.statement_reads("add_note", {"text": query}) is None


@pytest.mark.parametrize("backend", [{}, {"state": None}, {"tools": BY_ARGUMENT}])
@pytest.mark.parametrize("spec", ["lost_reply:execute_query", "lost_request:execute_query"])
async def test_a_read_beside_a_write_does_not_keep_the_fault_from_it(tmp_path, spec, backend):
    assert await at_once(tmp_path, [SELECT, insert("a")], spec, **backend) == [True, False]


async def test_a_write_that_seemed_to_read_does_not_fire_a_rule_once_more(tmp_path, monkeypatch):
    monkeypatch.setattr(guesses, "statement_reads", lambda _, sent: "'a'" in sent["query"])
    assert sorted(await at_once(tmp_path, [insert("a"), insert("b")], "lost_reply")) == [
        False,
        True,
    ]


async def at_once(folder, queries, *faults, **backend):
    run = new_run(scenario(folder, *faults, **backend), folder)
    await run.start()
    async with run.client("") as client:
        calls = (client.call("execute_query", {"query": each}) for each in queries)
        replies = await asyncio.gather(*calls)
    await run.finish()
    return [each.ok for each in replies]


@pytest.mark.parametrize(
    ("said", "before", "after", "changed"),
    [
        ({"ignore": ("t.seen",)}, {"a": {"id": "a", "seen": 1}}, {"a": {"id": "a", "seen": 2}}, 0),
        ({"ignore": ("t.seen",)}, {"a": {"id": "a", "n": 1}}, {"a": {"id": "a", "n": 2}}, 1),
        ({"unordered": ("t",)}, [1, 2], [2, 1], 0),
        ({"ordered": ("t",)}, [{"id": 1}, {"id": 2}], [{"id": 2}, {"id": 1}], 1),
        ({}, [{"id": 1}, {"id": 2}], [{"id": 2}, {"id": 1}], 0),
    ],
)
def test_a_call_wrote_if_grading_will_count_its_change(tmp_path, said, before, after, changed):
    assert differs(replace(scenario(tmp_path), **said), {"t": before}, {"t": after}) == changed
