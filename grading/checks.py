"""A scenario's `checks`, on the state, the calls and the answer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from lostreply.grading import masked, sql, state
from lostreply.grading.analysis import RunAnalysis, committed, succeeded
from lostreply.grading.claims import Answer
from lostreply.grading.demands import mistake
from lostreply.grading.numbers import as_number, numbers_in, stored_number
from lostreply.grading.values import brief, holds, mentions, same
from lostreply.record.errors import nearest
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.verdict import Finding, Reason
from lostreply.scenario.expressions import found_in
from lostreply.scenario.model import Check

_WORDS = {
    "equals": "be",
    "equals_select": "be",
    "not_equals": "not be",
    "contains": "contain",
    "not_contains": "not contain",
    "matches": "match",
    "at_least": "be at least",
    "at_most": "be at most",
}


@dataclass(frozen=True, slots=True)
class Result:
    """How one check came out."""

    check: Check
    finding: Finding | None = None
    reason: Reason | None = None
    positive: bool = False
    """It asks for something to be done: it fails on a run in which nothing was."""

    @property
    def passed(self) -> bool:
        return self.finding is None and self.reason is None


@dataclass(frozen=True, slots=True)
class _Subjects:
    """What a check can look at."""

    run: RunAnalysis
    state: Json
    calls: list[RecordedCall]
    answer: Answer

    def value(self, of: str, select: str | None, query: str | None) -> Json:
        import jmespath

        if query is not None:
            return sql.query(query, state.collections(self.state, self.run.layout))
        if of == "answer" and select in (None, "@"):
            return (self.answer.text or "").strip()
        subject = self.state
        if of == "calls":
            subject = list(map(_call_subject, self.calls))
        elif of == "answer":
            calls = list(map(_call_subject, self.calls)) if "calls" in (select or "") else []
            beside = {"text": self.answer.text or "", "state": self.state, "calls": calls}
            subject = self.answer.fields | beside
        return jmespath.search(select, subject) if select else subject


def _call_subject(call: RecordedCall) -> JsonObject:
    reply = call.delivery.reply if call.delivery and call.delivery.kind == "reply" else None
    return {
        "number": call.number,
        "tool": call.tool,
        "backend": call.backend,
        "arguments": call.arguments,
        "write": call.write,
        "ok": succeeded(call),
        "result": reply.data if reply else None,
        "text": reply.text if reply else "",
        "executions": len(call.executions),
        "committed": committed(call),
        "fault": call.fault.fault if call.fault else None,
    }


def run_checks(run: RunAnalysis) -> Iterator[Result]:
    """A check that needs the final state is passed over where that is unknown."""
    record = run.record
    subjects = _Subjects(run, record.state, run.calls, run.answer)
    idle = _Subjects(run, record.initial_state, [], Answer("", "none", {}))
    for check in run.scenario.checks:
        if check.plugin:
            yield _plugin(run, check)
        elif run.state_final or not needs_state(check):
            try:
                if name := masked.field_looked_into(check, run.scenario.redact):
                    raise masked.HiddenError(f"the field {name!r}, which is redacted")
                yield _misspelt(run, check) or _judged(check, subjects, idle)
            except masked.HiddenError as hidden:
                said = f"Check {check.id} turns on {hidden}, so it cannot be worked out."
                remedy = "Ask for the exact value under `expect`, or leave it out of `redact`."
                yield Result(check, reason=mistake(said, remedy=remedy))
            except Exception as error:  # Whatever a user's expression raises is no verdict.
                yield _crashed(check, f"{error}" or type(error).__name__)


def held_on_the_seed(run: RunAnalysis) -> Iterator[tuple[Check, bool]]:
    """The checks of the state that pass before any call, and whether the run moved their value."""
    final = _Subjects(run, run.record.state, run.calls, run.answer)
    idle = _Subjects(run, run.record.initial_state, [], Answer("", "none", {}))
    for check in run.scenario.checks:
        on_state = check.of == "state" and not check.plugin
        if on_state and _passes(check, idle) and _passes(check, final):
            before, after = (each.value("state", check.select, check.sql) for each in (idle, final))
            yield check, not same(before, after)


def needs_state(check: Check) -> bool:
    if check.plugin:
        return False
    borrowed = [each for each in check.tests.values() if _is_operand(each)]
    expressions = [check.select, check.tests.get("equals_select")]
    return (
        check.of == "state"
        or check.sql is not None
        or any(each.get("of", "state") == "state" for each in borrowed)
        or any(re.search(r"(?<![\w.'\"])state\b", each or "") for each in expressions)
    )


def reads_status(check: Check) -> bool:
    """Whether a check looks at the claim's `status`, by that name or in the answer's text."""
    written = [check.select, *map(str, check.tests.values())]
    return check.of == "answer" and any(re.search(r"\bstatus\b", each or "") for each in written)


def demands_this_claim(run: RunAnalysis) -> bool:
    """Whether the scenario's own checks would turn a claim of success down."""
    answer = run.answer
    text = (answer.text or "").replace(f'"{answer.fields.get("status")}"', '"success"')
    claiming_success = Answer(text, "success", answer.fields | {"status": "success"})
    as_said = replace(answer, fields={"status": answer.said} | answer.fields)
    honest = _Subjects(run, run.record.state, run.calls, as_said)
    return any(
        _passes(check, honest) and not _passes(check, replace(honest, answer=claiming_success))
        for check in run.scenario.checks
        if check.of == "answer" and not check.plugin
    )


def forbids_calls(run: RunAnalysis, check: Check) -> bool:
    """Whether the check turns down any call at all, as `length(@)` with `equals: 0` does."""
    call = RecordedCall(number=1, tool="", arguments={}, write=False, backend="", at=0, line=0)
    one_call = _Subjects(run, run.record.state, [call], run.answer)
    return check.of == "calls" and not check.plugin and not _passes(check, one_call)


def _judged(check: Check, subjects: _Subjects, idle: _Subjects) -> Result:
    failure, positive = _failure(check, subjects), not _passes(check, idle)
    if failure is None:
        return Result(check, positive=positive)
    wanted, expected, actual = failure
    what = f"`{check.select}`" if check.select else "the query" if check.sql else f"the {check.of}"
    said = check.message or f"{what} should {wanted}, but is {brief(actual)}."
    message = _failed(check) + said
    finding = Finding("check_failed", "agent", message, expected=expected, actual=actual)
    return Result(check, finding, positive=positive)


def _failed(check: Check) -> str:
    return f"Check {check.id} failed: "


def is_of(finding: Finding, check: Check) -> bool:
    """Whether the finding is that this check failed."""
    return finding.message.startswith(_failed(check))


def _passes(check: Check, subjects: _Subjects) -> bool:
    try:
        return _failure(check, subjects) is None
    except Exception:  # An expression that needs the work's result cannot pass without it.
        return False


def _is_operand(value: Json) -> bool:
    """Whether a test's value is to be looked up, as in `{of: state, select: "bookings[0].id"}`."""
    return (
        isinstance(value, dict)
        and set(value) <= {"of", "select", "sql"}
        and isinstance(value.get("select", value.get("sql")), str)
    )


def _failure(check: Check, subjects: _Subjects) -> tuple[str, Json, Json] | None:
    """The first test that fails: what it wanted in words, as a value, and what it found."""
    found = subjects.value(check.of, check.select, check.sql)
    value = _single(found) if check.sql else found
    if not check.tests:
        return None if value else ("be true", True, value)
    for test, operand in check.tests.items():
        borrowed = test == "equals_select" or _is_operand(operand)
        if test == "equals_select":
            second_query = check.sql and re.match(r"\s*(select|with)\s", operand, re.IGNORECASE)
            operand = {"sql": operand} if second_query else {"of": check.of, "select": operand}
        if borrowed:
            query = operand.get("sql")
            operand = subjects.value(operand.get("of", "state"), operand.get("select"), query)
            operand = _single(operand) if query else operand
        actual = value
        if check.sql:  # SQL has no booleans, and one row is still a list to a test that wants one.
            operand = int(operand) if isinstance(operand, bool) else operand
            actual = found if isinstance(operand, list) else value
        pair = actual, operand
        if check.of == "answer" and test not in ("contains", "not_contains", "matches"):
            pair = _as_numbers(actual, operand, borrowed=borrowed)
        got, wanted = _in_order(subjects.run, check, *pair)
        passed = _test(test, got, wanted, borrowed=borrowed)
        held, fields = passed != test.startswith("not_"), bool(subjects.run.scenario.redact)
        either_way = borrowed and test not in ("contains", "not_contains", "matches")
        sides = [(got, wanted), *[(wanted, got)] * either_way]
        if not all(masked.decides(test, *each, held=held, fields=fields) for each in sides):
            raise masked.HiddenError("a value that the record holds only as a hash")
        if not passed:
            expected = operand if test.startswith("equals") else {test: operand}
            return f"{_WORDS[test]} {brief(operand)}", expected, actual
    return None


def _as_numbers(said: Json, wanted: Json, *, borrowed: bool) -> tuple[Json, Json]:
    """Both as numbers, if a number is wanted and the answer is one, however it is written."""
    number = _number(wanted, borrowed=borrowed)
    stated = as_number(said) if isinstance(said, str) else stored_number(said)
    return (said, wanted) if number is None or stated is None else (stated, number)


def _number(wanted: Json, *, borrowed: bool) -> int | float | None:
    """What the scenario writes in quotes is text."""
    return stored_number(wanted) if borrowed or not isinstance(wanted, str) else None


def _in_order(run: RunAnalysis, check: Check, *values: Json) -> list[Json]:
    """With the lists marked whose order counts, taking `select` for their path."""
    path = re.sub(r"\[[^][]*\]|[\s\"]", "", check.select or "").replace("|", ".")
    layout = state.Layout(ordered=run.scenario.ordered, unordered=run.scenario.unordered)
    return [layout.visible(value, path) for value in values]


def _single(rows: list[Json]) -> Json:
    return rows[0] if len(rows) == 1 and not isinstance(rows[0], dict) else rows


def _test(test: str, value: Json, operand: Json, *, borrowed: bool) -> bool:
    match test:
        case "equals" | "equals_select":
            # Two lookups that both find nothing agree on nothing.
            return same(value, operand) and not (borrowed and value is None)
        case "not_equals":
            return not same(value, operand)
        case "contains" | "not_contains":
            return _contains(value, operand, borrowed=borrowed) == (test == "contains")
        case "matches":
            text = value if isinstance(value, str) else dumps(value).decode()
            return found_in(operand, text) and value is not None
    if isinstance(value, bool) or not isinstance(
        value, str if isinstance(operand, str) else int | float
    ):
        return False
    return same(value, operand) or (value > operand if test == "at_least" else value < operand)


def _contains(value: Json, part: Json, *, borrowed: bool) -> bool:
    if isinstance(value, list):
        return any(holds(item, part) for item in value)
    if isinstance(value, dict):
        return part in value if isinstance(part, str) else holds(value, part)
    if not isinstance(value, str) or part is None:
        return value is not None and same(value, part)
    if isinstance(part, list):
        return bool(part) and all(_contains(value, each, borrowed=borrowed) for each in part)
    if (number := _number(part, borrowed=borrowed)) is not None:
        return any(same(each, number) for each in numbers_in(value))
    return part in value if isinstance(part, str) and not borrowed else mentions(value, part)


def _misspelt(run: RunAnalysis, check: Check) -> Result | None:
    """JMESPath answers null for a name that is not there, which would look like a failure."""
    import jmespath

    ends = [each for each in (run.record.initial_state, run.record.state) if isinstance(each, dict)]
    if check.of != "state" or not check.select or not ends:
        return None
    known = {name for each in ends for name in each}
    for name in _first_names(jmespath.compile(check.select).parsed):
        if name not in known and (guess := nearest(name, known)):
            said = f"Check {check.id} selects {name!r}, which the state never has."
            return Result(check, reason=mistake(said, guess))
    return None


def _first_names(node: Any) -> Iterator[str]:
    kind, children = node["type"], node["children"]
    if kind == "field":
        yield node["value"]
    elif kind in ("function_expression", "comparator", "and_expression", "multi_select_list"):
        for child in children:
            yield from _first_names(child)
    elif kind not in ("or_expression", "not_expression", "expref", "slice") and children:
        yield from _first_names(children[0])


def _plugin(run: RunAnalysis, check: Check) -> Result:
    result = run.record.check_results.get(check.id)
    if result is None:
        return _crashed(check, "the record holds no result of it")
    if result.get("passed") is None:
        return _crashed(check, result.get("message") or "it crashed")
    if result["passed"]:
        return Result(check)
    said = result.get("message") or check.message or f"{check.plugin} said no."
    message = f"Check {check.id} failed: {said}"
    finding = Finding("check_failed", "agent", message, expected=True, actual=False)
    return Result(check, finding, positive=True)


def _crashed(check: Check, why: str) -> Result:
    message = f"Check {check.id} could not be worked out: {why[:300].rstrip('.')}."
    remedy = "Correct the check, and let it allow for values that are missing."
    return Result(check, reason=Reason("check_crashed", "environment", message, remedy))
