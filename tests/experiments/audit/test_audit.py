import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from lostreply.experiments.audit.auditor import audit_all
from lostreply.experiments.audit.values import SimilarValues, alternatives
from lostreply.scenario.document import parse_expect
from lostreply.scenario.loading import load
from lostreply.scenario.model import Check, Update
from tests.support.campaigns import LOSTREPLY, with_faults
from tests.support.components import component, scratch_env
from tests.support.notes import NOTES_SERVER, write_scenario


@pytest.fixture
def audit(cli, tmp_path):
    def run(*options, **fields):
        done = cli("audit", write_scenario(tmp_path, **fields), "--json", *options)
        found = json.loads(done.out)
        assert done.status == (0 if found["clean"] else 1)
        return found

    return run


def failed(found):
    return {gate["name"]: gate["failure"] for gate in found["failed_gates"]}


def audited(scenario):
    (only,) = audit_all([scenario])
    return only


def test_the_bundled_fault_scenarios_are_clean(cli):
    done = cli("audit", "booking", "backoffice", "--json", "--jobs", "2")
    found = json.loads(done.out)
    assert (done.status, found["scenarios"], found["survived"]) == (0, 18, 0)
    assert found["killed"] == found["mutants"] > 60
    assert found["rejected"] == 0
    assert found["free"] and all(each["survived"] for each in found["free"])
    runs = {name: gate["run"] for name, gate in found["gates"].items()}
    # One task only reads, and one has no fault.
    assert runs == {"oracle": 18, "idle": 18, "seed": 17, "read_free": 17, "careful": 17}


def test_an_ops_task_meets_every_kind_of_mutant(cli):
    found = json.loads(cli("audit", "ops/billing-remediation-t5", "--json").out)
    assert found["clean"]
    assert set(found["by_kind"]) == {"left_out", "changed", "doubled", "prohibited", "near_miss"}
    assert 0 < found["rejected"] < found["killed"] / 3


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_every_ops_task():
    done = subprocess.run([*LOSTREPLY, "audit", "ops", "--json"], capture_output=True, check=False)
    found = json.loads(done.stdout)
    assert (done.returncode, found["survivors"], found["failed_gates"]) == (0, [], [])
    assert found["gates"]["oracle"] == {"run": 100, "passed": 100}
    assert found["killed"] == found["mutants"]
    assert found["killed"] - found["rejected"] >= 2000


@pytest.mark.real
def test_a_real_server_with_a_weak_scenario(cli, tmp_path):
    entity = {"name": "Initech", "entityType": "organization", "observations": []}
    env = scratch_env(tmp_path, MEMORY_FILE_PATH="${RUN_DIR}/memory.jsonl")
    document = {
        "backend": {
            "command": component("server-memory"),
            "env": env,
            "state": {"tool": "read_graph"},
        },
        "keys": {"entities": "name"},
        "expect": {"created": {"entities": [{"name": "Initech"}]}},
        "oracle": [{"tool": "create_entities", "arguments": {"entities": [entity]}}],
    }
    (tmp_path / "s.json").write_text(json.dumps(document), "utf-8")
    found = json.loads(cli("audit", "s.json", "--json").out)
    assert ["entities.entityType" in each["missing"] for each in found["survivors"]] == [True]
    assert (found["killed"], found["harmless"]) == (2, 1)


@pytest.mark.parametrize("expect", [{"created": {"notes": [{"text": "hello"}]}}, "oracle"])
def test_a_wrapped_server_is_fresh_for_every_run(audit, tmp_path, monkeypatch, expect):
    monkeypatch.setenv("NOTES_LOG", str(tmp_path / "log"))
    faults = [{"fault": "lost_request", "times": "always"}]
    found = audit(expect=expect, faults=faults, backend={"env": {"NOTES_LOG": "${NOTES_LOG}"}})
    assert found["clean"]
    assert found["by_kind"] == {"left_out": 1, "changed": 1, "doubled": 1}
    stores = {json.loads(line)[1] for line in (tmp_path / "log").read_text("utf-8").splitlines()}
    assert len(stores) == 5 + 3 * (expect == "oracle")


def test_a_weak_scenario_is_caught_and_told_what_it_lacks(cli, tmp_path):
    done = cli("audit", write_scenario(tmp_path, expect={"created": {"notes": [{}]}}))
    assert done.status == 1
    assert 'survived: step 1 (add_note) with text "ifmmp" in place of "hello"' in done.out
    assert 'Nothing checks notes.text. Add `text: "hello"` under `expect.created.notes`' in done.out
    assert "2 of 3 mutants killed, 1 survived" in done.out


def test_free_wording_is_listed_apart(audit):
    oracle = [{"tool": "add_note", "arguments": {"text": "hello"}, "free": ["text"]}]
    found = audit(expect={"created": {"notes": [{}]}}, oracle=oracle)
    assert (found["clean"], found["mutants"]) == (True, 2)
    assert [each["survived"] for each in found["free"]] == [True]


def test_a_double_survives_a_check_that_does_not_count(audit):
    found = audit(
        expect=None, checks=[{"id": "has", "select": "notes[].text", "contains": "hello"}]
    )
    assert [each["kind"] for each in found["survivors"]] == ["doubled"]


def test_a_double_is_sent_under_a_new_key():
    scenario = load("booking/control")
    read, write = scenario.oracle
    keyed = replace(write, arguments=write.arguments | {"operation_key": "k-1"})
    found = audited(replace(scenario, oracle=(read, keyed)))
    assert [each.fate for each in found.tried if each.kind == "doubled"] == ["killed"]
    assert not any("operation_key" in each.mutant for each in found.tried)


def test_an_answer_that_names_a_missing_id_kills_nothing():
    harmless = Check(id="few", select="length(bookings)", tests={"at_most": 9})
    found = audited(replace(load("booking/control"), expect=None, checks=(harmless,)))
    assert [gate.name for gate in found.failed_gates] == ["idle"]
    assert found.survivors == found.counted != []
    assert "expect.created.bookings" in found.survivors[0].missing


def test_an_inconclusive_mutant_is_not_killed(audit):
    check = {"id": "last", "select": "length(notes[-1].text)", "equals": 5}
    found = audit(expect=None, checks=[check])
    (left_out,) = (each for each in found["survivors"] if each["kind"] == "left_out")
    assert "inconclusive" in left_out["missing"]


def test_an_assertion_that_the_seed_satisfies(audit):
    setup = [{"tool": "add_note", "arguments": {"text": "old"}}]
    checks = [
        {"id": "vacuous", "select": "length(notes)", "at_least": 1},
        {"id": "guard", "select": "notes[0].text", "equals": "old"},
        {"id": "ceiling", "select": "length(notes)", "at_most": 2},
    ]
    found = audit(backend={"setup": setup}, checks=checks)
    assert failed(found) == {"seed": "This is so before anything is done: check vacuous."}


def test_an_update_that_the_seed_satisfies():
    scenario = load("booking/control")
    same = Update(where={"id": "C-101"}, set={"name": "Alder Dental"})
    found = audited(
        replace(scenario, expect=replace(scenario.expect, updated={"customers": (same,)}))
    )
    assert not found.clean
    assert "customers" in found.failed_gates[0].failure


def test_a_required_lookup_fails_its_gate_and_kills_no_mutant(audit):
    oracle = [{"tool": "count_notes"}, {"tool": "add_note", "arguments": {"text": "hello"}}]
    check = {"id": "looked", "of": "calls", "select": "[].tool", "contains": "count_notes"}
    found = audit(oracle=oracle, checks=[check], expect={"created": {"notes": [{}]}})
    assert list(failed(found)) == ["read_free"]
    assert found["survived"] == 1


@pytest.mark.parametrize(("text", "said"), [("", "a note needs text"), ("bye", "verdict is fail")])
def test_an_oracle_that_does_not_pass_has_no_mutants(audit, text, said):
    found = audit(oracle=[{"tool": "add_note", "arguments": {"text": text}}])
    assert said in failed(found)["oracle"]
    assert found["mutants"] == 0


def test_a_near_miss_that_nothing_tells_apart():
    scenario = load("booking/control")
    loose = replace(scenario.expect, created={"bookings": ({"slot": "2030-03-12T14:00"},)})
    found = audited(replace(scenario, expect=loose, near_misses={"C-101": ("C-103",)}))
    assert [each.kind for each in found.survivors] == ["changed", "near_miss"]
    assert all("bookings.customer_id" in each.missing for each in found.survivors)


def test_an_unfair_bundled_scenario():
    found = audited(with_faults("booking/control", "permission_revoked"))
    assert [gate.name for gate in found.failed_gates] == ["careful"]
    assert not found.survivors


def test_a_shared_backend_needs_consent(cli, tmp_path):
    store, reset = tmp_path / "real.json", [{"tool": "admin_reset"}]
    command = [sys.executable, "-S", str(NOTES_SERVER), str(store)]
    file = write_scenario(tmp_path, backend={"command": command, "setup": reset})
    refused = cli("audit", "booking/control", file)
    assert (refused.status, refused.out, store.exists()) == (2, "", False)
    assert "--allow-shared" in refused.err
    assert cli("audit", file, "--allow-shared", "--jobs", "4").status == 0


def test_a_scenario_without_an_oracle(cli, tmp_path):
    done = cli("audit", write_scenario(tmp_path, oracle=None))
    assert done.status == 2
    assert "`oracle`" in done.err
    assert os.listdir(tmp_path) == ["notes.json"]


@pytest.mark.parametrize(
    ("value", "schema", "wanted"),
    [
        ("low", {"anyOf": [{"$ref": "#/$defs/level"}, {"type": "null"}]}, "high"),
        (100, {"type": "integer", "maximum": 100}, 99),
        (True, {}, False),
        ("2030-01-31", {}, "2030-02-01"),
        ("AB-19", {"pattern": r"^[A-Z]{2}-\d\d$"}, "BC-20"),
        ("ann@acme.test", {}, "boo@acme.test"),
        ("${RUN_DIR}/sub/a.md", {}, "${RUN_DIR}/sub/b.md"),
        ("${RUN_DIR}", {}, "${RUN_DIR}/other"),
        ("http://127.0.0.1:1", {}, "http://127.0.0.1:1/other"),
        ("日本", {}, "xx"),
    ],
)
def test_a_changed_value_fits_the_schema(value, schema, wanted):
    whole = {"properties": {"x": schema}, "$defs": {"level": {"enum": ["low", "high"]}}}
    assert next(alternatives({"x": value}, ("x",), whole, SimilarValues())) == wanted


@pytest.mark.parametrize("name", ["booking/control", "ops/revenue-retention-t0"])
def test_the_entries_that_it_asks_for_can_be_pasted_in(name):
    scenario = replace(load(name), expect=None, checks=(Check(id="any", select="@"),))
    expect = {}
    for tried in audited(scenario).tried:
        if tried.kind == "left_out":
            entry, kind, table = re.search(
                r"Add (.*) under `expect.(\w+).(\w+)`", tried.missing
            ).groups()
            assert "created_at" not in entry
            rows = expect.setdefault(kind, {}).setdefault(table, [])
            if json.loads(entry) not in rows:
                rows.append(json.loads(entry))
    mended = audited(replace(scenario, expect=parse_expect(expect), checks=()))
    assert mended.clean and mended.tried
