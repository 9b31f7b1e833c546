"""`run --min-pass`, `compare --fail-on`, and JUnit on a server's broken promise."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from lostreply.cli import cli
from lostreply.grading.compare import compare
from lostreply.grading.gates import parse_rate, pass_rate_gate
from lostreply.grading.significance import how_often
from lostreply.record.errors import InputError
from lostreply.record.verdict import Finding, Verdict
from lostreply.report.junit import junit
from lostreply.report.survey import survey

OUTCOMES = {"+": "pass", "-": "fail", "?": "inconclusive"}


def trials(signs, scenario="s", findings=()):
    facts = {"state_ok": None, "claim": "none", "calls": 1, "faults": {}}
    return [
        Verdict(run=f"r{n}", scenario=scenario, outcome=OUTCOMES[s], findings=[*findings], **facts)
        for n, s in enumerate(signs)
    ]


def lostreply(*words):
    return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("outcomes", "missing", "rate", "status"),
    [
        ({"pass": 9, "fail": 1}, 0, "0.9", 0),
        ({"pass": 7, "fail": 93}, 0, 0.07, 0),
        ({"pass": 2, "fail": 1}, 0, "67%", 1),
        ({"pass": 1, "inconclusive": 9}, 0, "0.5", 1),
        ({"pass": 9, "inconclusive": 1}, 0, "90%", 0),
        ({"inconclusive": 3}, 0, "0", 1),
        ({}, 0, "0", 1),
        ({"pass": 2}, 8, "0.9", 3),
        ({"fail": 2}, 8, "0.9", 1),
        ({"pass": 9}, 1, "0.9", 0),
    ],
)
def test_the_minimum_is_a_share_of_every_planned_trial(outcomes, missing, rate, status):
    gate = pass_rate_gate(outcomes, parse_rate(rate, "rate"), missing)
    assert (gate.exit_status, bool(gate)) == (status, status == 0)


@pytest.mark.parametrize("rate", ["90", "-0.1", "nan", "inf", "", "most", "1/0", True])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(InputError, match="not a rate"):
        parse_rate(rate, "--min-pass")


@pytest.mark.parametrize(
    ("base", "candidate", "dropped", "words"),
    [
        ("+++", "---", True, "from 3 of 3 to 0 of 3. That may be chance. If these rates hold, 4 "),
        ("+++", "+??", True, "The fall is in inconclusive trials"),
        ("+++", "???", True, "The fall is in inconclusive trials"),
        ("++", "+++-", True, "from 2 of 2 to 3 of 4"),
        ("++--", "+-", False, ""),
        ("+--", "++-", False, ""),
    ],
)
def test_any_fall_is_a_drop_and_the_default_says_what_fell(base, candidate, dropped, words):
    result = compare(trials(base), trials(candidate))
    assert (bool(result.gate("regression")), bool(result.gate("drop"))) == (True, not dropped)
    assert words in result.gate("regression").summary


def test_a_gain_elsewhere_hides_no_drop_and_a_new_kind_of_finding_is_one():
    assert compare(trials("+") + trials("--", "t"), trials("-") + trials("++", "t")).dropped == [
        "s"
    ]
    old, new = (Finding(kind, "agent", "") for kind in ("missing_effect", "duplicate_effect"))
    elsewhere = trials("-", "t", [new])
    result = compare(trials("-", "s", [old]) + elsewhere, trials("-", "s", [new]) + elsewhere)
    assert result.drops() == ["s: newly found: duplicate_effect."] and not result.gate("drop")


def test_the_trials_that_it_names_do_settle_it():
    needed = compare(trials("++++"), trials("++--")).scenarios["s"].trials_needed
    for count, settled in ((needed, True), (needed - 1, False)):
        passed = round(count / 2)
        candidate = trials("+" * passed + "-" * (count - passed))
        assert compare(trials("+" * count), candidate).regression == settled


def suite(scenarios, count, mark):
    return [each for n in range(scenarios) for each in trials(mark * count, f"s{n}")]


def test_the_manual_gives_the_trials_that_none_against_all_takes():
    manual = (Path(__file__).parents[2] / "docs/reference/statistics.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| (\d+)(?: to (\d+))? \| (\d+) \|$", manual)
    assert len(rows) == 4
    for low, high, needed in rows:
        for scenarios in {int(low), int(high or low)}:
            for base, mark, settled in (("-", "+", "better"), ("+", "+", "same")):
                short, enough = (
                    compare(suite(scenarios, n, base), suite(scenarios, n, mark))
                    for n in (int(needed) - 1, int(needed))
                )
                assert short.scenarios["s0"].trials_needed == int(needed)
                assert f"`--trials {needed}`" in short.explanation[-1]
                assert enough.scenarios["s0"].result == settled


def test_a_milder_gap_is_corrected_only_for_the_scenarios_that_rank_behind_it():
    def result(count):
        half = trials("+" * round(count / 2) + "-" * (count - round(count / 2)))
        base = suite(7, count, "+") + trials("+" * count)
        return compare(base, suite(7, count, "-") + half).scenarios["s"]

    needed = result(4).trials_needed
    assert (result(needed - 1).result, result(needed).result) == ("too_few", "worse")


@pytest.mark.parametrize(
    ("p", "said"),
    [(1, "most of"), (0.1, "1 time in 10"), (0.0501, "in 19"), (0.00216, "in 460"), (1e-9, "less")],
)
def test_chance_is_put_in_words(p, said):
    assert said in how_often(p)


def test_the_commands_gate(tmp_path):
    def run(agent, rate):
        scenarios = ("booking/control", "booking/lost-reply")
        options = ("--agent", f"builtin:{agent}", "--jobs", 1, "--out", tmp_path / agent)
        return lostreply("run", *scenarios, *options, "--min-pass", rate)

    assert run("careful", "1").exit_code == 0
    half = run("naive", "50%")
    assert half.exit_code == 0 and "1 of 2 passed, which meets" in half.stdout
    scenarios = ("booking/control", "booking/lost-reply", "--agent", "builtin:naive")
    again = ("--resume", "--out", tmp_path / "naive", "--min-pass", "0.51")
    assert lostreply("run", *scenarios, *again).exit_code == 1
    sides = ("compare", tmp_path / "careful", tmp_path / "naive")
    lenient = lostreply(*sides)
    assert lenient.exit_code == 0 and "passes fell from 1 of 1 to 0 of 1" in lenient.stdout
    assert lostreply(*sides, "--fail-on", "drop").exit_code == 1


def test_junit_fails_a_broken_promise_whatever_the_agent_did(tmp_path):
    lostreply("run", "booking/control", "--agent", "builtin:careful", "--out", tmp_path / "one")
    record = next(tmp_path.rglob("record.jsonl")).read_bytes()
    broken = [Finding("idempotency_broken", "backend", "It got the same key twice.")]
    for number, verdict in enumerate(trials("+?-", findings=broken) + trials("+?")):
        (folder := tmp_path / "all" / str(number)).mkdir(parents=True)
        (folder / "record.jsonl").write_bytes(record)
        replace(verdict, run=str(number)).save(folder)
    root = ElementTree.fromstring("".join(junit(survey(tmp_path / "all"))))
    for each in (root, root.find("testsuite")):
        assert [each.get(name) for name in ("tests", "failures", "skipped")] == ["5", "3", "1"]
    assert [len(root.findall(f".//{tag}")) for tag in ("failure", "skipped")] == [3, 1]


def test_the_api_offers_both_gates(tmp_path):
    from lostreply import compare_runs, min_pass, run_agent

    agents = ("careful", "naive")
    verdicts = [run_agent("booking/lost-reply", f"builtin:{a}", out=tmp_path / a) for a in agents]
    assert min_pass(verdicts, 0.5) and not min_pass(verdicts, "51%") and not min_pass([], 0)
    sides = [tmp_path / each for each in agents]
    assert compare_runs(*sides) and not compare_runs(*sides, fail_on="drop")
    with pytest.raises(InputError, match="Did you mean 'drop'"):
        compare_runs(*sides, fail_on="drops")
