"""What makes grading quick must find exactly what trying everything finds."""

import copy
import pickle
import random

import pytest

from lostreply.grading import matching, state
from lostreply.grading.demands import Demand
from lostreply.grading.partners import partners
from lostreply.grading.row_index import RowIndex
from lostreply.grading.state import Effect, Layout
from lostreply.grading.steps import effects_of
from lostreply.grading.values import ANY, holds, paired
from tests.support.stories import Story, gist

PLAIN = [0, 1, 1.0, True, None, "a", "1", 0.3, 0.1 + 0.2, 1 + 1e-10, 2**60, 2**60 + 1]
PLAIN += [float("inf"), 1234567.12345678, "1234567.123456780000001"]


def value(rng, depth=0):
    if depth > 1 or rng.random() < 0.7:
        return rng.choice(PLAIN)
    return row(rng, depth + 1) if rng.random() < 0.5 else [value(rng, depth + 1), rng.choice(PLAIN)]


def row(rng, depth=0):
    return {name: value(rng, depth) for name in rng.sample("pqr", rng.randint(1, 3))}


def test_the_index_finds_the_rows_that_fit():
    rng = random.Random(0)
    rows = [row(rng) for _ in range(200)]
    index = RowIndex(rows)
    for pattern in [*rows[:60], *(row(rng) for _ in range(60)), {}, {"p": ANY}, {"z": None}]:
        assert index.fitting(pattern) == [at for at, e in enumerate(rows) if holds(e, pattern)]


def test_entries_that_share_their_options_still_give_way_to_a_strict_one():
    loose = [0, 1, 2]
    assert paired([loose, loose, [0], loose, [1]]) == {0: 2, 1: 1, 2: 0}


def greedily(options):
    pairs = {}
    for *_, i, j in sorted(options):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return pairs


@pytest.mark.parametrize("seed", range(10))
def test_the_nearest_rows_are_paired_first(seed):
    rng = random.Random(seed)
    ours, theirs = (
        [{n: rng.randrange(size) for n, size in zip("pqr", (2, 4, 30), strict=True)} for _ in side]
        for side in (range(30), range(rng.choice([20, 40])))
    )
    theirs = [each | {"s": 0} for each in theirs]
    wrong = {
        (i, j): len(a.items() - b.items()) for i, a in enumerate(ours) for j, b in enumerate(theirs)
    }
    assert partners(ours, theirs) == greedily((n, abs(i - j), i, j) for (i, j), n in wrong.items())
    demands = [Demand("created", "t", each, values=each) for each in ours]
    effects = [Effect("created", "t", None, None, each) for each in theirs]
    best = greedily((n, i, j) for (i, j), n in wrong.items())
    assert matching.nearly_met(demands, effects) == {demands[i]: effects[best[i]] for i in best}


def mutate(rng, node):
    places = list(node) if isinstance(node, dict) else range(len(node))
    at = rng.choice(places) if places else None
    new = {"id": rng.randrange(9), **row(rng)} if rng.random() < 0.95 else value(rng)
    if (
        places
        and isinstance(node[at], dict | list)
        and rng.random() < (0.95 if "n" in node else 0.4)
    ):
        mutate(rng, node[at])
    elif places and rng.random() < 0.4 and at != "n":
        del node[at]
    elif isinstance(node, list):
        node.insert(rng.randint(0, len(node)), new)
    else:
        node[rng.choice([*places, "x", "y"])] = rng.choice([new, rng.randrange(9)])


@pytest.mark.parametrize("seed", range(20))
def test_each_steps_effects_are_those_between_its_whole_states(seed):
    rng = random.Random(seed)
    rows = [{"id": number, "lines": [{"id": 1}]} for number in range(4)]
    first = {"n": 0, "a": rows, "in": {"n": 0, "b": [], "w": rows}, "t": {"k": {"lines": rows}}}
    states, story = [first], Story(first)
    for _ in range(40):
        states.append(copy.deepcopy(states[-1]))
        for _ in range(rng.randint(0, 3)):
            mutate(rng, states[-1])
        story.becomes(states[-1])
    layout = Layout(tables=frozenset("t"), whole=frozenset(["in.w"]), nested=frozenset(["a.lines"]))

    def told(effects):
        return [(e.kind, e.collection, e.key, e.before, e.after, e.fields) for e in effects]

    changes = story.record.changes
    steps = list(effects_of(changes, layout))
    assert [each.after for each in changes] == states[1:]
    for change, effects in steps:
        assert told(effects) == told(state.diff(change.before, change.after, layout))


def test_texts_and_references_are_found_among_many_rows():
    wanted = [{"text": {"$text": ["note ", ANY, f" of box{n} only"]}} for n in range(12)]
    wanted += [{"text": {"$created": "notes.id", "$entry": n + 1}} for n in range(12)]
    story = Story(expect={"created": {"notes": wanted}})
    for number in reversed(range(12)):
        story.add(f"note x{number} of box{number} only")
    for number in range(12):
        story.add(f"N-{number + 1}")
    assert gist(story.verdict()) == ["pass"]


def test_a_record_can_be_copied_and_pickled():
    record = Story().add("a").add("b").end().record
    for other in (copy.deepcopy(record), pickle.loads(pickle.dumps(record))):
        assert other.changes == record.changes
        assert len(other.changes[1].before["notes"]) == 1
