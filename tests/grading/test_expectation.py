"""`expect: oracle` on a backend in memory, whose clock, ids and habits each test chooses."""

import hashlib
import itertools
import json
import time
import uuid
from datetime import UTC, datetime

import pytest

from lostreply.grading.expectation import derive
from lostreply.grading.grade import grade
from lostreply.grading.texts import reworded
from lostreply.record.errors import InputError
from lostreply.scenario.free import with_free
from lostreply.scenario.variables import resolve_steps
from tests.support.stories import Story, gist, why

NOON = datetime(2029, 3, 14, 12, 7, 9, tzinfo=UTC).timestamp()
DAY = 86400
PASS, WRONG = ["pass"], ["fail", "wrong_value"]


class Backend:
    """Each tool stores a row in the table of its name. `extra` gives what the backend adds."""

    def __init__(self, now, extra, ids, key):
        self.now, self.extra, self.ids, self.key = now, extra, ids, key
        self.counters = {}

    def at(self, form, later=0):
        return datetime.fromtimestamp(self.now + later, UTC).strftime(form)

    def new_id(self, table):
        number = next(self.counters.setdefault(table, itertools.count(1)))
        return {"int": number, "text": f"{table}-{number}", "uuid": str(uuid.uuid4())}[self.ids]

    def seed(self):
        return {"a": [], "b": []}

    def do(self, state, tool, arguments):
        if tool == "drop":
            state["a"] = [row for row in state["a"] if row[self.key] != arguments["which"]]
            return {}
        row = {self.key: self.new_id(tool), **arguments}
        state[tool].append(row | self.extra(self, row))
        return {"made": row[self.key]}


def step(tool, name=None, free=(), **arguments):
    return {"tool": tool, "arguments": arguments, "name": name, "free": list(free)}


class Trial:
    def __init__(self, oracle, extra=None, ids="text", key="id", backend=Backend, **scenario):
        self.oracle, self.scenario = oracle, scenario
        self.backend = lambda now: backend(now, extra or (lambda *_: {}), ids, key)
        other = [
            each | {"arguments": with_free(each["arguments"], each["free"], self.reworded)}
            for each in oracle
        ]
        self.first = self.play(oracle, NOON)
        runs = self.play(other, NOON + 2), self.play(oracle, NOON + 3, twice=True)
        self.expect = json.loads(json.dumps(derive(self.first, *runs)))

    @staticmethod
    def reworded(value):
        return reworded(value, longer=True)

    def play(self, plan, now, twice=False, expect=None):
        backend, results, sent = self.backend(now), {}, []
        story = Story(backend.seed(), expect="oracle", oracle=self.oracle, **self.scenario)

        def send(tool, arguments, name=None):
            def does(state):
                results[name] = backend.do(state, tool, arguments)

            story.call(tool, arguments, does)
            sent.append((tool, arguments))

        for each in plan:
            send(each["tool"], resolve_steps(each["arguments"], results), each["name"])
        for tool, arguments in list(sent) if twice else ():
            send(tool, arguments)
        if expect is not None:
            story.event("expectation", expect=expect)
        for event in story.end("").events:
            event["at"] += int(now * 1e6)
        return story.record

    def verdict(self, *plan, later=400 * DAY + 4000):
        return grade(self.play(plan or self.oracle, NOON + later, expect=self.expect))

    def __call__(self, *plan, **how):
        return gist(self.verdict(*plan, **how))


@pytest.mark.parametrize(
    "made",
    [
        lambda b: uuid.uuid4().hex[:6],
        lambda b: f"{int(b.now) // 64:08x}-{uuid.uuid4().hex[:4]}-7{uuid.uuid4().hex[:3]}",
        lambda b: hashlib.sha1(str(int(b.now)).encode()).hexdigest(),
        lambda b: int(b.now),
        lambda b: int(b.now * 1000),
        lambda b: b.at("%Y-%m-%dT%H:%M:%SZ"),
        lambda b: b.at("%Y-%m-%d %H:%M"),
        lambda b: b.at("%Y-%m-%dT%H:%M:%S", later=5.5 * 3600),
        lambda b: b.at("%Y-%m-%d"),
        lambda b: b.at("%Y-%m-%dT00:00:00Z"),
        lambda b: b.at("%Y-%m-%d", later=30 * DAY),
        lambda b: b.at("%d/%m/%Y"),
        lambda b: b.at("%B %d, %Y"),
        lambda b: b.at("%a, %d %b %Y %H:%M:%S GMT"),
        lambda b: time.asctime(time.gmtime(b.now)),
        lambda b: {str(uuid.uuid4()): {"n": 1}},
    ],
)
def test_what_the_backend_generates_is_free_whatever_it_is_called(made):
    trial = Trial([step("a", sum=5)], lambda backend, _: {"zq": made(backend)})
    assert trial() == PASS
    assert trial(step("a", sum=6)) == WRONG


@pytest.mark.parametrize(
    ("right", "wrong", "stored"),
    [
        ("2030-01-02T14:00", "2030-01-03T14:00", lambda b, v: v + ":00Z"),
        ("2030-01-02T14:00", "2030-01-02T15:00", lambda b, v: v + ":00Z"),
        ("02.01.2030", "03.01.2030", lambda b, v: "-".join(v.split(".")[::-1])),
        ("14.03.2029", "15.03.2029", lambda b, v: "-".join(v.split(".")[::-1])),
        ("x", "y", lambda b, v: str(uuid.uuid5(uuid.NAMESPACE_DNS, v))),
        (30, 31, lambda b, v: b.at("%Y-%m-%d", later=v * DAY)),
        (30, 31, lambda b, v: b.at("%Y-%m-%dT%H:%M:%SZ", later=v * DAY)),
        (1, 2, lambda b, v: b.now + v * 3600),
    ],
)
def test_what_follows_from_an_argument_is_graded_whatever_it_looks_like(right, wrong, stored):
    def extra(backend, row):
        return {"created_at": stored(backend, row["created_at"])}

    trial = Trial([step("a", created_at=right)], extra)
    for later in (60, 400 * DAY):
        assert trial(later=later) == PASS
        assert trial(step("a", created_at=wrong), later=later) == WRONG


ANN, BOB = step("a", "ann", who="Ann", n=1), step("a", "bob", who="Bob", n=2)


def letters(to_ann, to_bob, form="{}"):
    refer = [form.format(f"${{steps.{each}.made}}") for each in (to_ann, to_bob)]
    return step("b", to=refer[0], say="Hi Ann"), step("b", to=refer[1], say="Hi Bob")


@pytest.mark.parametrize("form", ["{}", "See /a/{} today"])
@pytest.mark.parametrize("key", ["id", "zq"])
@pytest.mark.parametrize("ids", ["int", "text", "uuid"])
def test_references_are_matched_up_to_a_renaming_of_ids(ids, key, form):
    right, crossed = letters("ann", "bob", form), letters("bob", "ann", form)
    trial = Trial([ANN, BOB, *right], ids=ids, key=key)
    assert trial() == trial(BOB, ANN, *right[::-1]) == PASS
    assert trial(ANN, BOB, *crossed) == [*WRONG, "wrong_value"]
    assert trial(ANN, BOB, *letters("ann", "ann", form)) == WRONG


@pytest.mark.parametrize("key", ["id", "zq"])
@pytest.mark.parametrize("ids", ["int", "text"])
def test_a_counter_that_gives_each_run_the_same_id_is_still_generated(ids, key):
    letter = step("b", to="${steps.ann.made}", copies=1)
    trial = Trial([ANN, letter], lambda _, row: {"url": f"/x/{row[key]}/edit"}, ids, key)
    drop = step("drop", which="${steps.ann.made}")
    assert trial(ANN, drop, ANN, letter) == PASS
    assert trial(ANN, step("b", to="${steps.ann.made}", copies=3)) == WRONG


def test_identical_rows_must_each_get_their_own_reference():
    twins = [step("a", f"t{n}", who="Twin") for n in range(12)]
    own = [step("b", to=f"${{steps.t{n}.made}}") for n in range(12)]
    trial = Trial([*twins, *own], ids="uuid")
    assert trial(*twins[::-1], *own) == PASS
    assert trial(*twins, *own[1:], own[1])[0] == "fail"


class Seeded(Backend):
    def seed(self):
        rows = [{"id": str(uuid.uuid4()), "who": who, "ok": False} for who in ("Ann", "Bob")]
        return {"a": [row | {"seen": self.at("%Y-%m-%d %H:%M")} for row in rows], "b": []}

    def do(self, state, tool, arguments):
        row = next(row for row in state["a"] if row["who"] == arguments["who"])
        if tool == "b":
            state["b"].append({"id": self.new_id(tool), "owner": row["id"]})
        else:
            row.update(ok=True, seen=self.at("%Y-%m-%d %H:%M", later=arguments.get("wait", 0)))


def test_rows_whose_ids_set_up_generates_are_known_by_their_other_fields():
    trial = Trial([step("b", who="Ann"), step("a", who="Ann")], backend=Seeded)
    assert trial() == trial(step("b", who="Ann"), step("a", who="Ann", wait=60)) == PASS
    assert trial(step("b", who="Bob"), step("a", who="Ann")) == WRONG
    assert trial(step("b", who="Ann"), step("a", who="Bob"))[0] == "fail"


class File(Backend):
    def seed(self):
        return {"files": [{"path": "log", "text": "Opened 2020-01-01 10:00:00\n"}]}

    def do(self, state, tool, arguments):
        state["files"][0]["text"] += self.extra(self, arguments)


@pytest.mark.parametrize(
    "line",
    [
        "%Y-%m-%dT%H:%M:%SZ paid {sum} for {why}\n",
        "[%d/%b/%Y:%H:%M:%S] paid {sum} for {why}\n",
        "{sum} %A, %B %d, %Y %I:%M:%S %p: {why}\n",
        '{{"at":%s,"id":"{id}","sum":{sum},"why":"{why}"}},',
    ],
)
def test_a_time_or_free_wording_inside_a_file_frees_only_itself(line):
    def entry(backend, arguments):
        form = line.replace("%s", str(int(backend.now)))
        return backend.at(form).format(id=uuid.uuid4(), **arguments)

    pay = step("pay", sum=14, why="the rent", free=["why"])
    trial = Trial([pay], entry, backend=File, keys={"files": ["path"]})
    assert trial() == trial(step("pay", sum=14, why="Rent, as\nagreed")) == PASS
    assert trial(step("pay", sum=15, why="the rent")) == WRONG
    assert trial(pay, pay)[0] == trial(step("list"))[0] == "fail"


def test_free_reaches_nested_arguments_and_what_the_backend_makes_of_them():
    def ticket(subject, queue, note):
        item = {"subject": subject, "queue": queue}
        return step("a", item=item, legs=[{"note": note}], free=["item.subject", "legs.note"])

    def extra(_, row):
        subject = row["item"]["subject"]
        return {"slug": subject.lower().replace(" ", "-"), "size": len(subject), "state": "open"}

    trial = Trial([ticket("Late parcel", "post", "open")], extra)
    assert trial(ticket("The parcel is very late", "post", "other")) == PASS
    assert trial.expect["created"]["a"][0]["state"] == "open"
    (finding,) = trial.verdict(ticket("Late parcel", "sales", "open")).findings
    assert "It differs in item.queue." in finding.message


class Keyed(Backend):
    def seed(self):
        return {"a": {}, "b": {}}

    def do(self, state, tool, arguments):
        key = str(self.new_id(tool))
        state[tool][key] = self.extra(key, arguments)
        return {"made": key}


@pytest.mark.parametrize("ids", ["int", "text", "uuid"])
@pytest.mark.parametrize("row", [lambda k, given: given, lambda k, given: {"zq": k, **given}])
def test_a_table_may_be_an_object_keyed_by_id(ids, row):
    trial = Trial([ANN, BOB, *letters("ann", "bob")], row, ids, backend=Keyed)
    assert trial(BOB, ANN, *letters("ann", "bob")) == PASS
    assert trial(ANN, BOB, *letters("bob", "ann"))[0] == "fail"
    assert trial(ANN, ANN, BOB, *letters("ann", "bob"))[:2] == ["fail", "duplicate_effect"]


def test_a_table_of_plain_values_is_known_by_its_generated_keys():
    trial = Trial([step("a", say="Hi")], lambda _, given: given["say"], "uuid", backend=Keyed)
    assert (trial(), trial(step("a", say="Ho"))) == (PASS, WRONG)


LEGS = [{"to": "AMS"}, {"to": "JFK"}]


def test_order_counts_where_it_is_declared():
    flight, back = step("a", legs=LEGS), step("a", legs=LEGS[::-1])
    assert Trial([flight])(back) == PASS
    assert Trial([flight], ordered=["legs"])(back) == WRONG
    queue = Trial([ANN, BOB], ordered=["a"])
    assert (queue(), queue(BOB, ANN)) == (PASS, WRONG)


def test_with_one_run_a_value_that_was_not_sent_is_named_and_not_guessed_at():
    def extra(backend, _):
        return {"state": "open", "token": uuid.uuid4().hex, "at": int(backend.now)}

    trial = Trial([step("a", sum=5)], extra, "uuid")
    trial.expect = derive(trial.first)
    verdict = trial.verdict()
    assert (gist(verdict), why(verdict)) == (["inconclusive"], ["oracle_ran_once"])
    assert "in a.token." in verdict.reasons[0].message
    assert "a.state, a.token." in verdict.notes[0]
    assert trial(step("a", sum=6)) == WRONG

    trial = Trial([step("a", sum=5)], extra, "uuid", ignore=["token"])
    trial.expect = derive(trial.first)
    assert trial() == PASS


def test_an_expectation_that_the_last_release_stored_still_grades():
    trial = Trial([ANN, letters("ann", "ann")[0]], ids="uuid")
    trial.expect = {"created": {"a": [{"who": "Ann"}], "b": [{"to": {"$created": "a.id"}}]}}
    assert (trial(), trial(ANN, step("b", to="a-404"))) == (PASS, WRONG)


def test_ignored_fields_are_left_out_and_a_dictated_key_is_kept():
    step = {"tool": "put", "arguments": {"id": "a"}}
    story = Story({"notes": [{"id": "old"}]}, oracle=[step], ignore=["*.rev"])
    story.call("put", {"id": "a"}, lambda state: state.update(notes=[{"id": "a", "rev": 3}]))
    expect = {"created": {"notes": [{"id": "a"}]}, "deleted": {"notes": [{"id": "old"}]}}
    assert derive(story.end().record) == expect


def test_it_needs_a_state():
    with pytest.raises(InputError, match="`state` probe"):
        derive(Story(None).add().end().record)


@pytest.mark.parametrize("key", ["id", "nr"])
def test_a_reference_that_the_backend_fills_in_is_not_free(key):
    def extra(backend, row):
        if "head" in row:
            backend.latest = row[key]
            return {}
        return {"of": 77 if "astray" in row else backend.latest}

    head, line = step("a", head="h"), step("b", line="l")
    trial = Trial([head, line], extra, ids="int", key=key)

    def verdict(*plan):
        return grade(trial.play(plan, NOON + 9, expect=trial.expect))

    assert verdict(head, step("drop", which=1), head, line).outcome == "pass"
    astray = verdict(head, step("b", line="l", astray=True))
    assert astray.outcome == "inconclusive" and "b.of" in astray.reasons[0].message


@pytest.mark.parametrize(("mark", "outcome"), [("status", "inconclusive"), ("colour", "fail")])
def test_a_copy_may_be_cancelled_in_a_value_that_one_run_left_unsure(mark, outcome):
    story = Story(expect={"created": {"notes": [{"text": "hello", "status": {"$unsure": "open"}}]}})
    for _ in range(2):
        story.call("add_note", {"text": "hello"}, story.adding(text="hello", status="open"))
    assert story.update("N-2", **{mark: "storniert"}).verdict().outcome == outcome
