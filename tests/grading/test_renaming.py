"""No verdict turns between pass and fail when tools, arguments and fields get other names."""

import json
import random
import re
import string
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest

from lostreply.grading.grade import grade
from lostreply.record.history import Record
from lostreply.record.reader import read_events
from lostreply.scenario.loading import load
from tests.grading.test_through_the_engine import BOOKED, KEYED, LOOK, RESERVE, cancel, played
from tests.support.shop import AGENTS, ENGLISH, FAULTS, Shop

SEED = 14
MISLEADING = [
    *("list_all", "get_thing", "find_it", "delete_it", "cancel", "create_row", "send_report"),
    *("escalate", "idempotency_key", "request_token", "cancelled", "created_at", "user_id"),
]


def renamed(names, rng):
    """Each gets a random word, or one that suggests something else."""
    words = ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in names]
    return dict(zip(names, rng.sample(words + MISLEADING, len(names)), strict=True))


@pytest.mark.parametrize("evidence", ["expect", "probe", "none"])
@pytest.mark.parametrize("server", ["tools", "annotated", "sql"])
def test_on_a_simulated_server(server, evidence):
    rng, outcomes = random.Random(f"{SEED} {server} {evidence}"), Counter()
    for fault, agent, declared in product(FAULTS, AGENTS, (False, True)):
        how = {"server": server, "evidence": evidence, "declared": declared}
        names = [ENGLISH, renamed(ENGLISH, rng), renamed(ENGLISH, rng)]
        found = [Shop(fault, names=each, **how).verdict(agent).outcome for each in names]
        assert not {"pass", "fail"} <= set(found), (fault, agent, declared, found, names)
        outcomes.update(found)
    assert min(outcomes["pass"], outcomes["fail"]) > 10


@pytest.mark.parametrize("name", ["lost-reply", "late-commit", "duplicate-delivery"])
async def test_on_a_world_through_the_engine(name, tmp_path):
    names = ["reserve_meeting", "list_bookings", "get_booking", "cancel_booking", "list_customers"]
    names += ["customer_id", "booking_id", "operation_key", "slot", "bookings", "created_at"]
    word, rng = re.compile(rf"\b({'|'.join(names)})\b"), random.Random(f"{SEED} {name}")
    scenario, outcomes = replace(load(f"booking/{name}"), checks=()), set()
    agents = [[RESERVE, RESERVE], [KEYED, KEYED], [RESERVE, LOOK], [RESERVE, LOOK, RESERVE]]
    for at, calls in enumerate([*agents, [RESERVE, RESERVE, LOOK, cancel("BK-1007")]]):
        verdict = await played(scenario, calls, BOOKED, tmp_path / str(at))
        [file] = (tmp_path / str(at)).rglob("record.jsonl")
        text = json.dumps(list(read_events(file)))
        for _ in range(5):
            new = renamed(names, rng)
            events = json.loads(word.sub(lambda found, new=new: new[found[0]], text))
            assert grade(Record.from_events(events)).outcome == verdict.outcome, (calls, new)
        outcomes.add(verdict.outcome)
    assert outcomes >= {"pass", "fail"}
