"""JUnit XML: a suite for each agent, and a case for each trial."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Literal, NamedTuple

from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Verdict
from lostreply.report import exploration, wording
from lostreply.report.causes import broken_promise, leading
from lostreply.report.survey import Group, Survey, answer_of, verdict_of
from lostreply.report.text_safety import one_line
from lostreply.report.verdict_text import describe

_HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="lostreply"'
_COUNTED = ("runs", "failed", "inconclusive")
_ANSWERS = 1000
"""So many failures of a suite have their record read, to quote the answer."""


def junit(found: Survey) -> Iterator[str]:
    problems = wording.warnings(found)
    explored = [_tally(each) for each in found.explorations.values()]
    suites = [*map(_figures, found.groups), *explored]
    whole = {name: sum(each[name] for each in suites) for name in _COUNTED}
    total = _counts(whole, errors=bool(problems))
    yield f"{_HEAD} {total}>\n"
    for group in found.groups:
        yield from _suite(group)
    for folder, document in found.explorations.items():
        yield from _exploration(folder, document)
    if problems:
        yield (
            '<testsuite name="lostreply" tests="1" failures="0" errors="1" skipped="0">\n'
            '<testcase classname="lostreply" name="the campaign is whole">'
            f'<error message="{_safe(problems[0])}">{_lines(problems)}</error>'
            "</testcase>\n</testsuite>\n"
        )
    yield "</testsuites>\n"


class Case(NamedTuple):
    classname: str
    name: str
    tag: Literal["failure", "error", "skipped", "system-out"]
    message: str
    lines: list[str]


def suite_of(name: str, cases: list[Case]) -> Iterator[str]:
    """A whole file with one suite."""
    tags = [each.tag for each in cases]
    errors = tags.count("error")
    figures = (len(tags) - errors, tags.count("failure"), tags.count("skipped"))
    counts = _counts(dict(zip(_COUNTED, figures, strict=True)), errors=errors)
    yield f'{_HEAD} {counts}>\n<testsuite name="{_safe(name)}" {counts}>\n'
    for each in cases:
        message = f' message="{_safe(each.message)}"' * bool(each.message)
        yield f'<testcase classname="{_safe(each.classname)}" name="{_safe(each.name)}">'
        yield f"<{each.tag}{message}>{_lines(each.lines)}</{each.tag}></testcase>\n"
    yield "</testsuite>\n</testsuites>\n"


def _figures(group: Group) -> dict[str, int]:
    """A server's broken promise is a failure here, though it is none of the agent's."""
    figures, broken = group.figures, group.broken_promises
    return {
        "runs": figures["runs"],
        "failed": figures["failed"] + broken["pass"] + broken["inconclusive"],
        "inconclusive": figures["inconclusive"] - broken["inconclusive"],
    }


def _counts(figures: dict[str, int], *, errors: int = 0) -> str:
    return (
        f'tests="{figures["runs"] + errors}" failures="{figures["failed"]}" errors="{errors:d}" '
        f'skipped="{figures["inconclusive"]}"'
    )


def _suite(group: Group) -> Iterator[str]:
    name = f"{wording.agent_name(group)} (evidence: {wording.evidence_name(group.evidence)})"
    yield f'<testsuite name="{_safe(name)}" {_counts(_figures(group))}>\n'
    properties = {
        "evidence": group.evidence,
        "claim_request": str(group.claim_request).lower(),
        **{f"suspected_{kind}": str(n) for kind, n in group.figures["suspected"].items()},
    }
    listed = (f'<property name="{n}" value="{_safe(value)}"/>' for n, value in properties.items())
    yield f"<properties>{''.join(listed)}</properties>\n"
    failures = 0
    for folder in group.runs():
        try:
            verdict = verdict_of(folder)
        except InputError:
            continue  # The survey has reported it.
        if verdict.control or verdict.abandoned or verdict.claim_request != group.claim_request:
            continue
        failures += verdict.outcome == "fail"
        yield _case(folder, verdict, quote=failures <= _ANSWERS)
    said = [wording.evidence_note(group), *wording.notes(group)]
    yield f"<system-out>{_lines(said)}</system-out>\n</testsuite>\n"


def _tally(explored: JsonObject) -> dict[str, int]:
    failed = len(explored.get("found", ()))
    return {
        "runs": failed or 1,
        "failed": failed,
        "inconclusive": int(explored.get("status", 3) == 3),
    }


def _exploration(folder: Path, document: JsonObject) -> Iterator[str]:
    """A case for each failure that it found, or else one for the search."""
    title, scenario = _safe(exploration.title(document)), _safe(document["scenario"])
    yield f'<testsuite name="{title}" {_counts(_tally(document))}>\n'
    for each in document.get("found", ()):
        lines = _lines([*exploration.story(each), str(folder / each["file"])])
        about = f'type="{_safe(each["kind"])}" message="{_safe(each["what"])}"'
        yield f'<testcase classname="{scenario}" name="{_safe(exploration.headline(each))}">'
        yield f"<failure {about}>{lines}</failure></testcase>\n"
    if not document.get("found"):
        why = _safe(document.get("stop", {}).get("message", "It has not ended."))
        skipped = f'<skipped message="{why}"/>' * (document.get("status") != 0)
        yield f'<testcase classname="{scenario}" name="the search">{skipped}</testcase>\n'
    yield "</testsuite>\n"


def _case(folder: Path, verdict: Verdict, *, quote: bool) -> str:
    name = f"{verdict.scenario} trial {verdict.trial}" if verdict.trial else verdict.run
    opening = (
        f'<testcase classname="{_safe(verdict.scenario)}" name="{_safe(name)}" '
        f'time="{verdict.seconds or 0:.3f}"'
    )
    broken = None if verdict.outcome == "fail" else broken_promise(verdict)
    if verdict.outcome == "pass" and not broken:
        return f"{opening}/>\n"
    lead = broken or leading(verdict)
    kind, message = (lead.kind, lead.message) if lead else (verdict.outcome, "")
    lines = describe(verdict).split("\n")
    if broken:
        message = f"The server broke a promise: {message}"
    elif verdict.outcome != "fail":
        said = _safe(f"Inconclusive ({lead.owner if lead else 'environment'}): {message}")
        return f'{opening}><skipped message="{said}">{_lines(lines)}</skipped></testcase>\n'
    if quote and (answer := answer_of(folder)):
        lines.append(f'  It answered: "{one_line(answer.strip(), 1000)}"')
    about = f'type="{_safe(kind)}" message="{_safe(message)}"'
    return f"{opening}><failure {about}>{_lines(lines)}</failure></testcase>\n"


def _safe(text: str) -> str:
    return escape(one_line(text, 4000))


def _lines(lines: list[str]) -> str:
    return "\n".join(map(_safe, lines))
