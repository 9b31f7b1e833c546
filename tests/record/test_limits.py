"""Past a limit, input gets a short refusal. A damaged file is described in plain words."""

import json
import re
from pathlib import Path

import pytest

from lostreply.cli.backend_options import scenario_for
from lostreply.faults.rules import expand_rule, parse_rule
from lostreply.record import limits
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.scenario import expressions
from lostreply.scenario.loading import load

LONG = "r" * 200_000
DOUBLING = " | ".join(["[@,@]"] * 40)


def refusal(action, *arguments, **named):
    with pytest.raises(InputError) as caught:
        action(*arguments, **named)
    assert len(str(caught.value)) < 500
    return str(caught.value)


@pytest.mark.parametrize(
    "keys",
    [
        *({key: LONG} for key in ("fault", "tool", "after", "backend", "where", "for")),
        {LONG: 1},
        {"tool": ["a"] * 1001},
    ],
    ids=range(8),
)
def test_a_rule_past_a_limit(keys):
    assert "the limit is" in refusal(expand_rule, {"fault": "delay"} | keys)


def test_an_expression_whose_result_would_explode():
    assert "copy its input" in refusal(expand_rule, {"fault": "delay", "where": DOUBLING})


def test_a_probes_query_is_not_held_to_the_limit_of_a_name(tmp_path):
    state = {"sql": "a.db", "queries": {"rows": f"SELECT {LONG} FROM rows"}}
    document = {"id": "a", "task": "t", "backend": {"command": ["server"], "state": state}}
    (file := tmp_path / "a.json").write_text(json.dumps(document))
    assert LONG in load(str(file)).backends[""].state.queries["rows"]


def test_a_rule_at_the_limit_is_taken_and_a_stored_one_past_it_still_opens():
    assert expand_rule({"fault": "delay", "tool": "r" * limits.GLOB})
    assert parse_rule({"fault": "delay", "tool": LONG}).tool == (LONG,)


@pytest.mark.parametrize(
    "flags",
    [{"faults": (f"delay:{LONG}",)}, {"faults": ("delay",) * 1001}, {"redact": (LONG,)}],
    ids=range(3),
)
def test_a_flag_past_a_limit(flags):
    assert "the limit is" in refusal(scenario_for, "booking/control", **flags)


@pytest.mark.parametrize(
    "keys",
    [
        *({key: LONG} for key in ("id", "redact", "ignore", "tags")),
        {LONG: 1},
        {"faults": ["delay"] * 1001},
        {"faults": [{"fault": "delay", "tool": ["a"] * 600}] * 2},
        {"checks": [{"select": LONG, "equals": 1}]},
        {"checks": [{"sql": LONG, "equals": 1}]},
        {"checks": [{"select": "a", "matches": LONG}]},
    ],
    ids=range(10),
)
def test_a_scenario_past_a_limit(tmp_path, keys):
    (file := tmp_path / "s.json").write_text(json.dumps({"backend": {"world": "booking"}} | keys))
    assert "the limit is" in refusal(load, str(file))


def test_a_runaway_regular_expression_is_stopped(monkeypatch):
    monkeypatch.setattr(expressions, "REGEX_SECONDS", 0.05)
    with pytest.raises(TimeoutError, match="Simplify"):
        expressions.found_in(r"^(a|aa)+$", "a" * 80 + "!")


def test_the_docs_give_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
    stated = {
        name: int(n.replace(",", "")) for n, name in re.findall(r"\| ([\d,]+) .*`(\w+)` \|", page)
    }
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


@pytest.mark.parametrize(
    ("line", "said"),
    [({"event": "request"}, "is missing"), ({"event": "end", "at": "x"}, "has the wrong type")],
)
def test_a_damaged_record_is_described_in_words(tmp_path, line, said):
    header = {"event": "run", "version": 1, "run": "r", "at": 1, "scenario": {}}
    (tmp_path / "record.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(line)}\n")
    text = refusal(Record.load, tmp_path)
    assert said in text
    assert "Error" not in text
